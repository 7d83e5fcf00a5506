"""What a processing element does when it never waits: its cycles, and the words that it moves.

Both are read off its loops, and off the guards of its pops and pushes. Neighbouring turns of a loop
that do the same are one `Phase` with a count, so the effort does not grow with the iterations.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from fpga_kernels.core.expressions import Size, affine, names_in, symbol, total, value_of
from fpga_kernels.core.numbers import BOOL
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.program import Body, Buffer, Element, Loop, Nest, Offchip, Stream
from fpga_kernels.dataflow.schedule import schedule
from fpga_kernels.dataflow.values import Value

Values = Mapping[str, Any]
"""Each symbol's and loop index's value: an integer, or an array of them."""
_MOST_CASES = 256
"""A guard that changes in more turns of one loop than this, as in a triangle, is sampled."""


class Count(NamedTuple):
    """What a Phase counts: a FIFO's words or, for an off-chip port, the bursts that they make."""

    fifo: Stream | Offchip
    bursts: bool = False


class Phase:
    """Some consecutive cycles of an element. A leaf has no `parts`, and moves its words evenly."""

    __slots__ = ("ahead", "behind", "counts", "cycles", "parts")

    def __init__(self, cycles: float, counts: Sequence[float]) -> None:
        self.cycles, self.counts = cycles, counts
        self.parts: Sequence[tuple[int, Phase]] = ()
        self.ahead = self.behind = [0.0] * len(counts)
        """How far each count may be from where an even pace would have it."""

    @staticmethod
    def of(parts: Sequence[tuple[int, Phase]], columns: int) -> Phase:
        """Each part so many times, in turn."""
        parts = [(times, part) for times, part in parts if times and part.cycles]
        if len(parts) == 1 and parts[0][0] == 1:
            return parts[0][1]
        counts = [sum(times * part.counts[at] for times, part in parts) for at in range(columns)]
        whole = Phase(sum(times * part.cycles for times, part in parts), counts)
        whole.parts, whole.ahead, whole.behind = parts, [0.0] * columns, [0.0] * columns
        for at in (at for at in range(columns) if counts[at]):
            lead, rate = 0.0, counts[at] / whole.cycles
            for times, part in parts:
                before, lead = lead, lead + times * (part.counts[at] - rate * part.cycles)
                whole.ahead[at] = max(whole.ahead[at], max(before, lead) + part.ahead[at])
                whole.behind[at] = max(whole.behind[at], part.behind[at] - min(before, lead))
        return whole

    def swing(self, at: int) -> float:
        """The words that a FIFO would have to hold to make this count's pace even."""
        return self.ahead[at] + self.behind[at]


class Activity:
    """An element's whole launch as one Phase, whose counts are those of `columns`."""

    def __init__(self, element: Element, symbols: Values) -> None:
        fifos = {
            data.whole_name: data for data in element.memories[::-1] if not isinstance(data, Buffer)
        }
        self.columns = [Count(fifo) for fifo in fifos.values()]
        self.columns += [Count(fifo, True) for fifo in fifos.values() if isinstance(fifo, Offchip)]
        self._is_one_nest = len(list(element.nests())) == 1
        self._passes: dict[tuple[Nest, tuple[int, ...]], Phase] = {}
        self.whole = self._body(element.body, symbols)

    def _sequence(self, parts: Sequence[tuple[int, Phase]]) -> Phase:
        return Phase.of(parts, len(self.columns))

    def _pause(self, cycles: float) -> tuple[int, Phase]:
        return 1, Phase(max(0, cycles), [0] * len(self.columns))

    def _body(self, body: Body, values: Values) -> Phase:
        phases = (
            self._loop(block, values) if isinstance(block, Loop) else self._nest(block, values)
            for block in body
        )
        return self._sequence([(1, phase) for phase in phases])

    def _loop(self, loop: Loop, values: Values) -> Phase:
        span, parts = loop.range, []
        start, stop = int(value_of(span.start, values)), int(value_of(span.stop, values))
        for first, after in pairwise([start, *_changes(loop, start, stop, values), stop]):
            if after > first:
                turn = self._body(loop.body, {**values, span.name: first})
                waiting = self._pause(_control_cycles(loop.body) - turn.cycles)
                parts.append((after - first, self._sequence([(1, turn), waiting])))
        return self._sequence(parts)

    def _nest(self, nest: Nest, values: Values) -> Phase:
        form = _form(nest)
        key = nest, tuple(map(int, form.parameters(values)))
        if key not in self._passes:
            work = _Pass(form, key[1], self.columns).whole()
            drains = bool(work.cycles) and (nest.has_state or not self._is_one_nest)
            pause = self._pause(schedule(nest).last_stage + 1 if drains else 0)
            self._passes[key] = self._sequence([(1, work), pause])
        return self._passes[key]


