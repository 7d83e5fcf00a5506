"""A max pool of stride 2 on the results' way out, so that the larger image is never stored.

The window is 2×2, or 3×3 with a row above and a column to the left. Tiles are as wide as the image
and have an even height, so only a row for each block of channels must wait for the next tile.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpga_kernels.core.numbers import FLOAT32
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import Value, index, where
from fpga_kernels.kernels.conv.direct.symbols import Symbols

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine


def halve(kernel: Kernel, engine: DirectEngine, s: Symbols, results: Stream) -> Stream:
    """In a launch with no such pool, the words pass unchanged."""
    return _halve_rows(kernel, engine, s, _halve_columns(kernel, s, results))


def _halve_columns(kernel: Kernel, s: Symbols, results: Stream) -> Stream:
    narrow, half = kernel.stream("y_narrow", results.word), s.half
    with kernel.element("halve_columns") as pe:
        last, earlier = (
            pe.registers(f"{name}_column", results.word) for name in ("last", "earlier")
        )
        with pe.nest("forward", word=half.passed_words):
            narrow.push(results.pop())
        with pe.nest("halve", line=half.lines, column=half.columns, side=2) as (_, column, side):
            pixel, left, further = results.pop(), last[0], earlier[0]
            last[0], earlier[0] = pixel, left
            overlaps = (index(half.overlaps) > 0) & (index(column) > 0)
            most = _larger(_larger(pixel, left), where(overlaps, further, left))
            narrow.push(most, index(side).equals(1))
    return narrow


def _halve_rows(kernel: Kernel, engine: DirectEngine, s: Symbols, narrow: Stream) -> Stream:
    halved, half = kernel.stream("y_halved", narrow.word), s.half
    tiles = {"tile": half.sweeps, "h_tile": s.height.tiles, "ki": s.k_inner}
    parts = {"n_part": s.batch.parts, "h_part": s.height.parts, "block": s.blocks}
    pixels = {"image": s.batch.l1, "row": half.l1_height, "side": 2, "column": half.columns}
    with kernel.element("halve_rows") as pe:
        above = pe.buffer("row_above", narrow.word, engine.sum_words)
        with pe.nest("forward", word=half.passed_words):
            halved.push(narrow.pop())
        with pe.nest("halve", **tiles, **parts, **pixels) as at:
            _, h_tile, ki, n_part, h_part, block, image, row, side, column = at
            line = ((ki * s.batch.parts + n_part) * s.blocks + block) * s.batch.l1 + image
            pixel, place = narrow.pop(), line * half.columns + column
            overlaps = (index(half.overlaps) > 0) & (index(h_tile + h_part + row) > 0)
            is_lower = index(side).equals(1)
            most = where(is_lower | overlaps, _larger(pixel, above[place]), pixel)
            above[place] = where(is_lower, pixel, most)
            halved.push(most, is_lower)
    return halved


def _larger(a: Value, b: Value) -> Value:
    """A NaN counts as the largest."""
    if not a.number.is_float:
        return where(a < b, b, a)
    wide_a, wide_b = a.to(FLOAT32), b.to(FLOAT32)
    return where((wide_a < wide_b) | ~wide_b.equals(wide_b), b, a)
