"""Sum each channel of what an engine stores, in an order that the plan alone decides.

    values ─▶ sum_channels ─▶ halve ─▶ halve ─▶ halve ─▶ halve ─▶ write_channel_sums
    read_sums_so_far ─┘

A launch starts from the sums that the launch before it wrote, so the host adds nothing.
"""

from dataclasses import dataclass

import numpy as np

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import FLOAT32, Array
from fpga_kernels.core.problem import Expected
from fpga_kernels.core.sums import column_sums
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.program import reuse_distance
from fpga_kernels.dataflow.values import index, where

CHANNEL_SUMS, SUMS_SO_FAR = "channel_sums", "sums_so_far"
"""The output, in a launch and among a result's extras; and what a launch starts it from."""
WAYS = reuse_distance(FLOAT32)
"""A block's words go to this many partial sums in turn, so that none waits for the adder."""
_PORT_WORDS = 8


def expected_sums(stored: Array) -> dict[str, Expected]:
    """From the NHWC output itself, which is checked on its own: its errors must not count twice."""
    values = stored.reshape(-1, stored.shape[-1])
    sums = column_sums(values.shape[1], [(np.broadcast_to(1.0, len(values)), values)])
    return {CHANNEL_SUMS: sums.expected(FLOAT32, len(values))}


@dataclass(frozen=True, kw_only=True)
class Order:
    """The loops in which an engine gives its words, outermost first. A word is a block's channels.

    Both tensors of sums are [set][outer block][block]. Of these, only one set is open at a time.
    """

    sets: Size = 1
    outer_visits: Size = 1
    outer_blocks: Size = 1
    visits: Size = 1
    blocks: Size = 1
    run: Size
    laps: Size
    """ceil(run / WAYS), from the host."""

    @property
    def words(self) -> Size:
        return self.sets * self.outer_blocks * self.blocks


def channel_sums(kernel: Kernel, lanes: int, order: Order, open_blocks: int) -> Stream:
    """Add the elements. Push each stored word to the stream as float32, or zero for an overhang.

    `open_blocks` is the most that `order.outer_blocks * order.blocks` may be.
    """
    word = FLOAT32[lanes]
    values = kernel.stream("stored_values", word, 2 * WAYS)
    earlier = kernel.stream("earlier_sums", word)
    ports.read_all(kernel, SUMS_SO_FAR, earlier, order.words, fifo_words=_PORT_WORDS)
    sums = _accumulate(kernel, values, earlier, order, open_blocks)
    for level in reversed(range(WAYS.bit_length() - 1)):
        sums = _halve(kernel, sums, order.words, 2**level)
    ports.write_all(kernel, CHANNEL_SUMS, sums, order.words, fifo_words=_PORT_WORDS)
    return values


def _accumulate(
    kernel: Kernel, values: Stream, earlier: Stream, order: Order, open_blocks: int
) -> Stream:
    """Gives each block's WAYS partial sums, in its last lap."""
    finished = kernel.stream("channel_ways", values.word)
    loops = {"block_set": order.sets, "outer_visit": order.outer_visits}
    loops |= {"outer_block": order.outer_blocks, "visit": order.visits, "block": order.blocks}
    with kernel.element("sum_channels") as pe:
        ways = pe.buffer("ways", values.word, open_blocks * WAYS)
        with pe.nest("sum_channels", **loops, lap=order.laps, way=WAYS) as indices:
            _, outer_visit, outer_block, visit, block, lap, way = indices
            passed = outer_visit + visit + lap
            is_first = index(passed).equals(0)
            is_last = index(passed).equals(order.outer_visits + order.visits + order.laps - 3)
            at = (outer_block * order.blocks + block) * WAYS + way
            before = where(is_first, earlier.pop(is_first & index(way).equals(0)), ways[at])
            ways[at] = total = before + values.pop(index(lap * WAYS + way) < order.run)
            finished.push(total, is_last)
    return finished


def _halve(kernel: Kernel, words: Stream, blocks: Size, pairs: int) -> Stream:
    """Add neighbours. Nothing is fed back, so the adder's latency does not matter."""
    name = f"halve_to_{pairs}"
    halved = kernel.stream(f"channel_ways_{pairs}", words.word)
    with kernel.element(name) as pe:
        previous = pe.registers(f"previous_{pairs}", words.word)
        with pe.nest(name, pair=blocks * pairs, member=2) as (_, member):
            word = words.pop()
            halved.push(previous[0] + word, index(member).equals(1))
            previous[0] = word
    return halved
