"""Read a state machine as states and counted loops in a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import dace
import networkx as nx
import sympy
from dace.symbolic import pystr_to_symbolic

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.frontend import refusals

_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Counted:
    """A loop whose index starts at the value that it has, and moves by `step` up to `stop`."""

    guard: dace.SDFGState
    name: str
    stop: Any
    """The first value beyond the index's range, as SymPy's expression. So is `step`."""
    step: Any
    is_rising: bool
    body: tuple[Block, ...]


Block: TypeAlias = dace.SDFGState | Counted | Mapping[str, str]
"""A mapping is the assignments of an edge."""


def blocks(sdfg: dace.SDFG) -> tuple[Block, ...]:
    """Raises SubsetError at a branch, and at a loop of any other kind."""
    return tuple(_Walk(sdfg).run(sdfg.start_block)) if sdfg.nodes() else ()


def assigned(body: tuple[Block, ...]) -> set[str]:
    """The symbols that change in some blocks."""
    inner = (assigned(block.body) if isinstance(block, Counted) else block for block in body)
    return set().union(*(names for names in inner if isinstance(names, set | dict)))


class _Walk:
    def __init__(self, sdfg: dace.SDFG) -> None:
        self.sdfg = sdfg
        self.dominators = nx.immediate_dominators(sdfg.nx, sdfg.start_block)

    def run(self, state: Any, guard: Any = None) -> Iterator[Block]:
        while state is not guard:
            with refusals.at(state):
                edges = self.sdfg.out_edges(state)
                if back := [e for e in self.sdfg.in_edges(state) if self.dominates(state, e.src)]:
                    loop, leaving = self.loop(state, back)
                    edges = [leaving]
                    yield loop
                elif len(edges) > 1 or any(not edge.data.is_unconditional() for edge in edges):
                    test = edges[0].data.condition.as_string
                    raise SubsetError(f"it branches on {test}; choose within a tasklet instead")
                else:
                    yield state
            if not edges:
                return
            yield dict(edges[0].data.assignments)
            state = edges[0].dst

    def dominates(self, first: Any, state: Any) -> bool:
        while state is not first and self.dominators.get(state, state) is not state:
            state = self.dominators[state]
        return state is first

    def loop(self, guard: Any, back: list[Any]) -> tuple[Counted, Any]:
        """The loop at a guard, and the edge that leaves it."""
        edges, last = self.sdfg.out_edges(guard), back[0]
        inward = [e for e in edges if e is last or self.dominates(e.dst, last.src)]
        if len(back) == len(inward) == 1 and len(edges) == 2 and not guard.nodes():
            test = pystr_to_symbolic(inward[0].data.condition.as_string)
            for name, update in last.data.assignments.items():
                index = pystr_to_symbolic(name)
                step = pystr_to_symbolic(update) - index
                if (end := _end(test, index)) and not step.has(index):
                    body = (dict(inward[0].data.assignments), *self.run(inward[0].dst, guard))
                    if name not in assigned(body[:-1]):
                        loop = Counted(guard, name, end[0], step, end[1], body)
                        return loop, next(edge for edge in edges if edge is not inward[0])
        raise SubsetError("its loop does not count an index up to a bound; use `for` with range()")


def _end(test: Any, index: Any) -> tuple[Any, bool] | None:
    """The first value that fails the test, and whether an index must rise to it."""
    if isinstance(test, sympy.core.relational.Relational) and test.rel_op in _FLIPPED:
        sides = (test.lhs, test.rel_op, test.rhs), (test.rhs, _FLIPPED[test.rel_op], test.lhs)
        for left, sign, bound in sides:
            if left == index and not bound.has(index):
                return bound + {"<=": 1, ">=": -1}.get(sign, 0), sign[0] == "<"
    return None
