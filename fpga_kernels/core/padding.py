"""Grow an array to whole words or tiles."""

import numpy as np

from fpga_kernels.core.numbers import Array


def padded(values: Array, size: int, axis: int = -1, fill: float = 0) -> Array:
    """With `fill` after them, up to that size. It copies only if it must."""
    widths = [(0, 0)] * values.ndim
    widths[axis] = 0, size - values.shape[axis]
    return np.pad(values, widths, constant_values=fill) if widths[axis][1] else values
