"""A model's nodes, layers and totals as text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from fpga_kernels.core.units import format_size
from fpga_kernels.reports.model import Layer, ModelResult, Placement, summed
from fpga_kernels.reports.terminal import (
    Line,
    activity_tables,
    chip_lines,
    design_text,
    labelled,
    share_line,
    speed_text,
    table,
    target_line,
    verdict_text,
)

_LONGEST_NAME = 60


def model_text(
    model: ModelResult,
    notes: Iterable[Line] = (),
    *,
    all_nodes: bool = False,
    details: bool = False,
) -> str:
    """A model's report. `notes` are the command's own lines, such as what it wrote."""
    nodes = [node for node in model.nodes if all_nodes or node.on == "host"]
    parts = [
        _labelled(_headlines(model)),
        _layer_table(model),
        _node_table(nodes) if nodes else "",
        _labelled([*_plan_lines(model), *notes, *_run_lines(model)]),
    ]
    for layer in model.layers if details else ():
        if layer.result:
            parts += [_name(layer.name), *activity_tables(layer.result.measurement)]
    return "\n\n".join(filter(None, parts))


def _labelled(lines: Iterable[Line]) -> str:
    return labelled((label, printable(text)) for label, text in lines)


def _headlines(model: ModelResult) -> list[Line]:
    if not model.layers:
        return []
    totals, device = model.totals(), model.target.device
    latency, share = totals["latency_seconds"], totals["device_share"]
    crossing = format_size(totals["host_bytes"])
    on_host = sum(node.on == "host" for node in model.nodes)
    left_out = [f"{on_host:,} host node{'s' * (on_host > 1)}"] if on_host else []
    left_out += ["changes of build"] if len(model.designs) > 1 else []
    return [
        (
            "speed",
            f"{_rate(model.batch / latency)} images/s predicted at {device.clock_mhz:g} MHz, or "
            f"{_rate(totals['images_per_second'])} without the transfers: "
            + speed_text(totals["ops_per_second"]),
        ),
        (
            "latency",
            f"{latency * 1000:,.3f} ms for a batch of {model.batch:,}: {totals['launches']:,} "
            f"launch{'es' * (totals['launches'] > 1)} with their gaps, and "
            f"{totals['transfer_seconds'] * 1000:,.3f} ms to move {crossing}"
            + (f"; without {' and '.join(left_out)}" if left_out else ""),
        ),
        share_line(device, share),
    ]


def _rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 100 else f"{per_second:.3g}"


def printable(text: str) -> str:
    """Text with its control characters escaped: names from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shape_text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _name(name: str) -> str:
    """A name, or the end of a long one, which is what tells it from its neighbours."""
    return printable(name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :])


def _node_table(nodes: Sequence[Placement]) -> str:
    rows = [
        (_name(node.name), printable(node.op), node.on, printable(node.reason or node.note or ""))
        for node in nodes
    ]
    return table([("node", "operator", "on", ""), *rows], text_columns=4)


def _layer_table(model: ModelResult) -> str:
    counted = ["counted"] if "cycles" in model.totals() else []
    header = ["layer", "problem", "MACs", "predicted cycles", *counted, "off chip", "utilization"]
    rows = [_layer_row(list(layers)) for _, layers in groupby(model.layers, lambda one: one.name)]
    return table([header, *rows], text_columns=2) if rows else ""


def _layer_row(layers: Sequence[Layer]) -> list[str]:
    """The row of one node. Its traffic and utilization are counted if its cycles are."""
    first, sums = layers[0], summed(layers)
    keys = ["macs", "predicted_cycles", *(["cycles"] if sums["counted"] else [])]
    return [
        _name(first.name),
        f"{first.problem}, and {len(layers) - 1:,} more" if len(layers) > 1 else str(first.problem),
        *(f"{sums[key]:,}" for key in keys),
        format_size(sums["offchip_bytes"]),
        f"{sums['macs'] / first.plan.cost.multipliers / sums['cycles']:.1%}"
        if sums["macs"]
        else "",
    ]


def _plan_lines(model: ModelResult) -> list[Line]:
    device, totals = model.target.device, model.totals()
    places = Counter(node.on for node in model.nodes)
    shapes = [f"{_name(name)} {shape_text(shape)}" for name, shape in model.input_shapes.items()]
    lines = [
        ("model", f"{model.name}, nodes: {places['fpga']:,} FPGA, {places['host']:,} host"),
        ("inputs", ", ".join(shapes) or "none"),
        target_line(model.target),
    ]
    if model.unplanned:
        lines += [("left out", f"{len(model.unplanned):,} nodes, whose shapes depend on the data")]
    if packed := {layer.name for layer in model.layers if not layer.is_resident}:
        lines += [("not resident", f"{len(packed):,} of the layers; --nodes gives the reasons")]
    if not model.layers:
        return lines
    builds = Counter(map(design_text, model.designs))
    cycles, moved_bytes = totals["predicted_cycles"], totals["predicted_bytes"]
    return [
        *lines,
        ("builds", ", ".join(f"{n} of {name}" if n > 1 else name for name, n in builds.items())),
        *chip_lines(device, model.resources),
        (
            "predicted",
            f"{cycles:,} cycles ({totals['roofline_cycles'] / cycles:.1%} of the roofline); "
            f"{format_size(moved_bytes)} off chip",
        ),
    ]


def _run_lines(model: ModelResult) -> list[Line]:
    if model.mode is None:
        return []
    totals = model.totals()
    times = f"built in {totals['build_seconds']:,.1f} s, ran in {totals['run_seconds']:,.3g} s"
    lines = [(model.mode, times)]
    if cycles := totals.get("cycles"):
        miss = totals["predicted_cycles"] / cycles - 1
        moved = f"{format_size(totals['offchip_bytes'])} off chip"
        lines += [("counted", f"{cycles:,} cycles; {moved}; the prediction is {miss:+.1%}")]
    return [*lines, ("distance", _distance_text(model)), ("verdict", model_verdict(model))]


def infer_lines(whole: bool, parts: Sequence[Mapping[str, Any]]) -> list[Line]:
    """What an exported project runs on new inputs."""
    if whole or not parts:
        return [("make infer", "runs the whole model" if whole else "has no resident layer to run")]
    ends = ([", ".join(map(_name, part[end])) for end in ("inputs", "outputs")] for part in parts)
    return [("make infer", f"runs only a part: from {first} to {last}") for first, last in ends]


def _distance_text(model: ModelResult) -> str:
    parts = (
        f"{_name(name)} {'unknown' if far is None else format(far, '.3g')}"
        for name, far in model.comparison.distances.items()
    )
    return f"from onnxruntime's outputs, at most: {', '.join(parts)}"


def model_verdict(model: ModelResult) -> str:
    """The verdict in a sentence, which names the first layer that fails either check."""
    for layer in model.layers:
        if layer.result and not layer.result.verify():
            return f"layer {layer.name!r} is {verdict_text(layer.result.verify())}"
        if layer.name == model.comparison.departs:
            group = " + ".join([layer.op, *layer.fused])
            return f"node {layer.name!r} ({group}) is WRONG by the graph: {model.comparison.detail}"
    if not model.layers:
        return "nothing ran on the FPGA"
    return "each layer verified against NumPy, and against its nodes in onnxruntime"
