"""Put a packed GEMV's operands in the order in which the kernel reads them."""

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import Array, Number, unsigned
from fpga_kernels.core.padding import padded
from fpga_kernels.kernels.gemv.blocks import in_blocks
from fpga_kernels.kernels.gemv.packed.design import PackedDesign
from fpga_kernels.kernels.gemv.packed.feed import Sizes


def stripe_rows(design: PackedDesign, sizes: Sizes) -> int:
    """Each stripe has a run of the rows of A."""
    return sizes.strips * sizes.words * design.rows


def stripe(design: PackedDesign, sizes: Sizes, block: int, a: Array, *headers: Array) -> Array:
    """The beats of some rows. Zero points that the design has, and the matrix lacks, are 0."""

    def by_block(values: Array) -> Array:
        """From a row for each sum to (strip, block, word, row, ...)."""
        rows = padded(values, stripe_rows(design, sizes), axis=0)
        split = rows.reshape(sizes.strips, sizes.words, design.rows, *values.shape[1:])
        return np.moveaxis(split, 3, 1)

    if headers and not np.isfinite(headers[0]).all():
        raise InputError("scales has a NaN or an infinity; give finite ones")
    parts = []
    for at, number in enumerate(design.headers.values()):
        values = headers[at] if at < len(headers) else np.zeros(headers[0].shape, number.dtype)
        columns = in_blocks(by_block(values).swapaxes(2, 3), design.columns(number))
        parts.append(_beats(columns.swapaxes(2, 3), number, design))
    pieces = by_block(in_blocks(in_blocks(a, block), design.depth))
    weights = _beats(np.moveaxis(pieces, 4, 2), design.a_number, design)
    return np.concatenate([*parts, weights], axis=2)


def _beats(columns: Array, number: Number, design: PackedDesign) -> Array:
    """From (strip, block, ..., row, column) to (strip, block, beat, lane)."""
    unit, raw = design.beat.number, unsigned(number.bits)
    fields = columns.view(raw.dtype).reshape(*columns.shape[:-1], unit.bits // raw.bits, -1)
    lanes = np.zeros_like(fields[..., 0, :], unit.dtype)
    for at in range(fields.shape[-2]):
        lanes |= (fields[..., at, :] & raw.highest).astype(unit.dtype) << unit.dtype.type(
            at * raw.bits
        )
    return lanes.swapaxes(-1, -2).reshape(*columns.shape[:2], -1, design.beat.lanes)


def x_words(design: PackedDesign, block: int, x: Array) -> Array:
    """As (block, piece, vector, term)."""
    vectors = padded(np.atleast_2d(x), design.batch, axis=0)
    return np.moveaxis(in_blocks(in_blocks(vectors, block), design.depth), 0, 2)


def y_words(design: PackedDesign, sizes: Sizes, _shape: tuple[int, ...], y: Array) -> Array:
    """As (word, vector, stripe, row)."""
    vectors = padded(np.atleast_2d(y), design.batch, axis=0)
    vectors = padded(vectors, design.stripes * stripe_rows(design, sizes))
    return np.moveaxis(vectors.reshape(design.batch, design.stripes, -1, design.rows), 2, 0)


def y_of(design: PackedDesign, _sizes: Sizes, shape: tuple[int, ...], words: Array) -> Array:
    """The inverse of `y_words`."""
    split = words.reshape(-1, design.batch, design.stripes, design.rows)
    vectors = np.moveaxis(split, 0, 2).reshape(design.batch, -1)[:, : shape[-1]]
    return vectors[: shape[0]] if len(shape) > 1 else vectors[0]
