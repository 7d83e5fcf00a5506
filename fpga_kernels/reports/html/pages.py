"""The page of one kernel, and that of a model."""

from collections.abc import Sequence

from fpga_kernels.core.signature import Measurement
from fpga_kernels.dataflow.program import Program
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.traffic import launch_gap_cycles
from fpga_kernels.reports.bottleneck import bottleneck
from fpga_kernels.reports.html.diagram import diagram
from fpga_kernels.reports.html.rendering import render
from fpga_kernels.reports.html.roofline import roofline
from fpga_kernels.reports.html.shares import die_uses, time_of
from fpga_kernels.reports.html.topology import topology
from fpga_kernels.reports.model import Layer, ModelResult, summed
from fpga_kernels.reports.model_tables import model_verdict
from fpga_kernels.reports.result import Result, total
from fpga_kernels.reports.terminal import verdict_text
from fpga_kernels.synthesis.reports import Report


def kernel_page(
    plan: Plan, result: Result | None, programs: Sequence[Program], synthesis: Report | None
) -> str:
    """The HTML page of a plan or of its run. `programs` are those of the plan's designs."""
    layer = Layer(programs[0].name, "", (), plan, result)
    shared = _shared([layer], plan.designs, programs, synthesis)
    verdict = verdict_text(result.verify()) if result else None
    return render("kernel.html.j2", **shared, layer=layer, result=result, verdict=verdict)


def model_page(model: ModelResult, programs: Sequence[Program], synthesis: Report | None) -> str:
    """The HTML page of a model. `programs` are those of the model's designs."""
    shared = _shared(model.layers, model.designs, programs, synthesis)
    verdict, counted = model_verdict(model) if model.mode else None, _counted(model.layers)
    shared["times"] = [time_of(layer, is_first=not at) for at, layer in enumerate(model.layers)]
    shared["dies"] = die_uses(model.designs, model.target.device) if model.layers else []
    return render("model.html.j2", **shared, model=model, verdict=verdict, counted=counted)


def _counted(layers: Sequence[Layer]) -> Measurement | None:
    counts = [layer.counted for layer in layers if layer.counted]
    return total(counts, launch_gap_cycles(layers[0].plan.target)) if counts else None


def _counted_in(design: Design, layers: Sequence[Layer]) -> Measurement | None:
    """One design's counts. A layer with several designs has only their sum, so it gives None."""
    users = [layer for layer in layers if design in layer.plan.designs]
    return _counted(users) if all(len(layer.plan.designs) == 1 for layer in users) else None


def _shared(
    layers: Sequence[Layer],
    designs: Sequence[Design],
    programs: Sequence[Program],
    synthesis: Report | None,
) -> dict[str, object]:
    multiplying = [layer for layer in layers if layer.problem.macs]
    builds = zip(designs, map(topology, programs), strict=True)
    return {
        "layers": layers,
        "totals": summed(layers),
        "diagrams": [diagram(graph, _counted_in(design, layers)) for design, graph in builds],
        "roofline": roofline(multiplying) if multiplying else None,
        "resources": [layer.plan.cost.resources for layer in layers],
        "synthesis": synthesis,
        "bottleneck": bottleneck,
        "tiling_of": _tiling_of,
    }


def _tiling_of(plan: Plan) -> object:
    """The tiles to draw, if the plan has tiles of its own problem's result."""
    return getattr(plan, "drawn_tiling", None)
