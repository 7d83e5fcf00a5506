"""Rearrange loops so that more of their work fits one pipeline. No result changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import gcd, prod

from fpga_kernels.core.expressions import affine, names_in, substituted, symbol, total
from fpga_kernels.core.intervals import Interval, interval
from fpga_kernels.dataflow.dependence import is_one_to_one
from fpga_kernels.dataflow.values import in_order
from fpga_kernels.frontend.regular import loops as ir
from fpga_kernels.frontend.regular.loops import Block, Body, Data, For, Place, Step

_SHORTEST_RUN = 12
"""Fewer iterations do not cover a float adder's latency."""


def simplified(body: Body) -> Body:
    body = _without_dead_writes(_merged(_without_copies(_without_dead_writes(body))))
    body = tuple(part for block in body for part in _distributed(block, ()))
    return _without_dead_writes(_fused(tuple(map(_interchanged, body)), ()))


def slopes(place: Place, loops: Sequence[For]) -> list[int]:
    return [*affine(place.address, (loop.name for loop in loops))[0].values()]  # type: ignore[list-item]


def covers(place: Place, loops: Sequence[For]) -> bool:
    """Whether loops take a place once through every word of its array."""
    counts = [loop.count for loop in loops]
    is_once = is_one_to_one(zip(slopes(place, loops), counts, strict=True))
    return is_once and prod(counts) == place.data.words


def _whole_copy(block: Block) -> tuple[Data, Data] | None:
    """The source and the target, if a block copies one array to another, word for word."""
    loops, (step, *others) = ir.chain(block)
    if isinstance(step, Step) and not others and len(step.writes) == 1:
        ((target, value),) = step.writes.items()
        is_alike = value.op == "input" and value.attr.address == target.address
        if is_alike and value.attr.data.words == target.data.words and covers(target, loops):
            return value.attr.data, target.data
    return None


def _without_copies(body: Body) -> Body:
    """An argument takes the place of its copy on the device, if nothing else uses the argument."""
    for argument in {place.data: None for place in ir.places_of(body) if place.data.is_argument}:
        users = [b for b in body if argument in {place.data for place in ir.places_of([b])}]
        pairs = list(map(_whole_copy, users))
        twin = next((data for data in pairs[0] or () if not data.is_argument), None)
        twins = [b for b in body if twin in {place.data for place in ir.places_of([b])}]
        sent = [twins[0]] if twins and _whole_copy(twins[0]) == (argument, twin) else []
        fetched = [twins[-1]] if twins and _whole_copy(twins[-1]) == (twin, argument) else []
        if users == sent + fetched:
            same = replace(argument, is_output=bool(fetched))
            body = _renamed(tuple(block for block in body if block not in users), twin, same)
    return body


def _renamed(body: Body, old: Data | None, new: Data) -> Body:
    def renamed(place: Place) -> Place:
        return Place(new, place.address) if place.data is old else place

    return ir.with_steps(body, lambda step: step.moved(renamed))


def _without_dead_writes(body: Body) -> Body:
    writes = [pair for _, step in ir.steps_of(body) for pair in step.writes.items()]
    live: set[Data] = set()
    found = {place.data for place, _ in writes if place.data.is_output}
    while found:
        live |= found
        values = in_order(value for place, value in writes if place.data in found)
        found = {value.attr.data for value in values if value.op == "input"} - live
    return ir.with_steps(
        body, lambda s: replace(s, writes={p: v for p, v in s.writes.items() if p.data in live})
    )


def _merged(body: Body) -> Body:
    """With neighbouring steps as one, wherever it is known which of their words are the same."""
    result: list[Block] = []
    for block in body:
        if isinstance(block, For):
            result.append(replace(block, body=_merged(block.body)))
        elif result and isinstance(result[-1], Step) and (both := _as_one(result[-1], block)):
            result[-1] = both
        else:
            result.append(block)
    return tuple(result)


def _as_one(first: Step, second: Step) -> Step | None:
    for written in first.writes:
        for place in (place for place in second.places if place.data is written.data):
            gap = place.address - written.address
            if not isinstance(gap, int) or (gap and place in second.writes):
                return None
    known = {place.value: value for place, value in first.writes.items()}
    return Step(second.label, {**first.writes, **second.mapped(lambda v: known.get(v, v)).writes})


