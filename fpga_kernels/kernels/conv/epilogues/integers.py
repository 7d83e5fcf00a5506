"""The epilogue of an integer convolution: its options, record, NumPy reference and datapath."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import BOOL, FLOAT32, INT8, INT32, UINT8, Array, Number, signed
from fpga_kernels.core.options import WHOLE, Kind, instance_of, numbers
from fpga_kernels.core.problem import Expected, Operands, holds, whole
from fpga_kernels.core.units import parse_number
from fpga_kernels.dataflow.values import Value, constant, where
from fpga_kernels.kernels.conv.epilogues import base, requantization
from fpga_kernels.kernels.conv.epilogues.base import FACTOR, Circuit, Epilogue, Side, stage

_WIDE = signed(34)
"""Holds the sum of three int32."""
_OVERFLOWS = "overflowing residual"
"""The stage of a residual whose products may be infinite or NaN, which takes float units."""


@dataclass(frozen=True)
class Residual:
    """A quantized skip tensor, of the result's type, that is added after requantization.

    The requantized convolution is in steps of `y_scale`, the skip tensor in steps of `scale`, and
    their sum is requantized to steps of `sum_scale`.
    """

    y_scale: float
    scale: float
    sum_scale: float
    zero_point: int = 0
    sum_zero_point: int = 0

    def __post_init__(self) -> None:
        for name in ("y_scale", "scale", "sum_scale"):
            value = getattr(self, name)
            if not (holds(value, "fiu") and 0 < value < math.inf):
                raise InputError(f"the residual's {name} must be positive, not {value}")
        for name in ("zero_point", "sum_zero_point"):
            whole(f"the residual's {name}", getattr(self, name), INT32.lowest)

    @property
    def ratios(self) -> tuple[float, float]:
        """The steps of the convolution and of the skip tensor, in those of the sum, as float32."""
        with np.errstate(all="ignore"):
            *steps, unit = np.array([self.y_scale, self.scale, self.sum_scale]).astype(np.float32)
            return float(steps[0] / unit), float(steps[1] / unit)

    @property
    def overflows(self) -> bool:
        """Whether a ratio times 255 may lie beyond float32."""
        return not all(ratio < 2.0**120 for ratio in self.ratios)


def _residual(text: str) -> Residual:
    if np.size(values := numbers(text)) not in (3, 5):
        raise ValueError("give three scales, and perhaps two zero points")
    return Residual(*values)


_RESIDUAL = Kind("an fk.Residual", instance_of(Residual), parse=_residual)


class IntegerKeywords(TypedDict, total=False):
    shift: Annotated[int | None, stage(WHOLE, "BITS", "Shift integer sums right, to int8.")]
    y_zero_point: Annotated[int | None, stage(WHOLE, "INT", "Added after --scale.")]
    residual_scales: Annotated[
        Residual | None,
        stage(_RESIDUAL, "Y,SKIP,SUM[,SKIP0,SUM0]", "--residual's scales, then its zero points."),
    ]


class IntegerTensors(TypedDict, total=False):
    scale: Annotated[ArrayLike | None, base.per_channel("Requantize integer sums.")]
    residual: Annotated[ArrayLike | None, base.per_element("A quantized skip tensor.")]
    w_zero_point: Annotated[ArrayLike | None, base.per_channel("Zero, in each channel's weights.")]


@dataclass(frozen=True)
class IntegerEpilogue:
    """The epilogue of integers: sum + bias + skip, a right shift or requantization, and a clip.

    Nothing wraps. Requantization is round(float32(sum) · scale[channel]) + zero_point, with ties
    to even. A network's layers may also multiply the sum, of 9 bits then, by the tensor `residual`
    less `factor_zero_point`; and may end in a `table` of the result's 256 bit patterns.
    """

    result: Number = INT32
    bias: bool = False
    skip: bool = False
    shift: int = 0
    requantize: bool = False
    zero_point: int = 0
    residual: Residual | None = None
    clip: tuple[int, int] | None = None
    factor_zero_point: int | None = None
    table: bytes = b""

    def __post_init__(self) -> None:
        if self.result.is_float or self.result.highest > INT32.highest:
            raise InputError(f"an integer convolution cannot give {self.result}; use {INT8}, say")
        whole("the shift", self.shift, 0, 31)
        if self.requantize and self.shift:
            raise InputError("a shift and a scale both narrow the sums; give one of them")
        if not self.requantize and (self.zero_point or self.residual):
            raise InputError("an output zero point or a quantized skip tensor needs a scale")
        if self.residual and self.result.bits > 16:
            raise InputError(f"a quantized skip tensor needs a narrow output, not {self.result}")
        for name, value in self.settings.items():
            if name.endswith(("zero_point", "low", "high")):
                label = name.replace("_", " ") if "zero" in name else f"{name} end of the clip"
                whole(
                    f"the {label} ({self.result})", value, self.result.lowest, self.result.highest
                )
        if self.clip and self.clip[0] > self.clip[1]:
            raise InputError(f"the clip {self.clip} is empty; give the lower end first")

    @classmethod
    def of(cls, data: Number, asked: Mapping[str, Any], tensors: Collection[str]) -> Epilogue:
        """The epilogue that a user's keywords and the names of their tensors describe."""
        requantized = INT8 if data.is_signed else UINT8
        default = requantized if "scale" in tensors else INT8 if "shift" in asked else INT32
        result = parse_number(asked.get("out_dtype", default))
        residual = asked.get("residual_scales")
        if ("residual" in tensors) != (residual is not None):
            raise InputError("a quantized skip tensor needs both residual and residual_scales")
        zero_point, clip = asked.get("y_zero_point", 0), asked.get("clip")
        if "relu" in asked and not result.is_float:
            low, high = (result.lowest, result.highest) if clip is None else clip
            zero = residual.sum_zero_point if residual else zero_point
            clip = (min(max(low, zero), high) if low <= high else low), high
        return cls(
            result,
            bias="bias" in tensors,
            skip="skip" in tensors,
            shift=asked.get("shift", 0),
            requantize="scale" in tensors,
            zero_point=zero_point,
            residual=residual,
            clip=None if clip is None else (clip[0], clip[1]),
        )

    @property
    def sides(self) -> tuple[Side, ...]:
        return self.circuit().sides

    @property
    def settings(self) -> dict[str, int | float]:
        low, high = self.clip or (self.result.lowest, self.result.highest)
        residual = self.residual or Residual(1.0, 1.0, 1.0)
        ratios = residual.ratios
        return {
            **({} if residual.overflows else requantization.residual_settings(*ratios)),
            "shift": self.shift,
            "low": low,
            "high": high,
            "y_zero_point": self.zero_point,
            "residual_zero_point": self.factor_zero_point or residual.zero_point,
            "multiplies": int(self.factor_zero_point is not None),
            "sum_zero_point": residual.sum_zero_point,
            "y_ratio": ratios[0],
            "residual_ratio": ratios[1],
        }

    @property
    def stages(self) -> dict[str, bool]:
        takes_residual = self.requantize and self.result.bits <= 16
        residual = {"residual": bool(self.residual)} if takes_residual else {}
        return {"bias": self.bias, "skip": self.skip, **residual}

    def circuit(self, spare: Collection[str] = ()) -> Circuit:
        built = {name for name, used in self.stages.items() if used or name in spare}
        has_factor = self.factor_zero_point is not None or FACTOR in spare
        sides = {
            Side("bias", INT32, True, (-(2**15), 2**15)): "bias" in built,
            Side("skip", INT32, False, (-(2**15), 2**15)): "skip" in built,
            Side("scale", FLOAT32, True, (1e-4, 1e-3)): self.requantize,
            Side("residual", self.result): "residual" in built or has_factor,
        }
        kept = tuple(side for side, is_built in sides.items() if is_built)
        stages: tuple[str, ...] = (FACTOR, *built & {"residual"}) if has_factor else ()
        stages += (_OVERFLOWS,) if self.residual and self.residual.overflows else ()
        return Circuit(integer_chain, self.result, kept, stages)

    @np.errstate(all="ignore")
    def reference(self, sums: Expected, sides: Operands) -> Expected:
        given, result = self.settings, self.result
        values = sums.values + sides.get("bias", 0) + sides.get("skip", 0)
        values = np.clip(values, INT32.lowest, INT32.highest)
        if self.factor_zero_point is not None:
            values *= sides["residual"].astype(np.int64) - self.factor_zero_point
        if self.requantize:
            values = _rounded(values.astype(np.float32), sides["scale"]) + self.zero_point
        if self.residual:
            steps = np.clip(values, result.lowest, result.highest) - self.zero_point
            others = sides["residual"].astype(np.int64) - self.residual.zero_point
            total = steps.astype(np.float32) * np.float32(given["y_ratio"])
            total += others.astype(np.float32) * np.float32(given["residual_ratio"])
            values = _rounded(total, np.float32(1)) + self.residual.sum_zero_point
        values = np.clip(values >> self.shift, given["low"], given["high"])
        if self.table:
            values = np.frombuffer(self.table, result.dtype)[values % 256].astype(np.int64)
        return Expected(values, 0)


