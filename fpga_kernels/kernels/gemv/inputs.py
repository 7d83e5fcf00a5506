"""The operands that both GEMV kernels share: A in its banks, the old y, alpha and beta."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fpga_kernels.core.expressions import Size
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Stream
from fpga_kernels.dataflow.values import Value, concat, constant, index, where

if TYPE_CHECKING:
    from fpga_kernels.kernels.gemv.design import GemvDesign, StripedDesign


ROW_TILE = 64
"""Without the transpose, the rows whose sums y_buffer holds."""


@dataclass(frozen=True)
class Inputs:
    strips: Size
    words: Size
    """Of a strip."""
    rows: Size
    row_groups: Size
    alpha: Value
    beta: Value
    reads_y: Size
    banks: dict[str, Stream]
    x: Stream
    y: Stream

    @property
    def uses_a(self) -> Value:
        return ~self.alpha.equals(0)

    def has_row(self, group: Size, row: Size, group_rows: int) -> Value:
        """Whether a row of a group is in A, which the last group may overhang."""
        if self.row_groups * group_rows == self.rows or group_rows == 1:
            return ALWAYS
        return index(group * group_rows + row) < self.rows

    def pop_a(self, when: Value) -> Value:
        return concat(stream.pop(when) for stream in self.banks.values())

    def term(self, pe: Element, in_matrix: Value, word: Size) -> Value:
        """With the transpose, what a word of y gains from the next word of A."""
        x_row, new_row = pe.registers("x_row", self.x.word), index(word).equals(0)
        x_row[0] = x = where(new_row, self.x.pop(new_row & in_matrix) * self.alpha, x_row[0])
        return where(in_matrix & self.uses_a, self.pop_a(in_matrix) * x, 0)

    def scaled_y(self, when: Value) -> Value:
        """The next word of beta·y; or zero, with nothing taken, if `when` is false or beta is 0."""
        wanted = when & (index(self.reads_y) > 0)
        return where(wanted, self.y.pop(wanted).to(self.beta.number) * self.beta, 0)


def declare_inputs(kernel: Kernel, design: GemvDesign) -> Inputs:
    """For an A that lies row by row."""
    kernel.specialize(N=design.n, **({"M": design.m} if design.m else {}))
    rows = kernel.symbol("M", design.m)
    group_rows = design.ways if design.transpose else ROW_TILE
    y_words = design.row_words if design.transpose else rows
    return Inputs(
        **declare_vectors(kernel, design, y_words),
        strips=design.strips,
        words=design.strip_words,
        rows=rows,
        row_groups=kernel.symbol("row_groups", design.m and -(-design.m // group_rows)),
        banks={n: kernel.stream(f"{n}_words", design.number[design.lanes]) for n in design.a_banks},
    )


def declare_vectors(kernel: Kernel, design: StripedDesign, y_words: Size) -> dict[str, Any]:
    """The Inputs that A has no part in. This adds the reader of the old y."""
    reads_y, old = kernel.symbol("reads_y"), kernel.stream("y_words", design.y_word)
    moved, fifo_words = reads_y * y_words, design.fifo_words
    with (
        ports.reader(
            kernel, "y_old", old, y_words, moved={"word": moved}, fifo_words=fifo_words
        ) as y,
        kernel.element("read_y") as pe,
        pe.nest("read_y", word=moved * y.beats) as (beat,),
    ):
        y.move(0, beat)
    number = design.word.number
    factors = {
        name: kernel.scalar(name, number) if number.is_float else constant(1, number)
        for name in ("alpha", "beta")
    }
    return {**factors, "reads_y": reads_y, "x": kernel.stream("x_words", design.x_word), "y": old}


def a_ports(kernel: Kernel, design: GemvDesign, inputs: Inputs) -> Iterator[tuple[str, ports.Port]]:
    """The port of each bank's stripe of A, with a name for the element that walks it."""
    words = inputs.rows * design.row_words
    for name, stream in inputs.banks.items():
        with ports.reader(
            kernel,
            name,
            stream,
            words,
            moved={"word": words},
            fifo_words=design.fifo_words,
            bank=design.a_banks[name],
        ) as port:
            yield f"read_{name}", port
