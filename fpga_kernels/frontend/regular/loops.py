"""A program as sequential loops around assignments, with every size known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from fpga_kernels.core.expressions import Expr, Size, substituted, symbol
from fpga_kernels.core.intervals import Interval, index_interval
from fpga_kernels.core.numbers import Number
from fpga_kernels.dataflow.values import Value, in_order, index, node, rebuilt


@dataclass(frozen=True, eq=False)
class Data:
    """A flat array, or a scalar."""

    name: str
    number: Number
    words: int
    is_argument: bool = False
    is_output: bool = False
    """Whether the caller sees what is written to it."""


@dataclass(frozen=True)
class Place:
    data: Data
    address: Size

    @property
    def value(self) -> Value:
        """The leaf of a datapath that reads it."""
        return node("input", self.data.number[1], attr=self)


@dataclass(frozen=True, eq=False)
class Step:
    """All of its reads, and then all of its writes. It writes at most one word of each array.

    A value may have nodes of the op "resolve": the word's old value, and a term that `attr`
    combines with it. Terms may be combined in any order.
    """

    label: str
    writes: Mapping[Place, Value]

    @property
    def reads(self) -> list[Place]:
        return [each.attr for each in in_order(self.writes.values()) if each.op == "input"]

    @property
    def places(self) -> list[Place]:
        return [*self.reads, *self.writes]

    def mapped(self, change: Callable[[Value], Value]) -> Step:
        """With `change` applied to every node of its values, after that node's arguments."""
        new = rebuilt(self.writes.values(), change)
        return replace(self, writes={place: new[value] for place, value in self.writes.items()})

    def moved(self, change: Callable[[Place], Place]) -> Step:
        step = self.mapped(lambda each: change(each.attr).value if each.op == "input" else each)
        return replace(step, writes={change(place): value for place, value in step.writes.items()})


@dataclass(frozen=True, eq=False)
class For:
    """Its index counts from 0. Within a program, the index is named after the loop's depth."""

    name: str
    count: Size
    body: Body


Block = Step | For
Body = tuple[Block, ...]


def index_name(depth: int) -> str:
    return f"at{depth}"


def steps_of(body: Iterable[Block], *loops: For) -> Iterator[tuple[tuple[For, ...], Step]]:
    """Each step, with the loops around it."""
    for block in body:
        if isinstance(block, Step):
            yield loops, block
        else:
            yield from steps_of(block.body, *loops, block)


def places_of(body: Iterable[Block]) -> list[Place]:
    return [place for _, step in steps_of(body) for place in step.places]


def with_steps(body: Body, change: Callable[[Step], Step]) -> Body:
    """With each step changed, and without those that then write nothing."""
    blocks = (
        change(each)
        if isinstance(each, Step)
        else replace(each, body=with_steps(each.body, change))
        for each in body
    )
    return tuple(each for each in blocks if (each.writes if isinstance(each, Step) else each.body))


def with_indices(step: Step, values: Mapping[str, Size]) -> Step:
    """With expressions in place of some loops' indices."""
    table: dict[Expr, Size] = {symbol(name): value for name, value in values.items()}
    moved = step.moved(lambda place: Place(place.data, substituted(place.address, table)))
    return moved.mapped(lambda v: index(substituted(v.attr, table)) if v.op == "index" else v)


def nested(loops: Iterable[tuple[str, Size]], *body: Block) -> Block:
    """Loops of these names and counts around a body, outermost first."""
    for name, count in reversed(list(loops)):
        body = (For(name, count, body),)
    (block,) = body
    return block


def chain(block: Block) -> tuple[list[For], Body]:
    """The loops that a block consists of, each alone in the one before; and the last one's body."""
    loops: list[For] = []
    body: Body = (block,)
    while len(body) == 1 and isinstance(body[0], For):
        loops.append(body[0])
        body = body[0].body
    return loops, body


def bounds(loops: Iterable[For]) -> dict[str, Interval]:
    known: dict[str, Interval] = {}
    for loop in loops:
        known[loop.name] = index_interval(0, loop.count, known)
    return known
