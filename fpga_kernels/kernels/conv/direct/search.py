"""Search the direct engine's tiles: L1 and L2 for one launch, and L3 for a problem."""

from collections.abc import Collection
from dataclasses import dataclass
from math import log, prod

import numpy as np

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.kernel import symbol_values
from fpga_kernels.kernels.conv.direct import estimate
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.direct.schedule import Channels, Schedule, Shape
from fpga_kernels.kernels.conv.direct.symbols import symbols
from fpga_kernels.kernels.conv.geometry import Axis, Geometry
from fpga_kernels.kernels.conv.launch_tiles import MAX_ITERATIONS
from fpga_kernels.kernels.conv.tiling import Count, Tile, Tiling, Walk, divisors, extents
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.objectives import Objective, ranked
from fpga_kernels.planning.timing import predicted_cycles

_MOST_PIXEL_SHAPES = 1200


def working_bytes(s: Schedule, sides: Collection[str]) -> Count:
    """The off-chip arrays of a launch."""
    engine, words = s.engine, s.array_words
    stored = engine.offchip_bytes
    total = words.x * stored(engine.x_word) + words.w * stored(engine.w_word)
    for side in engine.sides:
        if side.name in sides:
            count = words.channels if side.per_channel else words.y
            total = total + count * stored(side.number[engine.p])
    total = total + 2 * engine.circuit.channel_sums * words.channels * stored(engine.sum_word)
    return total + words.y * stored(engine.y_word)


