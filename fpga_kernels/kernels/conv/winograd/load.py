"""The operands' ways to the array. All but x are stored in the order in which they are used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Max, Min, Size
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.pingpong import fill_ahead
from fpga_kernels.dataflow.program import STREAM_WORDS
from fpga_kernels.dataflow.values import index, within
from fpga_kernels.kernels.conv.winograd.problem import HALO
from fpga_kernels.kernels.conv.winograd.symbols import Symbols
from fpga_kernels.kernels.conv.winograd.transform import transform

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.winograd.engine import Feed


def load(kernel: Kernel, s: Symbols, feed: Feed, depth_words: int) -> Stream:
    """Gives the operand's transformed patches."""
    if not feed.separate:
        return load_and_transform(kernel, s, feed, depth_words)
    patches = kernel.stream(f"{feed.name}_patches", feed.transformed_word, depth_words)
    _read(kernel, s, feed, patches, transformed=True)
    return patches


def load_and_transform(
    kernel: Kernel, s: Symbols, feed: Feed, depth_words: int = STREAM_WORDS
) -> Stream:
    words = kernel.stream(f"{feed.name}_words", feed.word)
    if feed.name == "x":
        _read_regions(kernel, s, feed, words)
        words = _buffer(kernel, s, feed, _pad(kernel, s, feed, words))
    else:
        _read(kernel, s, feed, words, transformed=False)
    return transform(kernel, f"{feed.name}t", feed.matrix, s.of(feed).patches, words, depth_words)


def _read(kernel: Kernel, s: Symbols, feed: Feed, words: Stream, *, transformed: bool) -> None:
    walk = s.of(feed)
    name, size, side, fifo_words = feed.name, walk.size, feed.matrix.inputs, feed.fifo_words
    if transformed:
        name, size = feed.transformed, walk.transformed_size
        side, fifo_words = feed.matrix.outputs, feed.transformed_fifo_words
    run = side**2 * walk.set_patches
    loops = {"part": walk.sets, "again": walk.repeats, "word": run}
    label = f"read_{feed.name}"
    with (
        ports.reader(kernel, name, words, size, moved=loops, fifo_words=fifo_words) as port,
        kernel.element(label) as pe,
        pe.nest(label, **loops | {"word": run * port.beats}) as (part, _, beat),
    ):
        port.move(part * run, beat)


def _region_loops(s: Symbols) -> dict[str, Size]:
    regions = {"n": s.batch.regions, "h": s.height.regions, "w": s.width.regions}
    return {"part": s.x.sets, "again": s.x.repeats, **regions, "plane": s.planes}


def _advances(s: Symbols, feed: Feed) -> tuple[Size, Size]:
    """A region's output rows and columns."""
    m = feed.matrix.inputs - HALO
    return m * s.height.tiles, m * s.width.tiles


def _read_regions(kernel: Kernel, s: Symbols, feed: Feed, words: Stream) -> None:
    """The part of each region that lies in the image, which is [plane][N][H][W][word]."""
    moved = {"again": s.x.repeats, "word": s.x.read_words}
    rows, columns = _advances(s, feed)
    with (
        ports.reader(kernel, "x", words, s.x.size, moved=moved, fifo_words=feed.fifo_words) as x,
        kernel.element("read_x") as pe,
        pe.loop(**_region_loops(s)) as (part, _, n, h, w, plane),
    ):
        top, left = h * rows - s.height.pad, w * columns - s.width.pad
        start = (part * s.planes + plane) * s.plane.words
        first, stop = left * s.words, (left + columns + HALO) * s.words
        with pe.nest(
            "read_x",
            image=(n * s.batch.tiles, Min((n + 1) * s.batch.tiles, s.batch.outputs)),
            row=(Max(top, 0), Min(top + rows + HALO, s.height.inputs)),
            word=(Max(first, 0) * x.beats, Min(stop, s.plane.row) * x.beats),
        ) as (image, row, beat):
            x.move(start + image * s.plane.image + row * s.plane.row, beat)


def _pad(kernel: Kernel, s: Symbols, feed: Feed, words: Stream) -> Stream:
    """Whole regions, with zeros wherever they overhang the image."""
    padded, (rows, columns) = kernel.stream("x_padded", feed.word), _advances(s, feed)
    region = {"image": s.batch.tiles, "row": rows + HALO, "column": columns + HALO, "word": s.words}
    with kernel.element("pad") as pe, pe.nest("pad", **_region_loops(s), **region) as indices:
        _, _, n, h, w, _, image, row, column, _ = indices
        inside = (
            (index(n * s.batch.tiles + image) < s.batch.outputs)
            & within(h * rows + row - s.height.pad, s.height.inputs)
            & within(w * columns + column - s.width.pad, s.width.inputs)
        )
        padded.push(words.pop(inside))
    return padded


def _buffer(kernel: Kernel, s: Symbols, feed: Feed, regions: Stream) -> Stream:
    """Gives each tile's overlapping patches. The next region arrives meanwhile, if doubled."""
    patches, side = kernel.stream("x_windows", feed.word), feed.matrix.inputs
    tiles = {"image": s.batch.tiles, "h": s.height.tiles, "w": s.width.tiles}
    pitch, m, visits = s.region.words + 1, side - HALO, s.visits
    with kernel.element("buffer_x") as pe, pe.loop(visit=visits) as (visit,):
        x_buffer = pe.buffer("x_buffer", feed.word, feed.buffer_words)
        start = visit % 2 * pitch if feed.doubled else 0
        came_ahead = Min(visit, 1) * s.region.words if feed.doubled else 0
        with pe.nest("load", word=(came_ahead, s.region.words)) as (word,):
            x_buffer[start + word] = regions.pop()
        with pe.nest("serve", **tiles, word=s.words, row=side, column=side) as indices:
            image, h, w, word, row, column = indices
            line = image * s.region.image + (h * m + row) * s.region.row
            patches.push(x_buffer[start + line + (w * m + column) * s.words + word])
            if feed.doubled:
                words, uses, is_last = s.region.words, s.region_uses, Max(0, visit + 2 - visits)
                other = pitch - start
                fill_ahead(pe, regions, x_buffer, start=other, words=words, over=uses, idle=is_last)
    return patches
