"""A kernel as plain records. Its SDFG, its costs and the key of its build are made from these."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from fpga_kernels.core.expressions import Size, names_in
from fpga_kernels.core.frames import Frame
from fpga_kernels.core.intervals import Bounds, Interval
from fpga_kernels.core.numbers import Number, Word
from fpga_kernels.core.signature import Port, Requirement, Scalar, Signature
from fpga_kernels.dataflow.datapath import Datapath
from fpga_kernels.dataflow.values import Value

STREAM_WORDS = 4
"""The depth of a stream that only joins two pipelines."""

PORT_FIFO_WORDS = 128
"""Enough words in flight to cover 64 cycles of latency at one word per cycle."""

_ALIKE = ("word", "words", "bank")


def reuse_distance(number: Number) -> int:
    """Iterations after which an accumulator may be read again: RAM, two selects and the adder."""
    return 16 if number.is_float else 8


def longest_burst_words(depth_words: int, word_bytes: int) -> int:
    """A quarter of a port's FIFO, so that the rest covers the latency; and within AXI's limits of
    256 words and 4 KiB."""
    return max(1, min(depth_words // 4, 256, 4096 // word_bytes))


@dataclass(frozen=True)
class Memory:
    """Anything that holds words. A word that is too wide lies in several, as NAME_part0, ..."""

    name: str
    word: Word

    @property
    def whole_name(self) -> str:
        return re.sub(r"_part\d+$", "", self.name)

    @property
    def onchip_words(self) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class Fifo(Memory):
    """A bounded queue."""

    depth_words: int

    @property
    def onchip_words(self) -> int:
        return self.depth_words


@dataclass(frozen=True)
class Stream(Fifo):
    """A FIFO from one element to another."""


@dataclass(frozen=True)
class Offchip(Fifo):
    """An array in off-chip memory, and the FIFO between its port and its one nest."""

    words: Size
    writes: bool
    bank: int
    tensor: str
    offset_bytes: int
    """Where its lanes lie in the tensor's words."""
    updates: bool = False
    """Whether an output starts as the host's array, so that what is not written stays."""

    @property
    def burst_words(self) -> int:
        return longest_burst_words(self.depth_words, self.word.bytes)

    @property
    def port(self) -> Port:
        where = self.name, self.tensor, self.offset_bytes
        return Port(*where, self.word.bytes, str(self.words), self.writes, self.bank, self.updates)


class Argument(NamedTuple):
    """The array of a call that a tensor is a copy of. Several tensors may have the same."""

    name: str
    shape: tuple[int, ...] = ()
    """Of one that the call makes and returns."""
    is_raw: bool = False
    """Whether the format of its lanes is unknown, so that any array of as many bytes will do."""


