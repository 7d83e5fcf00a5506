"""The builder language: declare a kernel's arrays and streams, and record its elements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar, get_type_hints

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size, symbol
from fpga_kernels.core.formulas import as_constant, as_size
from fpga_kernels.core.frames import Frame
from fpga_kernels.core.intervals import Interval
from fpga_kernels.core.numbers import FLOAT32, FLOAT64, INT32, Number, Word
from fpga_kernels.dataflow import program
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.memory import Array, Stream, named_parts
from fpga_kernels.dataflow.nest import OpenNest
from fpga_kernels.dataflow.program import PORT_FIFO_WORDS, STREAM_WORDS, Offchip, Program
from fpga_kernels.dataflow.values import Value, node

Record = TypeVar("Record")


def symbol_values(record: Any, prefix: str = "") -> dict[str, int]:
    """The numbers in a record of the kind that `Kernel.symbols` takes, by their symbols' names."""
    values: dict[str, int] = {}
    for name, value in record._asdict().items():
        is_record = isinstance(value, tuple)
        values |= (
            symbol_values(value, f"{prefix}{name}_") if is_record else {prefix + name: int(value)}
        )
    return values


class Kernel:
    """A kernel under construction. `fixed` gives the values of symbols that are specialized,
    and `highest` lowers the ranges that others declare.

    kernel = Kernel("double")
    n = kernel.symbol("n")
    x, y = kernel.input("x", FLOAT32[4], n), kernel.output("y", FLOAT32[4], n)
    words = kernel.stream("words", FLOAT32[4])
    with kernel.element("read") as pe, pe.nest("read", i=n) as (i,):
        words.push(x[i])
    with kernel.element("write") as pe, pe.nest("write", i=n) as (i,):
        y[i] = words.pop() * 2
    sdfg = kernel.finish()
    """

    def __init__(
        self,
        name: str,
        *,
        bus_bytes: int = 64,
        memory: str = "DDR",
        fixed: Iterable[tuple[str, int]] = (),
        highest: Iterable[tuple[str, int]] = (),
    ) -> None:
        self._name, self._bus_bytes, self._memory = name, bus_bytes, memory
        self._fixed, self._highest = dict(fixed), dict(highest)
        self._constants: dict[str, int] = {}
        self._bounds: dict[str, Interval] = {}
        self._frames: dict[str, Frame] = {}
        self._elements: list[program.Element] = []
        self._open_element: Element | None = None

    def symbol(
        self,
        name: str,
        value: int | None = None,
        *,
        lowest: int | None = None,
        highest: int | None = None,
    ) -> Size:
        """A run-time int32; or, given its value, that constant.

        Given `highest` or `lowest`, which is then 0 by default, launches are held to that range,
        and whatever depends on the symbol gets only the bits that it needs.
        """
        if (lowest, highest) != (None, None):
            ends = lowest or 0, INT32.highest if highest is None else highest
            if not all(isinstance(end, Integral) for end in ends) or not (
                INT32.lowest <= ends[0] <= ends[1] <= INT32.highest
            ):
                raise SubsetError(
                    f"{name} has the range {ends[0]} to {ends[1]}; give two int32, the lower first"
                )
            bounds = Interval(int(ends[0]), int(min(ends[1], self._highest.get(name, ends[1]))))
            if self._bounds.setdefault(name, bounds) != bounds:
                raise SubsetError(f"{name} is declared with two ranges; give it one")
        return self._fixed.get(name, symbol(name)) if value is None else as_size(value)

    def symbols(
        self, kind: type[Record], prefix: str = "", *, highest: Record | None = None
    ) -> Record:
        """A NamedTuple with a symbol in each field. One in a nested record is named outer_inner.

        `highest` is a record of the same kind, with the most that each can be. The least is 0.
        """
        fields = get_type_hints(kind).items()
        return kind(
            *(
                self.symbols(part, f"{prefix}{name}_", highest=getattr(highest, name, None))
                if hasattr(part, "_fields")
                else self.symbol(prefix + name, highest=getattr(highest, name, None))
                for name, part in fields
            )
        )

    def specialize(self, **values: int) -> None:
        """Record the problem's fixed sizes as constants of the SDFG."""
        self._constants |= values

    def scalar(self, name: str, number: Number) -> Value:
        """A run-time argument of a datapath, such as alpha."""
        if number not in (FLOAT32, FLOAT64, INT32):
            raise SubsetError(f"the scalar {name} is {number}; use float32, float64 or int32")
        return node("scalar", number[1], attr=name)

    def stream(self, name: str, word: Word, depth_words: int = STREAM_WORDS) -> Stream:
        """A FIFO from one element to another."""
        depth = as_constant(name, depth_words)
        parts = [program.Stream(*part, depth) for part in named_parts(name, word)]
        return Stream(word, parts, self._open_nest)

    def input(
        self,
        name: str,
        word: Word,
        words: Size,
        *,
        bank: int = 0,
        fifo_words: int = PORT_FIFO_WORDS,
    ) -> Array:
        """An off-chip tensor, which the SDFG's state `init` copies to the device."""
        return self._tensor(name, word, words, bank, fifo_words, writes=False)

    def output(
        self,
        name: str,
        word: Word,
        words: Size,
        *,
        bank: int = 0,
        fifo_words: int = PORT_FIFO_WORDS,
        updates: bool = False,
    ) -> Array:
        """An off-chip tensor, which the SDFG's state `finalize` copies to the host.

        One that `updates` is copied to the device first, so the words that are not written stay.
        """
        return self._tensor(name, word, words, bank, fifo_words, writes=True, updates=updates)

    def frame(self, name: str, words: Mapping[str, Word]) -> Frame:
        """Tell the host that the tensor `name` holds these words, in beats of the bus."""
        self._frames[name] = Frame.of(words, self._bus_bytes)
        return self._frames[name]

    @contextmanager
    def element(self, name: str) -> Iterator[Element]:
        """A processing element, which runs beside all the others."""
        self._open_element = recording = Element(name)
        yield recording
        self._open_element = None
        element = program.Element(name, tuple(recording.body))
        if len(element.memories) > len(element.buffers):
            self._elements.append(element)

    def program(self) -> Program:
        """What has been recorded. Streams and arrays that no nest uses are left out."""
        stated = self._name, tuple(self._elements), self._memory, self._constants
        return Program(*stated, bounds=self._bounds, frames=self._frames)

    def finish(self) -> Any:
        """The kernel's SDFG, for `fk.compile`, `fk.cost` and `fk.export`."""
        from fpga_kernels.dataflow.to_sdfg import to_sdfg

        return to_sdfg(self.program())

    def _open_nest(self) -> OpenNest:
        if self._open_element is None:
            raise SubsetError("data is used outside an element; open one with element()")
        return self._open_element.open_nest()

    def _tensor(
        self,
        name: str,
        word: Word,
        words: Size,
        bank: int,
        fifo_words: int,
        *,
        writes: bool,
        updates: bool = False,
    ) -> Array:
        parts, offset_bytes = [], 0
        for part in named_parts(name, word, self._bus_bytes):
            parts.append(
                Offchip(
                    part[0],
                    part[1],
                    fifo_words,
                    as_size(words),
                    writes,
                    bank,
                    name,
                    offset_bytes,
                    updates,
                )
            )
            offset_bytes += part[1].bytes
        return Array(word, parts, self._open_nest)
