"""Integer matrices with a scale for each block of a row, and what the kernel does to x for them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT16, FLOAT32, INT4, INT8, UINT4, UINT8, Array, Number
from fpga_kernels.core.padding import padded
from fpga_kernels.core.problem import Operand, as_array, whole
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.units import parse_number

INTEGERS = INT4, INT8, UINT4, UINT8
BLOCKS = range(16, 257)
MOST_DEPTH = 32
"""So many neighbours in a block of x share an exponent, at most."""
X_BITS = 16
"""Of the largest of them, the bits that are kept."""


@dataclass(frozen=True, eq=False)
class QuantizedMatrix:
    """(values - zero_points) · scales, where each block of a row has a scale and a zero point.

    Without `block`, each row has one. The arrays are plain ones, with an element for each number.
    """

    values: Array
    scales: Array
    zero_points: Array | None = None
    dtype: object = "int4"
    block: int | None = None

    @property
    def operands(self) -> dict[str, Array]:
        """As a GEMV without the transpose names them."""
        given = {"a": self.values, "scales": self.scales, "zero_points": self.zero_points}
        return {name: as_array(name, each) for name, each in given.items() if each is not None}

    def dequantized(self, dtype: DTypeLike = np.float32) -> Array:
        rows, terms = self.values.shape
        blocks = in_blocks(self.values, self.block or terms).astype(dtype)
        if self.zero_points is not None:
            blocks -= self.zero_points.reshape(rows, -1, 1)
        blocks *= self.scales.reshape(rows, -1, 1)
        return blocks.reshape(rows, -1)[:, :terms]


def quantize(
    matrix: ArrayLike,
    dtype: object = "int4",
    block: int | None = 32,
    *,
    zero_points: bool = False,
    scale_dtype: object = "float32",
) -> QuantizedMatrix:
    """Round each value to the nearest of its block's steps, which span the block's range.

    Without `zero_points` they lie evenly around zero, and the largest value is a step itself.
    """
    number, scale = parse_number(dtype), parse_number(scale_dtype)
    values = as_array("the matrix", matrix)
    if number not in INTEGERS or not (number.is_signed or zero_points):
        raise InputError(f"quantize to int4 or int8, or with zero points to uint too, not {number}")
    if scale not in (FLOAT16, FLOAT32):
        raise InputError(f"scales are float16 or float32, not {scale}")
    if values.ndim != 2 or not values.size:
        raise InputError(f"the matrix has shape {values.shape}; give it rows and columns")
    values, (rows, terms) = Operand(values.shape, FLOAT32).checked("it", values), values.shape
    blocks = in_blocks(values, terms if block is None else checked_block(block))
    low, high = (end(blocks, axis=2, keepdims=True, initial=0) for end in (np.min, np.max))
    if zero_points:
        steps = (high.astype(np.float64) - low) / (number.highest - number.lowest)
    else:
        steps = np.where(high > -low, high, low) / number.lowest
    with np.errstate(over="ignore"):
        scales = steps.astype(scale.dtype)
    if not np.isfinite(scales).all():
        raise InputError(f"the matrix has a NaN, or values beyond a {scale} scale; remove those")
    divisors = np.where(scales, scales, 1).astype(np.float32)
    ends = number.lowest, number.highest
    zeros = np.clip(number.lowest - np.rint(low / divisors), *ends) if zero_points else 0
    codes = np.clip(np.rint(blocks / divisors) + zeros, *ends).astype(number.dtype)
    shape = (rows, -1) if block else (rows,)
    return QuantizedMatrix(
        codes.reshape(rows, -1)[:, :terms],
        scales.reshape(shape),
        np.reshape(zeros, shape).astype(number.dtype) if zero_points else None,
        str(number),
        block,
    )


def checked_block(block: object) -> int:
    return whole("block", block, BLOCKS[0], BLOCKS[-1])


def in_blocks(values: Array, block: int) -> Array:
    """The last axis as two, with zeros after a ragged last block."""
    blocks = ceil_div(values.shape[-1], block)
    return padded(values, blocks * block).reshape(*values.shape[:-1], blocks, block)


def x_error(x: Array, block: int) -> Array:
    """How far the kernel's rounding may take each value of x, on any design."""
    pieces = in_blocks(in_blocks(abs(x.astype(np.float64)), block), MOST_DEPTH)
    errors = np.maximum(pieces.max(axis=-1) * 2.0**-X_BITS, np.finfo(np.float32).tiny)
    each = errors.repeat(MOST_DEPTH, axis=-1)[..., :block]
    return np.reshape(each, (*x.shape[:-1], -1))[..., : x.shape[-1]]


def is_scaled(a: Number, x: Number) -> bool:
    return x.is_float and not a.is_float