@dataclass(frozen=True)
class Buffer(Memory):
    """Memory that belongs to one element, and keeps its words from one nest to the next.

    Block RAM has one dimension, and one read and one write in a nest. A word written there may
    be read `latency_cycles` iterations later, and no sooner. Registers take any number of reads,
    and an iteration sees the writes of all earlier ones.
    """

    shape: tuple[int, ...]
    registers: bool
    latency_cycles: int
    lasts: bool = False
    """Whether it keeps them from one launch to the next too."""

    @property
    def onchip_words(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Access:
    """The word at a datapath's connector.

    A stream has no index. Nor has a buffer whose address is a value: the datapath holds that.
    """

    data: Stream | Buffer | Offchip
    index: tuple[Size, ...]


@dataclass(frozen=True)
class Range:
    """An index that counts by one from `start` up to, and not including, `stop`."""

    name: str
    start: Size
    stop: Size

    @cached_property
    def extent(self) -> Size:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class Nest:
    """One state: a pipelined loop nest, outermost range first, around one datapath.

    No bound depends on another index of the nest. `counters` holds each counter's first value.
    A counter's name may stand in the index of a buffer.
    """

    label: str
    ranges: tuple[Range, ...]
    counters: Mapping[str, Size]
    datapath: Datapath
    reads: Mapping[str, Access]
    writes: Mapping[str, Access]

    @property
    def accesses(self) -> list[Access]:
        return [*self.reads.values(), *self.writes.values()]

    @property
    def is_one_iteration(self) -> bool:
        return all(span.extent == 1 for span in self.ranges)

    @property
    def has_state(self) -> bool:
        """Whether it has buffers or counters. Then one pass must drain before the next starts."""
        return bool(self.counters) or any(isinstance(a.data, Buffer) for a in self.accesses)


@dataclass(frozen=True)
class Loop:
    """A counted loop of states."""

    range: Range
    body: Body


Body = tuple[Nest | Loop, ...]


class Walk(NamedTuple):
    """Where an off-chip array is used. Each pass of the nest's innermost range is a run."""

    loops: tuple[Range, ...]
    """Of states around the nest, outermost first."""
    nest: Nest
    address: Size

    @property
    def is_one_run(self) -> bool:
        return not self.loops and len(self.nest.ranges) == 1


@dataclass(frozen=True, eq=False)
class Element:
    """A processing element. All elements start together, and the kernel is done when all are."""

    name: str
    body: Body

    def nests(self) -> Iterator[Nest]:
        return nests_of(self.body)

    def nodes(self) -> Iterator[Value]:
        """Those of all its datapaths."""
        return (node for nest in self.nests() for node in nest.datapath.nodes())

    @cached_property
    def memories(self) -> tuple[Stream | Buffer | Offchip, ...]:
        """All that it reads or writes, in the order of first use."""
        return tuple({each.data: None for nest in self.nests() for each in nest.accesses})

    @cached_property
    def walks(self) -> dict[Offchip, Walk]:
        return {
            access.data: Walk(loops, nest, access.index[0])
            for loops, nest in within_loops(self.body)
            for access in nest.accesses
            if isinstance(access.data, Offchip)
        }

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(data for data in self.memories if isinstance(data, Buffer))


@dataclass(frozen=True, eq=False)
class Program:
    """A kernel: its processing elements, and through them its streams and off-chip arrays."""

    name: str
    elements: tuple[Element, ...]
    memory: str = "DDR"
    """The kind of its off-chip banks."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """Sizes that it is specialized for, which the SDFG names for its readers."""
    requirements: tuple[Requirement, ...] = ()
    """What `rules.checked` could prove only for some values of the symbols."""
    bounds: Bounds = field(default_factory=dict)
    """The range of each symbol that declares one. Every launch is checked against it."""
    frames: Mapping[str, Frame] = field(default_factory=dict)
    """How the host lays words out in the beats of a tensor. It is no part of the hardware."""
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    """For each tensor that is not simply the call's array of its own name."""

    @cached_property
    def fifos(self) -> tuple[Stream | Offchip, ...]:
        used = (data for element in self.elements for data in element.memories)
        return tuple({data: None for data in used if not isinstance(data, Buffer)})

    @property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(fifo for fifo in self.fifos if isinstance(fifo, Stream))

    @property
    def offchip(self) -> tuple[Offchip, ...]:
        return tuple(fifo for fifo in self.fifos if isinstance(fifo, Offchip))

    @cached_property
    def masters(self) -> tuple[tuple[Offchip, ...], ...]:
        """The arrays of each AXI master, which can read and write at once.

        An output shares that of an input in its bank, if both are one run of the same words.
        """
        runs = [a for each in self.elements for a, walk in each.walks.items() if walk.is_one_run]
        masters = {array: [array] for array in self.offchip}
        for output, source in product(runs, runs):
            is_alike = all(getattr(output, key) == getattr(source, key) for key in _ALIKE)
            is_free = len(masters.get(output, ())) == len(masters.get(source, ())) == 1
            if output.writes and not source.writes and is_alike and is_free:
                masters[source] += masters.pop(output)
        return tuple(map(tuple, masters.values()))

    @property
    def memories(self) -> tuple[Memory, ...]:
        """Every FIFO and buffer."""
        return (*self.fifos, *(buffer for element in self.elements for buffer in element.buffers))

    @property
    def onchip_bytes(self) -> int:
        return onchip_bytes(self.memories)

    @property
    def lasting_bytes(self) -> int:
        """Of the buffers that keep their contents between launches."""
        return onchip_bytes(each for pe in self.elements for each in pe.buffers if each.lasts)

    @cached_property
    def tensors(self) -> dict[str, Word]:
        """The whole word of each off-chip tensor."""
        lanes: dict[str, int] = {}
        for array in self.offchip:
            lanes[array.tensor] = lanes.get(array.tensor, 0) + array.word.lanes
        return {array.tensor: array.word.number[lanes[array.tensor]] for array in self.offchip}

    @cached_property
    def signature(self) -> Signature:
        types = dict.fromkeys(names_in(*(array.words for array in self.offchip)), "int32")
        for element in self.elements:
            types |= scalars_of(element.body)
        scalars = tuple(
            Scalar(name, dtype, *astuple(self.bounds.get(name, Interval())))
            for name, dtype in sorted(types.items())
        )
        ports = tuple(array.port for array in self.offchip)
        return Signature(self.name, ports, scalars, self.requirements, self.lasting_bytes > 0)


def onchip_bytes(memories: Iterable[Memory]) -> int:
    return sum(memory.word.bytes * memory.onchip_words for memory in memories)


def nests_of(body: Body) -> Iterator[Nest]:
    return (nest for _, nest in within_loops(body))


def within_loops(body: Body, *loops: Range) -> Iterator[tuple[tuple[Range, ...], Nest]]:
    for block in body:
        if isinstance(block, Nest):
            yield loops, block
        else:
            yield from within_loops(block.body, *loops, block.range)


def scalars_of(body: Body) -> dict[str, str]:
    """The run-time arguments that a body uses, and the NumPy type of each."""
    found: dict[str, str] = {}
    for block in body:
        if isinstance(block, Loop):
            ranges, sizes, types = [block.range], [], scalars_of(block.body)
        else:
            ranges, types = list(block.ranges), block.datapath.scalars()
            sizes = [*block.counters.values(), *(at for a in block.accesses for at in a.index)]
        sizes += [end for span in ranges for end in (span.start, span.stop)]
        types = dict.fromkeys(names_in(*sizes), "int32") | types
        bound = {*(span.name for span in ranges), *getattr(block, "counters", ())}
        found |= {name: dtype for name, dtype in types.items() if name not in bound}
    return found
