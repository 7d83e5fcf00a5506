"""Many matrices that stay on the device, behind one build: the weights of a language model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT16, FLOAT32, INT8, Array
from fpga_kernels.core.options import INT, TEXT, Option, checked
from fpga_kernels.core.padding import padded
from fpga_kernels.core.problem import Operands, as_array
from fpga_kernels.core.signature import Bytes
from fpga_kernels.core.units import parse_number
from fpga_kernels.kernels.gemv.blocks import QuantizedMatrix
from fpga_kernels.kernels.gemv.options import WidthKeywords, plan_choices
from fpga_kernels.kernels.gemv.packed import layout
from fpga_kernels.kernels.gemv.packed.design import block_of
from fpga_kernels.kernels.gemv.packed.plan import PackedPlan, vector_bytes
from fpga_kernels.kernels.gemv.packed.planner import plan_packed
from fpga_kernels.kernels.gemv.problem import Gemv, matrix_sizes
from fpga_kernels.planning.plan import Plan
from fpga_kernels.planning.resident import Resident, Segment, Step, Stored
from fpga_kernels.planning.traffic import in_turn
from fpga_kernels.reports.result import Result
from fpga_kernels.runtime.calls import CallOptions, mode_of, target_of
from fpga_kernels.runtime.compiled import checked_operands
from fpga_kernels.runtime.resident import CompiledResident

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class MatricesKeywords(WidthKeywords, CallOptions, total=False):
    dtype: Annotated[
        object, Option(TEXT, "NAME", "Of x, y and the scales; by default the scales'.")
    ]
    batch: Annotated[int, Option(INT, "COUNT", "The vectors that share a pass; 1 by default.")]


class Matrices:
    """Plans of one design, with weights that have been checked, by name."""

    def __init__(self, given: Mapping[Any, tuple[PackedPlan, Operands]]) -> None:
        self.plans = {name: plan for name, (plan, _) in given.items()}
        self.weights = {name: weights for name, (_, weights) in given.items()}
        self._segments: dict[Hashable, Segment] = {}
        buffers: dict[str, int] = {}
        constants: dict[str, Callable[[], Bytes]] = {}
        for at, (name, (plan, weights)) in enumerate(given.items()):
            design = plan.design
            stripes = {port: f"{port} of matrix {at}" for port in design.a_banks}
            constants |= {stripes[port]: partial(plan.packed, port, weights) for port in stripes}
            stripe_bytes = design.sizes(plan.problem).beats * design.beat.bytes
            buffers |= dict.fromkeys(stripes.values(), stripe_bytes)
            self._segments[name] = _segment(str(name), plan, stripes)
            x_bytes, y_bytes = vector_bytes(plan.problem, design)
            for port, size_bytes in {"x": x_bytes, "y_old": y_bytes, "y": y_bytes}.items():
                buffers[port] = max(buffers.get(port, 0), size_bytes)
        segments = tuple(self._segments.values())
        self.resident = Resident(design, buffers, constants, segments, is_chained=False)

    def run(self, build: CompiledResident, name: Hashable, vectors: Operands) -> Result:
        """One launch, on an `x` and perhaps a `y`, with as many rows as the plan's batch."""
        run = build.run(self.resident, self._segments[name], vectors)
        operands, built = {**self.weights[name], **vectors}, (build.build_id, build.build_seconds)
        ran = run.measurements[0], self.plans[name], build.mode, 1
        return Result(run.outputs["result"], *ran, *built, operands)


def _segment(label: str, plan: PackedPlan, stripes: Mapping[str, str]) -> Segment:
    problem, design = plan.problem, plan.design
    x_bytes, y_bytes = vector_bytes(problem, design)

    def stored(tensor: str, port: str, size_bytes: int) -> Stored:
        operand = problem.operands.get(tensor, problem.result)

        def places() -> Array:
            counted = 1 + np.arange(np.prod(operand.shape)).reshape(operand.shape)
            if port == "x":
                words = layout.x_words(design, block_of(problem), counted).reshape(-1, design.depth)
            else:
                words = layout.y_words(design, design.sizes(problem), (), counted)
            words = words.reshape(len(words), -1)
            lanes = size_bytes // operand.number.dtype.itemsize // len(words)
            return np.argsort(padded(words, lanes), axis=None)[-counted.size :].reshape(
                operand.shape
            )

        return Stored(tensor, port, operand.number, size_bytes, places)

    inputs = [stored("x", "x", x_bytes), *[stored("y", "y_old", y_bytes)] * bool(problem.beta)]
    step = Step(label, plan.launch.scalars, {**stripes, "x": "x", "y_old": "y_old", "y": "y"})
    return Segment(tuple(inputs), (step,), (stored("result", "y", y_bytes),))


