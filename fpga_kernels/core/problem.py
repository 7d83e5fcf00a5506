"""What every problem offers, and how operands are checked and made up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import Array, Number

Operands = Mapping[str, Array]


@dataclass(frozen=True)
class Operand:
    """The shape and number format of one array."""

    shape: tuple[int, ...]
    number: Number
    limits: tuple[float, float] | None = None
    """The range to draw made-up values from, where the format's own would be senseless."""

    def random(self, rng: np.random.Generator) -> Array:
        number = self.number
        if not number.is_float:
            low, high = map(int, self.limits or (number.lowest, number.highest))
            return rng.integers(low, high, self.shape, dtype=number.dtype, endpoint=True)
        least, most = self.limits or (-1.0, 1.0)
        values = rng.random(self.shape, dtype=np.float64 if number.bits == 64 else np.float32)
        values *= most - least
        values += least
        return values.astype(number.dtype, copy=False)

    def checked(self, name: str, given: object) -> Array:
        """`given` in this format. Floats are rounded to it; integers must lie in its range."""
        values, number = as_array(name, given), self.number
        if values.shape != self.shape:
            raise InputError(
                f"{name} has shape {values.shape}, and this problem needs {self.shape}"
            )
        if values.dtype.kind not in ("fiub" if number.is_float else "iub"):
            raise InputError(f"{name} holds {values.dtype.name}; convert it to {number} first")
        if values.size and not number.is_float:
            low, high = int(values.min()), int(values.max())
            if low < number.lowest or high > number.highest:
                raise InputError(
                    f"{name} holds values from {low} to {high}, and {number} goes from "
                    f"{number.lowest} to {number.highest}; clip them, or name a type for them"
                )
        try:
            with np.errstate(over="raise"):
                return values.astype(number.dtype, copy=False)
        except FloatingPointError:
            raise InputError(f"{name} holds values beyond {number}; choose a wider type") from None


@dataclass(frozen=True)
class Expected:
    """The reference result, and how far from it each element may lie (0 for integers)."""

    values: Array
    tolerance: Array | float
    advice: str = ""
    """A likely cause and its remedy, for a result that is wrong."""


@dataclass(frozen=True)
class Outputs:
    """A result, and what was computed beside it, by name."""

    main: Array
    extras: Mapping[str, Array] = field(default_factory=dict)


class Problem(Protocol):
    """What to compute, as a frozen dataclass that checks itself when it is made."""

    @property
    def operands(self) -> Mapping[str, Operand]:
        """The arrays that it reads, by name."""

    @property
    def weights(self) -> frozenset[str]:
        """The operands that usually stay the same from call to call."""

    @property
    def result(self) -> Operand: ...

    @property
    def macs(self) -> int: ...

    @property
    def floor_bytes(self) -> int:
        """Each input byte that some output needs, and each output byte, once."""

    def reference(self, operands: Operands) -> Expected:
        """By NumPy, in more precision than the kernel has, where there is more."""


@runtime_checkable
class WithExtras(Protocol):
    """A problem that may have further outputs, which follow from its result."""

    def extras(self, output: Array) -> Mapping[str, Expected]: ...


def as_array(name: str, given: object) -> Array:
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked elements; fill them first")
    try:
        return np.asarray(given)
    except (ValueError, TypeError):
        raise InputError(f"{name} is not a rectangular array of numbers") from None


def holds(value: object, kinds: str, shape: tuple[int, ...] = ()) -> bool:
    """Whether `value` is an array of that shape, and of one of those NumPy kinds."""
    try:
        values = np.asarray(value)
    except (ValueError, TypeError):
        return False
    return values.shape == shape and values.dtype.kind in kinds


def whole(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    """`value` as an int, if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {int(value):,}")
    return int(value)
