"""Record placed loops with the builder: readers, one element that computes, and writers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from math import prod

from fpga_kernels.core.expressions import Max, Size, names_in, substituted, symbol
from fpga_kernels.core.formulas import as_constant
from fpga_kernels.core.intervals import interval
from fpga_kernels.core.numbers import BOOL, UINT8, Number
from fpga_kernels.core.sizes import power_of_two_above
from fpga_kernels.dataflow import dependence, memory, program
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.node import dace_name
from fpga_kernels.dataflow.program import STREAM_WORDS, Argument, Program
from fpga_kernels.dataflow.values import Value, in_order, index, within
from fpga_kernels.frontend.arguments import RETURNED
from fpga_kernels.frontend.regular import loops as ir
from fpga_kernels.frontend.regular.loops import Body, Data, For, Place, Step
from fpga_kernels.frontend.regular.placing import Feed, Placed, Port, copies
from fpga_kernels.frontend.regular.reductions import reuse_cycles
from fpga_kernels.frontend.regular.simplifying import covers, slopes
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.traffic import port_fifo_words

_SLACK_WORDS = 16
"""For a tap's stream, beyond the words by which it runs ahead of the last tap."""


def recorded(
    name: str, placed: Placed, target: Target, shapes: Mapping[str, tuple[int, ...]]
) -> Program:
    """`shapes` has that of each array that a call returns."""
    recorder = _Recorder(
        Kernel(name, bus_bytes=target.device.bus_bytes, memory=target.memory), placed
    )
    arguments = {}
    tensors = {
        at: recorder.name(p.place.data.name) for at, p in enumerate(placed.ports) if p.writes
    }
    for at, port in enumerate(placed.ports):
        data = port.place.data
        tensors[at] = tensors.get(at) or recorder.name(data.name)
        if tensors[at] != data.name:
            arguments[tensors[at]] = Argument(data.name, shapes.get(data.name, ()))
    ports = list(enumerate(placed.ports))
    for at, port in (pair for pair in ports if not pair[1].writes):
        recorder.port(tensors[at], port, _fifo_words(port, target))
    recorder.compute([(tensors[at], port) for at, port in ports if port.writes])
    for at, port in (pair for pair in ports if pair[1].writes):
        recorder.port(tensors[at], port, _fifo_words(port, target))
    return replace(recorder.kernel.program(), arguments=arguments)


def _fifo_words(port: Port, target: Target) -> int:
    """A burst is a quarter of it. A DRAM pauses between written bursts, so a long array's are
    longer; but the last burst waits until it is whole."""
    data = port.place.data
    least = port_fifo_words(target, data.number[1], 1 << 20)
    return max(least, min(1024, power_of_two_above(6 * data.words**0.5))) if target.dram else least


def _stored(number: Number) -> Number:
    return UINT8 if number == BOOL else number


