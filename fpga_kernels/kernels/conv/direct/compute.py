"""The array. Its weights stand still for a step, while an L1 tile of pixels goes by.

    for each step:
        for each slot:
            weights[other half][slot] = the next step's row     in the first V slots
            sums[slot] += weights[this half] · pixel            while there are pixels

A large array has its weights and products in `tiles.py`, and only its sums here. A lanewise launch,
such as a pool, loads no weights: each channel of the pixel goes to its own sum.
"""

from __future__ import annotations

from functools import reduce
from math import inf
from operator import and_
from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Size
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import Value, concat, constant, index, where
from fpga_kernels.kernels.conv.direct import tiles
from fpga_kernels.kernels.conv.direct.depthwise import depthwise
from fpga_kernels.kernels.conv.direct.sides import read_channels
from fpga_kernels.kernels.conv.direct.symbols import Symbols
from fpga_kernels.kernels.conv.direct.weights import Weights, centred, dot, is_active, taker

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine


def compute(
    kernel: Kernel, engine: DirectEngine, s: Symbols, pixels: Stream, rows: Stream
) -> Stream:
    """Gives each pixel's P sums, once all input channels are in them."""
    finished = kernel.stream("sums_done", engine.sum_word, engine.sum_fifo_words)
    zeros = None
    if engine.w_zero_points:
        (zeros,) = read_channels(kernel, engine, s, "w_zero_point", s.c_tiles * s.parts).values()
    chains = tiles.chains(kernel, engine, s, pixels, rows, zeros) if engine.is_tiled else None
    loops = {"tile": s.y_tiles, "c_tile": s.c_tiles, "part": s.parts, "block": s.blocks}
    loops |= {"step": s.steps}
    with kernel.element("compute") as pe:
        if not chains:
            weights = Weights(engine, s, pe, taker(kernel, pe, rows, zeros), engine.tile)
        if "depthwise" in engine.stages:
            given = (chains.pixels, chains.rows) if chains else (pixels, rows)
            depthwise(pe, engine, s, *given, finished)
        sums = pe.buffer("sums", engine.sum_word, engine.sum_words)
        with pe.nest("compute", **loops, slot=s.slots) as (*outer, slot):
            at = dict(zip(loops, outer, strict=True))
            first = {name: index(at[name]).equals(0) for name in loops}
            last = {name: index(at[name]).equals(loops[name] - 1) for name in loops}
            active, is_lanewise = is_active(engine, s, slot), index(s.is_lanewise) > 0
            if chains:
                terms = concat(chain.pop(active & ~is_lanewise) for chain in chains.sums)
            else:
                ends = reduce(and_, last.values())
                array = weights.in_use(slot, first["step"], last["step"], ends)
                x = centred(engine, s, pixels.pop(active))
                terms = dot(engine, x, array)
            terms, neutral = terms.to(engine.accumulator), _neutral(engine, s)
            if "pool" in engine.stages and s.is_lanewise != 0:
                x = centred(engine, s, chains.pixels.pop(active & is_lanewise)) if chains else x
                own = _own_lanes(engine, x, at["block"], at["step"], neutral)
                terms = where(is_lanewise, own, terms)
            place = at["block"] * s.sum_pitch + slot
            so_far = where(first["c_tile"] & first["step"], neutral, sums[place])
            sums[place] = total = _joined(s, so_far, terms)
            finished.push(total, active & last["c_tile"] & last["step"])
    return finished


def _neutral(engine: DirectEngine, s: Symbols) -> Value:
    """What changes no sum, or no maximum. An integer's is taken from its type's lowest value."""
    zero = constant(0, engine.accumulator)
    return where(index(s.takes_max) > 0, -inf, zero) if zero.number.is_float else zero


def _own_lanes(engine: DirectEngine, x: Value, block: Size, step: Size, neutral: Value) -> Value:
    """The channels of x that belong to this block, each in the lane of its sum."""
    p, words = engine.p, engine.slice_words
    chosen = x[:p]
    for plane in range(1, engine.stacked):
        chosen = where(index(block).equals(plane), x[plane * p : (plane + 1) * p], chosen)
    word, wide = index(step) & words - 1, chosen.to(engine.accumulator)
    return concat(where(word.equals(place), wide, neutral) for place in range(words))


def _joined(s: Symbols, so_far: Value, terms: Value) -> Value:
    """The sum, or the maximum, in which a NaN stays."""
    if s.takes_max == 0:
        return so_far + terms
    is_more = so_far < terms
    if terms.number.is_float:
        is_more |= ~terms.equals(terms)
    return where(index(s.takes_max) > 0, where(is_more, terms, so_far), so_far + terms)