def _is_parallel(loop: For, outer: Sequence[For], arrays: set[Data]) -> bool:
    """Whether no two turns of a loop use the same word of any of these arrays."""
    for data in arrays:
        shared, offsets, strides = set(), [], []
        for inner, step in ir.steps_of(loop.body):
            around = [*outer, loop, *inner]
            for place in (place for place in step.places if place.data is data):
                each = slopes(place, around)
                shared.add(tuple(each[: len(outer) + 1]))
                stride, deeper = (
                    abs(each[len(outer)]),
                    [*zip(inner, each[len(outer) + 1 :], strict=True)],
                )
                small = total(
                    symbol(at.name) * slope for at, slope in deeper if abs(slope) < stride
                )
                start = affine(place.address, (at.name for at in around))[1]
                offsets.append(interval(small + start, ir.bounds(around)))
                strides += [slope for _, slope in deeper if abs(slope) >= stride]
        spread = max(at.high for at in offsets) - min(at.low for at in offsets)
        stride, turns = abs(min(shared)[-1]), ir.bounds([*outer, loop]).get(loop.name, Interval())
        if len(shared) > 1 or spread >= stride or 0 < gcd(*strides) <= stride * turns.high + spread:
            return False
    return True


def _conflicts(first: Body, second: Body) -> set[Data]:
    """The arrays that one side writes and the other uses."""
    used = [{place.data for place in ir.places_of(side)} for side in (first, second)]
    return _written((*first, *second)) & used[0] & used[1]


def _written(body: Body) -> set[Data]:
    return {place.data for _, step in ir.steps_of(body) for place in step.writes}


def _distributed(block: Block, outer: tuple[For, ...]) -> Iterator[Block]:
    """A loop for each part of a loop's body that can have its own."""
    if isinstance(block, Step):
        yield block
        return
    body = tuple(part for each in block.body for part in _distributed(each, (*outer, block)))
    start = 0
    for cut in range(1, len(body) + 1):
        whole = replace(block, body=body[start:])
        if _is_parallel(whole, outer, _conflicts(body[start:cut], body[cut:])):
            yield replace(block, body=body[start:cut])
            start = cut


def _interchanged(block: Block, outer: tuple[For, ...] = ()) -> Block:
    """If the innermost loop adds to one word, a loop that walks the results takes its place."""
    loops, body = ir.chain(block)
    if isinstance(block, Step):
        return block
    if len(body) > 1:
        inner = tuple(_interchanged(each, (*outer, *loops)) for each in body)
        return ir.nested(((loop.name, loop.count) for loop in loops), *inner)
    (step,) = body
    assert isinstance(step, Step)
    around = [*outer, *loops]
    if all(slopes(place, around)[-1] for place in step.writes):
        return block

    def strided(at: int) -> int:
        return sum(abs(slopes(place, around)[len(outer) + at]) > 1 for place in step.places)

    movable = [
        at
        for at, loop in enumerate(loops[:-1])
        if isinstance(loop.count, int) and loop.count >= _SHORTEST_RUN
        if all(loop.name not in names_in(other.count) for other in loops)
        if _is_parallel(loop, around[: len(outer) + at], _written(body))
    ]
    has_free_order = all(value.op == "resolve" for value in step.writes.values())
    is_long = isinstance(loops[-1].count, int) and loops[-1].count >= _SHORTEST_RUN
    best = min(reversed(movable), key=strided, default=None)
    if best is None or (has_free_order and is_long and strided(best) > strided(len(loops) - 1)):
        return block
    order = [*loops[:best], *loops[best + 1 :], loops[best]]
    names = {old.name: symbol(new.name) for old, new in zip(order, loops, strict=True)}
    table = {symbol(name): new for name, new in names.items()}
    counts = [
        (new.name, substituted(old.count, table)) for old, new in zip(order, loops, strict=True)
    ]
    return ir.nested(counts, ir.with_indices(step, names))


def _fused(body: Body, outer: tuple[For, ...]) -> Body:
    """With neighbouring nests as one, where each iteration of the second needs only its own."""
    result: list[Block] = []
    for block in body:
        if isinstance(block, For):
            block = replace(block, body=_fused(block.body, (*outer, block)))
        while result and (both := _as_one_nest(result[-1], block, outer)):
            block = both
            result.pop()
        result.append(block)
    return tuple(result)


def _as_one_nest(first: Block, second: Block, outer: tuple[For, ...]) -> Block | None:
    (loops, early), (others, late) = ir.chain(first), ir.chain(second)
    counts = [(loop.name, loop.count) for loop in loops]
    if counts != [(loop.name, loop.count) for loop in others] or len(early + late) != 2:
        return None
    pair, _ = ir.chain(ir.nested(counts, *early, *late)) if loops else ([], ())
    arrays = _written(early + late)
    if not all(_is_parallel(loop, (*outer, *pair[:at]), arrays) for at, loop in enumerate(pair)):
        return None
    assert isinstance(early[0], Step) and isinstance(late[0], Step)
    step = _as_one(early[0], late[0])
    return step and ir.nested(counts, step)
