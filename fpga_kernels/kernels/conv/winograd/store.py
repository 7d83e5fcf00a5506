"""The sums' way out: their transform, the epilogue, and the writer.

The result and the epilogue's tensors lie in the order in which the tiles are made.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Stream
from fpga_kernels.dataflow.values import Value, index
from fpga_kernels.kernels.conv.channel_sums import WAYS, Order, channel_sums
from fpga_kernels.kernels.conv.epilogues import Side
from fpga_kernels.kernels.conv.sides import Place, finish, side_port
from fpga_kernels.kernels.conv.winograd.symbols import Symbols
from fpga_kernels.kernels.conv.winograd.transform import transform

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.winograd.engine import WinogradEngine


def store(kernel: Kernel, s: Symbols, engine: WinogradEngine, sums: Stream) -> None:
    tiles = transform(kernel, "yt", engine.result, s.result_patches, sums, engine.result_fifo_words)
    results = _epilogue(kernel, s, engine, tiles)
    ports.write_all(kernel, "y", results, s.y_size, fifo_words=engine.y_fifo_words)


def _epilogue(kernel: Kernel, s: Symbols, engine: WinogradEngine, tiles: Stream) -> Stream:
    """Apply the circuit's chain, and drop the pixels that overhang the output."""
    results = kernel.stream("y_words", engine.y_word)
    streams: dict[Side, Stream] = {}
    for name in engine.side_ports:
        streams |= _read_side(kernel, s, engine, name)
    summed = _channel_sums(kernel, s, engine) if engine.circuit.channel_sums else None
    with kernel.element("epilogue") as pe, _result_walk(pe, s, engine) as (inside, new_block):
        finish(
            kernel, pe, engine.circuit, tiles, streams, Place(inside, new_block), results, summed
        )
    return results


def _channel_sums(kernel: Kernel, s: Symbols, engine: WinogradEngine) -> Stream:
    run, tiles = engine.tile**2, s.regions * s.tiles
    order = Order(sets=s.k_sets, visits=tiles, blocks=s.blocks, run=run, laps=ceil_div(run, WAYS))
    return channel_sums(kernel, engine.p, order, engine.filters)


@contextmanager
def _result_walk(pe: Element, s: Symbols, engine: WinogradEngine) -> Iterator[tuple[Value, Value]]:
    """A nest over the tiles' words. Gives whether one is a result, and whether it opens a tile."""
    m = engine.result.outputs
    loops = {"k_set": s.k_sets, "n": s.batch.regions, "h": s.height.regions, "w": s.width.regions}
    loops |= {
        "image": s.batch.tiles,
        "h_tile": s.height.tiles,
        "w_tile": s.width.tiles,
        "block": s.blocks,
    }
    if engine.is_gradient:
        loops = {"patch": s.result_patches}
    with pe.nest("epilogue", **loops, row=m, column=m) as (*outer, row, column):
        inside = ALWAYS
        if not engine.is_gradient:
            _, n, h, w, image, h_tile, w_tile, _ = outer
            inside &= index(n * s.batch.tiles + image) < s.batch.outputs
            inside &= index((h * s.height.tiles + h_tile) * m + row) < s.height.outputs
            inside &= index((w * s.width.tiles + w_tile) * m + column) < s.width.outputs
        yield inside, index(row + column).equals(0)


def _read_side(kernel: Kernel, s: Symbols, engine: WinogradEngine, name: str) -> dict[Side, Stream]:
    """A word for each word of the output; or, of a vector, for each tile and block."""
    is_vector, label = engine.side_ports[name][0].per_channel, f"read_{name}"
    size = s.k_sets * s.blocks if is_vector else s.y_size
    with (
        side_port(kernel, engine, name, size, {"word": size}) as (port, is_on, streams),
        kernel.element(label) as pe,
        pe.nest(label, word=is_on * size * port.beats) as (beat,),
    ):
        port.move(0, beat)
    if is_vector:
        return {side: _repeat(kernel, s, engine, side, words) for side, words in streams.items()}
    return streams


def _repeat(
    kernel: Kernel, s: Symbols, engine: WinogradEngine, side: Side, words: Stream
) -> Stream:
    """Each set of a vector's blocks, once for each tile."""
    repeated = kernel.stream(f"{side.name}_repeated", words.word)
    sets = kernel.symbol(f"reads_{side.name}") * s.k_sets
    with kernel.element(f"repeat_{side.name}") as pe, pe.loop(k_set=sets):
        vector = pe.buffer(f"{side.name}_vector", words.word, engine.filters)
        with pe.nest("load", block=s.blocks) as (block,):
            vector[block] = words.pop()
        with pe.nest("serve", tile=s.regions * s.tiles, block=s.blocks) as (_, block):
            repeated.push(vector[block])
    return repeated