def _control_cycles(body: Body) -> int:
    """The least that the controller takes for a body: a cycle for each block, and one to end."""
    inner = (1 + _control_cycles(block.body) if isinstance(block, Loop) else 1 for block in body)
    return 1 + sum(inner)


def _changes(loop: Loop, start: int, stop: int, values: Values) -> list[int]:
    """The turns of a loop that differ from the one before, at either end of some loop inside."""
    if stop - start < 2 or loop.range.name not in _names(loop):
        return []
    turns = np.arange(start, stop)
    changed = np.zeros(len(turns) - 1, bool)
    for parameter in _parameters(loop.body, {**values, loop.range.name: turns}, 1):
        if np.shape(parameter)[-1:] == turns.shape:
            changed |= np.diff(parameter).reshape(-1, len(changed)).any(axis=0)
    return turns[1:][changed].tolist()


def _parameters(body: Body, values: Values, depth: int) -> Iterator[Any]:
    for block in body:
        if isinstance(block, Nest):
            yield from _form(block).parameters(values)
        else:
            first, extent = (
                value_of(block.range.start, values),
                value_of(block.range.extent, values),
            )
            ends = first + (extent - 1) * np.arange(2).reshape(2, *[1] * depth)
            yield extent
            yield from _parameters(block.body, {**values, block.range.name: ends}, depth + 1)


def _names(block: Loop | Nest) -> frozenset[str]:
    """The names on which a block's activity depends."""
    if isinstance(block, Nest):
        return _form(block).names
    return names_in(block.range.start, block.range.stop).union(*map(_names, block.body))


class _Test(NamedTuple):
    """Whether offset + slopes · indices is below zero; or, if `is_equality`, is zero."""

    offset: Size
    slopes: tuple[Size, ...]
    is_equality: bool


class _Form:
    """A nest's guards, as logic on tests of its indices. Each index counts from 0 here."""

    def __init__(self, nest: Nest) -> None:
        self.nest, path = nest, nest.datapath
        self.tests: list[_Test] = []
        guards = {
            nest.reads[name].data: (*word.args, None)[0] for name, word in path.inputs.items()
        }
        guards |= {nest.writes[name].data: output.guard for name, output in path.outputs.items()}
        self.guards = {data: self._logic(guard) for data, guard in guards.items()}
        self.paces = {nest.reads[name].data: pace for name, pace in path.paces.items()}
        extents = [span.extent for span in nest.ranges]
        for data, pace in self.paces.items():
            places = (prod(extents[at + 1 :]) for at in range(len(extents)))
            terms = zip(nest.ranges, places, strict=True)
            flat = total((symbol(span.name) - span.start) * place for span, place in terms)
            self.guards[data] = self._test(flat - pace.iterations, is_equality=False)
        self._sizes = [*extents, *(size for pace in self.paces.values() for size in pace)]
        self.names = names_in(*self._sizes, *(s for t in self.tests for s in (t.offset, *t.slopes)))

    def parameters(self, values: Values) -> list[Any]:
        """The extents and the paces, then each test's slopes and offset. An offset is clipped to
        just beyond where it could still matter, so that passes which do the same look the same."""
        found = [np.maximum(0, value_of(size, values)) for size in self._sizes]
        lasts = [extent - 1 for extent in found[: len(self.nest.ranges)]]
        for test in self.tests:
            slopes = [value_of(slope, values) for slope in test.slopes]
            reach = 1 + sum(abs(slope) * last for slope, last in zip(slopes, lasts, strict=True))
            found += [*slopes, np.minimum(np.maximum(value_of(test.offset, values), -reach), reach)]
        return found

    def _logic(self, guard: Value | None) -> Any:
        """A test's number, a bool, (operation, left, right), or None if the data decides."""
        if guard is None or guard.op == "const":
            return guard is None or bool(guard.attr)
        if guard.op in ("lt", "le", "eq") and all(a.op in ("index", "const") for a in guard.args):
            left, right = (arg.attr for arg in guard.args)
            return self._test(left - right - (guard.op == "le"), is_equality=guard.op == "eq")
        if guard.op in ("and", "or", "xor") and guard.number == BOOL:
            return guard.op, *map(self._logic, guard.args)
        return None

    def _test(self, size: Size, *, is_equality: bool) -> int:
        slopes, offset = affine(size, (span.name for span in self.nest.ranges))
        offset += total(slopes[span.name] * span.start for span in self.nest.ranges)
        test = _Test(offset, tuple(slopes.values()), is_equality)
        self.tests += [] if test in self.tests else [test]
        return self.tests.index(test)


