"""What a builder reads and writes inside a nest: streams, buffers and off-chip tensors.

Each takes words of any width. One that is too wide, or not a power of two, is kept in several
parts side by side, with a run of lanes in each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import BOOL, Word
from fpga_kernels.dataflow.datapath import Pace
from fpga_kernels.dataflow.nest import Address, OpenNest, Part
from fpga_kernels.dataflow.values import (
    Operand,
    Value,
    as_value,
    broadcast,
    concat,
    constant,
    where,
)

ALWAYS = constant(1, BOOL)


def named_parts(name: str, word: Word, limit_bytes: int = 64) -> list[tuple[str, Word]]:
    parts = word.parts(limit_bytes)
    if len(parts) == 1:
        return [(name, word)]
    return [(f"{name}_part{number}", part) for number, part in enumerate(parts)]


@dataclass(frozen=True)
class _Memory:
    word: Word
    parts: Sequence[Part]
    open_nest: Callable[[], OpenNest]

    def _read(self, address: Address, guard: Value, pace: Pace | None = None) -> Value:
        return concat(self.open_nest().read(part, address, guard, pace) for part in self.parts)

    def _write(self, address: Address, operand: Operand, guard: Value) -> None:
        value = broadcast(as_value(operand, self.word.number), self.word.lanes)
        start = 0
        for part in self.parts:
            self.open_nest().write(part, address, value[start : start + part.word.lanes], guard)
            start += part.word.lanes


class Stream(_Memory):
    """A bounded FIFO between two elements. A nest pops or pushes it at most once."""

    def pop(self, when: Value = ALWAYS, pace: tuple[Size, Size] | None = None) -> Value:
        """The next word. In an iteration where `when` is false, nothing is taken and it is 0.

        `pace` tells the cost model what a `when` of counters does: (words, iterations) means
        that many words, spread evenly over the nest's first iterations.
        """
        return self._read((), when, pace and Pace(*pace))

    def held(self, fresh: Value, buffer: Array, address: Address = 0) -> Value:
        """The next word if `fresh`, which the buffer then keeps; or else the word that it kept."""
        buffer[address] = word = where(fresh, self.pop(fresh), buffer[address])
        return word

    def push(self, value: Operand, when: Value = ALWAYS) -> None:
        self._write((), value, when)


class Array(_Memory):
    """A buffer or an off-chip tensor, addressed in words by indices, symbols and counters.

    A buffer's address can also be any integer value of one lane.
    """

    def __getitem__(self, address: Address) -> Value:
        return self._read(address, ALWAYS)

    def __setitem__(self, address: Address, value: Operand) -> None:
        self._write(address, value, ALWAYS)
