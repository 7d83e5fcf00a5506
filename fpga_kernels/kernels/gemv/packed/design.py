"""All that a packed GEMV's build depends on, and the sizes of one launch."""

from __future__ import annotations

from dataclasses import dataclass

from fpga_kernels.core.numbers import (
    Number,
    Word,
    summed_in,
    unsigned,
)
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.program import Program
from fpga_kernels.kernels.gemv import blocks, builder
from fpga_kernels.kernels.gemv.design import StripedDesign
from fpga_kernels.kernels.gemv.packed import feed
from fpga_kernels.kernels.gemv.packed.feed import Sizes
from fpga_kernels.kernels.gemv.problem import Gemv


@dataclass(frozen=True, kw_only=True)
class PackedDesign(StripedDesign):
    """`strip_words` is the most that y_buffer holds."""

    a_number: Number
    depth: int
    batch: int
    bank_ports: int
    """The stripes in each bank, where one port is narrower than the memory."""
    has_zero_points: bool
    holds_scales: bool
    """Whether a block may be longer than `depth`."""
    fixed: Sizes | None = None

    @property
    def name(self) -> str:
        batch = f"_batch{self.batch}" if self.batch > 1 else ""
        return f"gemv_{self.a_number}_{self.number}{batch}{'_specialized' if self.fixed else ''}"

    @property
    def stripes(self) -> int:
        return self.banks * self.bank_ports

    @property
    def rows(self) -> int:
        """The sums that one beat has terms for."""
        return self.lanes // self.depth

    @property
    def beat(self) -> Word:
        unit = unsigned(max(32, self.a_number.bits))
        return unit[self.lanes * self.a_number.bits // unit.bits]

    @property
    def word(self) -> Word:
        return summed_in(self.number)[self.batch * self.stripes * self.rows]

    @property
    def x_word(self) -> Word:
        return self.number[self.depth]

    @property
    def y_word(self) -> Word:
        return self.number[self.word.lanes] if self.number.is_float else self.word

    @property
    def headers(self) -> dict[str, Number]:
        """What comes before each block's weights, by operand."""
        found = {"scales": self.number} if blocks.is_scaled(self.a_number, self.number) else {}
        return found | ({"zero_points": self.a_number} if self.has_zero_points else {})

    def columns(self, number: Number) -> int:
        """The numbers of this format that a beat holds for each of its rows."""
        return self.depth * self.a_number.bits // number.bits

    def sizes(self, problem: Gemv) -> Sizes:
        all_words = ceil_div(problem.sums, self.stripes * self.rows)
        strips = ceil_div(all_words, self.strip_words)
        words, block = ceil_div(all_words, strips), block_of(problem)
        beats = {name: ceil_div(words, self.columns(kind)) for name, kind in self.headers.items()}
        return Sizes(
            strips=strips,
            words=words,
            blocks=ceil_div(problem.terms, block),
            pieces=ceil_div(block, self.depth),
            scales_beats=beats.get("scales", 0),
            zero_points_beats=beats.get("zero_points", 0),
        )

    def serves(self, problem: Gemv) -> bool:
        sizes = self.sizes(problem)
        return (
            (problem.number, problem.of_a) == (self.number, self.a_number)
            and problem.vectors <= self.batch
            and self.has_zero_points >= problem.has_zero_points
            and (self.holds_scales or not problem.is_scaled or sizes.pieces == 1)
            and self.fixed in (None, sizes)
        )

    def record(self) -> Program:
        return builder.build(self, feed.init)


def block_of(problem: Gemv) -> int:
    return min(problem.block or problem.terms, problem.terms)
