"""What a plan is: its designs, a list of launches over device buffers, and what those cost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from fpga_kernels.core.frames import Frame
from fpga_kernels.core.numbers import Array, Word
from fpga_kernels.core.problem import Operands, Outputs, Problem
from fpga_kernels.core.signature import Scalars
from fpga_kernels.dataflow.program import Program
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.resources import Resources


class Design(ABC):
    """All that a build depends on, as a frozen dataclass."""

    bank_span: int = 1
    """The neighbouring HBM channels that the arrays in each of its banks may fill."""
    engines: int = 1
    """The copies that are linked, each in its own die and beside its own bank."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def record(self) -> Program:
        """Run the builder."""

    @property
    def program(self) -> Program:
        return _recorded(self)

    @property
    def words(self) -> Mapping[str, Word]:
        """That of each tensor."""
        return self.program.tensors

    @property
    def frames(self) -> Mapping[str, Frame]:
        return self.program.frames


@lru_cache(maxsize=256)
def _recorded(design: Design) -> Program:
    return design.record()


class Region(NamedTuple):
    """Part of a host tensor. A name such as "w/2" says that it is made from the operand w alone."""

    tensor: str
    ranges: tuple[range, ...] = ()
    """Of its first axes."""

    def of(self, tensors: Mapping[str, Array]) -> Array:
        return tensors[self.tensor][tuple(slice(each.start, each.stop) for each in self.ranges)]


class Layout(NamedTuple):
    """How values lie in device memory: `pack(*arguments, values)` puts them in that order."""

    pack: Callable[..., Any]
    arguments: tuple[Hashable, ...] = ()
    unpack: Callable[..., Array] | None = None
    """The inverse of `pack`, from an array of (words, lanes)."""


class Buffer(NamedTuple):
    """A region in a layout, as a port has it. Without a layout, only the device can read it."""

    region: Region
    layout: Layout | None
    fillers: tuple[Region, ...] = ()
    """Further values that go into the packing, such as the zero points that pad the weights."""

    def packed(self, tensors: Mapping[str, Array]) -> Any:
        assert self.layout, "only a launch can fill this buffer"
        values = (region.of(tensors) for region in (self.region, *self.fillers))
        return self.layout.pack(*self.layout.arguments, *values)


def in_step(buffers: Mapping[str, Buffer]) -> Buffer:
    """Tensors of one layout that share a port. One that launches also write must come first."""
    first, *others = buffers.values()
    layout = Layout(_pack_each, (tuple(buffers), first.layout))
    return Buffer(first.region, layout, tuple(other.region for other in others))


def _pack_each(names: Sequence[str], layout: Layout, *tensors: Array) -> dict[str, Array]:
    packed = (layout.pack(*layout.arguments, values) for values in tensors)
    return dict(zip(names, packed, strict=True))


@dataclass(frozen=True)
class Launch:
    """One run of one design. An input that these scalars switch off is None."""

    design: Design
    scalars: Scalars
    inputs: Mapping[str, Buffer | None]
    outputs: Mapping[str, Buffer]
    engine: int = 0
    """Which copy runs it. No launch reads what another engine's has written."""

    def renamed(self, name_of: Callable[[str], str]) -> Launch:
        """The same launch, on the host tensors of an enclosing plan."""

        def moved(buffer: Buffer) -> Buffer:
            regions = (buffer.region, *buffer.fillers)
            region, *fillers = (Region(name_of(each.tensor), each.ranges) for each in regions)
            return Buffer(region, buffer.layout, tuple(fillers))

        inputs = {port: buffer and moved(buffer) for port, buffer in self.inputs.items()}
        return replace(self, inputs=inputs, outputs={p: moved(b) for p, b in self.outputs.items()})


@dataclass(frozen=True)
class Cost:
    """The planner's predictions, and the limits that they are held against."""

    predicted_cycles: int
    predicted_bytes: int
    roofline_cycles: int
    multipliers: int
    resources: Resources
    banks: int = 1
    """The memory banks that the traffic is spread over."""
    engines: int = 1
    """The cycles are the slowest one's, and every other figure is of them all."""


@dataclass(frozen=True)
class Plan(ABC):
    """How a problem runs on a target. `notes` say how it was chosen."""

    problem: Problem
    target: Target
    notes: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False, kw_only=True)

    @property
    @abstractmethod
    def designs(self) -> Sequence[Design]:
        """The builds that it launches, the main one first."""

    @property
    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def lines(self) -> dict[str, str]:
        """A few labelled lines on the plan itself."""

    @abstractmethod
    def tensors(self, operands: Operands) -> dict[str, Array]:
        """The host tensors that the launches name: operands, and room for results."""

    @abstractmethod
    def launches(self) -> Iterator[Launch]: ...

    @abstractmethod
    def outputs(self, tensors: Operands) -> Outputs:
        """The results, from the host tensors after the last launch."""

    def describe(self) -> dict[str, str]:
        """Its lines and its notes, for the user."""
        return {**self.notes, **self.lines(), **self.notes}

    def noted(self, **notes: str) -> Plan:
        return replace(self, notes={**self.notes, **notes})

    def adapted(self, arguments: Mapping[str, object]) -> tuple[Plan, Mapping[str, object]]:
        """The plan for a call with these keywords, and those of them that it has not used up.

        It has the same designs, and may differ in sizes or in run-time values such as alpha.
        """
        return self, arguments
