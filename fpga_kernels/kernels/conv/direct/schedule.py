"""The loops, addresses and counts of one launch.

    for group, for k_outer, for each L2 tile of pixels, for k_inner, for c_tile:    L2
        for each L1 tile of pixels, for each block of P output channels:            L1
            for each step (kernel row, kernel column, word of V input channels):
                for each pixel: sums[pixel] += weights · x

One of k_outer and k_inner runs over the tiles of output channels, and the other once. All tiles of
a level have one size; what overhangs the image is computed and dropped. Every figure here works
on NumPy arrays as well as on integers, so that the search can price all candidates at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.program import reuse_distance
from fpga_kernels.kernels.conv.channel_sums import WAYS
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.direct.symbols import QUARTERS
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.launch_tiles import MAX_ITERATIONS
from fpga_kernels.kernels.conv.tiling import Count, Walk


@dataclass(frozen=True)
class Channels:
    """How channels sit in words. Narrow groups share one pass of the array, on its diagonal."""

    geometry: Geometry
    engine: DirectEngine
    folded: bool

    @cached_property
    def merged(self) -> int:
        geometry = self.geometry
        fit_in = self.engine.v // geometry.group_cin
        fit_out = self.engine.p // geometry.group_cout
        return max(1, min(fit_in, fit_out, geometry.groups))

    @property
    def groups(self) -> int:
        return ceil_div(self.geometry.groups, self.merged)

    @property
    def cin(self) -> int:
        return self.geometry.group_cin * self.merged

    @property
    def cout(self) -> int:
        return self.geometry.group_cout * self.merged

    @property
    def quarters(self) -> int:
        """The quarter words in a pixel, when folded."""
        return ceil_div(self.cin, self.engine.quarter.lanes)

    @property
    def words(self) -> int:
        """The words that one tap reads; when folded, one row of the kernel."""
        if self.folded:
            return ceil_div(self.geometry.columns.kernel * self.quarters, QUARTERS)
        return ceil_div(self.cin, self.engine.slice_lanes) * self.engine.slice_words

    @property
    def blocks(self) -> int:
        return ceil_div(self.cout, self.engine.p)

    def slots(self, pixels: Count) -> Count:
        """The cycles of a step over so many pixels."""
        engine = self.engine
        has_weights = not self.geometry.is_lanewise
        least = engine.least_slots if has_weights else reuse_distance(engine.accumulator)
        return np.maximum(pixels + engine.load_slots, least)

    @property
    def can_fold(self) -> bool:
        columns = self.geometry.columns
        if not self.engine.line_words or columns.dilation > 1 or not columns.size:
            return False
        folded_words = ceil_div(columns.kernel * self.quarters, QUARTERS)
        return folded_words < columns.kernel * ceil_div(self.cin, self.engine.v)


class Shape(NamedTuple):
    """A candidate: an L1 tile of pixels, how many of those make an L2 tile, and its channels."""

    batch: Count
    height: Count
    width: Count
    batch_parts: Count
    height_parts: Count
    width_parts: Count
    words: Count
    blocks: Count
    weights_stay: Count


class ArrayWords(NamedTuple):
    """The lengths of a launch's off-chip arrays. `channels` is a vector's, such as the bias."""

    x: Count
    w: Count
    y: Count
    channels: Count


@dataclass(unsafe_hash=True)
class Schedule:
    """The loops of one launch, and the counts that follow from them."""

    channels: Channels
    shape: Shape

    def __post_init__(self) -> None:
        channels, shape = self.channels, self.shape
        self.geometry = geometry = channels.geometry
        self.engine = engine = channels.engine

        self.batch = shape.batch * shape.batch_parts
        self.height = shape.height * shape.height_parts
        self.width = shape.width * shape.width_parts
        self.batch_tiles = ceil_div(geometry.batch, self.batch)
        self.rows = Walk.over(geometry.rows, self.height)
        self.columns = (
            self._folded_walk() if channels.folded else Walk.over(geometry.columns, self.width)
        )
        self.pixel_tiles = self.batch_tiles * self.rows.tiles * self.columns.tiles
        self.c_tiles = ceil_div(channels.words, shape.words)
        self.k_tiles = ceil_div(channels.blocks, shape.blocks)
        self.k_outer: Count = np.where(shape.weights_stay, self.k_tiles, 1)
        self.k_inner = self.k_tiles // self.k_outer

        self.parts = shape.batch_parts * shape.height_parts * shape.width_parts
        self.pixels = shape.batch * shape.height * shape.width
        self.slots = channels.slots(self.pixels)
        self.laps = ceil_div(self.pixels, WAYS)
        self.kernel_columns = 1 if channels.folded else geometry.columns.kernel
        self.steps = geometry.rows.kernel * self.kernel_columns * shape.words
        self.y_tiles = channels.groups * self.k_tiles * self.pixel_tiles
        self.y_blocks = self.y_tiles * self.parts * shape.blocks
        self.sum_words = np.where(self.c_tiles > 1, shape.blocks, 1) * self.slots

        # A tile stays for the loops just inside its own, unless input channels are tiled there.
        self.x_repeats: Count = np.where(self.c_tiles > 1, 1, self.k_inner)
        # A planar tile arrives slice by slice, and any other with each pixel's words together.
        self.is_sliced = engine.is_planar and not channels.folded
        self.c_words = engine.slice_words if self.is_sliced else shape.words
        self.slices = shape.words // self.c_words
        self.read_words = 1 if channels.folded else self.c_words
        self.x_row_words = (self.width if channels.folded else self.columns.span) * self.c_words
        self.x_tile_words = self.slices * self.batch * self.rows.span * self.x_row_words
        self.x_uses = self.x_repeats * self.parts * shape.blocks * self.steps * self.pixels
        # Even then the input stays, if all of those tiles fit.
        self.x_all_resident = (
            ("x" in engine.double_buffered)
            & (np.minimum(self.c_tiles, self.k_inner) > 1)
            & (self.x_uses >= self.x_tile_words)
            & ((self.c_tiles + 1) * (self.x_tile_words + 1) <= engine.x_words)
        )
        self.x_residents: Count = np.where(self.x_all_resident, self.c_tiles, 1)
        self.x_rounds: Count = np.where(self.x_all_resident, self.k_inner, 1)
        self.x_reloads = self.k_inner // (self.x_repeats * self.x_rounds)
        self.x_sweeps = channels.groups * self.k_outer * self.x_reloads * self.c_tiles
        self.x_tiles = self.x_sweeps * self.pixel_tiles
        self.x_doubled = ~self.x_all_resident & self._doubled(
            "x", self.x_tiles, self.x_tile_words, engine.x_words
        )
        self.x_ahead = (self.x_doubled | self.x_all_resident) * np.minimum(
            self.x_tile_words, self.x_uses
        )

        self.w_tile_words = shape.blocks * self.steps * (0 if geometry.is_lanewise else engine.v)
        w_stays = (self.c_tiles * self.k_inner == 1) & (self.w_tile_words + 2 <= engine.w_words)
        w_repeats = np.where(w_stays, self.pixel_tiles, 1)
        self.w_reloads = self.pixel_tiles // w_repeats
        self.w_tiles = channels.groups * self.k_tiles * self.c_tiles * self.w_reloads
        self.w_passes = w_repeats * self.parts
        # Weights that are used once go straight through, and take no room.
        self.w_kept = self.w_passes > 1
        self.w_doubled = self.w_kept & self._doubled(
            "w", self.w_tiles, self.w_tile_words, engine.w_words
        )

    def _doubled(self, name: str, tiles: Count, tile_words: Count, room_words: int) -> Count:
        wanted = name in self.engine.double_buffered
        return np.logical_and(wanted & (tiles > 1), 2 * tile_words + 2 <= room_words)

    @property
    def fold_phase(self) -> int:
        """The quarter of a tile's first word at which its first window starts."""
        return -self.geometry.columns.before * self.channels.quarters % QUARTERS

    @property
    def fold_pitch(self) -> int:
        return self.geometry.columns.stride * self.channels.quarters

    def _folded_walk(self) -> Walk:
        """Along a row whose pixels are packed end to end, in words."""
        axis, quarters = self.geometry.columns, self.channels.quarters
        reach = self.fold_phase + (self.width - 1) * self.fold_pitch
        return Walk(
            tiles=ceil_div(axis.outputs, self.width),
            advance=ceil_div(self.width * self.fold_pitch, QUARTERS),
            span=ceil_div(reach, QUARTERS) + self.channels.words,
            pad=ceil_div(axis.before * quarters, QUARTERS),
            size=ceil_div(axis.size * quarters, QUARTERS),
        )

    @cached_property
    def x_moved_words(self) -> Count:
        """What a launch reads of x. It is a float, since a hopeless candidate's may be vast."""
        pixels = 1.0 * self.rows.reads(self.rows.tiles) * self.columns.reads(self.columns.tiles)
        return pixels * self.geometry.batch * self.x_sweeps * self.slices * self.read_words

    @property
    def x_room_words(self) -> Count:
        """Each tile in the buffer ends in a spare word, for the cycles in which nothing arrives."""
        places = np.where(self.x_all_resident, self.x_residents + 1, 1 + self.x_doubled)
        return places * (self.x_tile_words + 1) + (places == 1)

    @property
    def w_room_words(self) -> Count:
        return 2 + self.w_tile_words * (self.w_kept * 1 + self.w_doubled)

    @property
    def waiting_words(self) -> Count:
        """The pooled rows that `halve` holds for the next tile."""
        return self.k_inner * self.shape.blocks * self.batch * self.width // 2

    @property
    def image_columns(self) -> int:
        """The words of `read_words` each in a row of x, as it is stored."""
        return self.columns.size if self.channels.folded else self.geometry.columns.size

    @property
    def is_contiguous(self) -> Count:
        """Whether a tile's row is one run in memory."""
        return (self.is_sliced | (self.c_tiles == 1)) & (self.columns.step == 1)

    @property
    def array_words(self) -> ArrayWords:
        geometry, groups = self.geometry, self.channels.groups
        pixel = self.c_tiles * self.slices * self.read_words
        image = geometry.rows.size * self.image_columns * pixel
        blocks = groups * self.k_tiles * self.shape.blocks
        return ArrayWords(
            x=np.maximum(1, groups * geometry.batch * image),
            w=np.maximum(1, groups * self.k_tiles * self.c_tiles * self.w_tile_words),
            y=blocks * geometry.batch * geometry.rows.outputs * geometry.columns.outputs,
            channels=blocks,
        )

    def faults(self) -> dict[str, Count]:
        """Each rule that a candidate may break, and whether it does."""
        engine, split = self.engine, self.c_tiles > 1
        blocks = 1.0 * self.y_blocks * self.c_tiles
        loading = np.maximum(4.0 * self.x_tiles * self.x_tile_words, self.x_moved_words)
        loading *= engine.stacked
        longest = np.maximum(blocks * self.steps * self.slots, loading)
        faults = {
            "its sums do not fit L1": self.sum_words > engine.sum_words,
            "its input tile does not fit L2": self.x_room_words > engine.x_words,
            "its weights do not fit L2": self.w_room_words > engine.w_words,
            "input channels are split at L2, so L1 must hold all of its pixels": split
            & (self.parts > 1),
            "its launch is too long; use a smaller L3 tile": longest > MAX_ITERATIONS,
            "its padding is too long; use a smaller L3 tile": max(self.rows.pad, self.columns.pad)
            > engine.longest_padding,
        }
        if engine.circuit.channel_sums:
            open_blocks = self.k_inner * self.shape.blocks
            faults["its channel sums do not fit L1"] = open_blocks > engine.open_blocks
        if engine.stacked > 1:
            faults["its rows are too long to stack"] = self.columns.span > engine.stack_words
        if self.channels.folded:
            ragged = (self.columns.tiles > 1) & (self.width * self.fold_pitch % QUARTERS != 0)
            faults["a folded tile must take all input channels"] = split
            faults["a folded tile's rows must be whole words"] = ragged
            faults["its rows are too long to fold"] = self.columns.span > engine.line_words
        return faults
