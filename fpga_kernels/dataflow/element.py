"""Record a processing element: counted loops around pipelined nests, and its buffers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Max, Size
from fpga_kernels.core.formulas import as_constant
from fpga_kernels.core.numbers import Word
from fpga_kernels.dataflow.memory import Array, named_parts
from fpga_kernels.dataflow.nest import Extent, OpenNest, counted, index_of, is_empty
from fpga_kernels.dataflow.program import Buffer, Loop, Nest, reuse_distance
from fpga_kernels.dataflow.values import Operand, Value


class Element:
    """What `Kernel.element` gives. Its nests run in the order in which they are added."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.body: list[Nest | Loop] = []
        """Of the innermost loop that is open; once all are closed, of the element."""
        self._open_nest: OpenNest | None = None

    def buffer(
        self, name: str, word: Word, words: int, latency_cycles: int = 0, *, lasts: bool = False
    ) -> Array:
        """Block RAM. A nest may read a word again `latency_cycles` iterations after writing it.

        That distance defaults to what an accumulator of this format needs. One that `lasts` keeps
        its words between launches, which Intel's OpenCL cannot.
        """
        latency = latency_cycles or reuse_distance(word.number)
        # DaCe would make a scalar of an array of one word.
        shape = (as_constant(name, Max(words, 2)),)
        parts = [Buffer(*part, shape, False, latency, lasts) for part in named_parts(name, word)]
        return Array(word, parts, self.open_nest)

    def registers(self, name: str, word: Word, *shape: int) -> Array:
        """Flip-flops: any number of reads, and each iteration sees the last one's write."""
        sizes = tuple(as_constant(name, size) for size in shape) or (1,)
        parts = [Buffer(*part, sizes, True, 1) for part in named_parts(name, word)]
        return Array(word, parts, self.open_nest)

    @contextmanager
    def loop(self, **extents: Extent) -> Iterator[tuple[Size, ...]]:
        """Counted loops around states, outermost first. Gives their indices."""
        ranges = [counted(name, extent) for name, extent in extents.items()]
        outside, self.body = self.body, []
        yield tuple(map(index_of, ranges))
        body = () if any(map(is_empty, ranges)) else tuple(self.body)
        for span in reversed(ranges):
            body = (Loop(span, body),) if body and span.extent != 1 else body
        self.body = [*outside, *body]

    @contextmanager
    def nest(self, label: str, /, **extents: Extent) -> Iterator[tuple[Size, ...]]:
        """A state that runs its body once a cycle, outermost index first. Gives the indices.

        On the chip it becomes one flat loop, so its extents must not be negative.
        """
        self._open_nest = recording = OpenNest(label, extents)
        yield recording.indices
        self._open_nest = None
        if nest := recording.closed():
            self.body.append(nest)

    def counter(self, name: str, start: Size = 0, highest: Size | None = None) -> Value:
        """A variable of the open nest. One that addresses a buffer stays within 0 and `highest`."""
        return self.open_nest().counter(name, start, highest)

    def update(self, counter: Value, value: Operand) -> None:
        """Give a counter its value for the next iteration."""
        self.open_nest().update(counter, value)

    def open_nest(self) -> OpenNest:
        if self._open_nest is None:
            raise SubsetError(f"{self.name} uses data outside a nest; open one with nest()")
        return self._open_nest
