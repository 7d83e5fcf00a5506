"""Predict a launch's cycles and count its off-chip bytes, from its Program and its symbols.

Each element's `Activity` becomes a process of the fluid simulation, and so does each port. That
simulation has no latencies. A pipeline only delays all that follows it, so the longest path's
latency is added at the end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from math import ceil, prod
from typing import Any

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.expressions import Size, names_in, value_of
from fpga_kernels.core.signature import Scalars
from fpga_kernels.dataflow.program import Body, Element, Fifo, Nest, Offchip, Program, within_loops
from fpga_kernels.dataflow.schedule import schedule
from fpga_kernels.dataflow.values import in_order
from fpga_kernels.planning import bursts, fluid, traffic
from fpga_kernels.planning.activity import Activity, Count, Phase
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.dram import DRAMS, cycles_of
from fpga_kernels.planning.resources import products_in

_START_CYCLES = 4
_FEWEST_EVENTS, _MOST_EVENTS = 300, 2000
_EVEN_SHARES = 0.9, 0.15
"""A phase whose swings stay within a share of its FIFOs is simulated at an even pace. The second
share is for a bank that is busy half of the time, since bursts then get in each other's way."""
_LEAST_SWING_WORDS = 8
_SLOW, _SLOW_CYCLES = 1.02, 64
"""An element that takes at most so many times its words, and so much more, holds nobody up."""

Timed = frozenset[tuple[str, int | float]]


@dataclass(eq=False)
class _End:
    """An element's end of a link, as a column of its activity."""

    node: _Node
    column: int

    @property
    def words(self) -> float:
        return self.node.whole.counts[self.column]


@dataclass(eq=False)
class _Link:
    """A FIFO, or several in a row. Its capacity is in words of the producer."""

    capacity: float
    latency_cycles: float = 0
    ends: dict[bool, _End] = field(default_factory=dict)
    """By whether the end pushes."""

    @property
    def words(self) -> float:
        return self.ends[True].words


@dataclass(eq=False)
class _Node:
    """An element, or the port of an off-chip array."""

    whole: Phase
    array: Offchip | None = None
    charged_bytes: float = 0
    """A port's load on its bank, as bytes at the peak."""
    links: dict[_Link, bool] = field(default_factory=dict)
    """Each link, and whether this node pushes it."""

    def join(self, link: _Link, column: int, pushes: bool) -> None:
        link.ends[pushes], self.links[link] = _End(self, column), pushes


def moved_bytes(program: Program, scalars: Scalars) -> int:
    """The bytes that a launch reads and writes off the chip."""
    total = 0
    for element in program.elements:
        for array in (data for data in element.memories if isinstance(data, Offchip)):
            activity = _activity(element, scalars)
            names = [count.fifo.whole_name for count in activity.columns]
            total += round(activity.whole.counts[names.index(array.whole_name)]) * array.word.bytes
    return total


def products_made(program: Program, scalars: Scalars) -> int:
    """The multiplications of a launch, whether or not their results are used."""

    def within(body: Body, values: Mapping[str, Any]) -> Any:
        made = 0
        for block in body:
            if isinstance(block, Nest):
                extents = (max(0, value_of(span.extent, values)) for span in block.ranges)
                made += prod(extents) * products_in(block.datapath.nodes())
            else:
                span = block.range
                turns = range(value_of(span.start, values), value_of(span.stop, values))
                is_used = span.name in names_in(*_extents(block.body))
                each = (within(block.body, {**values, span.name: at}) for at in turns)
                made += sum(each) if is_used else len(turns) * next(each, 0)
        return made

    return sum(int(within(element.body, scalars)) for element in program.elements)


def _extents(body: Body) -> list[Size]:
    spans = (span for loops, nest in within_loops(body) for span in (*loops, *nest.ranges))
    return [span.extent for span in spans]


def busiest_cycles(program: Program, scalars: Scalars) -> float:
    """The cycles of the element that has the most to do, if it never waited."""
    return max((_activity(each, scalars).whole.cycles for each in program.elements), default=0)


