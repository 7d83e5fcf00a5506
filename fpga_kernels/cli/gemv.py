"""The `gemv` command."""

from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import typer

from fpga_kernels.cli.options import agreed_size, with_arrays, with_options
from fpga_kernels.cli.running import KernelOptions, run_problem, tuned
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.options import MADE_UP, PATH, PER_CHANNEL, Option
from fpga_kernels.core.problem import Operands
from fpga_kernels.kernels.gemv.call import gemv_tuner
from fpga_kernels.kernels.gemv.options import GemvKeywords, gemv_problem, plan_choices
from fpga_kernels.kernels.gemv.planner import plan_gemv
from fpga_kernels.kernels.gemv.problem import matrix_sizes
from fpga_kernels.planning.plan import Plan
from fpga_kernels.runtime.calls import target_of


class Files(TypedDict, total=False):
    a: Annotated[Path, Option(PATH, "FILE.npy", "A, of M rows and N columns.")]
    x: Annotated[Path, Option(PATH, "FILE.npy", "The vector to multiply, or a row for each.")]
    y: Annotated[Path, Option(PATH, "FILE.npy", "The old y.")]
    scales: Annotated[Path, Option(PATH, "FILE.npy", "Those of an integer A.")]
    zero_points: Annotated[
        object, Option(PER_CHANNEL, "FILE.npy|N|random", "One beside each scale; by default none.")
    ]


@with_options
def gemv(
    keywords: GemvKeywords,
    files: Files,
    options: KernelOptions,
    n: Annotated[int | None, typer.Argument(metavar="N", help="The columns of A.")] = None,
    m: Annotated[int | None, typer.Argument(metavar="M", help="The rows of A.")] = None,
) -> None:
    """Compute y = alpha * A.T @ x + beta * y, and check it against NumPy."""
    target, named = target_of(options), with_arrays(files)
    given = {name: values for name, values in named.items() if isinstance(values, np.ndarray)}
    found_n, found_m = _sizes_in(given, keywords.get("transpose", True))
    if given and "y" not in given and keywords.get("beta"):
        raise InputError("--beta scales the old y; give that with --y, or leave --beta out")
    sizes = agreed_size("N", n, found_n), agreed_size("M", m, found_m)
    problem, choices = (
        gemv_problem(*sizes, given, keywords, "zero_points" in named),
        plan_choices(keywords),
    )
    if "zero_points" not in given and named.get("zero_points", MADE_UP) is not MADE_UP:
        given["zero_points"] = np.full(problem.operands["scales"].shape, named["zero_points"])
    if "y" in given and not problem.beta:
        problem.result.checked("y", given.pop("y"))
    plan = plan_gemv(problem, target, **choices)
    given = {name: problem.operands[name].checked(name, values) for name, values in given.items()}

    def make_plan() -> Plan:
        return (
            tuned(gemv_tuner(problem, target, **choices), options) if "tune" in keywords else plan
        )

    run_problem(problem, make_plan, given, options)


def _sizes_in(given: Operands, transpose: bool) -> tuple[int | None, int | None]:
    """N and M, as far as the files tell."""
    if "a" in given:
        return matrix_sizes(given["a"])
    x, y = (np.atleast_1d(given[n]).shape[-1] if n in given else None for n in "xy")
    return (y, x) if transpose else (x, y)
