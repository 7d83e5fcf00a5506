"""The input's way to the array. Padding and windows are made here, on the chip."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Max, Min, Size
from fpga_kernels.core.numbers import unsigned
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.pingpong import fill_ahead
from fpga_kernels.dataflow.program import STREAM_WORDS
from fpga_kernels.dataflow.values import Value, concat, index, where, within
from fpga_kernels.kernels.conv.direct.stores import Addresses, Stores, extent, off_chip
from fpga_kernels.kernels.conv.direct.symbols import QUARTERS, Input, Symbols

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine

FOLDED_FIFO_WORDS = 32
PIXEL_FIFO_WORDS = 64
"""Deep enough that software emulation seldom has to switch between `buffer_x` and the array."""


def load_x(kernel: Kernel, engine: DirectEngine, s: Symbols, stores: Stores) -> Stream:
    """Gives a word for each pixel of each step."""
    tiles = stack(kernel, engine, s, pad(kernel, engine, s, read(kernel, engine, s, stores)))
    return buffer(kernel, engine, s, fold(kernel, engine, s, tiles) if engine.line_words else tiles)


def read(kernel: Kernel, engine: DirectEngine, s: Symbols, stores: Stores) -> Stream:
    """The part of each L2 tile that lies in the image. `layouts.pack_x` has the order of that."""
    words, is_read = kernel.stream("x_words", engine.x_port_word), off_chip(s.kept.x_store)
    moved = {"word": s.x.moved * is_read}
    with ports.reader(
        kernel, "x", words, s.x.size, moved=moved, fifo_words=engine.x_fifo_words
    ) as port:
        _walk(kernel, engine, s, "read_x", port, s.x, is_read)
    if engine.store_words:
        addresses, words = stores.source("x", s.kept.x_store, s.x.moved, words)
        _walk(kernel, engine, s, "walk_x", addresses, s.kept.x, 1 - is_read)
    return words


def _walk(
    kernel: Kernel,
    engine: DirectEngine,
    s: Symbols,
    name: str,
    port: ports.Port | Addresses,
    x: Input,
    times: Size,
) -> None:
    loops = s.l2_loops | {"group": times * s.groups, "reload": s.x.reloads, "c_tile": s.c_tiles}
    with kernel.element(name) as pe, pe.loop(**loops) as (group, _, n, h, w, _, c_tile):
        top, left = h * s.rows.advance - s.rows.pad, w * s.columns.advance - s.columns.pad
        across = Max(left, 0), Min(left + s.columns.span, s.columns.size)
        first_column, last_column = extent(port, *across)
        columns = last_column - first_column
        start = x.origin + group * x.group + first_column * x.column + c_tile * x.c_tile
        with pe.nest(
            name,
            slice=s.slices,
            image=(n * s.batch.l2, Min((n + 1) * s.batch.l2, s.batch.outputs)),
            row=extent(port, Max(top, 0), Min(top + s.rows.span, s.rows.size)),
            plane=engine.stacked,
            # Neighbouring pixels are one run if nothing lies between them, for longer bursts.
            run=Min(columns, s.x.most_runs),
            word=Min(columns, s.x.most_joined) * s.x.read_words * port.beats,
        ) as (slice_, image, row, plane, run, beat):
            first = start + slice_ * x.slice + plane * x.plane
            port.move(first + image * x.image + row * x.row + run * x.column, beat)


def pad(kernel: Kernel, engine: DirectEngine, s: Symbols, words: Stream) -> list[Stream]:
    """Whole tiles, with the zero point wherever they overhang the image; a stream for each plane.

    All of those but the last hold a row, until the last plane's row comes.
    """
    padded = [
        kernel.stream(f"x_plane{plane}", words.word, engine.stack_words + STREAM_WORDS)
        for plane in range(engine.stacked - 1)
    ] + [kernel.stream("x_padded", words.word)]
    loops = s.l2_loops | {"reload": s.x.reloads * s.c_tiles}
    tile = {
        "slice": s.slices,
        "image": s.batch.l2,
        "row": s.rows.span,
        "plane": engine.stacked,
        "column": s.columns.span,
        "word": s.x.read_words,
    }
    with kernel.element("pad") as pe, pe.nest("pad", **loops, **tile) as indices:
        _, _, n, h, w, _, _, image, row, plane, column, _ = indices
        inside = (
            (index(n * s.batch.l2 + image) < s.batch.outputs)
            & within(h * s.rows.advance + row - s.rows.pad, s.rows.size)
            & within(w * s.columns.advance + column - s.columns.pad, s.columns.size)
        )
        word = words.pop(inside)
        if "pool" in engine.stages or not engine.x_number.is_float:
            word = where(inside, word, _padding(engine, s))
        for place, stream in enumerate(padded):
            stream.push(word, index(plane).equals(place))
    return padded


def _padding(engine: DirectEngine, s: Symbols) -> Value:
    number, given = engine.x_number, index(s.x.zero_point)
    return given.to(unsigned(number.bits)).bits_as(number) if number.is_float else given.to(number)


def stack(kernel: Kernel, engine: DirectEngine, s: Symbols, planes: list[Stream]) -> Stream:
    """Join the planes of a slice into words, if the array takes more channels than it gives."""
    if len(planes) == 1:
        return planes[0]
    stacked = kernel.stream("x_stacked", engine.x_word)
    folded_words = s.fold.rows * s.columns.span if engine.line_words else 0
    with kernel.element("stack") as pe, pe.nest("stack", word=s.fold.passed_words + folded_words):
        stacked.push(concat(plane.pop() for plane in planes))
    return stacked


def fold(kernel: Kernel, engine: DirectEngine, s: Symbols, padded: Stream) -> Stream:
    """Make a row of the kernel's window into whole words, for an image with few channels.

    Each row of a tile goes into `line`, which has a bank for each quarter of a word, so that a
    window may start at any quarter. A launch that does not fold passes its words unchanged.
    """
    folded = kernel.stream("x_folded", engine.x_word, FOLDED_FIFO_WORDS)
    lanes = engine.quarter.lanes
    with kernel.element("fold") as pe:
        banks = [
            pe.buffer(f"line{at}", engine.quarter, engine.line_words) for at in range(QUARTERS)
        ]
        with pe.nest("forward", word=s.fold.passed_words):
            folded.push(padded.pop())
        with pe.loop(line_number=s.fold.rows):
            with pe.nest("split", word=s.columns.span) as (word,):
                whole = padded.pop()
                for at, bank in enumerate(banks):
                    bank[word] = whole[at * lanes : (at + 1) * lanes]
            with pe.nest("gather", column=s.width.l2, word=s.c_words) as (column, word):
                first = index(s.fold.phase + column * s.fold.pitch + word * QUARTERS)
                read = [
                    bank[first + (QUARTERS - 1 - at) >> 2 & engine.line_words - 1]
                    for at, bank in enumerate(banks)
                ]
                for turn in (1, 2):
                    is_turned = ~(first & turn).equals(0)
                    turned = zip(read[turn:] + read[:turn], read, strict=True)
                    read = [where(is_turned, *quarters) for quarters in turned]
                folded.push(concat(read))
    return folded


def buffer(kernel: Kernel, engine: DirectEngine, s: Symbols, tiles: Stream) -> Stream:
    """L2. `load` waits for what has not come ahead; `serve` walks the windows.

    Tiles take the buffer's two halves in turn. Or, if all the tiles of input channels fit, each
    has a place of its own: it arrives in the first round, and stays for the other output channels.
    """
    pixels = kernel.stream("x_pixels", engine.x_word, PIXEL_FIFO_WORDS)
    steps = {"ky": s.kernel_rows, "kx": s.kernel_columns, "slice": s.slices, "word": s.c_words}
    loops = {"repeat": s.tile.repeats, **s.l1_loops, "block": s.blocks, **steps}
    visits = {"tile": s.tile.turns, "again": s.tile.rounds, "resident": s.tile.residents}
    pitch, all_stay = s.tile.words + 1, Min(s.tile.residents - 1, 1)
    with kernel.element("buffer_x") as pe, ExitStack() as loop:
        with pe.nest("forward", word=s.depthwise.words):
            pixels.push(tiles.pop())
        tile, again, resident = loop.enter_context(pe.loop(**visits))
        x_buffer = pe.buffer("x_buffer", engine.x_word, engine.x_words)
        half = tile % 2 * s.tile.doubled * pitch
        start, other = resident * pitch + half, (resident + 1) * pitch - half
        came_ahead = Min(tile * s.tile.doubled + again + resident, 1) * s.tile.ahead
        is_last = s.tile.doubled * Max(0, tile + 2 - s.tile.turns) + all_stay * Max(
            0, resident + 2 - s.tile.residents
        )
        with pe.nest("load", word=(came_ahead, s.tile.words)) as (word,):
            x_buffer[start + word] = tiles.pop()
        with pe.nest("serve", **loops, **s.pixel_loops) as indices:
            _, n_part, h_part, w_part, _, ky, kx, slice_, word, image, row, column = indices
            pixel = (
                (n_part * s.batch.l1 + image) * s.tile.image
                + (h_part * s.height.l1 + row) * s.tile.row
                + (w_part * s.width.l1 + column) * s.tile.column
            )
            tap = ky * s.tile.tap_row + kx * s.tile.tap_column + slice_ * s.tile.slice + word
            pixels.push(x_buffer[start + pixel + tap])
            idle = Min(again + is_last, 1)
            fill_ahead(
                pe, tiles, x_buffer, start=other, words=s.tile.ahead, over=s.tile.uses, idle=idle
            )
    return pixels
