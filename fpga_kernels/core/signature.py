"""The contract between the host and a built kernel, on any target. It needs no DaCe to read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Scalars = Mapping[str, int | float]
Buffers = Mapping[str, int]
"""The number of each port's device buffer."""


@dataclass(frozen=True)
class Port:
    """One off-chip array, which the kernel either reads or writes.

    The SDFG's host argument is `name`, and its FPGA_Global copy is `name` + "_device". A tensor
    whose words are wider than the bus has several ports, each with a slice of every word.
    """

    name: str
    tensor: str
    offset_bytes: int
    word_bytes: int
    """A power of two, from 1 to 64."""
    words: str
    """The array's length, as a formula of the scalars."""
    writes: bool
    bank: int = 0
    updates: bool = False
    """Whether an output starts as the host's array, so that what is not written stays."""


@dataclass(frozen=True)
class Scalar:
    """A run-time argument: a symbol (int32) or a value such as alpha."""

    name: str
    dtype: str
    lowest: int = -(2**31)
    highest: int = 2**31 - 1
    """A symbol's range. The hardware has only the bits that it needs."""


@dataclass(frozen=True)
class Requirement:
    """A formula of the scalars that must hold at every launch, and what it means if not."""

    formula: str
    message: str


@dataclass(frozen=True)
class Signature:
    """The ports and scalars that a kernel takes, and what must hold at each launch."""

    name: str
    ports: tuple[Port, ...]
    scalars: tuple[Scalar, ...]
    requirements: tuple[Requirement, ...] = ()
    lasts: bool = False
    """Whether a launch may read what an earlier one left on the chip."""


@dataclass(frozen=True)
class Activity:
    """Where an element's cycles went: working, waiting for input, or waiting to give output."""

    busy_cycles: int
    starved_cycles: int
    blocked_cycles: int


@dataclass(frozen=True)
class Fill:
    """The most words that a stream held, and the most that it can."""

    peak_words: int
    depth_words: int


@dataclass(frozen=True)
class Measurement:
    """What one launch took. Only hardware emulation counts cycles and bytes."""

    run_seconds: float
    cycles: int | None = None
    offchip_bytes: int | None = None
    elements: Mapping[str, Activity] = field(default_factory=dict)
    streams: Mapping[str, Fill] = field(default_factory=dict)
