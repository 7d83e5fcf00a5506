"""A user's own epilogue."""

import pickle
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT32, INT32, Array, Number
from fpga_kernels.core.problem import Expected, Operands
from fpga_kernels.core.units import parse_number
from fpga_kernels.dataflow.values import Value, as_value, broadcast, in_order, node
from fpga_kernels.kernels.conv.epilogues.base import EPS, Arguments, Circuit, Side, furthest

_TAKEN = ("x", "w", "y", "y_old", "partial", "w_zero_point", "channel_sides", "element_sides")
_SUMS = ""


class _Step(NamedTuple):
    """One lane of a datapath's node. Its arguments are earlier steps, by their positions."""

    op: str
    number: Number
    attr: Any
    args: tuple[int, ...]


@dataclass(frozen=True)
class _Chain:
    """The datapath that a user's function recorded. A call repeats it on any number of lanes."""

    steps: tuple[_Step, ...]

    def __call__(self, sums: Value, given: Arguments) -> Value:
        values: list[Value] = []
        for step in self.steps:
            args = [values[position] for position in step.args]
            if step.op == "input":
                values.append({_SUMS: sums, **given.sides}[step.attr])
            elif step.op == "concat":
                values.append(args[0])
            else:
                lanes = max((arg.lanes for arg in args), default=1)
                values.append(node(step.op, step.number[lanes], *args, attr=step.attr))
        return broadcast(values[-1], sums.lanes)


@dataclass(frozen=True)
class CustomEpilogue:
    """A user's elementwise chain. `fk.epilogue` makes one."""

    chain: _Chain
    numpy: Callable[..., Array]
    result: Number
    sides: tuple[Side, ...] = ()

    @property
    def settings(self) -> dict[str, int | float]:
        return {}

    @property
    def stages(self) -> dict[str, bool]:
        return {}

    def circuit(self, spare: Collection[str] = ()) -> Circuit:
        return Circuit(self.chain, self.result, self.sides)

    @np.errstate(all="ignore")
    def reference(self, sums: Expected, sides: Operands) -> Expected:
        """The NumPy function's values. Each one's tolerance comes from its own inputs alone."""
        values = np.asarray(self.numpy(sums.values, **sides))
        tolerance = np.zeros(values.shape)
        if sums.values.dtype.kind == "f":
            # Both ends of a sum's tolerance pass the chain in float32, as the kernel's sum does.
            ends = ((sums.values + sign * sums.tolerance).astype(np.float32) for sign in (-1, 1))
            tolerance += furthest(values, (self.numpy(end, **sides) for end in ends))
        if self.result.is_float:
            stored = np.finfo(self.result.dtype)
            tolerance += 8 * float(stored.eps) * abs(values) + float(stored.smallest_subnormal)
            # Terms may cancel in the chain. An input times the slope in it shows their size.
            inputs = {"": sums.values, **sides}
            for name, given in inputs.items():
                is_float = given.dtype.kind == "f"
                moved = inputs | {name: given - (given / 16 if is_float else np.sign(given))}
                change = furthest(values, [self.numpy(moved.pop(""), **moved)])
                tolerance += 8 * EPS * change * (16 if is_float else abs(given.astype(float)))
        return Expected(values, tolerance)


def epilogue(
    chain: Callable[..., Any],
    reference: Callable[..., Array],
    *,
    result: object,
    sums: object = None,
    per_channel: Mapping[str, object] | None = None,
    per_element: Mapping[str, object] | None = None,
) -> CustomEpilogue:
    """An elementwise chain to take the place of a convolution's own.

    `chain(sums, **tensors)` works on datapath values and gives one of the format `result`.
    `reference` does the same in NumPy, for checking. Both keep the values that they close over
    now. `per_channel` and `per_element` give the format of each further tensor, by name. `sums`
    is float32 for a float result, else int32.
    """
    number = parse_number(result)
    sides = tuple(
        Side(name, parse_number(dtype), is_per_channel)
        for named, is_per_channel in ((per_channel, True), (per_element, False))
        for name, dtype in (named or {}).items()
    )
    for side in sides:
        if side.name in _TAKEN or not (side.name.isidentifier() and side.name.isascii()):
            raise InputError(f"a tensor cannot be named {side.name!r}; choose another name")
    accumulator = parse_number(sums or (FLOAT32 if number.is_float else INT32))
    tensors = {side.name: node("input", side.number[2], attr=side.name) for side in sides}
    output = as_value(chain(node("input", accumulator[2], attr=_SUMS), **tensors), number)
    nodes = in_order([output])
    if any(v.op == "slice" or (v.op == "concat" and len(set(v.args)) > 1) for v in nodes):
        raise InputError("an epilogue treats all lanes alike; do not index or join its values")
    steps = tuple(_Step(v.op, v.number, v.attr, tuple(map(nodes.index, v.args))) for v in nodes)
    return CustomEpilogue(_Chain(steps), _frozen(reference), number, sides)


def _frozen(function: Callable[..., Array]) -> Callable[..., Array]:
    """A copy of a function that has its own copies of the variables that it reads."""
    twin: Any = function
    if isinstance(function, FunctionType):
        # cloudpickle takes a module's own function by name, and a twin of it by value.
        twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    with suppress(pickle.PicklingError, TypeError):  # It holds something like an open file.
        twin = pickle.loads(cloudpickle.dumps(twin))
    frozen: Callable[..., Array] = twin
    return frozen
