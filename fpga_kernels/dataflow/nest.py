"""Record one iteration of a loop nest."""

from __future__ import annotations

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size, names_in, symbol
from fpga_kernels.core.formulas import as_size
from fpga_kernels.core.numbers import INT32, unsigned
from fpga_kernels.dataflow.addresses import is_computed
from fpga_kernels.dataflow.datapath import Datapath, Output, Pace, Update
from fpga_kernels.dataflow.program import Access, Buffer, Nest, Offchip, Range, Stream
from fpga_kernels.dataflow.values import Operand, Value, as_value, constant, index, node

Part = Stream | Buffer | Offchip
Address = Size | Value | tuple[Size | Value, ...]
Extent = Size | tuple[Size, Size]
"""How many times an index counts from 0, or its (start, stop)."""


def counted(name: str, extent: Extent) -> Range:
    start, stop = extent if isinstance(extent, tuple) else (0, extent)
    return Range(name, as_size(start), as_size(stop))


def index_of(span: Range) -> Size:
    """A range's index; or its one value, if it has only one."""
    return span.start if span.extent == 1 else symbol(span.name)


def is_empty(span: Range) -> bool:
    """Whether a range is known, while building, to have no iteration."""
    return isinstance(span.extent, int) and span.extent <= 0


def expression(term: Size | Value) -> Size:
    """A term of an address. A counter gives its symbol."""
    if not isinstance(term, Value):
        return as_size(term)
    if is_computed(term):
        raise SubsetError(f"{term} is no expression; use indices, symbols and counters")
    return symbol(term.attr) if term.op == "counter" else term.attr


class OpenNest:
    """The reads, writes and counters of a nest that is being recorded."""

    def __init__(self, label: str, extents: dict[str, Extent]) -> None:
        if not extents:
            raise SubsetError(f"state '{label}' has no index; give one, such as i=1")
        self._label = label
        self._ranges = [counted(name, extent) for name, extent in extents.items()]
        self.indices = tuple(map(index_of, self._ranges))
        self._reads: dict[str, Access] = {}
        self._writes: dict[str, Access] = {}
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, Output] = {}
        self._paces: dict[str, Pace] = {}
        self._starts: dict[str, Size] = {}
        self._updates: dict[str, Update] = {}

    def read(self, part: Part, address: Address, guard: Value, pace: Pace | None) -> Value:
        if guard.is_constant(0):
            return constant(0, part.word.number, part.word.lanes)
        earlier = sum(access.data is part for access in self._reads.values())
        connector, guards = f"{part.name}_in{earlier or ''}", [] if guard.op == "const" else [guard]
        self._reads[connector], values = self._access(part, address)
        op, args = ("lookup", values) if values else ("input", guards)
        self._inputs[connector] = node(op, part.word, *args, attr=connector)
        if pace:
            self._paces[connector] = pace
        return self._inputs[connector]

    def write(self, part: Part, address: Address, value: Value, guard: Value) -> None:
        connector = f"{part.name}_out"
        if connector in self._writes:
            raise SubsetError(f"{self._label} writes {part.name} twice; select with where()")
        if not guard.is_constant(0):
            self._writes[connector], values = self._access(part, address)
            self._outputs[connector] = Output(value, None if guard.op == "const" else guard, values)

    def counter(self, name: str, start: Size, highest: Size | None) -> Value:
        limit = None if highest is None else as_size(highest)
        number = unsigned(max(1, limit.bit_length())) if isinstance(limit, int) else INT32
        counter = node("counter", number[1], attr=name)
        self._starts[name], self._updates[name] = as_size(start), Update(counter, limit)
        return counter

    def update(self, counter: Value, value: Operand) -> None:
        highest = self._updates[counter.attr].highest
        self._updates[counter.attr] = Update(as_value(value, counter.number), highest)

    def closed(self) -> Nest | None:
        """The nest, without its outer ranges of one iteration. None if it does nothing."""
        if any(map(is_empty, self._ranges)) or not (self._reads or self._writes):
            return None
        *outer, innermost = self._ranges
        ranges = *(span for span in outer if span.extent != 1), innermost
        start_symbols = tuple(sorted(names_in(*self._starts.values())))
        datapath = Datapath(self._inputs, self._outputs, self._updates, start_symbols, self._paces)
        return Nest(self._label, ranges, self._starts, datapath, self._reads, self._writes)

    def _access(self, part: Part, address: Address) -> tuple[Access, tuple[Value, ...]]:
        """An access; and its indices as values, if any of them is more than an expression."""
        terms = address if isinstance(address, tuple) else (address,)
        if not any(map(is_computed, terms)):
            return Access(part, tuple(map(expression, terms))), ()
        if not isinstance(part, Buffer):
            raise SubsetError(
                f"state '{self._label}' addresses the off-chip {part.whole_name} by a value, which "
                "gives no bursts; copy it into a buffer first"
            )
        return Access(part, ()), tuple(at if isinstance(at, Value) else index(at) for at in terms)
