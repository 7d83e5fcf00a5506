"""y = alpha·Aᵀx + beta·y, one word of A from each bank in every cycle.

    read_A ──┐                                      for strip:
    read_x ──┼──▶ compute ──▶ write_y                   load     y_buffer = beta·y
    read_y ──┘    y_buffer                              compute  for row, for word:
                                                                   y_buffer[word] += A·alpha·x[row]
                                                        store    y = y_buffer

A strip shorter than the adder has several copies in y_buffer, which take rows in turn and are
summed by `store`. packed/feed.py has the `init` for a quantized A or a batch, and rows.py the
kernel without the transpose.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fpga_kernels.core.expressions import Max, Size
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Array, Stream
from fpga_kernels.dataflow.program import Program
from fpga_kernels.dataflow.values import index, where
from fpga_kernels.kernels.gemv.inputs import Inputs, a_ports, declare_inputs

if TYPE_CHECKING:
    from fpga_kernels.kernels.gemv.design import GemvDesign, StripedDesign


def build(design: StripedDesign, init: Callable[[Kernel, Any], Inputs]) -> Program:
    kernel = Kernel(design.name, bus_bytes=design.bus_bytes, memory=design.memory)
    inputs = init(kernel, design)
    results = kernel.stream("results", design.y_word)
    with kernel.element("compute") as pe, pe.loop(strip=inputs.strips):
        last_copy = (design.ways - 1) * design.strip_words
        words = last_copy + max(design.strip_words, design.distance)
        y_buffer = pe.buffer("y_buffer", design.word, words)
        load(pe, design, inputs, y_buffer)
        compute(pe, design, inputs, y_buffer)
        store(pe, design, inputs.words, y_buffer, results)
    finalize(kernel, design, inputs, results)
    return kernel.program()


def init(kernel: Kernel, design: GemvDesign) -> Inputs:
    """Copy the operands to the device, and stream them: A strip by strip, and x once for each."""
    inputs = declare_inputs(kernel, design)
    rows, words = inputs.rows, design.strip_words
    for name, a in a_ports(kernel, design, inputs):
        # A single strip is one run, so that short rows do not make short bursts.
        runs: dict[str, Size] = {"row": rows, "word": words * a.beats}
        runs = runs if design.strips > 1 else {"row": 1, "word": rows * words * a.beats}
        with (
            kernel.element(name) as pe,
            pe.nest(name, strip=design.strips, **runs) as (strip, row, beat),
        ):
            a.move(row * design.row_words + strip * words, beat)
    ports.read_all(kernel, "x", inputs.x, rows, fifo_words=design.fifo_words, times=design.strips)
    return inputs


def load(pe: Element, design: StripedDesign, inputs: Inputs, y_buffer: Array) -> None:
    with pe.nest("load", way=design.ways, word=inputs.words) as (way, word):
        y_buffer[way * inputs.words + word] = inputs.scaled_y(index(way).equals(0))


def compute(pe: Element, design: StripedDesign, inputs: Inputs, y_buffer: Array) -> None:
    ways, words = design.ways, design.visit(inputs.words)
    with pe.nest("compute", group=inputs.row_groups, way=ways, word=words) as (group, way, word):
        term = inputs.term(pe, inputs.has_row(group, way, ways), word)
        y_buffer[way * words + word] += term


def store(
    pe: Element, design: StripedDesign, words: Size, y_buffer: Array, results: Stream
) -> None:
    ways, sums = design.ways, pe.buffer("sums", design.word, design.distance)
    visit = Max(words, design.distance) if ways > 1 else words
    with pe.nest("store", way=ways, word=visit) as (way, word):
        total = y_buffer[way * words + word]
        if ways == 1:
            results.push(total.to(results.word.number))
        else:
            sums[word] = total = where(index(way).equals(0), 0, sums[word]) + total
            results.push(total, index(way).equals(ways - 1) & (index(word) < words))


def finalize(kernel: Kernel, design: StripedDesign, inputs: Inputs, results: Stream) -> None:
    """Write y to the device's memory, and copy it to the host."""
    words = inputs.strips * inputs.words
    ports.write_all(kernel, "y", results, words, fifo_words=design.fifo_words)
