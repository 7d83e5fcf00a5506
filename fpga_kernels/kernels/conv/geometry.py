"""The shape of a convolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.problem import whole
from fpga_kernels.core.sizes import ceil_div

MAX_SIDE = 2**20
MAX_COUNT = 2**24
"""The most images in a batch, and the most channels."""

Pair = int | Sequence[int]
Padding = Pair | str


@dataclass(frozen=True)
class Axis:
    """The height or the width: the image's size, the window, and the padding at both ends."""

    size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def window(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def outputs(self) -> int:
        return (self.padded - self.window) // self.stride + 1

    @property
    def needed(self) -> int:
        """How many of the image's positions some window touches."""
        # Each tap touches a run of positions a stride apart: mark its ends, and sum between them.
        ends = np.zeros((self.padded // self.stride + 2) * self.stride, np.int32)
        firsts = np.arange(self.kernel) * self.dilation
        ends[firsts] += 1
        ends[firsts + self.outputs * self.stride] -= 1
        touched = ends.reshape(-1, self.stride).cumsum(axis=0).ravel() > 0
        return int(touched[self.before : self.before + self.size].sum())

    @property
    def reached(self) -> int:
        """How many of the outputs have a tap in the image."""
        return self._meeting(self.outputs, self.stride, self.kernel, self.dilation)

    @property
    def live_taps(self) -> int:
        """How many of the taps lie in the image for some output."""
        return self._meeting(self.kernel, self.dilation, self.outputs, self.stride)

    def _meeting(self, count: int, pitch: int, steps: int, step: int) -> int:
        """Of `count` runs of positions, those that have one in the image."""
        starts = np.arange(count) * pitch - self.before
        first = np.maximum(0, ceil_div(-starts, step))
        return int(((first < steps) & (starts + first * step < self.size)).sum())

    def positions(self, tap: int) -> slice:
        """Where in the padded image one tap of the kernel lies, for each output."""
        first = tap * self.dilation
        return slice(first, first + (self.outputs - 1) * self.stride + 1, self.stride)

    def part(self, outputs: range, taps: range) -> tuple[Axis, slice]:
        """The axis that gives some outputs from some taps, and the part of the image it reads."""
        first = outputs.start * self.stride + taps.start * self.dilation - self.before
        stop = outputs[-1] * self.stride + taps[-1] * self.dilation + 1 - self.before
        low, high = (min(max(end, 0), self.size) for end in (first, stop))
        before = min(max(low - first, 0), stop - first)
        after = stop - first - before - (high - low)
        axis = Axis(high - low, len(taps), self.stride, self.dilation, before, after)
        return axis, slice(low, high)


@dataclass(frozen=True)
class BroadcastAxis(Axis):
    """An axis whose one position stands for `copies`."""

    size: int = 1
    stride: int = 0
    copies: int = 1

    @property
    def outputs(self) -> int:
        return self.copies

    @property
    def needed(self) -> int:
        return 1

    def positions(self, tap: int) -> slice:
        return slice(1)


@dataclass(frozen=True)
class Geometry:
    """Make one with `of`, which checks it."""

    batch: int
    rows: Axis
    columns: Axis
    cin: int
    cout: int
    groups: int = 1
    is_lanewise: bool = False
    """Whether it has no weights, and each channel is reduced on its own, as in a pool."""

    @classmethod
    def of(
        cls,
        height: int,
        width: int,
        cin: int,
        cout: int,
        *,
        kernel: Pair = 3,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
        batch: int = 1,
    ) -> Geometry:
        """`padding` is one number, (h, w), (top, left, bottom, right), "valid" or "same"."""
        sizes = whole("the height", height, 1, MAX_SIDE), whole("the width", width, 1, MAX_SIDE)
        windows = [pair("kernel", kernel), pair("stride", stride), pair("dilation", dilation)]
        bare = [Axis(*fields) for fields in zip(sizes, *windows, strict=True)]
        rows, columns = (
            Axis(axis.size, axis.kernel, axis.stride, axis.dilation, *ends)
            for axis, ends in zip(bare, _padding(padding, bare), strict=True)
        )
        if rows.outputs < 1 or columns.outputs < 1:
            raise InputError(
                f"the kernel covers {rows.window}×{columns.window}, and the padded image is only "
                f"{rows.padded}×{columns.padded}; pad it more, or use a smaller kernel or dilation"
            )
        counts = {"batch": batch, "input channels": cin, "output channels": cout, "groups": groups}
        batch, cin, cout, groups = (whole(f"the {k}", n, 1, MAX_COUNT) for k, n in counts.items())
        if cin % groups or cout % groups:
            raise InputError(
                f"{groups} groups do not divide {cin} input and {cout} output channels; "
                "choose a number that divides both"
            )
        return cls(batch, rows, columns, cin, cout, groups)

    @property
    def group_cin(self) -> int:
        return self.cin // self.groups

    @property
    def group_cout(self) -> int:
        return self.cout // self.groups

    @property
    def extents(self) -> tuple[int, int, int, int, int]:
        """What tiles divide: the batch, the output's rows and columns, and a group's channels."""
        return self.batch, self.rows.outputs, self.columns.outputs, self.group_cin, self.group_cout

    @property
    def x_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.rows.size, self.columns.size, self.cin

    @property
    def w_shape(self) -> tuple[int, int, int, int]:
        return self.rows.kernel, self.columns.kernel, self.group_cin, self.cout

    @property
    def y_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.rows.outputs, self.columns.outputs, self.cout

    @property
    def needed_inputs(self) -> int:
        return self.batch * self.rows.needed * self.columns.needed * self.cin

    @property
    def reached_outputs(self) -> int:
        return self.batch * self.rows.reached * self.columns.reached * self.cout

    @property
    def live_weights(self) -> int:
        return self.rows.live_taps * self.columns.live_taps * prod(self.w_shape[2:])

    @property
    def terms(self) -> int:
        """The products in one output."""
        return prod(self.w_shape[:3])

    @property
    def macs(self) -> int:
        return 0 if self.is_lanewise else prod(self.y_shape) * self.terms


def pair(name: str, value: Pair, least: int = 1) -> tuple[int, int]:
    """One number for both axes, or one for each."""
    values = _listed(value)
    if len(values) != 2:
        raise InputError(f"the {name} is one number or (height, width), not {value!r}")
    height, width = (whole(f"the {name}", each, least, MAX_SIDE) for each in values)
    return height, width


def _listed(value: Any) -> list[Any]:
    """A single number stands for two."""
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return list(plain) if isinstance(plain, Sequence) else [plain] * 2


def _padding(padding: Padding, axes: list[Axis]) -> list[tuple[int, int]]:
    if isinstance(padding, str):
        if padding.lower() not in ("valid", "same"):
            raise InputError(f"the padding is numbers, 'valid' or 'same', not {padding!r}")
        totals = [
            max(0, (ceil_div(axis.size, axis.stride) - 1) * axis.stride + axis.window - axis.size)
            * (padding.lower() == "same")
            for axis in axes
        ]
        whole("the padding that 'same' needs", ceil_div(max(totals), 2), 0, MAX_SIDE)
        return [(total // 2, total - total // 2) for total in totals]
    sides = _listed(padding)
    if len(sides) not in (2, 4):
        raise InputError(
            f"the padding is one number, (h, w) or (top, left, bottom, right), not {padding!r}"
        )
    return list(zip(pair("padding", sides[:2], 0), pair("padding", sides[-2:], 0), strict=True))
