"""GEMV in one call."""

from __future__ import annotations

from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.options import checked
from fpga_kernels.core.problem import as_array
from fpga_kernels.kernels.gemv.options import GemvKeywords, gemv_problem, plan_choices
from fpga_kernels.kernels.gemv.planner import plan_gemv
from fpga_kernels.kernels.gemv.problem import Gemv, matrix_sizes
from fpga_kernels.kernels.gemv.search import gemv_candidates
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Plan
from fpga_kernels.runtime.calls import CallOptions, call
from fpga_kernels.runtime.tuning import Tuner

if TYPE_CHECKING:
    from typing_extensions import Unpack


class GemvCallKeywords(GemvKeywords, CallOptions):
    """The keywords of `gemv`. docs/gemv.md explains each."""


def gemv(
    a: ArrayLike,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    scales: ArrayLike | None = None,
    zero_points: ArrayLike | None = None,
    **keywords: Unpack[GemvCallKeywords],
) -> Array:
    """`alpha * a.T @ x + beta * y` as a new array; without `transpose`, `a` in place of `a.T`.

    It computes in `dtype`: by default float32 if the operands are, and otherwise float64. No `y`
    is a `y` of zeros. `alpha` and `beta` are 1 by default. An x of several rows is a batch. An
    integer `a_dtype` beside floats takes `scales`, and perhaps `zero_points`.
    """
    asked = checked(GemvCallKeywords, keywords, "a GEMV")
    optional = {"y": y, "scales": scales, "zero_points": zero_points}
    given = {"a": a, "x": x} | {name: each for name, each in optional.items() if each is not None}
    operands = {name: as_array(name, values) for name, values in given.items()}
    problem = gemv_problem(*matrix_sizes(operands["a"]), operands, asked)
    choices = plan_choices(asked)

    def make_plan(target: Target) -> Plan:
        if asked.get("tune"):
            return gemv_tuner(problem, target, **choices).winner()
        return plan_gemv(problem, target, **choices)

    output: Array = call(make_plan, operands, asked)
    return output


def gemv_tuner(problem: Gemv, target: Target, **choices: Any) -> Tuner:
    """The GEMV plans for the tuner to measure. `choices` are `plan_gemv`'s keywords."""
    if unknown := choices.keys() - signature(plan_gemv).parameters.keys():
        raise InputError(f"a GEMV's plan has no option {', '.join(sorted(unknown))}")
    # However they are spelled, choices that give the same plan share a winner.
    fixed = plan_gemv(problem, target, **choices).design, choices.get("lanes") is not None
    return Tuner(problem, target, fixed, partial(gemv_candidates, problem, target, **choices))