@np.errstate(all="ignore")
def _rounded(values: Array, scale: Array | np.float32) -> Array:
    exact = np.nan_to_num(np.rint(values * scale).astype(np.float64))
    return np.clip(exact, INT32.lowest, INT32.highest).astype(np.int64)


def integer_chain(value: Value, given: base.Arguments) -> Value:
    sides, result, stages = given.sides, given.circuit.result, given.circuit.stages
    centred, has_factor = signed(result.bits + 1), FACTOR in stages

    def level(name: str) -> Value:
        """A setting that lies within the result's type."""
        return given.integer(name, result.lowest, result.highest)

    addends = [sides[name].to(_WIDE) for name in ("bias", "skip") if name in sides]
    if addends:
        value = _saturated(sum(addends, value.to(_WIDE)), INT32)
    if "residual" in sides:
        others = sides["residual"].to(centred) - level("residual_zero_point").to(centred)
    if has_factor:
        value = where(given.multiplies, value.to(centred).times(others).to(INT32), value)
    if "scale" not in sides:
        value >>= given.integer("shift", 0, 31)
    elif _is_narrow(result):
        value = requantization.scaled(value, sides["scale"], level("y_zero_point"))
    else:
        value = _quantized(value.to(FLOAT32) * sides["scale"], level("y_zero_point"))
    if "residual" in (stages if has_factor else sides):
        steps = _saturated(value, result).to(centred) - level("y_zero_point").to(centred)
        summed = _residual_sum(steps, others, given, level("sum_zero_point"))
        adds = given.is_on("residual") & (~given.multiplies if has_factor else 1)
        value = where(adds, summed.to(value.number), value)
    low, high = (level(end).to(value.number) for end in ("low", "high"))
    if low.is_constant(value.number.lowest) and high.is_constant(value.number.highest):
        return value.to(result)
    if low.is_constant(result.lowest) and high.is_constant(result.highest):
        return _saturated(value, result)
    return base.clip(value, low, high).to(result)


