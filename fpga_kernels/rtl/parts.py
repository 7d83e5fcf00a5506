# amaranth: UnusedElaboratable=no
"""Large elements that are alike, such as an array's tiles, as instances of one module."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, ResetSignal, Signal, Value

from fpga_kernels.core.expressions import Size
from fpga_kernels.dataflow.listing import element_lines
from fpga_kernels.dataflow.program import Buffer, Element, Program
from fpga_kernels.planning.resources import products_in
from fpga_kernels.rtl.element import ProcessingElement
from fpga_kernels.rtl.invariants import Scope, Term
from fpga_kernels.rtl.logic import any_of, wire
from fpga_kernels.rtl.storage import Queue
from fpga_kernels.rtl.units import Library

_LEAST_PRODUCTS = 64


class Status(NamedTuple):
    """What the core reads of an element."""

    busy: Value
    moves: Value
    starved: Value
    blocked: Value
    strays: list[Value]


def alike(program: Program) -> list[list[Element]]:
    """The large elements, in groups that differ only in their names."""
    groups = defaultdict(list)
    for element in program.elements:
        if products_in(element.nodes()) >= _LEAST_PRODUCTS:
            groups[_unnamed(element)].append(element)
    return list(groups.values())


def _unnamed(element: Element) -> tuple[object, ...]:
    places = {data.name: f"#{at}" for at, data in enumerate(element.memories)}
    text = "\n".join(element_lines(element))
    text = re.sub(r"\w+", lambda name: places.get(name[0], name[0]), text)
    return text, *((type(data), data.word) for data in element.memories)


class _Inside(Scope):
    """The core's scope, as a part sees it: through inputs."""

    def __init__(self, outer: Scope, element: Element) -> None:
        self.inputs: list[tuple[Signal, Value]] = []
        names = sorted({node.attr for node in element.nodes() if node.op == "scalar"})
        arguments = {name: self.taken(outer.arguments[name]) for name in names}
        super().__init__(outer.m, arguments, outer.known, Const(0))
        self._outer = outer

    def taken(self, outer: Value) -> Value:
        if isinstance(outer, Const):
            return outer
        self.inputs.append((Signal(outer.shape()), outer))
        return self.inputs[-1][0]

    def _evaluate(self, expression: Size) -> Term:
        term = self._outer.term(expression)
        return Term(self.taken(term.value), term.bounds, self.taken(term.ready))


class Part:
    """One module, and its `cells` in the core. Its pins are in0, in1, ... and out0, out1, ...

    Each input comes from registers alone, so a simulator may run the cells beside the core.
    """

    def __init__(
        self, library: Library, name: str, element: Element, *, scope: Scope, start: Value
    ) -> None:
        m, self._scope = Module(), _Inside(scope, element)
        ends = {
            data.name: Queue(None, data)
            for data in element.memories
            if not isinstance(data, Buffer)
        }
        inner = ProcessingElement(
            m, element, ends, scope=self._scope, start=self._scope.taken(start)
        )
        inputs = [signal for signal, _ in self._scope.inputs]
        flags = inner.busy, inner.moves, inner.starved, inner.blocked, *inner.strays
        outputs = [Cat(flags)]
        self._pushes = [bool(end.blocks) for end in ends.values()]
        for end, pushes in zip(ends.values(), self._pushes, strict=True):
            end.connect(m)
            fifo = end.fifo
            inputs += [fifo.has_room] if pushes else [fifo.has_word, fifo.head]
            outputs += [Cat(fifo.push, any_of(end.blocks)), fifo.tail] * pushes
            outputs += [Cat(fifo.pop, any_of(end.starves))] * (not pushes)
        self._output_bits = list(map(len, outputs))
        self.inputs = [f"in{at}" for at in range(len(inputs))]
        self.outputs = [f"out{at}" for at in range(len(outputs))]
        driven = (wire(m, each, "out") for each in outputs)
        pins = (
            dict(zip(self.inputs, inputs, strict=True)),
            dict(zip(self.outputs, driven, strict=True)),
        )
        self.module, self.cells = library.define(name, m, *pins), list[str]()

    def add_to(self, m: Module, element: Element, queues: Mapping[str, Queue]) -> Status:
        inputs = [outer for _, outer in self._scope.inputs]
        outputs = [Signal(bits, name=f"{element.name}_out") for bits in self._output_bits]
        own = [queues[data.name] for data in element.memories if not isinstance(data, Buffer)]
        flags, *rest = outputs
        for queue, pushes in zip(own, self._pushes, strict=True):
            fires, waits = rest.pop(0)
            if pushes:
                inputs += [queue.fifo.has_room]
                queue.pushes.use(rest.pop(0), owns=Const(1), fires=fires)
                queue.blocks.append(waits)
            else:
                inputs += [queue.fifo.has_word, queue.fifo.head]
                queue.pops.use(owns=Const(1), fires=fires)
                queue.starves.append(waits)
        pins = [*_connected("i", self.inputs, inputs), *_connected("o", self.outputs, outputs)]
        self.cells.append(cell := f"element_{element.name}")
        m.submodules[cell] = Instance(self.module, *pins, i_clk=ClockSignal(), i_rst=ResetSignal())
        return Status(flags[0], flags[1], flags[2], flags[3], list(flags[4:]))


def _connected(
    way: str, names: Sequence[str], values: Sequence[Value]
) -> list[tuple[str, str, Value]]:
    return [(way, name, value) for name, value in zip(names, values, strict=True)]
