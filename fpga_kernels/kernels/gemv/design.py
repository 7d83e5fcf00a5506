"""All that a GEMV's build depends on, and what its banks must hold."""

from abc import abstractmethod
from dataclasses import dataclass

from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.expressions import Max, Size
from fpga_kernels.core.numbers import Number, Word
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.units import format_size
from fpga_kernels.dataflow.program import Program, reuse_distance
from fpga_kernels.kernels.gemv import builder, rows
from fpga_kernels.planning.device import Device
from fpga_kernels.planning.plan import Design

VECTOR_PORTS = 2
_MAX_WORDS = 2**31 - 2**16


class TooLargeError(FitError):
    """Raised for arrays that their banks cannot hold."""


@dataclass(frozen=True, kw_only=True)
class StripedDesign(Design):
    """Each stripe of A has a port, which gives `lanes` values in a cycle."""

    number: Number
    lanes: int
    banks: int
    strip_words: int
    fifo_words: int
    bus_bytes: int
    memory: str
    bank_span: int = 1

    @property
    @abstractmethod
    def word(self) -> Word:
        """The sums that gain a term in each cycle."""

    @property
    @abstractmethod
    def x_word(self) -> Word: ...

    @property
    @abstractmethod
    def y_word(self) -> Word: ...

    @property
    def stripes(self) -> int:
        return self.banks

    @property
    def a_banks(self) -> dict[str, int]:
        """The bank of each stripe, by the name of its port."""
        names = [f"A{stripe}" for stripe in range(self.stripes)] if self.stripes > 1 else ["A"]
        return {name: at % self.banks * self.bank_span for at, name in enumerate(names)}

    @property
    def distance(self) -> int:
        return reuse_distance(self.word.number)

    @property
    def ways(self) -> int:
        return 1

    def visit(self, words: Size) -> Size:
        """The cycles for one term of a strip's sums, none of which is ready any sooner."""
        return words if self.ways > 1 else Max(words, self.distance)


@dataclass(frozen=True, kw_only=True)
class GemvDesign(StripedDesign):
    """A row of A is `strips` strips of `strip_words` words, and a word has `lanes` in each bank."""

    n: int
    m: int | None
    transpose: bool
    strips: int

    @property
    def name(self) -> str:
        return f"gemv{'_transposed' if self.transpose else ''}_{self.n}x{self.m or 'M'}"

    @property
    def word(self) -> Word:
        return self.number[self.lanes * self.banks]

    @property
    def x_word(self) -> Word:
        return self.number[1] if self.transpose else self.word

    @property
    def y_word(self) -> Word:
        return self.word if self.transpose else self.number[1]

    @property
    def row_words(self) -> int:
        return self.strips * self.strip_words

    @property
    def ways(self) -> int:
        """The partial sums that take turns, so that none is needed before the adder has it.

        With the transpose these are copies of a short strip of y. Without, they share a row.
        """
        words, distance = self.strip_words, self.distance
        if self.transpose:
            return ceil_div(distance, words)
        if words <= distance:
            return words
        return min(range(distance, min(words, 2 * distance) + 1), key=lambda ways: -words % ways)

    def record(self) -> Program:
        return builder.build(self, builder.init) if self.transpose else rows.build(self)


def bank_counts(device: Device) -> list[int]:
    """Powers of two, and as many as the platform links."""
    most = max(1, min(device.banks, (device.most_ports or _MAX_WORDS) - VECTOR_PORTS))
    return sorted({most, *(1 << step for step in range(most.bit_length()))})


def require_room(design: StripedDesign, device: Device, bank_bytes: int, beats: int) -> None:
    """For so many bytes in the first bank, and so many beats in a stripe."""
    if bank_bytes > (room_bytes := design.bank_span * device.bank_bytes):
        more_banks = "use more banks, or " if design.banks * design.bank_span < device.banks else ""
        raise TooLargeError(
            f"the arrays take {format_size(bank_bytes)} of a memory bank, and {device.name}'s "
            f"hold {format_size(room_bytes)}; {more_banks}split A"
        )
    if beats > _MAX_WORDS:
        raise InputError(f"A has more than {_MAX_WORDS:,} words; use more lanes, or split it")