def _is_narrow(result: Number) -> bool:
    """Whether requantization to this format needs no floating-point unit."""
    return result.bits <= 8


def _residual_sum(steps: Value, others: Value, given: base.Arguments, zero_point: Value) -> Value:
    def setting(name: str) -> Value:
        return given.integer(name, 0, requantization.RESIDUAL_HIGHEST[name])

    if _is_narrow(given.circuit.result) and _OVERFLOWS not in given.circuit.stages:
        return requantization.summed(steps, others, setting, zero_point)
    total = steps.to(INT32).to(FLOAT32) * given.real("y_ratio")
    total += others.to(INT32).to(FLOAT32) * given.real("residual_ratio")
    summed = _quantized(total, zero_point)
    return _saturated(summed, given.circuit.result)


def _quantized(value: Value, zero_point: Value) -> Value:
    return value.to(INT32).to(_WIDE) + zero_point.to(_WIDE)


def _saturated(value: Value, number: Number) -> Value:
    """The nearest value of a narrower format. Only the bits that it lacks are compared."""
    top = value >> number.bits - number.is_signed
    is_negative = (value >> value.number.bits - 1).to(BOOL)
    fits = top.equals(value >> value.number.bits - 1 if number.is_signed else 0)
    end = where(is_negative, constant(number.lowest, number), number.highest)
    return where(fits, value.to(number), end)