def predicted_cycles(program: Program, scalars: Scalars, target: Target, effort: float = 1) -> int:
    """From a launch's start to its last write's response, or to the end of its last element.

    An `effort` below 1 simulates less of a long launch.
    """
    events = max(_FEWEST_EVENTS, int(effort * _MOST_EVENTS))
    return _predicted(program, _timed(scalars, *program.elements), target, events)


def _timed(scalars: Scalars, *elements: Element) -> Timed:
    """Without those that only meet data, such as zero points, so like layers share the work."""
    names = frozenset().union(*map(_timed_names, elements))
    return frozenset(item for item in scalars.items() if item[0] in names)


@lru_cache(maxsize=1024)
def _timed_names(element: Element) -> frozenset[str]:
    sizes = [array.words for array in element.walks]
    for loops, nest in within_loops(element.body):
        path = nest.datapath
        guards = [out.guard for out in path.outputs.values() if out.guard is not None]
        sizes += [end for span in (*loops, *nest.ranges) for end in (span.start, span.stop)]
        sizes += [at for access in nest.accesses for at in access.index]
        sizes += [
            node.attr for node in in_order([*guards, *path.inputs.values()]) if node.op == "index"
        ]
        sizes += [size for pace in path.paces.values() for size in pace]
    return frozenset(names_in(*sizes))


def _activity(element: Element, scalars: Scalars) -> Activity:
    return _activity_for(element, _timed(scalars, element))


@lru_cache(maxsize=1024)
def _activity_for(element: Element, timed: Timed) -> Activity:
    return Activity(element, dict(timed))


@lru_cache(maxsize=256)
def _predicted(program: Program, timed: Timed, target: Target, events: int) -> int:
    nodes = _graph(program, dict(timed), target)
    bank_bytes: dict[int, float] = defaultdict(float)
    for node in nodes:
        if array := node.array:
            bank_bytes[array.bank] += node.charged_bytes
    moving_cycles = max(bank_bytes.values(), default=0) / target.bandwidth_bytes
    if target.dram and nodes:
        _delay_readers(nodes, target, max(moving_cycles, *(n.whole.cycles for n in nodes)))
    share = _EVEN_SHARES[any(nodes) and 2 * moving_cycles > max(n.whole.cycles for n in nodes)]
    for node in list(nodes):
        _merge_parallel_links(node)
        if _is_wire(node, share):
            nodes.remove(node)
            _bridge(node)
    fifos = {link: fluid.Fifo(max(1, link.capacity)) for node in nodes for link in node.links}
    processes = {
        node: fluid.Process(_segments(node, fifos, share), node.whole.cycles) for node in nodes
    }
    trip_cycles, banks = target.latency_cycles + traffic.PORT_CYCLES, defaultdict(list)
    for node, process in processes.items():
        if array := node.array:
            (link,), (words, count) = node.links, node.whole.counts
            word_bytes = node.charged_bytes / link.words
            port = fluid.Port(process, fifos[link], word_bytes, link.words / node.whole.cycles)
            if not array.writes:
                port.wakes, port.restart_cycles = trip_cycles, trip_cycles + words / count / 2
            if target.dram:
                port.turn_words = link.words / count
            banks[array.bank].append(port)
    system = fluid.System(
        [*processes.values()],
        [*fifos.values()],
        [*banks.values()],
        target.bandwidth_bytes,
        *_reversals(target),
    )
    if not system.run(events):
        raise InputError(f"{program.name} would deadlock; run it to see which FIFO is too shallow")
    delays = _delays(nodes)
    for node in nodes:
        if node.array and node.array.writes:
            words, count = node.whole.counts
            last_cycles = words + (node.whole.cycles if target.dram else 0)
            delays[node] += traffic.response_cycles(target) + traffic.PORT_CYCLES
            delays[node] += last_cycles / count / 2
    return _START_CYCLES + ceil(max((processes[n].end_cycle + delays[n] for n in nodes), default=0))


