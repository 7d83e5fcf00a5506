"""The hardware of the direct engine, and how an on-chip budget is shared out in it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import Number, Word
from fpga_kernels.core.sizes import power_of_two_above
from fpga_kernels.dataflow.program import STREAM_WORDS, Program, reuse_distance
from fpga_kernels.kernels.conv.channel_sums import WAYS
from fpga_kernels.kernels.conv.direct import builder
from fpga_kernels.kernels.conv.direct.symbols import QUARTERS
from fpga_kernels.kernels.conv.engine import Engine
from fpga_kernels.kernels.conv.epilogues import Side
from fpga_kernels.kernels.conv.launch_tiles import MAX_ITERATIONS
from fpga_kernels.kernels.conv.tiling import divisors

_MAX_LINE_WORDS = 128
_DEPTHWISE_LANES = 32
_INTEGER_TILE, _FLOAT_TILE = (512, 32, 16), (256, 16, 4)
"""The most products of an array that is one piece; and the sides of a larger one's tiles."""
_SCATTERED_TILE = 64, 8, 4
_L1_SHARE, _X_SHARE = 0.1, 0.55


@dataclass(frozen=True, kw_only=True)
class DirectEngine(Engine):
    """An array whose weights stand still, and its buffers."""

    x_number: Number
    w_number: Number
    w_zero_points: bool
    skips_absent: bool
    """Whether a float weight of -0.0 marks a lane that belongs to no sum, even if it holds NaN."""
    is_scattered: bool = False
    """Whether the chip has so few multipliers that a hundred of them span it, as an ECP5 has."""
    pairs: bool = False
    """Whether each multiplier makes two products, as a DSP48 can of int8 weights."""
    x_fifo_words: int
    w_fifo_words: int
    x_words: int = 0
    w_words: int = 0
    line_words: int = 0
    """A power of two, or 0 if it cannot fold."""
    sum_words: int = 1
    open_blocks: int = 0
    """How many blocks of channels it can keep channel sums of at a time."""
    is_planar: bool = False
    """Whether it reads x as it writes y, in planes of `p` channels. See `views.py`."""
    stages: tuple[str, ...] = ()
    """What a planar engine has of the stages in `network/engine.py`."""
    stack_words: int = _MAX_LINE_WORDS
    """The longest row of a tile, if planes must be stacked."""
    stores: tuple[int, ...] = ()
    """The words of each of those in `stores.py`, if it has them, the largest first."""

    @property
    def store_words(self) -> int:
        return max(self.stores, default=0)

    @property
    def name(self) -> str:
        numbers = "_".join(map(str, dict.fromkeys([self.x_number, self.w_number])))
        return f"conv_{numbers}_{self.p}x{self.v}" + ("_specialized" if self.fixed else "")

    def record(self) -> Program:
        return builder.build(self)

    @property
    def levels(self) -> tuple[str, str]:
        return r"\w+_weights|sums|sums_done|ways|row_above", "x_buffer|w_buffer|line[0-3]"

    @property
    def x_word(self) -> Word:
        """A pixel's `v` input channels."""
        return self.x_number[self.v]

    @property
    def tile(self) -> tuple[int, int]:
        """The output and input channels of each of the array's tiles. A small array is one."""
        of_integers = _SCATTERED_TILE if self.is_scattered else _INTEGER_TILE
        whole, most_p, most_v = _FLOAT_TILE if self.accumulator.is_float else of_integers
        if self.p * self.v <= whole:
            return self.p, self.v
        p = max(n for n in divisors(self.p) if n <= most_p and n % (1 + self.pairs) == 0)
        return p, max(n for n in divisors(self.v) if n * p <= most_p * most_v)

    @property
    def is_tiled(self) -> bool:
        return self.tile != (self.p, self.v)

    def word_cycles(self, word: Word) -> int:
        return 1 if self.store_words else super().word_cycles(word)

    @property
    def depthwise_parts(self) -> int:
        """The cycles that the depthwise path takes for a pixel. It is no wider than x's port."""
        most = _DEPTHWISE_LANES // (4 if self.accumulator.is_float else 1)
        return self.slice_words * max(self.word_cycles(self.x_word), self.v // most)

    @property
    def stacked(self) -> int:
        """The planes that make up a word of x."""
        return max(1, self.v // self.p) if self.is_planar else 1

    @property
    def x_port_word(self) -> Word:
        return self.x_number[self.v // self.stacked]

    @property
    def slice_lanes(self) -> int:
        """The fewest channels that are both whole planes and whole words of x."""
        return max(self.p, self.v) if self.is_planar else self.v

    @property
    def slice_words(self) -> int:
        return self.slice_lanes // self.v

    @property
    def w_word(self) -> Word:
        """One input channel's weights for `p` output channels."""
        return self.w_number[self.p]

    @property
    def quarter(self) -> Word:
        return self.x_number[self.v // QUARTERS]

    @property
    def sides(self) -> tuple[Side, ...]:
        zero_points = Side("w_zero_point", self.w_number, per_channel=True)
        return (zero_points, *super().sides) if self.w_zero_points else super().sides

    def switches(self, sides: Collection[str]) -> dict[str, int]:
        table = {"reads_table": int("table" in sides)} if "table" in self.stages else {}
        return super().switches(sides) | table

    @property
    def longest_padding(self) -> int:
        """The most positions of a launch's tiles that may lie before the image, on one axis."""
        return max(2**16 - 1, min(self.most_words(self.x_word), MAX_ITERATIONS))

    @property
    def load_slots(self) -> int:
        """The cycles of a step in which the array waits for its weights."""
        return 0 if "w" in self.double_buffered else self.v

    @property
    def least_slots(self) -> int:
        """A step lasts until the next weights are in, and until its first sum has landed."""
        return max(self.v + bool(self.load_slots), reuse_distance(self.accumulator))

    @property
    def sum_fifo_words(self) -> int:
        """The other half of the accumulators: finished sums wait here while the next are made."""
        return self.sum_words if "y" in self.double_buffered else STREAM_WORDS


def with_buffers(
    engine: DirectEngine, total_bytes: int | None, l1: int | None, l2: int | None
) -> DirectEngine:
    """Size the buffers from the budgets alone, so that one build serves every layer.

    A level with no budget of its own gets a share of what the FIFOs leave of `total_bytes`.
    """
    summing = int(engine.circuit.channel_sums)
    line_words = _line_words(engine, l2 or total_bytes or 0)
    least = replace(
        engine, sum_words=engine.least_slots, open_blocks=summing, line_words=line_words
    )
    least_l1, least_l2 = least.level_bytes()
    if total_bytes is not None:
        fifo_bytes = least.program.onchip_bytes - least_l1 - least_l2
        room = total_bytes - fifo_bytes
        l1 = l1 or max(least_l1, int(room * _L1_SHARE) if l2 is None else min(room - l2, l2 // 4))
        if room < l1 + (l2 or 1):
            raise FitError(
                f"a {engine.p}×{engine.v} array needs {fifo_bytes:,} bytes of FIFOs and {l1:,} of "
                f"L1 beside {f'{l2:,} of' if l2 else 'its'} L2, and the on-chip budget is "
                f"{total_bytes:,}; raise it, or use a smaller array"
            )
        l2 = l2 or room - l1
    assert l1 is not None
    assert l2 is not None
    if l1 < least_l1:
        raise FitError(
            f"a {engine.p}×{engine.v} array needs {least_l1:,} bytes of L1 for its weights and "
            f"{engine.least_slots} sums, and the budget is {l1:,}; raise it, or use a smaller array"
        )
    sum_bytes = engine.sum_word.bytes * (1 + summing + ("y" in engine.double_buffered))
    sum_bytes += engine.y_word.stored_bytes if "halve" in engine.stages else 0
    more_words = (l1 - least_l1) // sum_bytes
    engine = replace(
        engine,
        sum_words=engine.least_slots + more_words,
        open_blocks=summing * (1 + more_words // WAYS),
        line_words=_line_words(engine, l2),
    )
    tile_bytes = l2 - QUARTERS * engine.line_words * engine.quarter.stored_bytes
    x_words = int(tile_bytes * _X_SHARE) // engine.x_word.stored_bytes
    w_bytes = tile_bytes - x_words * engine.x_word.stored_bytes
    return replace(engine, x_words=x_words, w_words=w_bytes // engine.w_word.stored_bytes)


def _line_words(engine: DirectEngine, l2_bytes: int) -> int:
    words = min(_MAX_LINE_WORDS, l2_bytes // 32 // engine.x_word.bytes)
    is_wanted = "fold" in engine.stages or not engine.is_planar
    is_wanted &= engine.skips_absent or not engine.accumulator.is_float
    words = power_of_two_above(words + 1) // 2
    return words if is_wanted and engine.v % QUARTERS == 0 and words >= 8 else 0
