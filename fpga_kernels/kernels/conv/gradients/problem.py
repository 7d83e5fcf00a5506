"""The two gradients of a convolution. The references follow their definitions, tap by tap."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import ClassVar

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT32, Array, Number
from fpga_kernels.core.problem import Expected, Operands
from fpga_kernels.core.sums import Sums
from fpga_kernels.kernels.conv.contraction import Contraction, Factor, Shape
from fpga_kernels.kernels.conv.epilogues import FloatEpilogue
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.layouts import DATA_AXES, WEIGHT_AXES, Layout
from fpga_kernels.kernels.conv.problem import FLOATS, by_group


@dataclass(frozen=True)
class Gradient(Contraction):
    """Two of a layer's tensors x, w and dy give the gradient of x or w, which has its layout.

    `geometry` is the forward convolution's, and `number` is how both factors are stored.
    """

    geometry: Geometry
    number: Number = FLOAT32
    epilogue: FloatEpilogue = field(default_factory=FloatEpilogue)
    layout: Layout = field(default=Layout(DATA_AXES))
    w_layout: Layout = field(default=Layout(WEIGHT_AXES))

    factors: ClassVar[tuple[str, str]]
    of: ClassVar[str]

    def __post_init__(self) -> None:
        if self.number not in FLOATS:
            raise InputError(f"gradients are float32 or float16, not {self.number}; convert first")
        if not isinstance(self.epilogue, FloatEpilogue):
            kind = type(self.epilogue).__name__
            raise InputError(f"a gradient takes the built-in float epilogue, not {kind}")

    @property
    @abstractmethod
    def terms(self) -> int:
        """The most products in one element of the result."""

    @abstractmethod
    def float_sums(self, plain: Operands) -> Sums:
        """The gradient from the factors, all in NHWC or HWIO."""

    @property
    def tensors(self) -> dict[str, Factor]:
        """x, w and dy. A gradient needs no output and no tap that meets only padding."""
        geometry, number = self.geometry, self.number
        dy_layout = self.layout.for_outputs(self.w_layout)
        return {
            "x": Factor(self.layout, geometry.x_shape, number, geometry.needed_inputs),
            "w": Factor(self.w_layout, geometry.w_shape, number, geometry.live_weights),
            "dy": Factor(dy_layout, geometry.y_shape, number, geometry.reached_outputs),
        }

    @property
    def stored_factors(self) -> dict[str, Factor]:
        return {name: self.tensors[name] for name in self.factors}

    @property
    def result_layout(self) -> Layout:
        return self.tensors[self.of].layout

    @property
    def plain_shape(self) -> Shape:
        return self.tensors[self.of].plain_shape

    def sums(self, plain: Operands) -> Expected:
        return self.float_sums(plain).expected(FLOAT32, self.terms)


@dataclass(frozen=True)
class InputGradient(Gradient):
    """dx from `dy` and `w`. The epilogue's tensors have x's shape, and its channels are x's."""

    factors = ("dy", "w")
    of = "x"

    @property
    def terms(self) -> int:
        geometry = self.geometry
        return geometry.rows.kernel * geometry.columns.kernel * geometry.group_cout

    def float_sums(self, plain: Operands) -> Sums:
        """Each output's gradient is scattered over the pixels that the output was made from."""
        geometry, groups = self.geometry, self.geometry.groups
        rows, columns = geometry.rows, geometry.columns
        dy, w = by_group(plain["dy"], groups), plain["w"]
        products = (
            ((slice(None), *pixels), dy, by_group(w[tap], groups).swapaxes(1, 2))
            for tap, pixels in _taps(geometry)
        )

        def cropped(dx: Array) -> Array:
            image = dx[:, :, rows.before :, columns.before :][:, :, : rows.size, : columns.size]
            return np.moveaxis(image, 0, 3).reshape(geometry.x_shape)

        shape = groups, geometry.batch, rows.padded, columns.padded, geometry.cin // groups
        return Sums(shape, products, cropped)


@dataclass(frozen=True)
class WeightGradient(Gradient):
    """dw from `x` and `dy`. Of the epilogue it takes alpha, beta with `y_old`, and the clip."""

    factors = ("x", "dy")
    of = "w"

    def __post_init__(self) -> None:
        super().__post_init__()
        epilogue = self.epilogue
        senseless = {
            "bias": epilogue.bias,
            "skip tensor": epilogue.skip,
            "leaky ReLU": epilogue.slope != 1,
            "ReLU mask": epilogue.mask_slope is not None,
            "channel sums": epilogue.channel_sums,
        }
        for name, given in senseless.items():
            if given:
                raise InputError(
                    f"the gradient of the weights takes no {name}, only alpha, beta and a clip; "
                    "leave it out"
                )

    @property
    def stages(self) -> dict[str, bool]:
        return {name: self.epilogue.stages[name] for name in ("alpha", "beta", "clip")}

    @property
    def terms(self) -> int:
        return prod(self.geometry.y_shape[:3])

    def float_sums(self, plain: Operands) -> Sums:
        """Each tap's gradient sums the pixels under it, times the gradients of their outputs."""
        geometry, groups = self.geometry, self.geometry.groups
        ends = [(axis.before, axis.after) for axis in (geometry.rows, geometry.columns)]
        x, dy = np.pad(plain["x"], [(0, 0), *ends, (0, 0)]), by_group(plain["dy"], groups)
        products = (
            (tap, by_group(x[pixels], groups).swapaxes(1, 2), dy) for tap, pixels in _taps(geometry)
        )
        *kernel, cin, cout = geometry.w_shape
        shape = *kernel, groups, cin, cout // groups
        return Sums(shape, products, lambda dw: dw.swapaxes(2, 3).reshape(geometry.w_shape))


def _taps(geometry: Geometry) -> Iterator[tuple[tuple[int, int], tuple[slice, ...]]]:
    """Each tap of the kernel, and the pixels of the padded image that it multiplies."""
    rows, columns = geometry.rows, geometry.columns
    for row, column in product(range(rows.kernel), range(columns.kernel)):
        yield (row, column), (slice(None), rows.positions(row), columns.positions(column))