_form = lru_cache(maxsize=1024)(_Form)


def _share(logic: Any, passed: Sequence[bool]) -> float:
    """The share of the iterations in which a guard holds. Where the data decides, it is a half."""
    if not isinstance(logic, tuple):
        return 0.5 if logic is None else logic if isinstance(logic, bool) else passed[logic]
    a, b = _share(logic[1], passed), _share(logic[2], passed)
    return a * b if logic[0] == "and" else a + b - a * b * (1 if logic[0] == "or" else 2)


def _outcome(offset: float, span: tuple[int, int], is_equality: bool) -> float:
    """-inf if a test passes whatever of `span` is added, inf if it fails, and else its offset."""
    low, high = offset + span[0], offset + span[1]
    if is_equality and abs(offset) < inf:
        return -inf if low == high == 0 else offset if low <= 0 <= high else inf
    return -inf if high < 0 else offset if low < 0 else inf


class _Pass:
    """One pass of a nest. It splits each range where a test's outcome changes, outermost first."""

    def __init__(self, form: _Form, parameters: Sequence[int], columns: Sequence[Count]) -> None:
        depth, given = len(form.nest.ranges), iter(parameters)
        self._extents = [next(given) for _ in range(depth)]
        rates = {data: next(given) / max(1, next(given)) for data in form.paces}
        rows = [[next(given) for _ in range(depth + 1)] for _ in form.tests]
        self._offsets, self._slopes = [row[-1] for row in rows], [row[:-1] for row in rows]
        self._is_equality = [test.is_equality for test in form.tests]
        reaches = [[s * (n - 1) for s, n in zip(row, self._extents, strict=False)] for row in rows]
        self._spans = [
            [
                (sum(min(0, r) for r in row[at:]), sum(max(0, r) for r in row[at:]))
                for row in reaches
            ]
            for at in range(depth + 1)
        ]
        run = max(1, self._extents[-1])
        self._columns = [
            (
                form.guards.get(fifo, False),
                ceil_div(run, fifo.burst_words) / run
                if bursts and isinstance(fifo, Offchip)
                else rates.get(fifo, 1),
            )
            for fifo, bursts in columns
        ]
        self._phase = cache(self._split)

    def whole(self) -> Phase:
        if not prod(self._extents):
            return Phase(0, [0] * len(self._columns))
        return self._phase(0, self._settled(0, self._offsets))

    def _settled(self, level: int, offsets: Sequence[float]) -> tuple[float, ...]:
        tests = zip(offsets, self._spans[level], self._is_equality, strict=True)
        return tuple(_outcome(*test) for test in tests)

    def _split(self, level: int, offsets: tuple[float, ...]) -> Phase:
        if all(abs(offset) == inf for offset in offsets):
            cycles, passed = prod(self._extents[level:]), [offset < 0 for offset in offsets]
            return Phase(cycles, [cycles * rate * _share(g, passed) for g, rate in self._columns])
        extent, slopes = self._extents[level], [row[level] for row in self._slopes]
        cuts = {0, extent}
        for offset, slope, span in zip(offsets, slopes, self._spans[level + 1], strict=True):
            if slope and abs(offset) < inf:
                first, last = sorted(int((-offset - end) // slope) for end in span)
                turns = range(max(0, first), min(extent, last + 2))
                cuts.update(turns[:: 1 + len(turns) // _MOST_CASES])
        parts: list[tuple[int, Phase]] = []
        for first, after in pairwise(sorted(cuts)):
            moved = [offset + slope * first for offset, slope in zip(offsets, slopes, strict=True)]
            part = self._phase(level + 1, self._settled(level + 1, moved))
            earlier = parts.pop()[0] if parts and parts[-1][1] is part else 0
            parts.append((earlier + after - first, part))
        return Phase.of(parts, len(self._columns))
