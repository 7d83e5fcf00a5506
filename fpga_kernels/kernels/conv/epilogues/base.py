"""What every kind of epilogue shares: options, the interface to the engines, and helpers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Protocol, TypedDict

import numpy as np

from fpga_kernels.core.numbers import FLOAT32, FLOAT64, Array, Number
from fpga_kernels.core.options import PER_CHANNEL, PER_ELEMENT, SWITCH, TEXT, Kind, Option, numbers
from fpga_kernels.core.problem import Expected, Operands, holds
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.values import Operand, Value, as_value, index, where

EPS = float(np.finfo(np.float32).eps)
FACTOR = "factor"
"""The stage that multiplies by a tensor, which only a network's Mul uses."""
_RANGE = Kind("(lowest, highest)", lambda value: holds(value, "fiu", (2,)), parse=numbers)


def stage(kind: Kind, metavar: str | None, text: str) -> Option:
    """The option of one stage of an epilogue."""
    return Option(kind, metavar, text, "Epilogue")


def per_element(text: str) -> Option:
    return stage(PER_ELEMENT, "FILE.npy|random", text)


def per_channel(text: str) -> Option:
    return stage(PER_CHANNEL, "FILE.npy|NUMBER|random", text)


class SharedKeywords(TypedDict, total=False):
    out_dtype: Annotated[object, Option(TEXT, "NAME", "The output's format.", "Types")]
    relu: Annotated[bool | None, stage(SWITCH, None, "Clip at zero.")]
    clip: Annotated[Sequence[float] | None, stage(_RANGE, "LOW,HIGH", "Clip to this range.")]


@dataclass(frozen=True)
class Side:
    """A tensor that an epilogue reads: one value for each output, or for each output channel."""

    name: str
    number: Number
    per_channel: bool = False
    limits: tuple[float, float] | None = field(default=None, repr=False, compare=False)
    """For made-up data, as in `Operand`."""


@dataclass(frozen=True)
class Circuit:
    """An epilogue's hardware. Each side tensor and each stage can be switched off at run time."""

    chain: Callable[[Value, "Arguments"], Operand]
    """The function that records the datapath from the sums to the result."""
    result: Number
    sides: tuple[Side, ...] = ()
    stages: tuple[str, ...] = ()
    channel_sums: bool = False
    """Whether the engine also sums each channel of what it stores."""

    def __repr__(self) -> str:
        """Builds are cached by this text, so it has a function's name and not its address."""
        return f"Circuit({vars(self) | {'chain': getattr(self.chain, '__name__', self.chain)}})"


@dataclass(frozen=True)
class Arguments:
    """The inputs of a datapath beside the sums. A tensor that is switched off reads as zero."""

    circuit: Circuit
    sides: Mapping[str, Value]
    kernel: Kernel

    def is_on(self, side: str) -> Value:
        return self.integer(f"reads_{side}") > 0

    @property
    def multiplies(self) -> Value:
        return self.integer("multiplies", 0, 1) > 0

    def integer(self, name: str, lowest: int | None = None, highest: int | None = None) -> Value:
        return index(self.kernel.symbol(name, lowest=lowest, highest=highest))

    def real(self, name: str) -> Value:
        return self.kernel.scalar(name, FLOAT64 if self.circuit.result == FLOAT64 else FLOAT32)


class Epilogue(Protocol):
    """An elementwise function that is applied to a convolution's sums before they are stored."""

    @property
    def result(self) -> Number: ...

    @property
    def sides(self) -> tuple[Side, ...]:
        """The tensors that it reads beside the sums."""

    @property
    def settings(self) -> Mapping[str, int | float]:
        """Its run-time arguments: ints become symbols, and floats float32 scalars."""

    @property
    def stages(self) -> Mapping[str, bool]:
        """The stages that a launch can switch off, and whether this epilogue uses each."""

    def circuit(self, spare: Collection[str] = ()) -> Circuit:
        """The hardware of the stages that it uses, and of these others."""

    def reference(self, sums: Expected, sides: Operands) -> Expected:
        """The result by NumPy, in NHWC, from float64 or int64 sums."""


def apply(circuit: Circuit, sums: Value, sides: Mapping[str, Value], kernel: Kernel) -> Value:
    """Record an epilogue's datapath on the sums and the side tensors, and give its result."""
    return as_value(circuit.chain(sums, Arguments(circuit, sides, kernel)), circuit.result)


def clip(value: Value, low: Operand, high: Operand) -> Value:
    """A value limited to a range, in a datapath. NaN stays NaN."""
    return where(value < low, low, where(value > high, high, value))


def furthest(values: Array, others: Iterable[Array]) -> Array:
    """Each value's greatest finite distance from its counterparts."""
    found = np.zeros(values.shape)
    for other in others:
        distance = np.subtract(other, values, dtype=np.float64)
        np.maximum(found, abs(distance), out=found, where=np.isfinite(distance))
    return found
