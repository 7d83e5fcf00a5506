"""Choose the images that stay in the engine's stores, and the launches that must take turns for it.

Where a batch does not fit, a run of layers takes a few of its images at a time, from the first of
those layers to the last.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, groupby, zip_longest
from typing import Any, NamedTuple

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.direct.stores import NUMBERS
from fpga_kernels.kernels.conv.tiling import divisors
from fpga_kernels.kernels.network.layout import Layout, Placed, Room
from fpga_kernels.kernels.network.operations import Network
from fpga_kernels.planning.device import Device
from fpga_kernels.planning.ram import URAM_BYTES, URAM_WORDS

_URAM_SHARES, _MOST_URAM_SHARE = (0.6, 0.4), 0.7
_RAM_SHARE = 0.3
WIDE_ARRAY = "activations stay on the chip only if the array's P is at most its V"


class Keeping(NamedTuple):
    """A layer's stores, with 0 for off-chip memory; and the `run` of layers that take `turns`."""

    x: int = 0
    side: int = 0
    y: int = 0
    turns: int = 1
    run: range = range(0)


class _Life(NamedTuple):
    """The launches from a room's writer to its last reader, and what keeping it takes and gives."""

    moments: range
    words: int
    saving: int


def allows_stores(p: int, v: int) -> bool:
    return p <= v


def needs(network: Network, layout: Layout) -> tuple[int, ...]:
    """The words of the stores that would hold one image of every tensor, the largest first."""
    outside = _outside(network, layout)
    sizes = zip_longest(*(_sizes(placed, outside) for placed in layout.launches), fillvalue=0)
    most = [*map(max, sizes), *[1] * len(NUMBERS)][: len(NUMBERS)]
    return tuple(n if n < URAM_WORDS else ceil_div(n, URAM_WORDS) * URAM_WORDS for n in most)


def budgets(
    engine: DirectEngine, device: Device, wanted: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """The bytes of the stores, in URAM, and of the other buffers, in RAM blocks; largest first."""
    die, word_bytes = min(device.dies, key=lambda each: each.ultra_rams), engine.y_word.bytes
    layer_bytes, uram_bytes = len(NUMBERS) * URAM_WORDS * word_bytes, die.ultra_rams * URAM_BYTES
    sizes = [int(share * uram_bytes) // layer_bytes * layer_bytes for share in _URAM_SHARES]
    is_cut_short = len(NUMBERS) * max(wanted, default=0) * word_bytes > sizes[0]
    if is_cut_short and sum(wanted) * word_bytes <= _MOST_URAM_SHARE * uram_bytes:
        sizes.insert(0, sum(wanted) * word_bytes)
    for size_bytes in filter(None, sizes) if allows_stores(engine.p, engine.v) else ():
        yield size_bytes, int(_RAM_SHARE * die.ram_blocks) * device.ram_block_bytes


def stores(engine: DirectEngine, size_bytes: int | None, wanted: Sequence[int]) -> tuple[int, ...]:
    """Their words. They are equal, unless only the `wanted` ones hold the largest image."""
    if size_bytes and not allows_stores(engine.p, engine.v):
        raise FitError(WIDE_ARRAY)
    words = (size_bytes or 0) // engine.y_word.bytes
    if sum(wanted) <= words < len(NUMBERS) * max(wanted, default=0):
        return tuple(wanted)
    return (words // len(NUMBERS),) * len(NUMBERS) if words >= len(NUMBERS) else ()


def choices(network: Network, layout: Layout, words: Sequence[int]) -> list[list[Keeping]]:
    """For stores of so many `words`: with whole batches, and in turns if that differs."""
    if not words:
        return [[Keeping()] * len(layout.launches)]
    whole, in_turns = (
        _keepings(layout.launches, _outside(network, layout), words, takes_turns=each)
        for each in (False, network.batch > 1)
    )
    return [whole] if whole == in_turns else [whole, in_turns]


def _outside(network: Network, layout: Layout) -> set[Room]:
    """The rooms that the host reaches."""
    reached = *(each.image for each in (*network.sent, *network.fetched)), *network.constant
    return {layout.views[image].room.root for image in reached}


def _keepings(
    launches: Sequence[Placed],
    outside: Collection[Room],
    words: Sequence[int],
    *,
    takes_turns: bool,
) -> list[Keeping]:
    turns = [_turns(placed, outside, words) if takes_turns else 1 for placed in launches]
    # Images mostly shrink along a network, so this leaves few runs.
    turns = list(accumulate(turns[::-1], max))[::-1]
    runs: list[range] = []
    for _, alike in groupby(zip(turns, (placed.segment for placed in launches), strict=True)):
        count = len(list(alike))
        runs += [range(len(runs), len(runs) + count)] * count

    uses: dict[Room, list[int]] = defaultdict(list)
    for moment, placed in enumerate(launches):
        for room in filter(None, _rooms(placed)):
            uses[room].append(moment)
    lives = {}
    for room, moments in uses.items():
        first, last = moments[0], moments[-1]
        images = launches[first].x.pixels[0] // turns[first]
        is_plain = room not in outside and len(set(moments)) == len(moments)
        if is_plain and last in runs[first]:
            lives[room] = _Life(
                range(first, last + 1), room.words * images, room.words * len(moments)
            )
    chosen = _stores(lives, words)
    return [
        Keeping._make([*(chosen.get(room, 0) for room in _rooms(placed)), count, run])
        for placed, count, run in zip(launches, turns, runs, strict=True)
    ]


def _stores(lives: Mapping[Room, _Life], words: Sequence[int]) -> dict[Room | None, int]:
    """The choice that saves the most traffic. `lives` are in the order of their starts."""
    # By the moment from which each store is free: the saving, and the choices as a linked list.
    ways: dict[tuple[int, ...], tuple[int, Any]] = {(0,) * len(words): (0, None)}
    for room, life in lives.items():
        earlier, ways = ways, {}
        for free_from, (saving, chosen) in earlier.items():
            ends = tuple(max(end, life.moments.start) for end in free_from)
            options = [(ends, saving, chosen)] + [
                (
                    (*ends[:at], life.moments.stop, *ends[at + 1 :]),
                    saving + life.saving,
                    (room, at, chosen),
                )
                for at, end in enumerate(ends)
                if end == life.moments.start and life.words <= words[at]
            ]
            for key, total, choice in options:
                if key not in ways or total > ways[key][0]:
                    ways[key] = total, choice
    found: dict[Room | None, int] = {}
    chosen = max(ways.values(), key=lambda way: way[0])[1]
    while chosen:
        room, at, chosen = chosen
        found[room] = NUMBERS[at]
    return found


def _rooms(placed: Placed) -> list[Room | None]:
    return [view.room.root if view else None for view in (placed.x, placed.side, placed.y)]


def _sizes(placed: Placed, outside: Collection[Room]) -> list[int]:
    """The words of one image in each of its rooms that a store may stand in for, largest first."""
    rooms = filter(None, _rooms(placed))
    return sorted((room.words for room in rooms if room not in outside), reverse=True)


def _turns(placed: Placed, outside: Collection[Room], words: Sequence[int]) -> int:
    """The fewest in which each of its images fits that ever can."""
    batch, sizes = placed.x.pixels[0], [n for n in _sizes(placed, outside) if n <= words[0]]
    most = min(
        (room // n for n, room in zip(sizes, words, strict=False) if n <= room), default=batch
    )
    return next(count for count in divisors(batch) if batch // count <= most)
