"""Give a reduction partial results that take turns, so that none is needed before it is ready."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fpga_kernels.core.expressions import Size, names_in, symbol
from fpga_kernels.dataflow.operators import latency
from fpga_kernels.dataflow.schedule import LOAD_CYCLES
from fpga_kernels.dataflow.values import Value, in_order, index, node, where
from fpga_kernels.frontend.regular import loops as ir
from fpga_kernels.frontend.regular.loops import Block, Body, Data, For, Place, Step
from fpga_kernels.frontend.regular.steps import combined

_FEWEST_TERMS = 4


def interleaved(body: Body) -> Body:
    """With no node of the op "resolve" left."""
    return ir.with_steps(tuple(_blocks(body)), _resolved)


def reuse_cycles(step: Step, data: Data) -> int:
    """The iterations after which a step may read a word of block RAM that it has written."""
    ready: dict[Value, int] = {}
    for value in in_order(value for place, value in step.writes.items() if place.data is data):
        if value.op == "input" and value.attr.data is data:
            ready[value] = LOAD_CYCLES
        elif earlier := [ready[arg] for arg in value.args if arg in ready]:
            ready[value] = max(earlier) + latency(value)
    return max(ready.values(), default=LOAD_CYCLES) + 2


def _resolved(step: Step) -> Step:
    return step.mapped(lambda v: combined(v.attr, *v.args) if v.op == "resolve" else v)


def _blocks(body: Body) -> Iterator[Block]:
    for block in body:
        if isinstance(block, Step):
            yield block
        elif sums := _sums(block):
            yield from _in_turns(block, sums)
        else:
            yield replace(block, body=tuple(_blocks(block.body)))


def _sums(loop: For) -> dict[Place, Value]:
    """The words into which every turn of an innermost loop combines a term, and nothing else."""
    step, *others = loop.body
    if (
        others
        or isinstance(step, For)
        or not isinstance(loop.count, int)
        or loop.count < _FEWEST_TERMS
    ):
        return {}
    users = [value for value in in_order(step.writes.values()) for _ in value.args]
    return {
        place: value
        for place, value in step.writes.items()
        if value.op == "resolve" and value.args[0] is place.value
        if loop.name not in names_in(place.address)
        if [each for each in step.reads if each.data is place.data] == [place]
        if {user for user in users if place.value in user.args} == {value}
        if [*step.writes.values()].count(value) == 1 and all(value not in u.args for u in users)
    }


def _in_turns(loop: For, sums: dict[Place, Value]) -> Iterator[Block]:
    (step,), count = loop.body, loop.count
    assert isinstance(step, Step) and isinstance(count, int)
    needs = (reuse_cycles(_resolved(step), place.data) + 1 for place in sums)
    ways, lap, way = min(count, max(needs)), symbol(loop.name), symbol(f"{loop.name}_way")
    partials = {
        place: Data(f"{place.data.name}_partial", place.data.number, ways) for place in sums
    }

    def turns(first: Size, is_first: Value, way: Size = way) -> Step:
        moved = ir.with_indices(step, {loop.name: first + way})
        writes = dict(moved.writes)
        for place, partial in partials.items():
            total, own = writes.pop(place), Place(partial, way)
            term = total.args[1]
            writes[own] = where(is_first, term, _resolve(total, own.value, term))
        return Step(step.label, writes)

    laps, rest = divmod(count, ways)
    if laps > 1:
        yield ir.nested(
            [(lap.text, laps), (way.text, ways)], turns(lap * ways, index(lap).equals(0))
        )
    else:
        yield For(way.text, ways, (turns(0, index(0).equals(0)),))
    if rest:
        last = turns(laps * ways, index(1).equals(0), way if rest > 1 else 0)
        yield For(way.text, rest, (last,)) if rest > 1 else last
    totals = {
        place: _tree(sums[place], [place.value, *(Place(partial, at).value for at in range(ways))])
        for place, partial in partials.items()
    }
    yield Step(f"{step.label}_total", totals)


def _resolve(like: Value, a: Value, b: Value) -> Value:
    return node("resolve", like.word, a, b, attr=like.attr)


def _tree(like: Value, terms: Sequence[Value]) -> Value:
    middle = len(terms) // 2
    if not middle:
        return terms[0]
    return _resolve(like, _tree(like, terms[:middle]), _tree(like, terms[middle:]))
