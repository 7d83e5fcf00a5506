"""Choose the images that stay in the engine's stores, and the launches that must take turns for it.

Where a batch does not fit, a run of layers takes a few of its images at a time, from the first of
those layers to the last.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from fpga_kernels.core.errors import FitError
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.direct.stores import NUMBERS
from fpga_kernels.kernels.conv.tiling import divisors
from fpga_kernels.kernels.network.layout import Layout, Placed, Room
from fpga_kernels.kernels.network.operations import Network
from fpga_kernels.planning.device import Device
from fpga_kernels.planning.ram import URAM_BYTES, URAM_WORDS

_URAM_SHARES = 0.6, 0.4
_RAM_SHARE = 0.3
WIDE_ARRAY = "activations stay on the chip only if the array's P is at most its V"


class Keeping(NamedTuple):
    """A layer's stores, with 0 for off-chip memory; and the `run` of layers that take `turns`."""

    x: int = 0
    side: int = 0
    y: int = 0
    turns: int = 1
    run: range = range(0)


def allows_stores(p: int, v: int) -> bool:
    return p <= v


def budgets(engine: DirectEngine, device: Device) -> Iterator[tuple[int, int]]:
    """The bytes of the stores, in URAM, and of the other buffers, in RAM blocks; largest first."""
    die = min(device.dies, key=lambda each: each.ultra_rams)
    layer_bytes = len(NUMBERS) * URAM_WORDS * engine.y_word.bytes
    for share in _URAM_SHARES if allows_stores(engine.p, engine.v) else ():
        if layers := int(share * die.ultra_rams * URAM_BYTES) // layer_bytes:
            yield layers * layer_bytes, int(_RAM_SHARE * die.ram_blocks) * device.ram_block_bytes


def store_words(engine: DirectEngine, size_bytes: int | None) -> int:
    if size_bytes and not allows_stores(engine.p, engine.v):
        raise FitError(WIDE_ARRAY)
    return (size_bytes or 0) // (len(NUMBERS) * engine.y_word.bytes)


def choices(network: Network, layout: Layout, words: int) -> list[list[Keeping]]:
    """For stores of so many `words`: with whole batches, and in turns if that differs."""
    if not words:
        return [[Keeping()] * len(layout.launches)]
    reached = *(each.image for each in (*network.sent, *network.fetched)), *network.constant
    outside = {layout.views[image].room.root for image in reached}
    whole, in_turns = (
        _keepings(layout.launches, outside, words, takes_turns=each)
        for each in (False, network.batch > 1)
    )
    return [whole] if whole == in_turns else [whole, in_turns]


def _keepings(
    launches: Sequence[Placed], outside: Collection[Room], words: int, *, takes_turns: bool
) -> list[Keeping]:
    """The rooms `outside` are those that the host reaches."""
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
        if is_plain and last in runs[first] and room.words * images <= words:
            lives[room] = range(first, last + 1)
    stores = _stores(lives, sorted(lives, key=lambda room: -room.words * len(uses[room])))
    return [
        Keeping._make([*(stores.get(room, 0) for room in _rooms(placed)), count, run])
        for placed, count, run in zip(launches, turns, runs, strict=True)
    ]


def _stores(lives: Mapping[Room, range], wanted: Sequence[Room]) -> dict[Room | None, int]:
    """The first `wanted` for which a store is free throughout. `lives` are in order of start."""
    held, kept = Counter[int](), set()
    for room in wanted:
        if all(held[moment] < len(NUMBERS) for moment in lives[room]):
            held.update(lives[room])
            kept.add(room)
    stores: dict[Room | None, int] = {}
    free_from = dict.fromkeys(NUMBERS, 0)
    for room in filter(kept.__contains__, lives):
        stores[room] = min(free_from, key=free_from.__getitem__)
        free_from[stores[room]] = lives[room].stop
    return stores


def _rooms(placed: Placed) -> list[Room | None]:
    return [view.room.root if view else None for view in (placed.x, placed.side, placed.y)]


def _turns(placed: Placed, outside: Collection[Room], words: int) -> int:
    """The fewest in which each of its images fits that ever can."""
    batch, rooms = placed.x.pixels[0], filter(None, _rooms(placed))
    sizes = (room.words for room in rooms if room not in outside and room.words <= words)
    largest = max(sizes, default=0)
    return next(count for count in divisors(batch) if batch // count * largest <= words)
