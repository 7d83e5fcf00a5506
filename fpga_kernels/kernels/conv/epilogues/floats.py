"""The epilogue of a float convolution: its options, record, NumPy reference and datapath."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT16, FLOAT32, FLOAT64, Array, Number, summed_in
from fpga_kernels.core.options import REAL, SWITCH, Option
from fpga_kernels.core.problem import Expected, Operand, Operands
from fpga_kernels.core.units import parse_number
from fpga_kernels.dataflow.values import Value, where
from fpga_kernels.kernels.conv.epilogues import base
from fpga_kernels.kernels.conv.epilogues.base import (
    FACTOR,
    Circuit,
    Epilogue,
    Side,
    stage,
)


class FloatKeywords(TypedDict, total=False):
    alpha: Annotated[float | None, stage(REAL, "FLOAT", "The factor of the sums.")]
    beta: Annotated[float | None, stage(REAL, "FLOAT", "The factor of the old output.")]
    leaky_relu: Annotated[float | None, stage(REAL, "SLOPE", "The factor of negative values.")]
    mask_slope: Annotated[float | None, stage(REAL, "SLOPE", "The factor where --mask is <= 0.")]
    channel_sums: Annotated[bool | None, Option(SWITCH)]


class FloatTensors(TypedDict, total=False):
    y: Annotated[ArrayLike | None, base.per_element("The old output.")]
    mask: Annotated[ArrayLike | None, base.per_element("A saved activation, for ReLU's gradient.")]


@dataclass(frozen=True)
class FloatEpilogue:
    """The epilogue of floats: alpha·sum + beta·y + bias + skip, leaky ReLU, clip, and mask.

    `slope` multiplies what is negative. With `mask_slope`, the result is multiplied by that
    wherever the saved activation `mask` is not positive. ReLU is the clip (0, inf).
    `channel_sums` asks for a second output: each channel's sum of the values stored. With
    `multiplies`, `skip` is a factor and is not added.
    """

    result: Number = FLOAT32
    alpha: float = 1.0
    beta: float = 0.0
    bias: bool = False
    skip: bool = False
    slope: float = 1.0
    clip: tuple[float, float] = (-math.inf, math.inf)
    mask_slope: float | None = None
    channel_sums: bool = False
    multiplies: bool = False

    def __post_init__(self) -> None:
        for name, value in self.settings.items():
            Operand((), summed_in(self.result)).checked(name, value)
        if self.channel_sums and self.result == FLOAT64:
            raise InputError("channel sums are for float32 and float16; leave them out")
        if not self.clip[0] <= self.clip[1]:
            raise InputError(f"the clip {self.clip} is empty; give the lower end first")

    @classmethod
    def of(cls, data: Number, asked: Mapping[str, Any], tensors: Collection[str]) -> Epilogue:
        """The epilogue that a user's keywords and the names of their tensors describe."""
        result = parse_number(asked.get("out_dtype", data))
        if result not in (FLOAT32, FLOAT16, data):
            raise InputError(f"a float convolution gives float32 or float16, not {result}")
        if "relu" in asked and "leaky_relu" in asked:
            raise InputError("relu and leaky_relu are both given; choose one")
        low, high = asked.get("clip", (-math.inf, math.inf))
        return cls(
            result,
            alpha=asked.get("alpha", 1.0),
            beta=asked.get("beta", float("y_old" in tensors)),
            bias="bias" in tensors,
            skip="skip" in tensors,
            slope=asked.get("leaky_relu", 1.0),
            clip=(min(max(low, 0.0), high) if "relu" in asked and low <= high else low, high),
            mask_slope=asked.get("mask_slope", 0.0 if "mask" in tensors else None),
            channel_sums="channel_sums" in asked,
        )

    @property
    def sides(self) -> tuple[Side, ...]:
        return self.circuit().sides

    @property
    def settings(self) -> dict[str, int | float]:
        values = {"alpha": self.alpha, "beta": self.beta, "slope": self.slope}
        values |= {"low": self.clip[0], "high": self.clip[1], "mask_slope": self.mask_slope or 0}
        reals = {name: float(value) for name, value in values.items()}
        return reals | {"multiplies": int(self.multiplies)}

    @property
    def stages(self) -> dict[str, bool]:
        return {
            "alpha": self.alpha != 1,
            "beta": self.beta != 0,
            "bias": self.bias,
            "skip": self.skip and not self.multiplies,
            "leaky_relu": self.slope != 1,
            "clip": tuple(self.clip) != (-math.inf, math.inf),
        }

    def circuit(self, spare: Collection[str] = ()) -> Circuit:
        built = tuple(name for name, used in self.stages.items() if used or name in spare)
        built += (FACTOR,) if self.multiplies or FACTOR in spare else ()
        sides = {
            Side("y_old", self.result): "beta" in built,
            Side("bias", summed_in(self.result), per_channel=True): "bias" in built,
            Side("skip", self.result): "skip" in built or FACTOR in built,
            Side("mask", self.result): self.mask_slope is not None,
        }
        kept = tuple(side for side, is_built in sides.items() if is_built)
        return Circuit(float_chain, self.result, kept, built, self.channel_sums)

    @np.errstate(all="ignore")
    def reference(self, sums: Expected, sides: Operands) -> Expected:
        wide = summed_in(self.result).dtype
        given = {name: float(wide.type(value)) for name, value in self.settings.items()}
        eps = float(np.finfo(wide).eps)
        values = given["alpha"] * sums.values
        error = abs(self.alpha) * sums.tolerance + 4 * eps * abs(values)
        for name, factor in (("y_old", given["beta"]), ("bias", 1.0), ("skip", 1.0)):
            if name == "skip" and self.multiplies:
                values, error = values * sides[name], error * abs(sides[name].astype(np.float64))
            elif name in sides:
                values += factor * sides[name].astype(np.float64)
                error += 4 * eps * abs(factor) * abs(sides[name].astype(np.float64))
        error[~np.isfinite(values)] = 0

        def activated(values: Array) -> Array:
            values = np.where(values < 0, values * given["slope"], values)
            values = np.clip(values, given["low"], given["high"])
            if "mask" in sides:
                return np.where(sides["mask"] > 0, values, values * given["mask_slope"])
            return values

        ends = (activated(values + sign * error) for sign in (-1, 1))
        exact, stored = activated(values), np.finfo(self.result.dtype)
        tolerance = base.furthest(exact, ends)
        tolerance += (eps + float(stored.eps)) * abs(exact) + float(stored.smallest_subnormal)
        exact[np.isinf(exact.astype(self.result.dtype))] *= np.inf
        return Expected(exact, tolerance)


def float_chain(value: Value, given: base.Arguments) -> Value:
    stages = given.circuit.stages
    sides = {name: side.to(value.number) for name, side in given.sides.items()}
    if "alpha" in stages:
        value *= given.real("alpha")
    if "y_old" in sides:
        value += sides["y_old"] * given.real("beta")
    if "bias" in sides:
        value += sides["bias"]
    added = value + sides["skip"] if "skip" in stages else value
    value = where(given.multiplies, value * sides["skip"], added) if FACTOR in stages else added
    if "leaky_relu" in stages:
        value = where(value < 0, value * given.real("slope"), value)
    if "clip" in stages:
        value = base.clip(value, given.real("low"), given.real("high"))
    if "mask" in sides:
        value = where(sides["mask"] > 0, value, value * given.real("mask_slope"))
    return value.to(given.circuit.result)