@dataclass(frozen=True)
class Search:
    geometry: Geometry
    engine: DirectEngine
    target: Target
    sides: Collection[str]
    l3_bytes: int
    may_fold: bool = True
    halves: bool = False
    """Whether the result is pooled on its way out, which only some tilings allow."""

    def ranked(self, objective: Objective, count: int | None = None) -> list[Tiling]:
        """The best tilings first."""
        can_fold = self.may_fold and Channels(self.geometry, self.engine, False).can_fold
        folds = [False, True] if can_fold else [False]
        table = np.concatenate([self._priced(folded) for folded in folds], axis=1)
        if not table.size:
            raise self._nothing_fits()

        def tiling(at: int) -> Tiling:
            return self._tiling(table[:-2, at].tolist())

        def predict(at: int) -> int:
            scalars = symbol_values(symbols(self.schedule(tiling(at)), 0))
            scalars |= self.engine.switches(self.sides)
            return predicted_cycles(self.engine.program, scalars, self.target)

        return list(map(tiling, ranked(objective, table[-2], table[-1], predict)[:count]))

    def schedule(self, tiling: Tiling) -> Schedule:
        """A tiling applied to this launch, which may be smaller than the one it was made for."""
        geometry, engine = self.geometry, self.engine
        channels = Channels(geometry, engine, tiling.folded)
        sizes = geometry.y_shape[:3]
        l1 = [min(extent, size) for extent, size in zip(tiling.l1, sizes, strict=False)]
        parts = [
            ceil_div(min(l2, size), n) for l2, size, n in zip(tiling.l2, sizes, l1, strict=False)
        ]
        asked = ceil_div(tiling.l2.cin, engine.slice_lanes) * engine.slice_words
        words = channels.words if tiling.folded else min(asked, channels.words)
        blocks = min(ceil_div(tiling.l2.cout, engine.p), channels.blocks)
        return Schedule(
            channels, Shape._make([*l1, *parts, words, blocks, tiling.resident == "weights"])
        )

    def faults(self, s: Schedule) -> dict[str, Count]:
        return s.faults() | {
            "its arrays do not fit L3": working_bytes(s, self.sides) > self.l3_bytes,
            "this layer cannot be folded": s.channels.folded and not s.channels.can_fold,
            "its pooled rows exceed L1": self.halves & (s.waiting_words > self.engine.sum_words),
        }

    def _priced(self, folded: bool) -> Array:
        """A column for each valid candidate: its shape, `folded`, cycles and bytes."""
        channels = Channels(self.geometry, self.engine, folded)
        pixels = self._pixel_shapes(channels)
        grid = np.meshgrid(range(pixels.shape[1]), *self._channel_shapes(channels), [0, 1])
        chosen, *rest = (axis.ravel() for axis in grid)
        table = np.vstack([pixels[:, chosen.astype(int)], *rest])
        whole = table[7] >= channels.blocks  # Then the order of the loops makes no difference.
        table = table[
            :,
            ~(whole & (table[8] == 0))
            & ((table[6] == channels.words) | (table[3:6] == 1).all(axis=0)),
        ]
        faults = np.broadcast_arrays(*self.faults(Schedule(channels, Shape(*table))).values())
        table = table[:, ~np.any(faults, axis=0)]
        s = Schedule(channels, Shape(*table))
        traffic = estimate.Traffic(s, self.sides)
        prices = np.ceil([estimate.cycles(s, traffic, self.target), traffic.bytes]).astype(np.int64)
        return np.vstack([table, np.full(table.shape[1], int(folded)), prices])

    def _channel_shapes(self, channels: Channels) -> tuple[list[int], list[int]]:
        """The words and the blocks that a tile may have."""
        words, blocks = extents(channels.words, 1.9), extents(channels.blocks, 1.5)
        if self.engine.is_planar:  # No tile may overhang, since other tensors lie beyond.
            slice_words = self.engine.slice_words
            words = [n * slice_words for n in divisors(channels.words // slice_words)]
            blocks = [channels.blocks] if self.geometry.is_lanewise else divisors(channels.blocks)
        return [channels.words] if channels.folded else words, blocks

    def _pixel_shapes(self, channels: Channels) -> Array:
        """L1 tiles and their counts in an L2 tile; of a like size, the two least wasteful."""
        geometry, engine = self.geometry, self.engine
        sizes, most = geometry.y_shape[:3], engine.sum_words - engine.load_slots
        table = np.ones((0, 1), np.int64)
        for axis, size in enumerate(sizes):
            ratio = 1.2 if size <= 256 and sizes[0] == 1 else 1.5
            pairs = [
                (l1, parts)
                for l1 in extents(size, ratio)
                if l1 <= most
                for parts in extents(ceil_div(size, l1), ratio)
            ]
            if self.halves:  # No overhang; pairs of rows, and whole ones.
                firsts = [n for n in divisors(size) if (True, n % 2 == 0, n == size)[axis]]
                pairs = [(l1, parts) for l1 in firsts for parts in divisors(size // l1)]
            before = np.repeat(table, len(pairs), axis=1)
            table = np.vstack([before, np.tile(np.transpose(pairs), table.shape[1])])
            table = table[
                :, (table[0::2].prod(axis=0) <= most) & (table.prod(axis=0) <= engine.x_words)
            ]
        l1, l2 = table[0::2], table[0::2] * table[1::2]
        spans = Walk.over(geometry.rows, l2[1]).span * (
            l2[2] if channels.folded else Walk.over(geometry.columns, l2[2]).span
        )
        fits = l2[0] * spans <= engine.x_words
        table, l1, l2 = table[:, fits], l1[:, fits], l2[:, fits]
        tiles = ceil_div(np.array(sizes)[:, None], l2).prod(axis=0) * table[1::2].prod(axis=0)
        work = tiles * channels.slots(l1.prod(axis=0))
        kept = np.arange(table.shape[1])
        for ratio in (1.1, 1.3, 1.6, 2.0, 3.0):
            bands = (np.log(l2) / log(ratio)).astype(np.int64)
            band = (bands[0] * 512 + bands[1]) * 512 + bands[2]
            order = np.lexsort((-l1[2], -l1.prod(axis=0), work, band))
            kept = order[np.arange(len(order)) - np.searchsorted(band[order], band[order]) < 2]
            # The smallest tile stays, since it may be the only one that fits.
            kept = np.union1d(kept, np.flatnonzero((l2 == 1).all(axis=0)))
            if len(kept) <= _MOST_PIXEL_SHAPES:
                break
        return table[[0, 2, 4, 1, 3, 5]][:, kept]

    def _tiling(self, column: list[int]) -> Tiling:
        shape, folded = Shape(*column[:-1]), column[-1]
        geometry, engine = self.geometry, self.engine
        channels = Channels(geometry, engine, bool(folded))
        cin, cout = geometry.group_cin, geometry.group_cout
        l2_cin = cin if folded else min(cin, shape.words * engine.v)
        l2_cout = min(cout, shape.blocks * engine.p)
        l1_cout = l2_cout if shape.words < channels.words else min(cout, engine.p)
        l2 = [extent * parts for extent, parts in zip(shape[:3], shape[3:6], strict=True)]
        return Tiling(
            Tile._make([*shape[:3], min(cin, engine.v), l1_cout]),
            Tile._make([*l2, l2_cin, l2_cout]),
            Tile(*geometry.extents),
            "weights" if shape.weights_stay else "input",
            bool(folded),
        )

    def _nothing_fits(self) -> FitError:
        engine, one = self.engine, Tile(1, 1, 1, 1, 1)
        s = self.schedule(Tiling(one, one, one))
        reasons = " and ".join(reason for reason, broken in self.faults(s).items() if broken)
        needs = [
            (s.x_room_words, engine.x_words, engine.x_word),
            (s.w_room_words, engine.w_words, engine.w_word),
        ]
        x, w = (
            f"{int(need) * word.bytes:,} of {have * word.bytes:,}" for need, have, word in needs
        )
        return FitError(
            f"even the smallest tile fails: {reasons}. In L2 it needs {x} bytes for the input, "
            f"and {w} for the weights; raise the budget, or use a smaller array"
        )


def choose_tile(
    geometry: Geometry, taps: tuple[int, int], engine: DirectEngine, sides: set[str], l3_bytes: int
) -> Tile:
    """The L3 tile that fits and moves the fewest bytes, in the fewest launches."""
    stored = engine.offchip_bytes
    channels = Channels(geometry, engine, folded=False)
    sizes = [*geometry.y_shape[:3], channels.words, channels.blocks]

    def seen(axis: Axis, outputs: Count, kernel: int) -> Count:
        return np.minimum(axis.size, (outputs - 1) * axis.stride + (kernel - 1) * axis.dilation + 1)

    def padding(axis: Axis, outputs: Count, kernel: int) -> Count:
        window = (kernel - 1) * axis.dilation + 1
        before = np.minimum(axis.before, (outputs - 1) * axis.stride + window)
        return before / Walk.over(axis, 1).step

    for options in (
        [[size] for size in sizes],
        [extents(size, max(1.5, size**0.12)) for size in sizes],
    ):
        n, h, w, words, blocks = grid = [1.0 * axis.ravel() for axis in np.meshgrid(*options)]
        counts = [ceil_div(size, extent) for size, extent in zip(sizes, grid, strict=True)]
        split = (counts[3] > 1) | (prod(taps) < prod(geometry.w_shape[:2]))
        x_words = n * seen(geometry.rows, h, taps[0]) * seen(geometry.columns, w, taps[1]) * words
        w_words = prod(taps) * words * blocks * engine.v
        partial_bytes = split * stored(engine.sum_word)
        y_bytes = np.maximum(stored(engine.y_word), partial_bytes) + partial_bytes
        y_bytes = y_bytes * n * h * w
        for side in engine.sides:
            if side.name in sides:
                y_bytes += stored(side.number[engine.p]) * (1 if side.per_channel else n * h * w)
        y_bytes += 2 * engine.circuit.channel_sums * stored(engine.sum_word)
        held = x_words * stored(engine.x_word) + w_words * stored(engine.w_word) + y_bytes * blocks
        held *= channels.groups
        steps = (
            channels.groups
            * prod(taps)
            * words
            * blocks
            * np.maximum(n * h * w, engine.least_slots)
        )
        short = np.maximum(steps, 4 * channels.groups * x_words) <= MAX_ITERATIONS / 4
        pads = padding(geometry.rows, h, taps[0]), padding(geometry.columns, w, taps[1])
        short &= np.maximum(*pads) <= engine.longest_padding
        fits = np.flatnonzero((held <= l3_bytes) & short)
        if len(fits):
            launches = np.prod(counts, axis=0)[fits]
            best = [
                int(axis[fits[np.lexsort((launches, launches * held[fits]))[0]]]) for axis in grid
            ]
            *_, cin, cout = geometry.extents
            return Tile._make(
                [*best[:3], min(cin, best[3] * engine.v), min(cout, best[4] * engine.p)]
            )
    raise FitError(
        f"the smallest launch needs {int(held.min()):,} bytes off the chip, and L3's budget is "
        f"{l3_bytes:,}; raise it, or use a smaller array"
    )
