"""Choose where each array lives, and give its off-chip accesses to readers and writers.

An array is streamed if nothing reads a word of it that the program has written. Any other lies
on the chip, between a load at the start and a store at the end. So does one whose words would be
fetched many times or one by one, while there is room.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

from fpga_kernels.core.expressions import Size, symbol, total
from fpga_kernels.core.intervals import interval
from fpga_kernels.dataflow.dependence import is_one_to_one
from fpga_kernels.dataflow.values import Value
from fpga_kernels.frontend.regular import loops as ir
from fpga_kernels.frontend.regular.loops import Body, Data, For, Place, Step
from fpga_kernels.frontend.regular.simplifying import covers, slopes

_MOST_OVERFETCH = 2
"""How many times its array's words a stream may carry."""


@dataclass(frozen=True, eq=False)
class Feed(Data):
    """A stream from a reader or to a writer. A place in it is popped where its address is 0, and
    otherwise gives the word before."""


class Tap(NamedTuple):
    """The part of a port's walk that goes to one stream: so many turns from `first` on."""

    feed: Feed
    first: tuple[int, ...]
    counts: tuple[Size, ...]


class Port(NamedTuple):
    """A walk over an off-chip array."""

    place: Place
    loops: tuple[For, ...]
    taps: tuple[Tap, ...]
    writes: bool = False


@dataclass
class Placed:
    body: Body
    ports: list[Port] = field(default_factory=list)


def placed(body: Body, room_bytes: int, most_ports: int) -> Placed:
    """The arrays that are left in its body are on the chip."""
    arguments = [*{place.data: None for place in ir.places_of(body) if place.data.is_argument}]
    held = {data for data in arguments if not _can_stream(data, body)}
    for data in sorted(arguments, key=lambda data: data.words):
        ports = [port for port in _streamed(body, {data}).ports if data not in held]
        is_wasteful = any(_is_wasteful(port) for port in ports)
        if is_wasteful and sum(_onchip_bytes(each, body) for each in (*held, data)) <= room_bytes:
            held.add(data)
    while True:
        whole = _with_loads_and_stores(body, [data for data in arguments if data in held])
        result = _streamed(whole, {p.data for p in ir.places_of(whole) if p.data.is_argument})
        users = [port.place.data for port in result.ports]
        busiest = max(users, key=lambda data: (users.count(data) * (data not in held), -data.words))
        if len(users) <= most_ports or users.count(busiest) < 2 or busiest in held:
            return result
        held.add(busiest)


def copies(data: Data, body: Body) -> int:
    """Block RAM gives one word in a cycle, so an array has a copy for each that a step reads."""
    reads = (sum(place.data is data for place in step.reads) for _, step in ir.steps_of(body))
    return max(1, *reads)


def _onchip_bytes(data: Data, body: Body) -> int:
    return copies(data, body) * data.words * data.number[1].bytes


def _can_stream(data: Data, body: Body) -> bool:
    uses = [(at, *pair) for at, block in enumerate(body) for pair in ir.steps_of([block])]
    writes = [(*use, place) for use in uses for place in use[2].writes if place.data is data]
    if len(writes) != 1:
        return not writes
    ((last, loops, writer, target),) = writes
    most = (each.high + 1 for each in ir.bounds(loops).values())
    return is_one_to_one(zip(slopes(target, loops), most, strict=True)) and all(
        at < last or (step is writer and place == target)
        for at, _, step in uses
        for place in step.reads
        if place.data is data
    )


def _is_wasteful(port: Port) -> bool:
    words = prod(each.high + 1 for each in ir.bounds(port.loops).values())
    is_scattered = bool(port.loops) and slopes(port.place, port.loops)[-1] != 1
    return is_scattered or words > _MOST_OVERFETCH * port.place.data.words


def _with_loads_and_stores(body: Body, held: Sequence[Data]) -> Body:
    buffers = {data: Data(data.name, data.number, data.words) for data in held}

    def copy(label: str, source: Data, target: Data) -> ir.Block:
        at = symbol(ir.index_name(0)) if source.words > 1 else 0
        step = Step(f"{label}_{source.name}", {Place(target, at): Place(source, at).value})
        return For(ir.index_name(0), source.words, (step,)) if source.words > 1 else step

    def moved(place: Place) -> Place:
        return Place(buffers.get(place.data, place.data), place.address)

    return (
        *(copy("load", data, buffers[data]) for data in held if not _is_replaced(data, body)),
        *ir.with_steps(body, lambda step: step.moved(moved)),
        *(copy("store", buffers[data], data) for data in held if data.is_output),
    )


