"""y = alpha·Ax + beta·y on the same row-major A, one word from each bank in every cycle.

    read_A ──┬──▶ dot ─────▶ compute ──▶ write_y      for each tile of rows:
    read_x ──┘  x_buffer  ┌▶ y_buffer                     load     y_buffer = beta·y
    read_y ───────────────┘                               compute  for strip, for row:
                                                                       y_buffer[row] += alpha·dot
                                                          store    y = y_buffer

x stays in x_buffer if it fits. Otherwise it comes strip by strip, again for each tile of rows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Min, Size
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Stream
from fpga_kernels.dataflow.program import Program
from fpga_kernels.dataflow.values import index, tree_sum, where
from fpga_kernels.kernels.gemv.inputs import ROW_TILE, Inputs, a_ports, declare_inputs

if TYPE_CHECKING:
    from fpga_kernels.kernels.gemv.design import GemvDesign


def build(design: GemvDesign) -> Program:
    kernel = Kernel(design.name, bus_bytes=design.bus_bytes, memory=design.memory)
    inputs = init(kernel, design)
    dots = kernel.stream("dots", design.y_word, 2 * ROW_TILE)
    results = kernel.stream("results", design.y_word)
    with kernel.element("dot") as pe:
        dot(pe, design, inputs, dots)
    with kernel.element("compute") as pe, pe.loop(tile=inputs.row_groups) as (tile,):
        y_buffer = pe.buffer("y_buffer", design.y_word, ROW_TILE)
        with pe.nest("load", row=ROW_TILE) as (row,):
            y_buffer[row] = inputs.scaled_y(inputs.has_row(tile, row, ROW_TILE))
        with pe.nest("compute", strip=design.strips, row=ROW_TILE) as (_, row):
            term = dots.pop(inputs.has_row(tile, row, ROW_TILE)) * inputs.alpha
            y_buffer[row] += where(inputs.uses_a, term, 0)
        with pe.nest("store", row=_rows_in(tile, inputs)) as (row,):
            results.push(y_buffer[row])
    finalize(kernel, design, inputs.rows, results)
    return kernel.program()


def _rows_in(tile: Size, inputs: Inputs) -> Size:
    return Min(ROW_TILE, inputs.rows - tile * ROW_TILE)


def _visits(design: GemvDesign, inputs: Inputs) -> dict[str, Size]:
    """The loops over tiles and strips. With one strip, all rows are one visit."""
    return {"tile": inputs.row_groups if design.strips > 1 else 1, "strip": design.strips}


def init(kernel: Kernel, design: GemvDesign) -> Inputs:
    """Copy the operands to the device, and stream them."""
    inputs = declare_inputs(kernel, design)
    words, visits = design.strip_words, _visits(design, inputs)
    for name, a in a_ports(kernel, design, inputs):
        with kernel.element(name) as pe, pe.loop(**visits) as (tile, strip):
            runs = {"row": _rows_in(tile, inputs), "word": words * a.beats}
            runs = runs if design.strips > 1 else {"row": 1, "word": inputs.rows * words * a.beats}
            with pe.nest(name, **runs) as (row, beat):
                a.move((tile * ROW_TILE + row) * design.row_words + strip * words, beat)
    x, fifo_words = inputs.x, design.fifo_words
    ports.read_all(kernel, "x", x, design.row_words, fifo_words=fifo_words, times=visits["tile"])
    return inputs


def dot(pe: Element, design: GemvDesign, inputs: Inputs, dots: Stream) -> None:
    """Each row's strip times x. Its words go round `ways` partial sums, added up at its end."""
    words, ways = design.strip_words, design.ways
    laps = ceil_div(words, ways)
    x_buffer = pe.buffer("x_buffer", design.word, laps * ways)
    sums, finals = (
        pe.buffer("sums", design.y_word, ways),
        pe.registers("finals", design.y_word, ways),
    )
    with pe.loop(**_visits(design, inputs)) as (tile, _):
        with pe.nest("load_x", word=laps * ways) as (word,):
            x_buffer[word] = inputs.x.pop(index(word) < words)
        rows = _rows_in(tile, inputs) if design.strips > 1 else inputs.rows
        with pe.nest("multiply", row=rows, lap=laps, way=ways) as (_, lap, way):
            word = lap * ways + way
            a = inputs.pop_a(index(word) < words if laps * ways > words else ALWAYS)
            total = tree_sum(list(a * x_buffer[word]))
            if laps > 1:
                sums[way] = total = where(index(lap).equals(0), 0, sums[way]) + total
            earlier = [finals[other] for other in range(ways - 1)]
            if earlier:
                finals[way] = total
            dots.push(tree_sum([*earlier, total]), index(word).equals(laps * ways - 1))


def finalize(kernel: Kernel, design: GemvDesign, rows: Size, results: Stream) -> None:
    """Write y to the device's memory, and copy it to the host."""
    ports.write_all(kernel, "y", results, rows, fifo_words=design.fifo_words)
