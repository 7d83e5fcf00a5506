"""Prove that no word of block RAM is read before its write has landed, and find how much later.

The proof takes the addresses' strides, so its cost does not grow with the iterations. What rests
on run-time symbols becomes a `Requirement`, to be checked at each launch.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from fpga_kernels.core.errors import DependenceError
from fpga_kernels.core.expressions import (
    Expr,
    Kind,
    Max,
    Min,
    Size,
    affine,
    expanded,
    names_in,
    substituted,
)
from fpga_kernels.core.intervals import Interval, index_interval, interval
from fpga_kernels.core.signature import Requirement
from fpga_kernels.dataflow.program import Buffer, Element, Nest, Range, within_loops

Claim = list[Size]
"""It holds if any of these is zero or more."""
_MOST_CASES = 16
_LONGEST_DISTANCE = 1024
"""Far beyond any adder's latency. A longer distance would gain nothing."""


class _Reuse(NamedTuple):
    """Block RAM that one nest both reads and writes, and the two addresses."""

    buffer: Buffer
    source: Size
    target: Size
    is_accumulator: bool


def requirements(elements: Sequence[Element], symbols: set[str]) -> tuple[Requirement, ...]:
    """What each launch must satisfy. Raises DependenceError for what none could."""
    found = []
    for element in elements:
        for loops, nest in within_loops(element.body):
            for buffer, claim in open_claims(nest, loops):
                message = (
                    f"{element.name}: state '{nest.label}' may read a word of {buffer.name} less "
                    f"than {buffer.latency_cycles} iterations after writing it; lengthen the "
                    "innermost loop, or interleave partial sums"
                )
                margins = [m for m in claim if isinstance(m, Expr) and m.names <= symbols]
                if margins:
                    found.append(Requirement(" or ".join(f"{m} >= 0" for m in margins), message))
                elif not nest.datapath.is_proved:
                    raise DependenceError(message)
    return tuple(dict.fromkeys(found))


def open_claims(nest: Nest, loops: Sequence[Range]) -> Iterator[tuple[Buffer, Claim]]:
    """What a nest's safety rests on, and does not hold in every turn of the loops around it."""
    known: dict[str, Interval] = {}
    for span in loops:
        known[span.name] = index_interval(span.start, span.stop, known)
    for reuse in _reuses(nest):
        for claim in _unproved(nest, reuse, reuse.buffer.latency_cycles):
            if all(interval(margin, known).low < 0 for margin in claim):
                yield reuse.buffer, claim


def is_one_to_one(steps: Iterable[tuple[Size, Size]]) -> bool:
    """Whether loops of these (stride, extent) are known to meet each address only once."""
    moving = [(stride, extent) for stride, extent in steps if extent != 1]
    if len(moving) == 1:
        return isinstance(moving[0][0], int) and moving[0][0] != 0
    known = [(abs(s), n) for s, n in moving if isinstance(s, int) and isinstance(n, int)]
    reach = 0
    for stride, extent in sorted(known):
        if stride <= reach:
            return False
        reach += stride * (extent - 1)
    return len(known) == len(moving)


def distances(nest: Nest) -> dict[str, int | None]:
    """For each block RAM that a nest reads and writes, the fewest iterations between a word's
    write and its next read. None if the nest never reads a word that it has written."""
    found: dict[str, int | None] = {}
    for reuse in _reuses(nest):
        # Launches are checked for the buffer's own distance. More must hold whatever the symbols.
        distance = reuse.buffer.latency_cycles
        for step in (1 << bit for bit in reversed(range(_LONGEST_DISTANCE.bit_length()))):
            if distance + step <= _LONGEST_DISTANCE and not _unproved(nest, reuse, distance + step):
                distance += step
        found[reuse.buffer.name] = distance if reuse.is_accumulator else None
    return found


def _reuses(nest: Nest) -> Iterator[_Reuse]:
    for read, write in product(nest.reads.values(), nest.writes.values()):
        buffer = read.data
        if buffer == write.data and isinstance(buffer, Buffer) and not buffer.registers:
            if not (read.index and write.index):
                raise DependenceError(
                    f"state '{nest.label}' reads and writes the block RAM {buffer.whole_name}, and "
                    "a value is the address, so the data decides how soon a word is used again; "
                    "keep it in registers, or write it in one nest and read it in another"
                )
            (source,), (target,) = read.index, write.index
            is_accumulator = source == target and not names_in(source) & nest.counters.keys()
            yield _Reuse(buffer, source, target, is_accumulator)


def _unproved(nest: Nest, reuse: _Reuse, distance: int) -> list[Claim]:
    if nest.is_one_iteration:  # It drains before the next.
        return []
    if reuse.is_accumulator:
        claims = _far_apart(nest, reuse.source, distance)
    else:
        claims = _disjoint(nest, reuse.source, reuse.target)
    return [claim for claim in claims if not any(isinstance(m, int) and m >= 0 for m in claim)]


def _far_apart(nest: Nest, address: Size, distance: int) -> Iterator[Claim]:
    """An accumulator: each run of the innermost loop is long, or lies beyond the run before."""
    ranges = [span for span in nest.ranges if span.extent != 1]
    stride, _ = affine(address, (span.name for span in ranges))
    if is_one_to_one((stride[span.name], span.extent) for span in ranges):
        return
    while ranges and stride[ranges[-1].name] != 1:
        yield [1 - ranges.pop().extent]
    if not ranges:
        return
    run = ranges.pop().extent
    while ranges and stride[ranges[-1].name] == run:
        run *= ranges.pop().extent
    rewind: Size = 0
    for span in reversed(ranges):
        jump = stride[span.name] - rewind
        yield [1 - span.extent, jump - run, Min(run, run - jump) - distance]
        rewind += stride[span.name] * (span.extent - 1)


def _disjoint(nest: Nest, source: Size, target: Size) -> Iterator[Claim]:
    """A ping-pong buffer: whichever half is in use, the words read and written do not meet."""
    parities = {**_remainders(source), **_remainders(target)}
    if prod(parities.values()) > _MOST_CASES:
        yield []
        return
    for case in product(*map(range, parities.values())):
        values = dict(zip(parities, case, strict=True))
        read, written = (_span(nest, substituted(at, values)) for at in (source, target))
        gaps = [written[0] - read[1], read[0] - written[1]] if read and written else []
        yield [expanded(gap - 1) for gap in gaps]


def _remainders(size: Size) -> dict[Expr, int]:
    """Each Mod in an expression, and its modulus."""
    if isinstance(size, int):
        return {}
    if size.kind is Kind.MOD and isinstance(modulus := size.args[1], int):
        return {size: modulus}
    return {mod: count for arg in size.args for mod, count in _remainders(arg).items()}


def _span(nest: Nest, address: Size) -> tuple[Size, Size] | None:
    """The lowest and highest address; None if it has a counter with no stated bound."""
    limits: dict[str, tuple[Size, Size | None]]
    limits = {span.name: (span.start, span.extent - 1) for span in nest.ranges}
    limits |= {name: (0, update.highest) for name, update in nest.datapath.counters.items()}
    strides, low = affine(address, limits)
    high = low
    for name, (first, reach) in limits.items():
        if strides[name] != 0:
            if reach is None:
                return None
            low += strides[name] * first + Min(strides[name], 0) * reach
            high += strides[name] * first + Max(strides[name], 0) * reach
    return low, high
