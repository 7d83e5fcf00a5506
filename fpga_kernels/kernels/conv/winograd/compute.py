"""The array: a matrix product at each position of a transformed patch.

The position is the innermost loop, so a sum is next read 16 or 36 cycles after it was written,
which hides the adder. Whatever is used again is popped on its first use and kept in a buffer, so
one flat loop does everything, and the streams are the buffers' second halves.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import FLOAT32, UINT32
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import Value, index, tree_sum, where
from fpga_kernels.kernels.conv.winograd.symbols import Symbols
from fpga_kernels.kernels.conv.winograd.transform import deal

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.winograd.engine import WinogradEngine


def compute_outputs(
    kernel: Kernel, s: Symbols, engine: WinogradEngine, x: Stream, w: Stream
) -> Stream:
    """Sums over input channels. Gives a patch for each tile and block."""
    n, lanes = engine.positions, _lane_streams(kernel, engine)
    finished = kernel.stream("sums_done", engine.sum_word)
    with (
        kernel.element("deal_w") as pe,
        pe.nest("deal_w", filter=s.filter_moves, lane=engine.v, at=n) as (_, lane, _),
    ):
        deal(w.pop(), lanes, lane)
    loops = {"k_set": s.k_sets, "region": s.regions, "c_set": s.c_sets, "tile": s.tiles}
    loops |= {"block": s.blocks, "word": s.words, "at": n}
    with kernel.element("compute") as pe, pe.nest("compute", **loops) as indices:
        _, region, c_set, tile, block, word, at = indices
        line = pe.buffer("line", x.word, engine.filters * n)
        pixel = x.held(_is(block, 0), line, word * n + at)
        fresh, products = _is(tile, 0) & (index(region) < s.filter.repeats), []
        for lane, stream in enumerate(lanes):
            weights = pe.buffer(f"weights{lane}", w.word, engine.filters * n)
            row = stream.held(fresh, weights, (block * s.words + word) * n + at)
            products.append(row * pixel[lane])
        sums = pe.buffer("sums", engine.sum_word, engine.sum_patches * n)
        place, opens = (tile * s.blocks + block) * s.sum_block + at, _is(c_set, 0) & _is(word, 0)
        sums[place] = total = where(opens, 0, sums[place]) + tree_sum(products)
        finished.push(total, _is(c_set, s.c_sets - 1) & _is(word, s.words - 1))
    return finished


def compute_gradient(
    kernel: Kernel, s: Symbols, engine: WinogradEngine, x: Stream, dy: Stream
) -> Stream:
    """Sums over tiles. Gives a patch for each block and input channel."""
    n, lanes, tiles = engine.positions, _lane_streams(kernel, engine), s.regions * s.tiles
    finished = kernel.stream("sums_done", engine.sum_word)
    loops = {"part": s.k_sets * s.c_sets, "tile": tiles, "block": s.blocks, "word": s.words}
    with kernel.element("compute") as pe, pe.nest("compute", **loops, at=n) as indices:
        _, tile, block, word, at = indices
        line = pe.buffer("line", x.word, engine.filters * n)
        pixel = x.held(_is(block, 0), line, word * n + at)
        row = dy.held(_is(word, 0), pe.buffer("patch", dy.word, n), at)
        place = (block * s.words + word) * n + at
        for lane, stream in enumerate(lanes):
            sums = pe.buffer(f"sums{lane}", engine.sum_word, engine.filters * n)
            sums[place] = total = where(_is(tile, 0), 0, sums[place]) + row * pixel[lane]
            stream.push(total, _is(tile, tiles - 1))
    with (
        kernel.element("collect") as pe,
        pe.nest("collect", filter=s.filter_moves, lane=engine.v, at=n) as (_, turn, _),
    ):
        # A stream whose turn it is not gives zeros.
        bits = [stream.pop(_is(turn, at)).bits_as(UINT32) for at, stream in enumerate(lanes)]
        finished.push(_any_bits(bits).bits_as(FLOAT32))
    return finished


def _lane_streams(kernel: Kernel, engine: WinogradEngine) -> list[Stream]:
    """A filter's rows, side by side."""
    word, depth_words = engine.sum_word, engine.filter_fifo_words
    return [kernel.stream(f"filter_row{lane}", word, depth_words) for lane in range(engine.v)]


def _is(position: Size, value: Size) -> Value:
    return index(position).equals(value)


def _any_bits(words: list[Value]) -> Value:
    half = len(words) // 2
    return _any_bits(words[:half]) | _any_bits(words[half:]) if half else words[0]
