"""Double buffering inside one element: a nest reads one tile while the next one arrives."""

from fpga_kernels.core.expressions import Size
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.memory import Array, Stream
from fpga_kernels.dataflow.nest import expression
from fpga_kernels.dataflow.values import where


def fill_ahead(
    pe: Element, source: Stream, buffer: Array, *, start: Size, words: Size, over: Size, idle: Size
) -> None:
    """Move `words` words to the buffer, evenly over the open nest's first `over` iterations.

    An even pace matters: a pop that has to wait for memory stops the reading too. A buffer's
    write has no guard, so the word after the last, `start` + `words`, must be a spare. If `idle`
    is 1, as it is when no tile follows, nothing is taken and only that spare is written.
    """
    if words == 0:
        return
    filled, credit = pe.counter("filled", idle * words, highest=words), pe.counter("credit")
    take = (credit >= 0) & (filled < words)
    buffer[start + expression(filled)] = source.pop(take, pace=((1 - idle) * words, over))
    pe.update(filled, where(take, filled + 1, filled))
    pe.update(credit, credit + where(credit >= 0, words - over, words))
