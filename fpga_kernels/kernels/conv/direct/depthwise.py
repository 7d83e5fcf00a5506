"""A depthwise 3×3 layer on nine multipliers for each lane, where the array would use one.

Its tiles pass L2 by, and each pixel is read once: two rows wait in block RAM, and two columns in
registers. A pixel's P channels take `depthwise_parts` cycles.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import index, tree_sum
from fpga_kernels.kernels.conv.direct.symbols import Symbols
from fpga_kernels.kernels.conv.direct.weights import centred, operand
from fpga_kernels.kernels.conv.sides import gathered, part_of

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine

SIDE = 3
TAPS = SIDE * SIDE
MOST_COLUMNS, LEAST_ROW_CYCLES = 128, 8
"""Of a tile with its padding."""


def depthwise(
    pe: Element, engine: DirectEngine, s: Symbols, pixels: Stream, rows: Stream, sums: Stream
) -> None:
    """Add its nests to the element that gives the sums."""
    parts = engine.depthwise_parts
    lanes, word_parts = engine.p // parts, parts // engine.slice_words
    x_word = engine.x_number[lanes]
    taps = pe.registers("taps", operand(engine, engine.w_number)[engine.p], TAPS)
    above = [pe.buffer(f"above{n}", x_word, MOST_COLUMNS * parts, LEAST_ROW_CYCLES) for n in (0, 1)]
    before = [
        [pe.registers(f"before{row}{n}", x_word, parts) for n in (0, 1)] for row in range(SIDE)
    ]
    arrived, made = pe.registers("arrived", pixels.word), pe.registers("made", sums.word)
    tile = {"tile": s.pixel_tiles * s.batch.l2, "row": s.rows.span, "column": s.columns.span}
    with pe.loop(channels=s.depthwise.groups):
        with pe.nest("load_taps", tap=TAPS) as (tap,):
            taps[tap] = rows.pop().to(taps.word.number)
        with pe.nest("depthwise", **tile, word=engine.slice_words, share=word_parts) as at:
            _, row, column, word, share = at
            part = word * word_parts + share
            x = pixels.held(index(share).equals(0), arrived)
            place, window = column * parts + part, []
            newest = [above[0][place], above[1][place], part_of(x, share, word_parts)]
            above[0][place], above[1][place] = newest[1:]
            for (further, left), right in zip(before, newest, strict=True):
                window += [further[part], left[part], right]
                further[part], left[part] = window[-2:]
            weights = (part_of(taps[tap], part, parts) for tap in range(TAPS))
            factors = zip((centred(engine, s, each) for each in window), weights, strict=True)
            terms = [a * b if a.number.is_float else a.times(b) for a, b in factors]
            is_output = (index(row) >= SIDE - 1) & (index(column) >= SIDE - 1)
            is_output &= ((index(row) | index(column)) & index(s.depthwise.skips)).equals(0)
            total = gathered(made, tree_sum(terms).to(engine.accumulator))
            sums.push(total, is_output & index(part).equals(parts - 1))