def _delay_readers(nodes: list[_Node], target: Target, launch_cycles: float) -> None:
    """Writes lengthen a read's round trip, which bounds a port whose bursts are short."""
    reversal_cycles, _ = _reversals(target)
    writing_cycles: dict[int, float] = defaultdict(float)
    for node in nodes:
        if (array := node.array) and array.writes:
            _, count = node.whole.counts
            writing_cycles[array.bank] += node.whole.cycles + count * reversal_cycles
    for node in nodes:
        if (array := node.array) and not array.writes:
            words, count = node.whole.counts
            wait = traffic.wait_behind_writes(target, writing_cycles[array.bank] / launch_cycles)
            cycles = traffic.port_cycles(
                target, words, words / count, array.depth_words, wait_cycles=wait
            )
            node.whole = Phase(float(cycles), [words, count])


def _reversals(target: Target) -> tuple[float, float]:
    """The cycles of a turn to writes and back, and of the controller's patience."""
    if not target.dram:
        return 0, 0
    dram, device = DRAMS[target.dram], target.device
    return cycles_of(2 * dram.turn_ns, device), cycles_of(dram.patience_ns, device)


def _graph(program: Program, scalars: Scalars, target: Target) -> list[_Node]:
    """The elements and the ports, joined by those FIFOs that carry any words in this launch."""
    nodes, links = [], dict[Fifo, _Link]()
    for element in program.elements:
        activity = _activity(element, scalars)
        nodes.append(node := _Node(activity.whole))
        pushed = {a.data: nest for nest in element.nests() for a in nest.writes.values()}
        for column, (fifo, is_bursts) in enumerate(activity.columns):
            if is_bursts or not (words := node.whole.counts[column]):
                continue
            link = links.setdefault(fifo, _Link(fifo.depth_words))
            node.join(link, column, fifo in pushed)
            if fifo in pushed:
                stages = schedule(pushed[fifo])
                link.latency_cycles = stages.last_stage - stages.pop_stage + 1
                link.capacity -= words / node.whole.cycles
            if isinstance(fifo, Offchip):
                count = node.whole.counts[activity.columns.index(Count(fifo, True))]
                count, charged_bytes = _load(element, fifo, scalars, target, words, count)
                nodes += _port(link, fifo, target, words, count, charged_bytes)
    if lonely := [fifo.name for fifo, link in links.items() if len(link.ends) < 2]:
        raise InputError(f"with these symbols, {lonely[0]} has words at only one of its ends")
    return nodes


def _load(
    element: Element,
    array: Offchip,
    scalars: Scalars,
    target: Target,
    words: float,
    count: float,
) -> tuple[float, float]:
    """The bursts of an array's port, which its loops put at `count`, and its charged bytes."""
    parts = [data for data in element.memories if data.whole_name == array.whole_name]
    used_bytes = words * sum(part.word.bytes for part in parts)
    if not target.dram:
        return count, used_bytes
    found, line_bytes = bursts.sample(element, array, scalars), DRAMS[target.dram].line_bytes
    count = words if found.is_scattered else count
    wasted_bytes = count * sum(found.wasted_bytes(part.word.bytes, line_bytes) for part in parts)
    charged_bytes = traffic.charged_bytes(target, used_bytes, wasted_bytes, writes=array.writes)
    return count * (1 + found.split_share(array.word.bytes)), charged_bytes


def _port(
    link: _Link, array: Offchip, target: Target, words: float, count: float, charged_bytes: float
) -> list[_Node]:
    """The nodes at the memory's end of a link, whose words move in `count` bursts."""
    burst_words = words / count
    # On average, half a burst's places wait for the rest of that burst.
    link.capacity -= burst_words / 2
    cycles = traffic.port_cycles(target, words, burst_words, array.depth_words, writes=array.writes)
    port = _Node(Phase(float(cycles), [words, count]))
    port.join(link, 0, not array.writes)
    if not (target.dram and array.writes):
        port.array, port.charged_bytes = array, charged_bytes
        return [port]
    # Written bursts wait for the controller in a queue, which it may empty faster than it filled.
    in_flight = words / cycles * traffic.response_cycles(target)
    queue = _Link((traffic.OUTSTANDING_BURSTS - 1) * burst_words - in_flight)
    cycles = charged_bytes / target.bandwidth_bytes
    controller = _Node(Phase(cycles, [words, count]), array, charged_bytes)
    port.join(queue, 0, True)
    controller.join(queue, 0, False)
    return [port, controller]


