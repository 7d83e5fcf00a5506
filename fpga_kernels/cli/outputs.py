"""What the commands that run kernels can write beside a result, and the checks before a run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from fpga_kernels.cli.options import Json
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import check_outputs, claim_input, claim_output
from fpga_kernels.core.options import PATH, SWITCH, TEXT, Option, declared, flag, picked
from fpga_kernels.planning.plan import Plan
from fpga_kernels.reports.figures import as_json, plan_figures
from fpga_kernels.reports.terminal import Line, labelled, plan_lines
from fpga_kernels.runtime import modes, sdfgs
from fpga_kernels.runtime.calls import CallOptions, mode_of
from fpga_kernels.synthesis.counts import require_within
from fpga_kernels.synthesis.settings import SettingKeywords

Written = dict[str, list[str]]
"""The paths that were written, under a label for each kind."""

output, _synthesis = partial(Option, panel="Output"), partial(Option, panel="Synthesis")


class SynthesisOptions(SettingKeywords, total=False):
    export: Annotated[Path, _synthesis(PATH, "DIR", "Write a stand-alone project.")]
    build: Annotated[str, _synthesis(TEXT, "GOAL", "synth, vendor-hw-emu or bitstream.")]
    products: Annotated[Path, _synthesis(PATH, "DIR", "For what is built; bitstreams by default.")]


class RunOptions(CallOptions, SynthesisOptions, total=False):
    """The options of every command that runs kernels."""

    plan_only: Annotated[bool, Option(SWITCH, None, "Print the predictions; build nothing.", "Run")]
    save_sdfg: Annotated[Path, output(PATH, "FILE", "Write the SDFG, for stock DaCe.")]
    verilog: Annotated[Path, output(PATH, "FILE.v", "Write our RTL, as an AXI core.")]
    resources: Annotated[bool, output(SWITCH, help="Count our RTL's cells with Yosys.")]
    report: Annotated[Path, output(PATH, "FILE.html", "Write a page with plots.")]
    details: Annotated[
        bool, output(SWITCH, help="hw-emu: list each element's cycles, and each FIFO.")
    ]
    json: Json


def check_options(options: RunOptions, **of_a_run: object) -> None:
    """Refuse an option that would go unused, and claim the files that the options name.

    `of_a_run` are the command's own options that need a run.
    """
    if bitstream := cast(Path | None, options.get("bitstream")):
        _claim_bitstream(bitstream)
    of_the_mode = modes.checked_options(*mode_of(options), flag)
    synthesis = [declared(SynthesisOptions)[n].flag for n in picked(SynthesisOptions, options)]
    if "details" in options and options.get("mode") != "hw-emu":
        raise InputError("--details lists what hardware emulation counts; use --mode hw-emu")
    if "products" in options and "build" not in options:
        raise InputError("--products needs --build; give both, or neither")
    if synthesis and not synthesizes(options):
        raise InputError(f"{synthesis[0]} needs --export or --build; give one")
    for folder in filter(None, (options.get("export"), options.get("products"))):
        claim_output(folder, "--export or --products")
    needing = [flag(name) for name, value in (of_the_mode | of_a_run).items() if value is not None]
    needing += ["--details"] if "details" in options else []
    if "plan_only" in options and (idle := needing + synthesis[::-1]):
        raise InputError(f"{idle[0]} needs a run, and --plan-only makes none; drop one")
    check_files(options, "save_sdfg", "verilog", "report", "vcd")


def check_files(options: Mapping[str, Any], *names: str) -> None:
    """Check and claim the files that the named options would write."""
    check_outputs({flag(name): options.get(name) for name in names})


def _claim_bitstream(bitstream: Path) -> None:
    if bitstream.is_dir():
        for pattern in ("*.xclbin", "*.aocx", "*.xclbin.json", "*.aocx.json"):
            for path in bitstream.glob(pattern):
                claim_input(path, "--bitstream", updated_by="--products")
    elif bitstream.exists():
        claim_input(bitstream, "--bitstream")
        claim_input(f"{bitstream}.json", "the manifest of --bitstream")


def synthesizes(options: RunOptions) -> bool:
    return "export" in options or "build" in options


def export_and_build(
    options: RunOptions, export: Callable[..., object], synthesize: Callable[..., list[Path]]
) -> Written:
    """Carry out --export and --build, through a plan's or a model's own functions."""
    settings, folder = picked(SettingKeywords, options), options.get("export")
    written = {"exported": [str(folder)]} if folder else {}
    if "build" in options:
        settings |= {"products": options["products"]} if "products" in options else {}
        built = synthesize(options["build"], directory=folder, **settings)
        return written | {"products": list(map(str, built))}
    export(folder, **settings)
    return written


def show_plan(plan: Plan, options: RunOptions) -> tuple[dict[str, Any], list[Line]]:
    """Do all that needs no run. Gives Yosys's counts, if asked for: as figures, and as lines."""
    write_builds([plan], options)
    cells, notes = count_cells([plan], options)
    counts = {"resources": cells[0]} if cells else {}
    if "plan_only" in options:
        write_report(plan, [plan], options)
        if "json" in options:
            print(as_json(plan_figures(plan) | counts))
        else:
            print(labelled(plan_lines(plan) + notes))
    check_cells([plan], cells)
    return counts, notes