class CompiledMatrices:
    """`matrices(name, x)` is `x @ matrix.T`. Threads may share it; their calls take turns."""

    def __init__(self, matrices: Matrices, mode: str, options: Mapping[str, object]) -> None:
        self._matrices, self.plans = matrices, matrices.plans
        plan = next(iter(self.plans.values()))
        self._build = CompiledResident(plan.design, plan.target, mode, options)

    def __call__(self, name: str, x: ArrayLike) -> Array:
        """For any number of vectors along the last axis. Each batch of them is one launch."""
        values, problem = as_array("x", x), self._plan(name).problem
        if values.shape[-1:] != (problem.terms,):
            raise InputError(f"x has shape {values.shape}, and {name} has {problem.terms} columns")
        rows, batch = values.reshape(-1, problem.terms), problem.vectors
        y = np.empty((len(rows), problem.sums), problem.result.number.dtype)
        for first in range(0, len(rows), batch):
            some = rows[first : first + batch]
            y[first : first + batch] = self.run(name, padded(some, batch, 0)).output[: len(some)]
        return y.reshape(*values.shape[:-1], problem.sums)

    def run(self, name: str, x: ArrayLike) -> Result:
        """One launch, on a whole batch. The result has its `measurement`, and `verify()`."""
        vectors = self._plan(name).problem.operands["x"].checked("x", np.atleast_2d(x))
        return self._matrices.run(self._build, name, {"x": vectors})

    @property
    def predicted_seconds(self) -> float:
        """Of a launch for each matrix and the gaps between, without the transfers of x and y."""
        costs = {plan: plan.cost for plan in set(self.plans.values())}
        target = next(iter(costs)).target
        cycles = in_turn([costs[plan].predicted_cycles for plan in self.plans.values()], target)
        return cycles / target.device.clock_mhz / 1e6

    def close(self) -> None:
        """Free the process and the device's memory. A later call sends the weights again."""
        self._build.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _plan(self, name: str) -> PackedPlan:
        if name not in self.plans:
            first = next(iter(self.plans))
            raise InputError(f"there is no matrix {name!r}; name one such as {first!r}")
        return self.plans[name]


def compile_matrices(
    matrices: Mapping[str, QuantizedMatrix | ArrayLike], **keywords: Unpack[MatricesKeywords]
) -> CompiledMatrices:
    """One build for all. They are packed and sent at the first call, so leave them unchanged."""
    asked = checked(MatricesKeywords, keywords, "resident matrices")
    if not isinstance(matrices, Mapping) or not matrices:
        raise InputError("give a dict of matrices by name, with at least one")
    stated = [_stated(name, matrix, asked) for name, matrix in matrices.items()]
    plans = plan_packed([problem for problem, _ in stated], target_of(asked), **plan_choices(asked))
    weights = (weights for _, weights in stated)
    given = dict(zip(matrices, zip(plans, weights, strict=True), strict=True))
    return CompiledMatrices(Matrices(given), *mode_of(asked))


def _stated(name: str, matrix: Any, asked: Mapping[str, Any]) -> tuple[Gemv, Operands]:
    try:
        is_quantized = isinstance(matrix, QuantizedMatrix)
        given = matrix.operands if is_quantized else {"a": as_array("it", matrix)}
        kind = given.get("scales", given["a"]).dtype
        number = FLOAT16 if kind == np.float16 else FLOAT32 if kind.kind == "f" else INT8
        problem = Gemv(
            *matrix_sizes(given["a"]),
            parse_number(asked.get("dtype", number)),
            transpose=False,
            beta=0.0,
            a_number=parse_number(matrix.dtype) if is_quantized else number,
            batch=asked.get("batch", 1),
        )
        if is_quantized:
            problem = replace(problem, block=matrix.block, has_zero_points="zero_points" in given)
        if problem.weights != given.keys():
            raise InputError("an integer matrix has scales only beside floats; see fk.quantize")
        return problem, {n: problem.operands[n].checked(n, values) for n, values in given.items()}
    except InputError as error:
        raise InputError(f"matrix {name!r}: {error}") from None


def pack_gemv(plan: Plan, a: ArrayLike, **others: ArrayLike) -> dict[str, Bytes]:
    """The bytes of each port of A, for a host of your own. `others` are scales and zero_points."""
    if not isinstance(plan, PackedPlan):
        raise InputError("only a quantized, float16 or batched GEMV packs its A; plan one of those")
    if missing := plan.problem.weights - {"a", *others}:
        raise InputError(f"this plan's A has {min(missing)}; give those too")
    plan, given = plan.adapted({"a": a, **others})
    weights = checked_operands(plan, given, complete=False)
    return {port: plan.packed(port, weights) for port in plan.design.a_banks}
