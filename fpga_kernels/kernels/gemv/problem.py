"""y = alpha·Aᵀx + beta·y, or alpha·Ax + beta·y, on a row-major A of M rows and N columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT32,
    Array,
    Number,
    summed_in,
)
from fpga_kernels.core.problem import Expected, Operand, Operands, whole
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.sums import Sums, column_sums
from fpga_kernels.kernels.gemv import blocks

MAX_SIDE = 2**28
MAX_BATCH = 8
WEIGHTS = "a", "scales", "zero_points"
_A_NUMBERS = {
    FLOAT64: (FLOAT64,),
    FLOAT32: (FLOAT32, FLOAT16, *blocks.INTEGERS),
    FLOAT16: (FLOAT16, *blocks.INTEGERS),
    INT8: blocks.INTEGERS,
}
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Gemv:
    """As in BLAS, a zero beta leaves y unread, and a zero alpha keeps A and x out of the result."""

    n: int
    m: int
    number: Number = FLOAT64
    """Of x, y and the scales. With int8, y is int32."""
    transpose: bool = True
    alpha: float = 1.0
    beta: float = 1.0
    a_number: Number | None = None
    """By default `number`. Beside a float, an integer A has scales."""
    block: int | None = None
    """The terms of a sum that share a scale; by default all."""
    has_zero_points: bool = False
    batch: int | None = None
    """If x and y are matrices, their rows."""

    def __post_init__(self) -> None:
        for name in ("n", "m"):
            object.__setattr__(self, name, whole(name.upper(), getattr(self, name), 1, MAX_SIDE))
        if self.batch is not None:
            object.__setattr__(self, "batch", whole("a GEMV's batch", self.batch, 1, MAX_BATCH))
        if self.block is not None:
            object.__setattr__(self, "block", blocks.checked_block(self.block))
        self._check_numbers()
        for name in ("alpha", "beta"):
            number = self.sum_number if self.number.is_float else FLOAT64
            value = Operand((), number).checked(name, getattr(self, name))
            object.__setattr__(self, name, float(value))
        if not self.number.is_float:
            self._check_exact()

    def _check_numbers(self) -> None:
        if self.number not in _A_NUMBERS:
            raise InputError(f"GEMV takes float64, float32, float16 or int8, not {self.number}")
        if self.of_a not in _A_NUMBERS[self.number]:
            takes = ", ".join(map(str, _A_NUMBERS[self.number]))
            raise InputError(f"beside an x of {self.number}, A is {takes}, and not {self.of_a}")
        if (self.block or self.has_zero_points) and not self.is_scaled:
            name = "block" if self.block else "zero points"
            raise InputError(
                f"only an integer A beside a float x has scales; give --a-dtype int4 or int8 and "
                f"a float --dtype, or leave the {name} out"
            )

    def _check_exact(self) -> None:
        if self.alpha != 1 or self.beta not in (0, 1):
            raise InputError("an int8 GEMV is exact, so alpha must be 1, and beta 0 or 1")
        if self.headroom < 0:
            raise InputError(f"a sum of {self.terms:,} products could overflow int32; split it")

    def __str__(self) -> str:
        kinds = self.number if self.of_a == self.number else f"{self.of_a} by {self.number}"
        return f"{kinds} GEMV {self.m}×{self.n}" + (f" of {self.vectors}" * (self.vectors > 1))

    @property
    def of_a(self) -> Number:
        return self.a_number or self.number

    @property
    def sum_number(self) -> Number:
        return summed_in(self.number)

    @property
    def is_scaled(self) -> bool:
        return blocks.is_scaled(self.of_a, self.number)

    @property
    def is_packed(self) -> bool:
        """Whether the host lays A out for the kernel, which otherwise reads it as it lies."""
        return bool(self.batch) or self.of_a not in (FLOAT32, FLOAT64)

    @property
    def terms(self) -> int:
        """The length of x, and so of each sum."""
        return self.m if self.transpose else self.n

    @property
    def sums(self) -> int:
        """The length of y."""
        return self.n if self.transpose else self.m

    @property
    def vectors(self) -> int:
        return self.batch or 1

    @property
    def headroom(self) -> int:
        """What an exact sum leaves of int32, for the old y."""
        largest = max(-self.of_a.lowest, self.of_a.highest) * -INT8.lowest
        return INT32.highest - self.terms * largest

    @property
    def result(self) -> Operand:
        shape = *filter(None, [self.batch]), self.sums
        if self.number.is_float:
            return Operand(shape, self.number)
        return Operand(shape, INT32, (-self.headroom, self.headroom))

    @property
    def operands(self) -> dict[str, Operand]:
        found = {"a": Operand((self.m, self.n), self.of_a)}
        if self.is_scaled:
            shape = (self.sums, ceil_div(self.terms, self.block)) if self.block else (self.sums,)
            shape, step = shape[::-1] if self.transpose else shape, 2.0**-self.of_a.bits
            found["scales"] = Operand(shape, self.number, (step / 4, step))
            found |= {"zero_points": Operand(shape, self.of_a)} if self.has_zero_points else {}
        found["x"] = Operand((*self.result.shape[:-1], self.terms), self.number)
        return found | ({"y": self.result} if self.beta else {})

    @property
    def weights(self) -> frozenset[str]:
        return frozenset(self.operands.keys() & WEIGHTS)

    @property
    def macs(self) -> int:
        return self.n * self.m * self.vectors

    @property
    def floor_bytes(self) -> int:
        arrays = *self.operands.values(), self.result
        return sum(ceil_div(prod(each.shape) * each.number.bits, 8) for each in arrays)

    def by_rows(self, operands: Operands) -> dict[str, Array]:
        """Views of the weights, each with a row for each element of y."""
        turned = {n: operands[n].T if self.transpose else operands[n] for n in self.weights}
        return {name: values.reshape(self.sums, -1) for name, values in turned.items()}

    def dequantized(self, by_rows: Operands, dtype: DTypeLike) -> Array:
        """A's values, from some rows of what `by_rows` gives."""
        if not self.is_scaled:
            return by_rows["a"]
        arrays = by_rows["a"], by_rows["scales"], by_rows.get("zero_points")
        return blocks.QuantizedMatrix(*arrays, block=self.block).dequantized(dtype)

    @np.errstate(all="ignore")
    def reference(self, operands: Operands) -> Expected:
        if self.is_packed:
            parts = zip(*self._expected_by_rows(operands), strict=True)
            values, tolerance = (np.hstack(each).reshape(self.result.shape) for each in parts)
            return Expected(values, tolerance)
        factors = [(np.array([self.beta]), operands["y"][None])] if self.beta else []
        if self.alpha:
            x, a = np.multiply(self.alpha, operands["x"], dtype=np.float64), operands["a"]
            factors.append((x, a if self.transpose else a.T))
        return column_sums(self.sums, factors).expected(self.number, self.terms)

    def _expected_by_rows(self, operands: Operands) -> Iterator[tuple[Array, Array]]:
        """The values and the tolerances of a few columns of y at a time."""
        weights, given = self.by_rows(operands), np.atleast_2d(operands["x"])
        x, step = self.alpha * given.astype(np.float64), ceil_div(_VALUES_AT_ONCE, self.terms)
        for rows in (slice(first, first + step) for first in range(0, self.sums, step)):
            some = {name: values[rows] for name, values in weights.items()}
            a = self.dequantized(some, np.float64)
            products = [(..., x, a.T)] if self.alpha else []
            if self.beta:
                old = np.atleast_2d(operands["y"])[:, None, rows]
                products.insert(0, (..., np.full((len(x), 1, 1), self.beta), old))
            sums = Sums((len(x), len(a)), products, np.asarray)
            if not self.number.is_float:
                yield sums.values, np.zeros_like(sums.values)
                continue
            tolerance = np.asarray(sums.expected(self.sum_number, self.terms).tolerance)
            if self.is_scaled and self.alpha:
                errors = blocks.x_error(given, self.block or self.terms) * abs(self.alpha)
                tolerance += np.maximum(errors, np.finfo(np.float32).tiny) @ abs(a.T)
                sums.values[~np.isfinite(given).all(axis=1)] = np.nan
            if self.number == FLOAT16:
                tolerance += (abs(sums.values) + tolerance) * 2.0**-11 + 2.0**-25
            yield sums.values, tolerance


def matrix_sizes(a: Array) -> tuple[int, int]:
    """N and M."""
    if a.ndim != 2:
        raise InputError(f"a has shape {a.shape}, and must be a matrix of M rows and N columns")
    return a.shape[1], a.shape[0]


def number_for(arrays: Iterable[Array]) -> Number:
    """float32 if that is what NumPy would compute in, or narrower; otherwise float64."""
    types = [array.dtype for array in arrays if array.dtype.kind in "fiub"]
    common = np.result_type(*types) if types else FLOAT64.dtype
    return FLOAT32 if common.kind == "f" and common.itemsize <= 4 else FLOAT64
