"""What a kernel's command does once it has a problem: plan, run, check and report."""

from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from fpga_kernels.cli import outputs
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.memory import require_memory
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.options import INT, PATH, Option
from fpga_kernels.core.problem import Operands, Problem, whole
from fpga_kernels.core.progress import step
from fpga_kernels.core.tensors import save_tensor
from fpga_kernels.planning.plan import Plan
from fpga_kernels.reports import terminal
from fpga_kernels.reports.figures import as_json
from fpga_kernels.runtime import compiled
from fpga_kernels.runtime.calls import mode_of
from fpga_kernels.runtime.executor import COPIES
from fpga_kernels.runtime.tuning import Tuner

# The reference, its tolerance, the error and their temporaries, in float64.
_CHECK_BYTES_PER_ELEMENT = 96


class KernelOptions(outputs.RunOptions, total=False):
    seed: Annotated[
        int, Option(INT, "SEED", "Of operands that no file gives; 0 by default.", "Run")
    ]
    output: Annotated[Path, outputs.output(PATH, "FILE.npy", "Write the result.")]


def tuned(tuner: Tuner, options: KernelOptions) -> Plan:
    return tuner.preview() if "plan_only" in options else tuner.winner()


def run_problem(
    problem: Problem,
    make_plan: Callable[[], Plan],
    given: Operands,
    options: KernelOptions,
    stored: Callable[[Array], Array] = np.asarray,
    /,
    **extras: Path,
) -> None:
    """Plan, run, check and report as the options ask. Operands not `given` are made up.

    Refusals come before `make_plan`, which may take minutes to tune. `stored` gives the output as
    its file holds it. `extras` are the files for further outputs.
    """
    outputs.check_options(options, output=options.get("output"), seed=options.get("seed"), **extras)
    outputs.check_files({**options, **extras}, "output", *extras)
    if "seed" in options and problem.operands.keys() <= given.keys():
        raise InputError("--seed is for made-up operands, and all are given; leave it out")
    seed = whole("--seed", options.get("seed", 0), 0, 2**64 - 1)
    if "plan_only" not in options:
        _require_memory(problem, given)
    plan = make_plan()
    counts, notes = outputs.show_plan(plan, options)
    if "plan_only" in options:
        return
    written = _synthesize(plan, options, operands=given, seed=seed)
    mode, own = mode_of(options)
    with compiled.compile(plan, mode, **own).build() as kernel:
        result = kernel(**_completed(plan.problem, given, seed))
    if "output" in options:
        save_tensor(options["output"], stored(result.output))
    for name, path in extras.items():
        save_tensor(path, result.extras[name])
    outputs.write_report(result, [plan], options)
    notes += [("inputs", _origins(problem, given, seed)), *outputs.written_lines(written)]
    if "json" in options:
        print(as_json(result.to_dict() | counts | written))
    else:
        print(terminal.result_text(result, notes, details="details" in options))
    if not result.verify():
        outputs.fail(terminal.verdict_text(result.verify()), options)


def _synthesize(plan: Plan, options: KernelOptions, **test: Any) -> outputs.Written:
    if not outputs.synthesizes(options):
        return {}
    from fpga_kernels.runtime.export import export, synthesize

    calls = partial(export, plan, **test), partial(synthesize, plan, **test)
    return outputs.export_and_build(options, *calls)


def _require_memory(problem: Problem, given: Operands) -> None:
    arrays = [*problem.operands.values(), problem.result]
    arrays_bytes = sum(prod(each.shape) * each.number.dtype.itemsize for each in arrays)
    need_bytes = (1 + COPIES) * arrays_bytes - sum(values.nbytes for values in given.values())
    require_memory(need_bytes + _CHECK_BYTES_PER_ELEMENT * prod(problem.result.shape), "this run")


def _completed(problem: Problem, given: Operands, seed: int) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    with step("Making up the operands"):
        return {
            name: given[name] if name in given else operand.random(rng)
            for name, operand in problem.operands.items()
        }


def _origins(problem: Problem, given: Operands, seed: int) -> str:
    made_up = [name for name in problem.operands if name not in given]
    sources = [(list(given), "from files"), (made_up, f"random, seed {seed}")]
    return "; ".join(f"{', '.join(names)} {source}" for names, source in sources if names)
