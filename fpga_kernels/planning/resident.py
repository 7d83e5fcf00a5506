"""Launches of one design, over buffers that stay on the device from call to call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fpga_kernels.core.numbers import Array, Number
from fpga_kernels.core.signature import Bytes, Scalars
from fpga_kernels.planning.plan import Design


@dataclass(frozen=True, eq=False)
class Stored:
    """Where a tensor lies in a buffer, which is taken as a flat array of `number`."""

    tensor: str
    buffer: str
    number: Number
    size_bytes: int
    """Of the buffer, from its start: all that must cross for this tensor."""
    find_places: Callable[[], Array]
    """Gives an array of the tensor's shape, with each element's index in the buffer."""
    fill: float = 0
    """What the host sends in the places that hold no element."""
    engines: int = 1
    """Each has some of the images. Places count through one engine's `size_bytes` after another."""

    @property
    def total_bytes(self) -> int:
        return self.engines * self.size_bytes

    def packed(self, values: Array) -> Bytes:
        """Each engine's `size_bytes`, from values that broadcast to the tensor's shape."""
        dtype = self.number.dtype
        flat = np.full(self.total_bytes // dtype.itemsize, self.fill, dtype)
        flat[self._places] = values
        return flat.view(np.uint8)

    def unpacked(self, contents: Bytes) -> Array:
        """The tensor, from each engine's `size_bytes`."""
        return contents[: self.total_bytes].view(self.number.dtype)[self.find_places()]

    @cached_property
    def _places(self) -> Array:
        return self.find_places()


@dataclass(frozen=True, eq=False)
class Step:
    """One launch. A port's array is the start of its buffer, which keeps what is not written."""

    layer: str
    scalars: Scalars
    buffers: Mapping[str, str]
    """By port. One that the scalars switch off has none. Reading ports may share one."""
    traced: tuple[Stored, ...] = ()
    """What a trace fetches after it, before those buffers are used again."""
    tracing: Scalars | None = None
    """Its scalars in a trace, if it otherwise leaves its output on the chip alone."""
    number: int = 0
    """Of its layer, in its segment. A layer may take several turns."""


@dataclass(frozen=True, eq=False)
class Segment:
    """The host sends `inputs`, launches the `steps` in turn, and fetches `outputs`."""

    inputs: tuple[Stored, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Stored, ...]

    @property
    def host_bytes(self) -> int:
        return sum(each.total_bytes for each in (*self.inputs, *self.outputs))


@dataclass(frozen=True, eq=False)
class Resident:
    """A call runs the segments in turn. Each may read what an earlier one left in a buffer.

    Each of the design's engines has all the buffers, and runs all the steps.
    """

    design: Design
    buffers: Mapping[str, int]
    """The bytes of each, constants included. Each lies in the bank of the ports that use it."""
    constants: Mapping[str, Callable[[], Bytes]]
    """What packs each buffer that is sent once, such as a layer's weights."""
    segments: tuple[Segment, ...]
    is_chained: bool = True
    """If not, each segment stands alone, and they may run in any order."""
