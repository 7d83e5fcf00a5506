"""An SDFG within our subset that has no planner: its one launch, and what that costs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from fpga_kernels.core.bindings import check_scalars
from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.expressions import value_of
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Expected, Operand, Operands, Outputs, as_array, holds, whole
from fpga_kernels.core.signature import Scalars
from fpga_kernels.dataflow.program import Argument, Offchip, Program
from fpga_kernels.planning import fit, resources, timing
from fpga_kernels.planning.cost import cost_of
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.devices import target as default_target
from fpga_kernels.planning.plan import Buffer, Cost, Design, Launch, Layout, Plan, Region


class Invocation(NamedTuple):
    """A call, ready to run. `finish` then gives what it returns."""

    launch: Launch
    tensors: dict[str, Array]
    finish: Callable[[], Any]


@dataclass(frozen=True)
class OwnProblem:
    """What can be said of a problem from its kernel alone."""

    operands: Mapping[str, Operand] = field(hash=False)
    result: Operand
    macs: int
    floor_bytes: int
    weights: frozenset[str] = frozenset()

    def reference(self, operands: Operands) -> Expected:
        raise InputError("only its author knows what an SDFG should give")


@dataclass(frozen=True)
class OwnPlan(Plan):
    """The roofline is the work of the busiest element, or the time that the traffic takes."""

    launch: Launch

    @property
    def designs(self) -> Sequence[Design]:
        return (self.launch.design,)

    @cached_property
    def cost(self) -> Cost:
        program, scalars = self.launch.design.program, self.launch.scalars
        banks = len({array.bank for array in program.offchip}) or 1
        moving = timing.moved_bytes(program, scalars) / banks / self.target.bandwidth_bytes
        roofline = max(moving, timing.busiest_cycles(program, scalars))
        return cost_of([(self.launch, 1)], self.target, roofline, resources.products(program))

    def lines(self) -> dict[str, str]:
        return {}

    def tensors(self, operands: Operands) -> dict[str, Array]:
        return dict(operands)

    def launches(self) -> Iterator[Launch]:
        yield self.launch

    def outputs(self, tensors: Operands) -> Outputs:
        return Outputs(tensors[next(iter(self.launch.outputs))])


@dataclass(frozen=True)
class OwnForm:
    """How a call's arguments reach such an SDFG."""

    kernel: Design
    target: Target
    description: str = "as it was given"

    @property
    def written(self) -> list[str]:
        """The names of the arguments that a call changes."""
        arrays = (array for array in self._arrays if array.writes)
        return [each.name for each in map(self._argument, arrays) if not each.shape]

    def named(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        if args:
            raise InputError(f"{self.kernel.name} takes its arguments by name; name each")
        return dict(keywords)

    def design(self, _given: Mapping[str, Any]) -> Design:
        return self.kernel

    def plan(self, given: Mapping[str, Any]) -> Plan:
        """It needs only the symbols."""
        program = self.kernel.program
        scalars = self._scalars({**dict.fromkeys(self._floats, 0.0), **given})
        operands = {array.tensor: self._operand(array, scalars) for array in self._arrays}
        sizes = {
            (self._argument(a).name, a.writes): value_of(a.words, scalars)
            * program.tensors[a.tensor].bytes
            for a in self._arrays
        }
        results = [operands.pop(array.tensor) for array in self._arrays if array.writes]
        result = results[0] if results else next(iter(operands.values()))
        macs, floor_bytes = timing.products_made(program, scalars), max(1, sum(sizes.values()))
        problem = OwnProblem(operands, result, macs, floor_bytes)
        launch = Launch(self.kernel, scalars, {}, {})
        return OwnPlan(problem, self.target, launch, notes={"form": self.description})

    def made_up(self, given: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """A call's arguments, with random values for those left out, and outputs of their own."""
        rng = np.random.default_rng(seed)
        arguments = {name: rng.uniform(0.5, 2) for name in self._floats} | dict(given)
        scalars = self._scalars(arguments)
        for array in (each for each in self._arrays if not self._argument(each).shape):
            name, operand = self._argument(array).name, self._operand(array, scalars)
            if name not in arguments:
                arguments[name] = operand.random(rng)
            elif array.writes:
                arguments[name] = np.array(arguments[name])
        return arguments

    def launch(self, given: Mapping[str, Any]) -> Invocation:
        """Outputs are not copies."""
        scalars, tensors, returned = self._scalars(given), {}, dict[str, Array]()
        if missing := [
            a.name for a in map(self._argument, self._arrays) if not (a.shape or a.name in given)
        ]:
            raise InputError(f"{self.kernel.name} also needs {', '.join(dict.fromkeys(missing))}")
        for array in self._arrays:
            argument, operand = self._argument(array), self._operand(array, scalars)
            values = given.get(argument.name)
            if argument.shape:
                fresh = np.zeros(argument.shape, operand.number.dtype) if values is None else values
                values = returned.setdefault(argument.name, fresh)
            tensors[array.tensor] = self._checked(array, values, operand)
        ports = [(array.tensor, array.writes, array.updates) for array in self._arrays]
        launch = plain_launch(self.kernel, scalars, tensors, ports)
        return Invocation(launch, tensors, lambda: results_of(returned))

    @property
    def _arrays(self) -> list[Offchip]:
        """One for each tensor."""
        return [*{array.tensor: array for array in self.kernel.program.offchip}.values()]

    @property
    def _floats(self) -> list[str]:
        return [
            each.name for each in self.kernel.program.signature.scalars if each.dtype != "int32"
        ]

    def _argument(self, array: Offchip) -> Argument:
        return self.kernel.program.arguments.get(array.tensor, Argument(array.tensor))

    def _operand(self, array: Offchip, scalars: Scalars) -> Operand:
        word = self.kernel.words[array.tensor]
        return Operand((max(0, int(value_of(array.words, scalars))), word.lanes), word.number)

    def _checked(self, array: Offchip, given: Any, operand: Operand) -> Array:
        (name, _, is_raw), dtype = self._argument(array), operand.number.dtype
        values, size = as_array(name, given), operand.shape[0] * operand.shape[1]
        is_packed = is_raw and dtype.kind == "u" and values.nbytes == size * dtype.itemsize
        if is_packed and values.flags.c_contiguous and values.dtype.kind in "fiu":
            values = values.reshape(-1).view(dtype)
        if values.size != size:
            word = self.kernel.words[array.tensor]
            raise InputError(
                f"{name} has {values.size:,} values, and {self.kernel.name} takes {size:,}, which "
                f"is {array.words} words of {word}; correct the array or the symbols"
            )
        if not array.writes:
            return Operand(values.shape, operand.number).checked(name, values)
        if not (isinstance(given, np.ndarray) and values.dtype == dtype and values.flags.writeable):
            raise InputError(
                f"{name} is written in place; give a writable array of {operand.number}"
            )
        return values

    def _scalars(self, given: Mapping[str, Any]) -> dict[str, int | float]:
        program: Program = self.kernel.program
        types = {scalar.name: scalar.dtype for scalar in program.signature.scalars}
        arrays = dict.fromkeys(self._argument(array).name for array in self._arrays)
        scalars: dict[str, int | float] = {}
        for name, value in ((name, given[name]) for name in given if name not in arrays):
            if name in types:
                if types[name] != "int32" and not holds(value, "fiu"):
                    raise InputError(f"{name} must be one number, not {value!r:.60}")
                is_whole = types[name] == "int32"
                scalars[name] = whole(name, value, -(2**31)) if is_whole else float(value)
            elif name not in program.constants:
                takes = ", ".join([*arrays, *types])
                raise InputError(
                    f"{program.name} takes {takes}, and no symbol {name}; leave it out"
                )
            elif not np.array_equal(value, program.constants[name]):
                raise InputError(
                    f"{program.name} is specialized for {name} = {program.constants[name]}"
                )
        check_scalars(program.signature, scalars)
        return scalars


def plain_launch(
    design: Design, scalars: Scalars, tensors: Operands, ports: Sequence[tuple[str, bool, bool]]
) -> Launch:
    """On arrays that lie on the device in their own order. A port is (tensor, writes, updates)."""
    buffers = {
        name: Buffer(Region(name), Layout(_as_stored, (values.shape,), _as_stored))
        for name, values in tensors.items()
    }
    inputs = {name: buffers[name] for name, writes, updates in ports if updates or not writes}
    return Launch(
        design, scalars, inputs, {name: buffers[name] for name, writes, _ in ports if writes}
    )


def results_of(returned: Mapping[str, Array]) -> Any:
    """As DaCe gives them: nothing, the array __return, or a tuple of __return_0 and so on."""
    results = tuple(returned[name] for name in sorted(returned, key=lambda n: (len(n), n)))
    return returned.get("__return", results or None)


def take_target(options: dict[str, Any]) -> Target:
    """The target that some of these options name. Those are taken out."""
    names = signature(default_target).parameters
    return default_target(**{name: options.pop(name, None) for name in names})


def require_fit(design: Design, target: Target) -> None:
    if over := fit.excess([design.program], target.device):
        cause = fit.refusal("the design", over, target.device)
        raise FitError(f"{cause}; make it smaller, or choose a larger device")


def _as_stored(shape: tuple[int, ...], values: Array) -> Array:
    return values.reshape(shape)
