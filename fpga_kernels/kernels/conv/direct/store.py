"""The sums' way out: the epilogue, what a network does after that, and the writer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Max
from fpga_kernels.core.numbers import UINT8
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Stream
from fpga_kernels.dataflow.values import concat, index, where
from fpga_kernels.kernels.conv.channel_sums import Order, channel_sums
from fpga_kernels.kernels.conv.direct.halve import halve
from fpga_kernels.kernels.conv.direct.sides import read_channels, read_elements, walk_outputs
from fpga_kernels.kernels.conv.direct.stores import Stores, off_chip
from fpga_kernels.kernels.conv.direct.symbols import Symbols
from fpga_kernels.kernels.conv.epilogues import Side
from fpga_kernels.kernels.conv.sides import Place, finish

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine

_TABLE_WORDS = 256
_TABLE_FIFO_WORDS = 64


def store(kernel: Kernel, engine: DirectEngine, s: Symbols, sums: Stream, stores: Stores) -> None:
    results = epilogue(kernel, engine, s, sums, stores)
    if "table" in engine.stages:
        results = look_up(kernel, s, results)
    if "halve" in engine.stages:
        results, s = halve(kernel, engine, s, results), s.written
    if s.repeats != 1:
        results = repeat(kernel, s, results)
    moved, fifo_words = s.y_moved * s.repeats, engine.y_fifo_words
    kept = s.kept
    if engine.store_words:
        addresses, results = stores.sink(kept.y_store, kept.writes_y, moved, results)
        walk_outputs(kernel, s, "walk_y", addresses, kept.y, 1 - off_chip(kept.y_store), s.repeats)
    moved *= kept.writes_y
    with ports.writer(kernel, "y", results, s.y.size, fifo_words=fifo_words, moved=moved) as y:
        walk_outputs(kernel, s, "write_y", y, s.y, kept.writes_y, s.repeats)


def epilogue(
    kernel: Kernel, engine: DirectEngine, s: Symbols, sums: Stream, stores: Stores
) -> Stream:
    """Apply the circuit's chain, and drop the pixels that overhang the output."""
    results = kernel.stream("y_words", engine.y_word)
    streams: dict[Side, Stream] = {}
    for name, (side, *_) in list(engine.side_ports.items())[engine.w_zero_points :]:
        if side.per_channel:
            streams |= read_channels(kernel, engine, s, name, s.parts)
        else:
            streams |= read_elements(kernel, engine, s, name, stores)
    summed = _channel_sums(kernel, engine, s) if engine.circuit.channel_sums else None
    loops = s.l2_loops | {"ki": s.k_inner} | s.l1_loops | {"block": s.blocks}
    with (
        kernel.element("epilogue") as pe,
        pe.nest("epilogue", **loops, **s.pixel_loops, lanes=engine.epilogue_parts) as at,
    ):
        tiles, parts, pixel = at[2:5], at[6:9], at[10:13]
        inside = new_block = ALWAYS
        for axis, tile, part, place in zip(s.axes.values(), tiles, parts, pixel, strict=True):
            if axis.tiles * axis.l2 != axis.outputs:
                inside &= index(tile * axis.l2 + part * axis.l1 + place) < axis.outputs
            new_block &= index(place).equals(0)
        here = Place(inside, new_block, at[-1], engine.epilogue_parts)
        finish(kernel, pe, engine.circuit, sums, streams, here, results, summed)
    return results


def look_up(kernel: Kernel, s: Symbols, results: Stream) -> Stream:
    """Replace each 8-bit result by its entry in a table, of which each lane has a copy."""
    entries = kernel.stream("table_entries", results.word.number[1])
    looked_up, is_on = kernel.stream("y_looked_up", results.word), kernel.symbol("reads_table")
    loaded, size = is_on * _TABLE_WORDS, Max(1, is_on * _TABLE_WORDS)
    ports.read_all(kernel, "table", entries, size, fifo_words=_TABLE_FIFO_WORDS, times=is_on)
    with kernel.element("look_up") as pe:
        lanes = range(results.word.lanes)
        tables = [pe.buffer(f"table{lane}", entries.word, _TABLE_WORDS) for lane in lanes]
        with pe.nest("load", entry=loaded) as (entry,):
            value = entries.pop()
            for table in tables:
                table[entry] = value
        with pe.nest("look_up", word=s.y_moved):
            word = results.pop()
            found = concat(table[code.to(UINT8)] for table, code in zip(tables, word, strict=True))
            looked_up.push(where(index(is_on) > 0, found, word))
    return looked_up


def repeat(kernel: Kernel, s: Symbols, results: Stream) -> Stream:
    """Give each pixel several times, for a nearest Resize."""
    repeated = kernel.stream("y_repeated", results.word)
    with kernel.element("repeat") as pe:
        pixel = pe.registers("repeated_pixel", results.word)
        with pe.nest("repeat", word=s.y_moved, copy=s.repeats) as (_, copy):
            repeated.push(results.held(index(copy).equals(0), pixel))
    return repeated


def _channel_sums(kernel: Kernel, engine: DirectEngine, s: Symbols) -> Stream:
    order = Order(
        sets=s.groups * s.k_outer,
        outer_visits=s.pixel_tiles,
        outer_blocks=s.k_inner,
        visits=s.parts,
        blocks=s.blocks,
        run=s.pixels,
        laps=s.laps,
    )
    return channel_sums(kernel, engine.p, order, engine.open_blocks)
