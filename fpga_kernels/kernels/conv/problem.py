"""A 2-D convolution, as neural networks mean it: the kernel is not flipped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import prod
from operator import iadd
from typing import ClassVar

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT4,
    INT8,
    INT32,
    UINT4,
    UINT8,
    Array,
    Number,
    summed_in,
)
from fpga_kernels.core.problem import Expected, Operands, whole
from fpga_kernels.core.sums import Product, Sums
from fpga_kernels.kernels.conv.contraction import Contraction, Factor, Shape
from fpga_kernels.kernels.conv.epilogues import Epilogue, FloatEpilogue, IntegerEpilogue, Side
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.layouts import DATA_AXES, WEIGHT_AXES, Layout

FLOATS, INTEGERS = (FLOAT32, FLOAT16), (INT8, UINT8, INT4, UINT4)


@dataclass(frozen=True)
class Conv(Contraction):
    """Its operands are `x`, `w`, the epilogue's sides, and `w_zero_point` if it has those."""

    geometry: Geometry
    x_number: Number = FLOAT32
    w_number: Number = FLOAT32
    epilogue: Epilogue = field(default_factory=FloatEpilogue)
    x_zero_point: int = 0
    w_zero_points: bool = False
    layout: Layout = field(default=Layout(DATA_AXES))
    w_layout: Layout = field(default=Layout(WEIGHT_AXES))
    is_product: ClassVar[bool] = False
    """Whether it is a plain matrix product, whose build needs nothing for windows or groups."""

    def __post_init__(self) -> None:
        x, w = self.x_number, self.w_number
        if not any(x in kind and w in kind for kind in (FLOATS, INTEGERS, [FLOAT64])):
            raise InputError(
                f"a convolution cannot take {x} data with {w} weights; use float32 or float16 "
                "for both, float64 for both, or int8, uint8, int4 or uint4 for both"
            )
        if isinstance(self.epilogue, IntegerEpilogue if x.is_float else FloatEpilogue):
            raise InputError(f"{type(self.epilogue).__name__} does not take the sums of {x} data")
        if (x == FLOAT64) != (self.epilogue.result == FLOAT64) or (
            x == FLOAT64 and not isinstance(self.epilogue, FloatEpilogue)
        ):
            raise InputError("float64 data goes with a float64 result and the built-in epilogue")
        if x.is_float:
            if self.x_zero_point or self.w_zero_points:
                raise InputError(f"zero points are for integers, and the data is {x}")
            return
        zero = whole(f"the zero point of {x} data", self.x_zero_point, x.lowest, x.highest)
        w_reach = w.highest - w.lowest if self.w_zero_points else max(w.highest, -w.lowest)
        reach = max(x.highest - zero, zero - x.lowest) * w_reach
        if self.geometry.terms * reach > INT32.highest:
            raise InputError(
                f"a sum of {self.geometry.terms:,} products of {x} and {w} could overflow int32, "
                f"which is safe for {INT32.highest // reach:,}; split the input channels"
            )

    def __str__(self) -> str:
        geometry, rows, columns = self.geometry, self.geometry.rows, self.geometry.columns
        sizes, strides = "×".join(map(str, geometry.x_shape)), (rows.stride, columns.stride)
        return (
            f"{self.x_number} {sizes} to {geometry.cout}, {rows.kernel}×{columns.kernel}"
            + (f"/{','.join(map(str, dict.fromkeys(strides)))}" if max(strides) > 1 else "")
            + (f", {geometry.groups} groups" if geometry.groups > 1 else "")
        )

    @property
    def accumulator(self) -> Number:
        return summed_in(self.x_number)

    @property
    def y_layout(self) -> Layout:
        return self.layout.for_outputs(self.w_layout)

    @property
    def sides(self) -> tuple[Side, ...]:
        zero_points = [Side("w_zero_point", self.w_number, per_channel=True)] * self.w_zero_points
        return (*zero_points, *self.epilogue.sides)

    @property
    def stages(self) -> dict[str, bool]:
        zero_points = {} if self.x_number.is_float else {"w_zero_point": self.w_zero_points}
        return zero_points | super().stages

    @property
    def result_layout(self) -> Layout:
        return self.y_layout

    @property
    def plain_shape(self) -> Shape:
        return self.geometry.y_shape

    @property
    def stored_factors(self) -> dict[str, Factor]:
        geometry = self.geometry
        return {
            "x": Factor(self.layout, geometry.x_shape, self.x_number, geometry.needed_inputs),
            "w": Factor(self.w_layout, geometry.w_shape, self.w_number, prod(geometry.w_shape)),
        }

    def sums(self, plain: Operands) -> Expected:
        if self.x_number.is_float:
            return self.float_sums(plain).expected(self.accumulator, self.geometry.terms)
        x = plain["x"].astype(np.float64) - self.x_zero_point
        w = plain["w"].astype(np.float64) - plain.get("w_zero_point", 0)
        # Every partial sum is an integer below 2³¹, so float64's fast products are exact.
        sums = reduce(iadd, (pixels @ weights for _, pixels, weights in self._products(x, w)))
        return Expected(self._ungrouped(sums).astype(np.int64), 0)

    def float_sums(self, plain: Operands) -> Sums:
        geometry = self.geometry
        shape = geometry.groups, prod(geometry.y_shape[:3]), geometry.group_cout
        return Sums(shape, self._products(plain["x"], plain["w"]), self._ungrouped)

    def _products(self, x: Array, w: Array) -> Iterator[Product]:
        """NHWC by HWIO, as one matrix product for each tap of the kernel and each group."""
        rows, columns, groups = self.geometry.rows, self.geometry.columns, self.geometry.groups
        x = np.pad(x, [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)])
        for row, column in product(range(rows.kernel), range(columns.kernel)):
            pixels = x[:, rows.positions(row), columns.positions(column)]
            yield ..., by_group(pixels, groups), by_group(w[row, column], groups)

    def _ungrouped(self, sums: Array) -> Array:
        return sums.swapaxes(0, 1).reshape(self.geometry.y_shape)


def by_group(tensor: Array, groups: int) -> Array:
    """The tensor as (group, everything else, the last axis within the group)."""
    return tensor.reshape(-1, groups, tensor.shape[-1] // groups).swapaxes(0, 1)
