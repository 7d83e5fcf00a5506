"""The weights that an array holds, and their products with a pixel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import UINT16, Number, Word, signed, unsigned
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Stream
from fpga_kernels.dataflow.nest import expression
from fpga_kernels.dataflow.values import PAIR, PAIR_BIAS, Value, concat, index, tree_sum, where
from fpga_kernels.kernels.conv.direct.symbols import Symbols
from fpga_kernels.kernels.conv.sides import held

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine

Take = Callable[[Value, Value], Value]
"""Gives the next row if its first flag is set. The second tells that the row opens a block."""


def operand(engine: DirectEngine, stored: Number) -> Number:
    """What the array multiplies: the sums' float, or an integer less its zero point."""
    return engine.accumulator if stored.is_float else signed(stored.bits + 1)


def centred(engine: DirectEngine, s: Symbols, x: Value) -> Value:
    wide = x.to(operand(engine, x.number))
    return wide if x.number.is_float else wide - s.x.zero_point


def taker(kernel: Kernel, pe: Element, rows: Stream, zeros: Stream | None) -> Take:
    """Pops rows of weights, less their zero points if they have any."""
    if zeros is None:
        return lambda when, _: rows.pop(when)
    number, is_on = signed(rows.word.number.bits + 1), kernel.symbol("reads_w_zero_point")
    register = pe.registers("zero_points", number[rows.word.lanes])
    return lambda when, opens: (
        rows.pop(when).to(number) - held(register, zeros, when & opens, index(is_on) > 0)
    )


class Weights:
    """`v` rows of `p` weights, in registers; and a spare row, for idle slots.

    With double buffering there are two halves, and the next step's rows load in this one's first
    slots. Without, the pixels wait until the rows are in.
    """

    def __init__(
        self, engine: DirectEngine, s: Symbols, pe: Element, take: Take, shape: tuple[int, int]
    ) -> None:
        self.engine, self.s, self.pe, self.take = engine, s, pe, take
        (p, self.v), self.loads_ahead = shape, not engine.load_slots
        self.word: Word = PAIR[p // 2] if engine.pairs else operand(engine, engine.w_number)[p]
        self.registers = pe.registers(
            f"{pe.name}_weights", self.word, 1 + self.loads_ahead, self.v + 1
        )
        if self.loads_ahead:
            with pe.nest("load", first_row=self.v * (1 - s.is_lanewise)) as (row,):
                self.registers[0, row] = self._held(take(ALWAYS, index(row).equals(0)))

    def in_use(self, slot: Size, opens_block: Value, ends_block: Value, ends: Value) -> list[Value]:
        """This step's rows. The flags say where the step stands in its block, and in the launch."""
        pe, step_ends = self.pe, index(slot).equals(self.s.slots - 1)
        loading = (index(slot) < self.v) & index(self.s.is_lanewise).equals(0)
        new_block = opens_block
        used: Size = 0
        loaded: Size = 0
        if self.loads_ahead:
            half = pe.counter("half_in_use", highest=1)
            pe.update(half, half ^ step_ends)
            used, loaded = expression(half), 1 - expression(half)
            loading, new_block = loading & ~ends, ends_block
        row = pe.counter("next_row", highest=self.v)
        pe.update(row, where(step_ends, 0, where(row < self.v, row + 1, row)))
        taken = self.take(loading, new_block & index(slot).equals(0))
        self.registers[loaded, row] = self._held(taken)
        return [self.registers[used, lane] for lane in range(self.v)]

    def _held(self, row: Value) -> Value:
        if not self.engine.pairs:
            return row.to(self.word.number)
        return (row[self.word.lanes :].to(PAIR) << 16) + row[: self.word.lanes].to(PAIR)


def is_active(engine: DirectEngine, s: Symbols, slot: Size) -> Value:
    """Whether a slot of a step has a pixel."""
    active = index(slot - engine.load_slots) < s.pixels
    return active & (index(slot) >= engine.load_slots) if engine.load_slots else active


def dot(engine: DirectEngine, x: Value, rows: list[Value]) -> Value:
    """Each lane of x meets a row of weights; the rows are then added in pairs."""

    def product(lane: Value, row: Value) -> Value:
        if not row.number.is_float:
            return lane.times(row)
        if engine.skips_absent:
            bits = row.bits_as(unsigned(row.number.bits))
            return row * where(bits.equals(1 << row.number.bits - 1), 0, lane)
        return row * lane

    if not engine.pairs:
        return tree_sum(list(map(product, x, rows)))
    both = list(map(Value.times_pair, x, rows))
    high = tree_sum([(each >> 16).to(signed(16)) for each in both])
    low, wide = tree_sum([each.to(UINT16) for each in both]), signed(high.number.bits + 1)
    return concat([low.to(wide) - PAIR_BIAS * len(both), high.to(wide)])