def _is_replaced(data: Data, body: Body) -> bool:
    """Whether all of an array is written before any of it is read."""
    first = next(block for block in body if any(p.data is data for p in ir.places_of([block])))
    uses = [(loops, s, p) for loops, s in ir.steps_of([first]) for p in s.places if p.data is data]
    loops, step, place = uses[0]
    is_own = all(other == place for _, _, other in uses)
    return is_own and place not in step.reads and covers(place, loops)


def _streamed(body: Body, arrays: set[Data]) -> Placed:
    result, steps = Placed(()), {}
    for loops, step in ir.steps_of(body):
        reads, writes = dict[Value, Value](), dict(step.writes)
        for walked, group in _groups([p for p in step.reads if p.data in arrays], loops):
            result.ports.append(port := _window(group, walked))
            held = total(symbol(loop.name) for loop in loops[len(walked) :])
            reads |= {
                p.value: Place(t.feed, held).value for p, t in zip(group, port.taps, strict=True)
            }
        for place in (place for place in step.writes if place.data in arrays):
            result.ports.append(port := _window([place], loops)._replace(writes=True))
            writes[Place(port.taps[0].feed, 0)] = writes.pop(place)
        steps[step] = replace(step, writes=writes).mapped(lambda v, new=reads: new.get(v, v))  # type: ignore[misc]
    result.body = ir.with_steps(body, steps.__getitem__)
    return result


def _groups(
    places: Sequence[Place], loops: tuple[For, ...]
) -> Iterator[tuple[tuple[For, ...], list[Place]]]:
    """Reads that can share a port, as a stencil's do, and the loops in which they move."""
    alike: dict[tuple[Data, tuple[int, ...]], list[Place]] = defaultdict(list)
    for place in places:
        alike[place.data, tuple(slopes(place, loops))].append(place)
    for (data, strides), group in alike.items():
        walked = loops
        while walked and not strides[len(walked) - 1] and isinstance(walked[-1].count, int):
            walked = walked[:-1]
        window = _window(group, walked) if _shifts(group, walked) else None
        reach = window and interval(window.place.address, ir.bounds(window.loops))
        if window and reach and reach.low >= 0 and reach.high < data.words:
            words, own = (prod(loop.count for loop in each) for each in (window.loops, walked))
            if words <= len(group) * own:
                yield walked, group
                continue
        yield from ((walked, [place]) for place in group)


def _shifts(group: Sequence[Place], loops: Sequence[For]) -> list[list[int]] | None:
    """By how many turns of each loop each place is ahead of the first, if that can be said."""
    strides, shifts = slopes(group[0], loops), []
    for place in group:
        rest, turns = place.address - group[0].address, [0] * len(loops)
        assert isinstance(rest, int)
        for at in sorted(range(len(loops)), key=lambda at: -abs(strides[at])):
            turns[at] = round(rest / strides[at]) if strides[at] else 0
            rest -= turns[at] * strides[at]
        if rest or not all(isinstance(loop.count, int) for loop in loops):
            return None
        shifts.append(turns)
    return shifts


def _window(group: Sequence[Place], loops: tuple[For, ...]) -> Port:
    """One walk over the box that holds the words of all these places."""
    data, counts = group[0].data, tuple(loop.count for loop in loops)
    shifts = _shifts(group, loops) or [[0] * len(loops)]
    low, high = ([pick(column) for column in zip(*shifts, strict=True)] for pick in (min, max))
    start = sum(stride * turns for stride, turns in zip(slopes(group[0], loops), low, strict=True))
    box = tuple(For(o.name, o.count + b - a, ()) for o, a, b in zip(loops, low, high, strict=True))
    firsts = (tuple(turn - least for turn, least in zip(each, low, strict=True)) for each in shifts)
    taps = tuple(Tap(Feed(data.name, data.number, 1), first, counts) for first in firsts)
    return Port(Place(data, group[0].address + start), box, taps)
