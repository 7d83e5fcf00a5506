"""The loop nest of one launch.

A *tile* is m×m outputs. A *region* is the tiles whose input is on the chip together. A *word* is
V input channels, and a *block* P output channels. `e` is a position in a transformed patch.

    forward                                      the weights' gradient
    for group, k_set:                            for group, c_set, k_set:
      for region:                                  for region:
        for c_set:        # new weights?             for tile, block, word, e:
          for tile, block, word, e:                    filter[block, word, e] +=
            sum[tile, block, e] +=                       x[word, e] ⊗ dy[block, e]
              filter[block, word, e] · x[word, e]

With one set of input channels, the forward weights stay for all regions.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv import tiling
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.launch_tiles import MAX_ITERATIONS
from fpga_kernels.kernels.conv.winograd.engine import Feed, WinogradEngine
from fpga_kernels.kernels.conv.winograd.problem import HALO


class Shape(NamedTuple):
    """Images, rows and columns of tiles, words of input channels, blocks of output channels."""

    images: int
    rows: int
    columns: int
    words: int
    blocks: int


class Walk(NamedTuple):
    """How an operand is read: each of its sets of patches several times in a row."""

    sets: int
    repeats: int
    patches: int


def whole_shape(geometry: Geometry, engine: WinogradEngine) -> Shape:
    units = 1, engine.tile, engine.tile, engine.v, engine.p
    return Shape._make(map(ceil_div, geometry.extents, units))


@dataclass(frozen=True)
class Schedule:
    geometry: Geometry
    engine: WinogradEngine
    shape: Shape
    """Of one region and one set of channels."""

    @cached_property
    def counts(self) -> Shape:
        """How many regions and sets there are along each axis."""
        return Shape._make(map(ceil_div, whole_shape(self.geometry, self.engine), self.shape))

    @cached_property
    def regions(self) -> int:
        return prod(self.counts[:3])

    @cached_property
    def tiles(self) -> int:
        """In a region."""
        return prod(self.shape[:3])

    @property
    def filters(self) -> int:
        return self.shape.words * self.shape.blocks

    @cached_property
    def k_sets(self) -> int:
        """Of all groups."""
        return self.geometry.groups * self.counts.blocks

    @cached_property
    def steps(self) -> int:
        """A step is one region, for one set of input and one of output channels."""
        return self.k_sets * self.counts.words * self.regions

    @property
    def splits_sums(self) -> bool:
        """Whether a region's forward sums must wait for further sets of input channels."""
        return self.counts.words > 1 and not self.engine.is_gradient

    @property
    def filter_sets(self) -> int:
        """How often the buffer of filters is filled with weights, or emptied of sums."""
        return self.steps if self.splits_sums else self.steps // self.regions

    @property
    def sum_patches(self) -> int:
        return self.tiles * self.shape.blocks if self.splits_sums else 1

    @property
    def spans(self) -> tuple[int, int]:
        """A region's input rows and columns."""
        m = self.engine.tile
        return self.shape.rows * m + HALO, self.shape.columns * m + HALO

    @property
    def region_words(self) -> int:
        return self.shape.images * prod(self.spans) * self.shape.words

    @property
    def region_uses(self) -> int:
        """The words of a region's overlapping patches."""
        return self.tiles * self.shape.words * self.engine.positions

    @property
    def x_planes(self) -> int:
        """The sets of input channels that one sweep over the regions reads."""
        return 1 if self.engine.is_gradient else self.counts.words

    @property
    def result_patches(self) -> int:
        if self.engine.is_gradient:
            return self.filter_sets * self.filters * self.engine.v
        return self.k_sets * self.regions * self.tiles * self.shape.blocks

    @cached_property
    def y_words(self) -> int:
        if self.engine.is_gradient:
            return self.result_patches * self.engine.result.outputs**2
        return self.k_sets * self.shape.blocks * prod(self.geometry.y_shape[:3])

    def walk(self, feed: Feed) -> Walk:
        groups, counts, tiles = self.geometry.groups, self.counts, self.regions * self.tiles
        if feed.name == "w":
            patches = counts.words * self.filters * self.engine.v
            return Walk(self.k_sets, self.regions if self.splits_sums else 1, patches)
        if feed.name == "dy":
            return Walk(groups, counts.words, counts.blocks * tiles * self.shape.blocks)
        if self.engine.is_gradient:
            return Walk(groups * counts.words, counts.blocks, tiles * self.shape.words)
        return Walk(groups, counts.blocks, tiles * counts.words * self.shape.words)

    def stored_words(self, feed: Feed) -> int:
        if feed.name == "x":
            planes = self.geometry.groups * self.counts.words
            return max(1, planes * prod(self.geometry.x_shape[:3]) * self.shape.words)
        walk = self.walk(feed)
        return walk.sets * walk.patches * feed.matrix.inputs**2

    def transformed_words(self, feed: Feed) -> int:
        walk = self.walk(feed)
        return walk.sets * walk.patches * self.engine.positions

    def read_words(self, feed: Feed) -> int:
        """What one repeat of the walk reads of the stored operand. Regions share their halos."""
        if feed.name != "x":
            return self.stored_words(feed)
        geometry, counts = self.geometry, self.counts
        words = geometry.groups * counts.words * self.shape.words * geometry.batch
        axes = geometry.rows, geometry.columns
        for axis, span, count in zip(axes, self.spans, counts[1:], strict=False):
            words *= int(tiling.Walk(count, span - HALO, span, axis.before, axis.size).reads(count))
        return words

    def faults(self) -> list[str]:
        """Why the engine cannot run this."""
        engine = self.engine
        longest = self.steps * self.tiles * self.filters * engine.positions
        if not engine.is_gradient:
            longest = max(longest, prod(self.walk(engine.filter)) * engine.positions)
        checks = {
            "its input exceeds the buffer": (
                engine.x.room_words(self.region_words) > engine.x.buffer_words
            ),
            "its channels exceed the buffers": self.filters > engine.filters,
            "its sums exceed L1": self.sum_patches > engine.sum_patches,
            "its launch is too long; use a smaller L3 tile": (
                max(longest, self.result_patches * engine.positions) > MAX_ITERATIONS
            ),
        }
        return [reason for reason, is_broken in checks.items() if is_broken]
