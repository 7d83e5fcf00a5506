"""The GEMV's options, and the problem and the plan's constraints that they state."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT16, FLOAT32, Number
from fpga_kernels.core.options import FLOAT, INT, SWITCH, TEXT, Option, with_defaults
from fpga_kernels.core.problem import Operands
from fpga_kernels.core.units import parse_number
from fpga_kernels.kernels.gemv.problem import Gemv, number_for
from fpga_kernels.runtime.calls import Tune


class WidthKeywords(TypedDict, total=False):
    lanes: Annotated[
        int | None, Option(INT, "COUNT", "Values of A per cycle and bank; by default a bus word.")
    ]
    banks: Annotated[
        int | None, Option(INT, "COUNT", "The banks that A is striped over; 1 with --lanes.")
    ]
    onchip: Annotated[
        int | str | None, Option(TEXT, "SIZE", "The budget for buffers and FIFOs, such as 416KiB.")
    ]


class GemvKeywords(WidthKeywords, total=False):
    specialize: Annotated[bool, Option(SWITCH, help="Fix all sizes in the build.")]
    dtype: Annotated[
        object, Option(TEXT, "NAME", "Of x, y and the scales: float64, float32, float16 or int8.")
    ]
    a_dtype: Annotated[object, Option(TEXT, "NAME", "Of A: --dtype, float16, int8 or int4.")]
    block: Annotated[
        int | None, Option(INT, "COUNT", "The terms that share a scale; by default all of a sum.")
    ]
    batch: Annotated[int | None, Option(INT, "COUNT", "Up to 8 vectors, for one pass over A.")]
    transpose: Annotated[
        bool, Option(SWITCH, help="Multiply by the transpose of A, or by A.", default=True)
    ]
    alpha: Annotated[float, Option(FLOAT, "FLOAT", "The factor of the product.", default=1.0)]
    beta: Annotated[
        float, Option(FLOAT, "FLOAT", "The factor of the old y: 1, or 0 with files but no --y.")
    ]
    tune: Tune


def gemv_problem(
    n: int, m: int, given: Operands, keywords: Mapping[str, Any], has_zero_points: bool = False
) -> Gemv:
    """The GEMV that the keywords state. Given operands without a y leave the old y out."""
    asked = with_defaults(GemvKeywords, keywords)
    a_number = None if asked["a_dtype"] is None else parse_number(asked["a_dtype"])
    number = _number(given, a_number) if asked["dtype"] is None else parse_number(asked["dtype"])
    beta = 0.0 if given and "y" not in given else keywords.get("beta", 1.0)
    rows = next((len(given[name]) for name in "xy" if np.ndim(given.get(name, 0)) == 2), None)
    problem = Gemv(
        *(n, m, number, bool(asked["transpose"]), asked["alpha"], beta, a_number),
        block=asked["block"],
        has_zero_points=has_zero_points or "zero_points" in given,
        batch=keywords.get("batch", rows),
    )
    if "scales" in given and not problem.is_scaled:
        raise InputError(
            "only an integer A beside a float x has scales; give --a-dtype int4 or int8"
        )
    return problem


def _number(given: Operands, a_number: Number | None) -> Number:
    """Beside a narrow A, that of the vectors: float16 if they all are, and otherwise float32."""
    if a_number is None or a_number.bits == 64:
        return a_number or number_for(given.values())
    types = {given[name].dtype for name in "xy" if name in given}
    return FLOAT16 if types == {FLOAT16.dtype} and a_number != FLOAT32 else FLOAT32


def plan_choices(keywords: Mapping[str, object]) -> dict[str, Any]:
    """The keywords for `plan_gemv`."""
    asked = with_defaults(GemvKeywords, keywords)
    choices = {"lanes": asked["lanes"], "banks": asked["banks"], "onchip_bytes": asked["onchip"]}
    return choices | {"specialize": bool(asked["specialize"])}
