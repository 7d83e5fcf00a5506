"""Put a launch's tensors in the order in which the engine reads them.

Only channels are padded here, to whole words and tiles. Arrays come as NHWC and HWIO with the
channels' axis split into (group, channel).
"""

from typing import Any

import numpy as np

from fpga_kernels.core.numbers import Array
from fpga_kernels.core.padding import padded
from fpga_kernels.kernels.conv.direct.schedule import Schedule


def _merged(s: Schedule, values: Array, lanes: int, fill: float = 0) -> Array:
    """(..., group, channel) as (..., pass of the array, lane)."""
    channels = s.channels
    values = padded(values, channels.groups * channels.merged, -2, fill)
    passes = values.reshape(*values.shape[:-2], channels.groups, channels.merged * values.shape[-1])
    return padded(passes, int(lanes), fill=fill)


def _input_lanes(s: Schedule) -> int:
    if s.channels.folded:
        return s.channels.quarters * s.engine.quarter.lanes
    return int(s.c_tiles * s.shape.words * s.engine.v)


def _output_lanes(s: Schedule) -> int:
    return int(s.k_tiles * s.shape.blocks * s.engine.p)


def pack_x(s: Schedule, zero_point: int, x: Array) -> Array:
    """[group][N][H][W][word], or in planes; when folded, each row's pixels lie end to end."""
    engine = s.engine
    if not x.size:
        return np.zeros(engine.slice_lanes if s.is_sliced else engine.v, x.dtype)
    x = np.moveaxis(_merged(s, x, _input_lanes(s), zero_point), 3, 0)
    if s.channels.folded:
        x = padded(x.reshape(*x.shape[:3], -1), s.image_columns * engine.v, fill=zero_point)
        return x.reshape(*x.shape[:3], s.image_columns, engine.stacked, -1).swapaxes(3, 4)
    return np.moveaxis(x.reshape(*x.shape[:4], -1, engine.p), 4, 1) if engine.is_planar else x


def pack_w(s: Schedule, w: Array, zero_points: Array | None = None) -> Array:
    """[group][k tile][c tile][block][ky][kx][word][V][P]."""
    channels, (*_, cin, _, cout) = s.channels, w.shape
    absent = absent_weights(s, w.dtype, zero_points)
    full = blank_weights(s, absent)
    for member in range(channels.merged):
        own = w[:, :, :, member :: channels.merged]
        place = full[:, :, member * cin :, : own.shape[3], member * cout :][:, :, :cin, :, :cout]
        place[...] = present(own)
    return in_order(s, full, absent)


def absent_weights(s: Schedule, dtype: np.dtype[Any], zero_points: Array | None) -> Array:
    """By group and lane, the weight that adds nothing: the channel's zero point, or -0.0."""
    if zero_points is not None:
        return _merged(s, zero_points, _output_lanes(s))
    return np.full((s.channels.groups, _output_lanes(s)), -0.0, dtype)


def present(w: Array) -> Array:
    """The weights without any -0.0, which would mark one as absent."""
    return np.where(w == 0, np.zeros((), w.dtype), w)


def blank_weights(s: Schedule, absent: Array) -> Array:
    """[ky][kx][input lane][group][output lane], with no weight in it yet."""
    shape = *s.geometry.w_shape[:2], _input_lanes(s), *absent.shape
    return np.broadcast_to(absent, shape).copy()


def in_order(s: Schedule, full: Array, absent: Array) -> Array:
    """What was `blank_weights`, in the order of `pack_w`."""
    engine, channels, shape = s.engine, s.channels, s.shape
    rows, columns = full.shape[:2]
    if channels.folded:
        tail = (rows, 1, channels.words * engine.v - columns * full.shape[2], *absent.shape)
        joined = full.reshape(rows, 1, -1, *absent.shape)
        full = np.concatenate([joined, np.broadcast_to(absent, tail)], axis=2)
    inputs, outputs = (s.c_tiles, shape.words, engine.v), (s.k_tiles, shape.blocks, engine.p)
    tiled = full.reshape(*full.shape[:2], *inputs, channels.groups, *outputs)
    return tiled.transpose(5, 6, 2, 7, 0, 1, 3, 4, 8)


def pack_side(s: Schedule, side: Array) -> Array:
    """[group][block][P] for a vector of channels, and [group][block][N][H][W][P] for a tensor."""
    lanes = _merged(s, side, _output_lanes(s))
    return np.moveaxis(lanes.reshape(*lanes.shape[:-2], -1, s.engine.p), -2, 0)


def unpack_y(s: Schedule, words: Array) -> Array:
    """The inverse of `pack_side`."""
    return _unpacked(s, words, s.geometry.y_shape[:3])


def unpack_channels(s: Schedule, words: Array) -> Array:
    """The same, for a vector of channels."""
    return _unpacked(s, words, ())


def _unpacked(s: Schedule, words: Array, pixels: tuple[int, ...]) -> Array:
    geometry, channels = s.geometry, s.channels
    lanes = np.moveaxis(words.reshape(-1, *pixels, s.engine.p), 0, -2)
    used = lanes.reshape(*pixels, channels.groups, -1)[..., : channels.cout]
    return used.reshape(*pixels, -1, geometry.group_cout)[..., : geometry.groups, :]
