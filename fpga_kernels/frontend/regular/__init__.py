"""Take a regular program into our subset, for hardware emulation, costs and open bitstreams.

SDFG ─reading─▶ loops ─simplifying─▶ loops ─placing─▶ streams ─recording─▶ Program
"""
