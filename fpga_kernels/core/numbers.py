"""Number formats, and words of several lanes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Kind = Literal["float", "int", "uint"]
_KINDS: dict[str, Kind] = {"f": "float", "i": "int", "u": "uint"}


@dataclass(frozen=True)
class Number:
    """An IEEE float, or an integer of any width from 1 to 64 bits."""

    kind: Kind
    bits: int

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Number:
        """That of one of NumPy's floats or integers."""
        return Number(_KINDS[dtype.kind], 8 * dtype.itemsize)

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}"

    def __getitem__(self, lanes: int) -> Word:
        """`FLOAT32[16]` is a word of sixteen lanes."""
        return Word(self, lanes)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_signed(self) -> bool:
        return self.kind != "uint"

    @property
    def lowest(self) -> int:
        """The least value of an integer format."""
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        """The greatest value of an integer format."""
        return (1 << self.bits - self.is_signed) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The smallest NumPy type that holds it."""
        return np.dtype(f"{self.kind}{max(8, 1 << (self.bits - 1).bit_length())}")

    @property
    def storage_bits(self) -> int:
        """What a lane takes in a stored word. Odd widths sit, extended, in 32 or 64 bits."""
        return self.bits if self.bits in (4, 8, 16) else 32 if self.bits <= 32 else 64


@dataclass(frozen=True)
class Word:
    """What a stream, buffer or port moves in one cycle. Lane 0 has the lowest bits."""

    number: Number
    lanes: int = 1

    def __str__(self) -> str:
        return str(self.number) + (f"x{self.lanes}" if self.lanes > 1 else "")

    @property
    def bytes(self) -> int:
        return -(-self.number.storage_bits * self.lanes // 8)

    @property
    def stored_bytes(self) -> int:
        """What its parts take together, each in whole bytes."""
        return sum(part.bytes for part in self.parts())

    def parts(self, limit_bytes: int = 64) -> tuple[Word, ...]:
        """Cut it into words of a power of two lanes, since OpenCL and AXI have no others."""
        most = max(1, limit_bytes * 8 // self.number.storage_bits)
        parts, left = [], self.lanes
        while left:
            parts.append(self.number[1 << min(left, most).bit_length() - 1])
            left -= parts[-1].lanes
        return tuple(parts)

    def encode(self, values: Array) -> NDArray[np.uint8]:
        """Pack values into rows of one word's bytes each. It copies only if it must."""
        number = self.number
        stored = np.dtype(f"<{number.dtype.kind}{max(1, number.storage_bits // 8)}")
        rows = np.ascontiguousarray(values, stored).reshape(-1, self.lanes).view(np.uint8)
        if number.storage_bits > 4:
            return rows
        nibbles = np.pad(rows & 15, ((0, 0), (0, self.lanes % 2)))
        return nibbles[:, 0::2] | nibbles[:, 1::2] << 4

    def decode(self, rows: NDArray[np.uint8]) -> Array:
        """The inverse of `encode`, as an array of (words, lanes)."""
        number = self.number
        if number.storage_bits > 4:
            stored = rows.view(f"<{number.dtype.kind}{number.storage_bits // 8}")
            return stored.astype(number.dtype, copy=False)
        raised = np.stack([rows << 4, rows], axis=-1).reshape(len(rows), -1)[:, : self.lanes]
        return raised.view(number.dtype) >> 4


def signed(bits: int) -> Number:
    return Number("int", bits)


def unsigned(bits: int) -> Number:
    return Number("uint", bits)


BOOL = unsigned(1)
INT4, INT8, INT16, INT32, INT64 = map(signed, (4, 8, 16, 32, 64))
UINT4, UINT8, UINT16, UINT32, UINT64 = map(unsigned, (4, 8, 16, 32, 64))
FLOAT16, FLOAT32, FLOAT64 = (Number("float", bits) for bits in (16, 32, 64))


def summed_in(number: Number) -> Number:
    """The format of the sums of such values."""
    return INT32 if not number.is_float else FLOAT64 if number == FLOAT64 else FLOAT32
