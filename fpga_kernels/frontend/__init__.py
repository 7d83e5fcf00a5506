"""Users' own DaCe programs: loaded, called, and moved to the FPGA or into our subset."""