def _merge_parallel_links(node: _Node) -> None:
    """Of even streams that carry as many words to the same element, one can stand for all."""
    alike = defaultdict(list)
    for link in [link for link, pushes in node.links.items() if pushes]:
        alike[link.ends[False].node, link.words, link.capacity].append(link)
    for (consumer, *_), (kept, *others) in alike.items():
        # Streams that are dealt their words in turn spend that much room on waiting for each other.
        if others and node.whole.cycles <= _SLOW * kept.words * (1 + len(others)) + _SLOW_CYCLES:
            kept.capacity -= min(node.whole.swing(kept.ends[True].column), kept.capacity / 2)
        for link in others:
            del node.links[link], consumer.links[link]


def _is_even(swing_words: float, capacity: float, share: float) -> bool:
    return swing_words <= max(_LEAST_SWING_WORDS, share * capacity)


def _is_wire(node: _Node, share: float) -> bool:
    """Whether an element only passes one stream on, as fast as it can come and go."""
    if node.array or sorted(node.links.values()) != [False, True]:
        return False
    ends = {link: link.ends[pushes] for link, pushes in node.links.items()}
    if all(end.node.array for link in ends for end in link.ends.values() if end.node is not node):
        return False
    is_even = all(
        _is_even(node.whole.swing(end.column), link.capacity, share) for link, end in ends.items()
    )
    return (
        is_even
        and node.whole.cycles <= _SLOW * max(end.words for end in ends.values()) + _SLOW_CYCLES
    )


def _bridge(node: _Node) -> None:
    """Make one link of a wire and the links on either side of it."""
    before, after = sorted(node.links, key=node.links.__getitem__)
    before.capacity += after.capacity * before.words / after.words
    before.latency_cycles += after.latency_cycles
    end = after.ends[False]
    del end.node.links[after]
    end.node.join(before, end.column, False)


def _segments(node: _Node, fifos: dict[_Link, fluid.Fifo], share: float) -> Iterator[fluid.Segment]:
    """Both ends of a link move as many words in all, which settles what the data decides."""
    ends = [(link, link.ends[pushes], pushes) for link, pushes in node.links.items()]
    scales = [
        (fifos[link], e.column, (1 if p else -1) * link.words / e.words) for link, e, p in ends
    ]

    @cache
    def is_even(phase: Phase) -> bool:
        return all(
            _is_even(phase.swing(at) * abs(scale), fifo.capacity, share)
            for fifo, at, scale in scales
        )

    def walk(times: int, phase: Phase, opens: bool, closes: bool) -> Iterator[fluid.Segment]:
        """The launch's first and last phases are never evened out: nothing hides their timing."""
        if not phase.parts or (is_even(phase) and not (opens or closes)):
            if is_even(phase):
                yield times * phase.cycles, {f: times * s * phase.counts[at] for f, at, s in scales}
            return
        if times > 1 and (opens or closes):
            yield from walk(1, phase, opens, False)
            yield from walk(times - 2, phase, False, False)
            yield from walk(1, phase, False, closes)
            return
        moving = [at for at, (_, part) in enumerate(phase.parts) if any(part.counts)] or [0]
        for _ in range(times):
            for at, (count, part) in enumerate(phase.parts):
                yield from walk(count, part, opens and at == moving[0], closes and at == moving[-1])

    return walk(1, node.whole, True, True)


def _delays(nodes: list[_Node]) -> dict[_Node, float]:
    """The longest latency from the start to each node. A feedback loop counts once."""
    delays: dict[_Node, float] = {}

    def visit(node: _Node) -> float:
        if node not in delays:
            delays[node] = 0
            inputs = (link for link, pushes in node.links.items() if not pushes)
            paths = [visit(link.ends[True].node) + link.latency_cycles for link in inputs]
            delays[node] = max(paths, default=0)
        return delays[node]

    for node in nodes:
        visit(node)
    return delays