class _Recorder:
    def __init__(self, kernel: Kernel, placed: Placed) -> None:
        self.kernel, self.body = kernel, placed.body
        steps = [step for _, step in ir.steps_of(self.body)]
        values = in_order(value for step in steps for value in step.writes.values())
        self.names = Counter([*(v.attr for v in values if v.op == "scalar"), "compute"])
        self.streams: dict[Data, memory.Stream] = {}
        self.buffers: dict[Data, list[memory.Array]] = {}

    def name(self, wanted: str) -> str:
        """One that nothing else in the kernel has."""
        plain = re.sub("_+", "_", wanted.replace(RETURNED, "result")).strip("_")
        plain = dace_name(plain if re.fullmatch(r"[A-Za-z]\w*", plain) else f"x{plain}").rstrip("_")
        plain += (
            "_array" if dace_name(plain) != plain or re.search(r"_part\d+$|^at\d", plain) else ""
        )
        self.names[plain] += 1
        return plain if self.names[plain] == 1 else self.name(f"{plain}_{self.names[plain]}")

    def stream(self, tensor: str, feed: Feed, depth_words: Size = STREAM_WORDS) -> memory.Stream:
        if feed not in self.streams:
            word = _stored(feed.number)[1]
            self.streams[feed] = self.kernel.stream(
                self.name(f"{tensor}_words"), word, as_constant(tensor, depth_words)
            )
        return self.streams[feed]

    def port(self, tensor: str, port: Port, fifo_words: int) -> None:
        data, word = port.place.data, _stored(port.place.data.number)[1]
        loops, address = _runs(port) if len(port.taps) == 1 else (port.loops, port.place.address)
        if not loops or slopes(Place(data, address), loops)[-1] != 1:
            loops = (*loops, For("once", 1, ()))
        label = self.name(f"{'write' if port.writes else 'read'}_{tensor}")
        with self.kernel.element(label) as pe, _pipelined(pe, label, loops, _rectangle(loops)):
            if port.writes:
                updates = not covers(port.place, port.loops)
                array = self.kernel.output(
                    tensor, word, data.words, fifo_words=fifo_words, updates=updates
                )
                array[address] = self.streams[port.taps[0].feed].pop()
                return
            value = self.kernel.input(tensor, word, data.words, fifo_words=fifo_words)[address]
            places = [
                prod(loop.count for loop in port.loops[k + 1 :]) for k in range(len(port.loops))
            ]
            leads = [sum(map(prod, zip(tap.first, places, strict=True))) for tap in port.taps]
            for tap, lead in zip(port.taps, leads, strict=True):
                sides = zip(port.loops, tap.first, tap.counts, strict=True)
                tests = (within(symbol(o.name) - first, n) for o, first, n in sides if n != o.count)
                depth = STREAM_WORDS if len(leads) == 1 else max(leads) - lead + _SLACK_WORDS
                self.stream(tensor, tap.feed, depth).push(
                    value, reduce(Value.__and__, tests, memory.ALWAYS)
                )

    def compute(self, outputs: Sequence[tuple[str, Port]]) -> None:
        for tensor, port in outputs:
            self.stream(tensor, port.taps[0].feed)
        with self.kernel.element("compute") as self.pe:
            self.blocks(self.body, ())

    def blocks(self, body: Body, outer: tuple[For, ...]) -> None:
        for block in body:
            loops, inner = ir.chain(block)
            if isinstance(inner[0], Step) and len(inner) == 1:
                self.nest(inner[0], loops, outer)
            else:
                with self.pe.loop(**{loop.name: loop.count for loop in loops}):
                    self.blocks(inner, (*outer, *loops))

    def nest(self, step: Step, loops: Sequence[For], outer: tuple[For, ...]) -> None:
        """As many of the loops are pipelined as the step's dependences allow."""
        label = self.name(step.label)
        for depth in range(_rectangle(loops), -1, -1):
            with _pipelined(self.pe, label, loops, depth, outer):
                self.step(step)
            ((around, nest),) = program.within_loops(tuple(self.pe.body[-1:]))
            ranges = [program.Range(loop.name, 0, loop.count) for loop in outer]
            if not any(dependence.open_claims(nest, [*ranges, *around])):
                return
            self.pe.body.pop()

    def step(self, step: Step) -> None:
        used: Counter[Data] = Counter()
        reads = {}
        for place in step.reads:
            if place.data in self.streams:
                reads[place.value] = self.popped(place)
            else:
                reads[place.value] = self.buffer(place.data)[used[place.data]][place.address]
                used[place.data] += 1
        known = {leaf: value.to(leaf.number) for leaf, value in reads.items()}
        for place, value in step.mapped(lambda each: known.get(each, each)).writes.items():
            if place.data in self.streams:
                self.streams[place.data].push(value.to(_stored(value.number)))
            for buffer in () if place.data in self.streams else self.buffer(place.data):
                buffer[place.address] = value.to(_stored(value.number))

    def popped(self, place: Place) -> Value:
        stream, is_new = self.streams[place.data], index(place.address).equals(0)
        if place.data not in self.buffers and is_new.is_constant(1):
            return stream.pop()
        if place.data not in self.buffers:
            self.buffers[place.data] = [
                self.pe.registers(self.name(f"{place.data.name}_held"), stream.word)
            ]
        return stream.held(is_new, self.buffers[place.data][0])

    def buffer(self, data: Data) -> list[memory.Array]:
        if data not in self.buffers:
            alone = [s for loops, s in ir.steps_of(self.body) if loops and loops[-1].body == (s,)]
            cycles = max((reuse_cycles(step, data) for step in alone), default=0)
            self.buffers[data] = [
                self.pe.buffer(
                    self.name(f"{data.name}_buffer"), _stored(data.number)[1], data.words, cycles
                )
                for _ in range(copies(data, self.body))
            ]
        return self.buffers[data]


def _rectangle(loops: Sequence[For]) -> int:
    """How many of the innermost loops have counts that do not depend on each other."""
    depth = 0
    while depth < len(loops) and loops[-depth - 1].name not in names_in(
        *(o.count for o in loops[len(loops) - depth :])
    ):
        depth += 1
    return depth


@contextmanager
def _pipelined(
    pe: Element, label: str, loops: Sequence[For], depth: int, outer: Sequence[For] = ()
) -> Iterator[None]:
    """Open a nest of the `depth` innermost loops, within loops of states for the others."""
    known, cut = ir.bounds([*outer, *loops]), len(loops) - depth
    counts = {
        o.name: o.count if interval(o.count, known).low >= 0 else Max(0, o.count) for o in loops
    }
    inner = {loop.name: counts[loop.name] for loop in loops[cut:]} or {"once": 1}
    with pe.loop(**{loop.name: loop.count for loop in loops[:cut]}), pe.nest(label, **inner):
        yield


def _runs(port: Port) -> tuple[tuple[For, ...], Size]:
    """A port's loops and its address, with rows that follow each other as one run."""
    loops, address = list(port.loops), port.place.address
    while len(loops) > 1 and isinstance(loops[-1].count, int):
        outer, inner = slopes(Place(port.place.data, address), loops)[-2:]
        if (outer, inner) != (loops[-1].count, 1):
            break
        row, word = loops[-2:]
        address = substituted(address, {symbol(row.name): 0})
        loops[-2:] = [For(word.name, row.count * word.count, ())]
    return tuple(loops), address
