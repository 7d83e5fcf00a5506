"""The `onnx` command. Only running it loads the onnx package."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from fpga_kernels.cli import outputs
from fpga_kernels.cli.folders import output_files, save_outputs
from fpga_kernels.cli.options import by_name, load_input, with_options
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.options import INT, PATH, SWITCH, TEXTS, Option, flag
from fpga_kernels.kernels.conv.options import NetworkKeywords
from fpga_kernels.reports.figures import as_json
from fpga_kernels.reports.model import ModelResult
from fpga_kernels.reports.model_tables import infer_lines, model_text, model_verdict, shape_text
from fpga_kernels.reports.terminal import Line
from fpga_kernels.runtime.calls import mode_of, target_of

_OF_ONE_LAYER = "is for one layer, and a model has many; run that layer with the conv command"
Shape = Annotated[
    list[str], Option(TEXTS, "NAME=1,3,224,224", "The shape of a model's input that has no file.")
]


class OnnxOptions(outputs.RunOptions, total=False):
    input: Annotated[list[str], Option(TEXTS, "NAME=FILE.npy", "An input; give one for each.")]
    batch: Annotated[int, Option(INT, "COUNT", "Each first axis left open; 1 by default.")]
    shape: Shape
    seed: Annotated[int, Option(INT, "SEED", "Make up the inputs that no file gives.")]
    nodes: Annotated[bool, Option(SWITCH, help="List every node, and not only the host's.")]
    output: Annotated[Path, outputs.output(PATH, "DIR", "Write NAME.npy for each output.")]


@with_options
def onnx(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx file.")],
    planning: NetworkKeywords,
    options: OnnxOptions,
) -> None:
    """Run an ONNX model, with its weights and activations in the FPGA's memory."""
    if unsuited := {"tiling", "vcd"} & {*planning, *options}:
        raise InputError(f"{flag(min(unsuited))} {_OF_ONE_LAYER}")
    folder, seed, batch = options.get("output"), options.get("seed"), options.get("batch")
    outputs.check_options(options, output=folder, seed=seed, tune=planning.get("tune"))
    from fpga_kernels.models.inputs import Inputs
    from fpga_kernels.models.running import CompiledModel

    with CompiledModel(model, target_of(options), planning, *mode_of(options)) as compiled:
        graph = compiled.graph
        named = by_name("--input", "FILE.npy", options.get("input"), graph.inputs)
        arrays = {name: load_input("input", file) for name, file in named.items()}
        shapes = parse_shapes(options.get("shape"), graph.inputs)
        files = output_files(graph.outputs, folder) if folder else {}
        notes: list[Line] = []
        if "plan_only" in options:
            result = compiled.plan(arrays, shapes=shapes, batch=batch)
        else:
            # A project's test can run on any data, but an output is wanted of the user's own.
            makes_up = seed is not None or (outputs.synthesizes(options) and not folder)
            inputs = Inputs.of(graph, arrays, shapes, batch, complete=not makes_up)
            if inputs.missing:
                notes += [("made up", f"{', '.join(inputs.missing)}, seed {seed or 0}")]
            result = compiled(inputs.completed(seed or 0), trace=True)
    if files:
        save_outputs(result.outputs, files)
    _report(result, files, notes, options)


def parse_shapes(texts: Sequence[str] | None, names: Collection[str] = ()) -> dict[str, list[int]]:
    """The shapes that --shape gives, by the name of their input."""
    named = by_name("--shape", "SIZES", texts, names)
    for text in named.values():
        if not re.fullmatch(r"\d{1,18}([,x×]\d{1,18})*", text):
            raise InputError(f"--shape has {text!r}; give sizes, such as 1,3,224,224")
    return {name: list(map(int, re.findall(r"\d+", text))) for name, text in named.items()}


def _report(
    result: ModelResult, files: Mapping[str, Path], notes: list[Line], options: OnnxOptions
) -> None:
    """Write what the options ask for, and print the result. A wrong one is not exported."""
    is_wrong = not ("plan_only" in options or result.verify())
    plans = list({layer.plan.designs[0]: layer.plan for layer in result.layers}.values())
    written = outputs.write_builds(plans, options)
    extra: dict[str, Any] = {}
    if outputs.synthesizes(options) and not is_wrong:
        from fpga_kernels.models.export import export_onnx, exported_parts, synthesize_onnx

        calls = partial(export_onnx, result), partial(synthesize_onnx, result)
        written |= outputs.export_and_build(options, *calls)
        if result.target.device.family != "ecp5":
            extra["infer"] = exported_parts(result)
            notes = notes + infer_lines(**extra["infer"])
    outputs.write_report(result, plans, options)
    cells, lines = outputs.count_cells(plans, options)
    arrays: dict[str, Any] = {}
    for name, x in result.outputs.items():
        if isinstance(x, np.ndarray):
            file, place = (str(files[name]), f", in {files[name]}") if files else (None, "")
            arrays[name] = {"shape": list(x.shape), "dtype": x.dtype.name, "file": file}
            lines.append(("output", f"{name}: {x.dtype.name} {shape_text(x.shape)}{place}"))
    if "json" in options:
        extra |= {"outputs": arrays} if result.mode else {}
        extra |= {"resources": cells} if "resources" in options else {}
        print(as_json(result.to_dict() | written | extra))
    else:
        notes = notes + lines + outputs.written_lines(written)
        print(model_text(result, notes, all_nodes="nodes" in options, details="details" in options))
    if is_wrong:
        outputs.fail(model_verdict(result), options)
    outputs.check_cells(plans, cells)