def write_builds(plans: Sequence[Plan], options: RunOptions) -> Written:
    """Write each plan's SDFG and Verilog, if asked. The second plan's file is FILE.2.suffix."""
    written: Written = {}
    for plan, path in _numbered(plans, options.get("save_sdfg"), "--save-sdfg"):
        sdfgs.save_sdfg(sdfgs.build_sdfg(plan), path)
        written.setdefault("sdfgs", []).append(str(path))
    for plan, path in _numbered(plans, options.get("verilog"), "--verilog"):
        from fpga_kernels.runtime.rtl import save_verilog

        save_verilog(plan, path)
        written.setdefault("verilog", []).append(str(path))
    return written


def _numbered(plans: Sequence[Plan], path: Path | None, role: str) -> list[tuple[Plan, Path]]:
    if path is None:
        return []
    if not plans:
        raise InputError(f"no node runs on the FPGA, so there is nothing to write to {path}")
    files = [path, *(path.with_stem(f"{path.stem}.{n}") for n in range(2, len(plans) + 1))]
    for file in files:
        claim_output(file, role)
    return list(zip(plans, files, strict=True))


def count_cells(plans: Sequence[Plan], options: RunOptions) -> tuple[list[Any], list[Line]]:
    """Yosys's counts for each plan, if they are asked for: as figures, and as lines of text."""
    figures, lines = [], []
    for plan in plans if "resources" in options else ():
        from fpga_kernels.runtime.rtl import count_resources

        report = count_resources(plan)
        counts = {name: getattr(report, name) for name in ("dsp", "lut", "ff", "bram", "uram")}
        text = ", ".join(f"{n:,} {name.upper()}" for name, n in counts.items() if n is not None)
        figures.append(counts)
        lines.append(("counted", f"{text}, by {report.tool} for {report.part}"))
    return figures, lines


def check_cells(plans: Sequence[Plan], cells: Sequence[Any]) -> None:
    """Fail if one of the figures of `count_cells` exceeds its plan's device."""
    for plan, counted in zip(plans, cells, strict=False):
        require_within(plan.target.device, counted)


def write_report(subject: Any, plans: Sequence[Plan], options: RunOptions) -> None:
    """Write the HTML page of a plan or a result, if asked. Cell counts are the first plan's."""
    if "report" in options:
        from fpga_kernels.runtime import pages, rtl

        counts = rtl.count_resources(plans[0]) if plans and "resources" in options else None
        pages.save_report(subject, options["report"], synthesis=counts)


def written_lines(written: Written) -> list[Line]:
    return [(label, ", ".join(paths)) for label, paths in written.items()]


def fail(verdict: str, options: RunOptions) -> None:
    """End a command whose result is wrong. Only the JSON has not yet said so in words."""
    if "json" in options:
        typer.echo(verdict, err=True)
    raise typer.Exit(1)
