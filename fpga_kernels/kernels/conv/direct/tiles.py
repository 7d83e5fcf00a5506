"""A large array, as chains of small and equal tiles. Each has its own control and its own FIFOs.

    deal_x ─────┬──────────┬──────────┐
    deal_w ───┬─│────────┬─│────────┬─│
              ▼ ▼        ▼ ▼        ▼ ▼
            tile_0_0 ─▶ tile_0_1 ─▶ tile_0_2 ─▶ compute        one chain for some output channels

A tile adds the products of its input channels to the sums of the tile before it. So it runs a
pipeline's length behind that one, and its FIFOs are deeper by as much.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from fpga_kernels.core.numbers import signed
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Stream
from fpga_kernels.dataflow.operators import FLOAT_ADD_CYCLES
from fpga_kernels.dataflow.values import index
from fpga_kernels.kernels.conv.direct.depthwise import TAPS
from fpga_kernels.kernels.conv.direct.load_x import PIXEL_FIFO_WORDS
from fpga_kernels.kernels.conv.direct.symbols import Symbols
from fpga_kernels.kernels.conv.direct.weights import Weights, centred, dot, is_active, taker

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine

_SUM_FIFO_WORDS = 16
Place = tuple[int, int]
"""A tile's chain, and its position in that."""


class Chains(NamedTuple):
    """The sums at the end of each chain; and the pixels and taps of launches that pass none."""

    sums: list[Stream]
    pixels: Stream
    rows: Stream


def chains(
    kernel: Kernel,
    engine: DirectEngine,
    s: Symbols,
    pixels: Stream,
    rows: Stream,
    zeros: Stream | None,
) -> Chains:
    p, v = engine.tile
    places = list(product(range(engine.p // p), range(engine.v // v)))
    passed, parts = _deal_x(kernel, engine, s, pixels, places)
    taps, weights = _deal_w(kernel, engine, s, rows, zeros, places)
    ends: dict[int, Stream] = {}
    for place in places:
        chain, _ = place
        ends[chain] = _tile(kernel, engine, s, place, parts[place], weights[place], ends.get(chain))
    return Chains(list(ends.values()), passed, taps)


def _name(place: Place) -> str:
    return "tile_{}_{}".format(*place)


def _lag_cycles(engine: DirectEngine, place: Place) -> int:
    """A bound on how far a tile runs behind the first of its chain."""
    levels = 2 + (engine.tile[1] - 1).bit_length()
    return place[1] * (8 + levels * (FLOAT_ADD_CYCLES if engine.accumulator.is_float else 1))


def _deal_x(
    kernel: Kernel, engine: DirectEngine, s: Symbols, pixels: Stream, places: list[Place]
) -> tuple[Stream, dict[Place, Stream]]:
    _, v = engine.tile
    passed = kernel.stream("x_lanewise", pixels.word, PIXEL_FIFO_WORDS)
    parts = {
        place: kernel.stream(
            f"{_name(place)}_x",
            engine.x_number[v],
            PIXEL_FIFO_WORDS // 2 + _lag_cycles(engine, place),
        )
        for place in places
    }
    with kernel.element("deal_x") as pe:
        with pe.nest("forward", step=s.all_steps * s.is_lanewise, pixel=s.pixels):
            passed.push(pixels.pop())
        with pe.nest("deal", step=s.all_steps * (1 - s.is_lanewise), pixel=s.pixels):
            word = pixels.pop()
            for (_, at), part in parts.items():
                part.push(word[at * v : (at + 1) * v])
    return passed, parts


def _deal_w(
    kernel: Kernel,
    engine: DirectEngine,
    s: Symbols,
    rows: Stream,
    zeros: Stream | None,
    places: list[Place],
) -> tuple[Stream, dict[Place, Stream]]:
    (p, v), taps = engine.tile, kernel.stream("w_taps", rows.word)
    number = signed(engine.w_number.bits + 1) if zeros else engine.w_number
    parts = {
        place: kernel.stream(
            f"{_name(place)}_w", number[p], v * (2 + ceil_div(_lag_cycles(engine, place), engine.v))
        )
        for place in places
    }
    loops = {"tile": s.y_tiles * (1 - s.is_lanewise), "c_tile": s.c_tiles, "part": s.parts}
    loops |= {"block": s.blocks, "step": s.steps, "position": engine.v // v, "row": v}
    with kernel.element("deal_w") as pe:
        take = taker(kernel, pe, rows, zeros)
        with pe.nest("forward", word=s.depthwise.groups * TAPS):
            taps.push(rows.pop())
        with pe.nest("deal", **loops) as (*_, step, position, row):
            word = take(ALWAYS, index(step + position + row).equals(0))
            for (chain, at), part in parts.items():
                part.push(word[chain * p : (chain + 1) * p], index(position).equals(at))
    return taps, parts


def _tile(
    kernel: Kernel,
    engine: DirectEngine,
    s: Symbols,
    place: Place,
    pixels: Stream,
    rows: Stream,
    before: Stream | None,
) -> Stream:
    name, number = _name(place), engine.accumulator
    if not number.is_float:
        bits = engine.x_number.bits + engine.w_number.bits + 2 + (engine.v - 1).bit_length()
        number = signed(bits)
    after = kernel.stream(f"{name}_sums", number[engine.tile[0]], _SUM_FIFO_WORDS)
    with kernel.element(name) as pe:
        weights = Weights(engine, s, pe, taker(kernel, pe, rows, None), engine.tile)
        with pe.nest("multiply", step=s.all_steps * (1 - s.is_lanewise), slot=s.slots) as at:
            step, slot = at
            array = weights.in_use(slot, ALWAYS, ALWAYS, index(step).equals(s.all_steps - 1))
            active = is_active(engine, s, slot)
            terms = dot(engine, centred(engine, s, pixels.pop(active)), array).to(number)
            after.push(before.pop(active) + terms if before else terms, active)
    return after
