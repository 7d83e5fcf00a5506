"""The `sdfg` command."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from fpga_kernels.cli import outputs
from fpga_kernels.cli.folders import output_files, save_outputs
from fpga_kernels.cli.options import by_name, with_options
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import claim_input
from fpga_kernels.core.options import INT, PATH, SWITCH, TEXTS, Option, numbers
from fpga_kernels.core.problem import whole
from fpga_kernels.core.tensors import load_tensor
from fpga_kernels.reports import terminal
from fpga_kernels.reports.figures import as_json, target_figures
from fpga_kernels.reports.result import JudgedResult, verdict_figures
from fpga_kernels.runtime import modes, references, sdfgs
from fpga_kernels.runtime.calls import mode_of, target_of
from fpga_kernels.runtime.compiled import CompiledSdfg
from fpga_kernels.runtime.own import OwnForm
from fpga_kernels.runtime.subjects import Subject

_OF_THE_DATAFLOW_FORM = ("dataflow", "plan_only", "verilog", "resources", "report")


class SdfgOptions(outputs.RunOptions, total=False):
    symbol: Annotated[list[str], Option(TEXTS, "NAME=VALUE", "A symbol or a scalar; repeatable.")]
    input: Annotated[list[str], Option(TEXTS, "NAME=FILE.npy", "An array; repeatable.")]
    dataflow: Annotated[
        bool, Option(SWITCH, help="Use the form that hw-emu counts, in any mode and export.")
    ]
    seed: Annotated[int, Option(INT, "SEED", "Of what no option gives; 0 by default.", "Run")]
    output: Annotated[Path, outputs.output(PATH, "DIR", "Write each result as NAME.npy.")]


@with_options
def sdfg(
    options: SdfgOptions,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A saved SDFG, or FILE.py with a @dace.program.")
    ],
) -> None:
    """Run a DaCe program on the FPGA, and check it against the program before its transformation.

    If FILE.py has several programs, give FILE.py:NAME.
    """
    from fpga_kernels.frontend.loading import file_and_name

    claim_input(file_and_name(file)[0], "FILE")
    outputs.check_options(options, output=options.get("output"), seed=options.get("seed"))
    target, (mode, own), given = target_of(options), mode_of(options), _given(options)
    seed = whole("--seed", options.get("seed", 0), 0, 2**64 - 1)
    is_rtl = mode == "hw-emu" or target.device.family == "ecp5"
    is_regular = is_rtl or any(name in options for name in _OF_THE_DATAFLOW_FORM)
    subject = Subject(file, target, is_regular)
    form = subject.form(given := subject.named((), given))
    plan = form.plan(given) if is_regular or isinstance(form, OwnForm) else None
    counts, notes = outputs.show_plan(plan, options) if plan else ({}, [])
    if "plan_only" in options:
        return
    before = form.made_up(given, seed)
    if "save_sdfg" in options and not plan:
        sdfgs.save_sdfg(sdfgs.design_sdfg(form.design(given)), options["save_sdfg"])
    arguments = form.made_up(before, seed)
    with CompiledSdfg(subject, mode, modes.checked_options(mode, own)) as kernel:
        returned = kernel(**arguments)
        build_id, measured = kernel.build_id, kernel.measurement
    assert measured
    results = references.outputs_of(form.written, arguments, returned)
    verdict = references.verdict_on(subject, before, results)
    written = _save(results, options["output"]) if "output" in options else {}
    if verdict and outputs.synthesizes(options):
        from fpga_kernels.runtime.export import export, synthesize

        test: dict[str, Any] = {"arguments": before}
        calls = partial(export, subject, **test), partial(synthesize, subject, **test)
        written |= outputs.export_and_build(options, *calls)
    made_up = [name for name in before if name not in given and not isinstance(before[name], int)]
    notes += [("inputs", f"{', '.join(made_up)} random, seed {seed}")] if made_up else []
    notes += outputs.written_lines(written)
    name, seconds = form.design(given).name, kernel.build_seconds
    if plan:
        ran = measured, plan, mode, 1, build_id, seconds, before
        result = JudgedResult(next(iter(results.values()), np.empty(0)), *ran, verdict=verdict)
        outputs.write_report(result, [plan], options)
        figures = result.to_dict() | counts
        text = terminal.result_text(result, notes, details="details" in options)
    else:
        figures = {**verdict_figures(verdict), "sdfg": name, **target_figures(target), "mode": mode}
        figures |= {
            "build_id": build_id,
            "build_seconds": seconds,
            "run_seconds": measured.run_seconds,
        }
        lines = [("kernel", name), ("target", f"{target.device.name}, {target.vendor} source")]
        lines += [
            ("form", form.description),
            *notes,
            (mode, terminal.times_text(seconds, measured)),
        ]
        text = terminal.labelled([*lines, ("verdict", terminal.verdict_text(verdict))])
    figures |= {"form": form.description, "reference": verdict.reference or None}
    print(as_json(figures | written) if "json" in options else text)
    if not verdict:
        outputs.fail(terminal.verdict_text(verdict), options)


def _save(results: dict[str, Any], folder: Path) -> outputs.Written:
    files = output_files(results, folder)
    save_outputs(results, files)
    return {"outputs": list(map(str, files.values()))}


def _given(options: SdfgOptions) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, text in by_name("--symbol", "VALUE", options.get("symbol")).items():
        try:
            given[name] = numbers(text)
        except ValueError:
            raise InputError(f"--symbol {name} is {text!r}; give a number") from None
    for name, path in by_name("--input", "FILE.npy", options.get("input")).items():
        if name in given:
            raise InputError(f"--symbol and --input both give {name!r}; give it once")
        claim_input(path, f"--input {name}")
        given[name] = load_tensor(path)
    return given
