"""Plans and results as a few aligned lines of text."""

from collections.abc import Iterable, Mapping, Sequence
from math import log10

from fpga_kernels.core.signature import Measurement
from fpga_kernels.core.units import format_size
from fpga_kernels.core.verdict import Verdict
from fpga_kernels.planning.device import Device, Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.resources import FLOWS, Resources, lut_name
from fpga_kernels.reports.bottleneck import bottleneck
from fpga_kernels.reports.figures import chip_figures, time_figures
from fpga_kernels.reports.result import Result

Line = tuple[str, str]
"""A label and its text."""


def labelled(lines: Iterable[Line]) -> str:
    return table(list(lines), text_columns=2)


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Rows as aligned text: the first `text_columns` columns flush left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def target_line(target: Target) -> Line:
    return "target", f"{target.device.name}, {target.vendor} source, {memory_text(target)}"


def memory_text(target: Target) -> str:
    """The memory that is modelled, and what one bank of it gives."""
    speed = f"{target.bandwidth_bytes:g} bytes per cycle, latency {target.latency_cycles}"
    if target.dram:
        return f"{target.dram.upper()} of at most {speed}"
    return f"{'ideal memory' if target.memory_model == 'ideal' else 'block RAM'} of {speed}"


def chip_lines(device: Device, used: Resources) -> list[Line]:
    blocks = [
        f"{used.dsps:,} of {device.dsps:,} DSP",
        f"{used.ram_blocks:,} of {device.ram_blocks:,} RAM",
    ]
    blocks += [f"{used.urams:,} of {device.ultra_rams:,} URAM"] if used.urams else []
    counts = f"{', '.join(blocks[:-1])} and {blocks[-1]} blocks"
    logic = f"about {used.luts:,} of {device.luts:,} {lut_name(device)}"
    return [
        ("on chip", f"{format_size(used.onchip_bytes)}; about {counts}"),
        ("logic", f"{logic} and {used.ports} ports, as built by {FLOWS[device.family]}"),
    ]


def design_text(design: Design) -> str:
    return design.name + (f" on {design.engines} engines" if design.engines > 1 else "")


def speed_text(ops_per_second: float) -> str:
    """In the largest unit of which there is one."""
    power = min(4, max(0, int(log10(max(ops_per_second, 1))) // 3))
    return f"{ops_per_second / 1000**power:.4g} {' kMGT'[power].strip()}OP/s"


def share_line(device: Device, shares: Mapping[str, float]) -> Line:
    names = {"dsp": "DSP", "lut": "LUT", "ram": "RAM", "uram": "URAM", "bandwidth": "bandwidth"}
    used = (f"{shares[key]:.1%} {name}" for key, name in names.items() if shares[key])
    return "device", f"of {device.name}: {', '.join(used)}"


def plan_lines(plan: Plan) -> list[Line]:
    cost, target = plan.cost, plan.target
    traffic = cost.predicted_bytes, cost.predicted_cycles
    clock = f"{target.device.clock_mhz:g} MHz"
    speed = time_figures(cost.predicted_cycles, plan.problem.macs, target)["ops_per_second"]
    return [
        ("kernel", ", ".join(map(design_text, plan.designs))),
        target_line(plan.target),
        *plan.describe().items(),
        *chip_lines(plan.target.device, cost.resources),
        (
            "predicted",
            f"{_cycles(plan, cost.predicted_cycles)}; {format_size(cost.predicted_bytes)} off chip"
            f" ({cost.predicted_bytes / plan.problem.floor_bytes:.2f} times the floor)",
        ),
        *([("speed", f"{speed_text(speed)} predicted at {clock}")] if speed else []),
        share_line(target.device, chip_figures(target, cost.resources, *traffic)["device_share"]),
    ]


def result_text(result: Result, notes: Iterable[Line] = (), *, details: bool = False) -> str:
    """A run's report. `notes` are the command's own lines, such as where the inputs came from."""
    measured, verdict = result.measurement, result.verify()
    launches = f" in {result.launches:,} launches" if result.launches > 1 else ""
    errors = f"{verdict.residual:.3g}, largest error {verdict.max_error:.3g}"
    lines = [
        *plan_lines(result.plan),
        *notes,
        (result.mode, times_text(result.build_seconds, measured) + launches),
        *_counted_lines(result.plan, measured),
        *([("residual", errors)] if verdict.reference else []),
        ("verdict", verdict_text(verdict)),
    ]
    return "\n\n".join([labelled(lines), *(activity_tables(measured) if details else ())])


def times_text(build_seconds: float, measured: Measurement) -> str:
    return f"built in {_time(build_seconds)}, ran in {_time(measured.run_seconds)}"


def verdict_text(verdict: Verdict) -> str:
    worst = verdict.worst
    if not verdict.reference:
        return "unchecked, since there is no reference to hold the result against"
    if worst is None:
        return f"verified against {verdict.reference}"
    miss = (
        f"WRONG in {verdict.wrong:,} of {verdict.elements:,} elements; the worst is "
        f"{worst.output}{list(worst.index)}: {worst.value!r}, not {worst.expected!r} "
        f"+/- {worst.tolerance:.2g}"
    )
    return f"{miss} ({verdict.advice})" if verdict.advice else miss


def activity_tables(measured: Measurement) -> list[str]:
    """Each element's cycles and each FIFO's peak fill, where they were counted."""
    elements = [
        (name, f"{use.busy_cycles:,}", f"{use.starved_cycles:,}", f"{use.blocked_cycles:,}")
        for name, use in measured.elements.items()
    ]
    streams = [
        (name, f"{fill.peak_words:,}", f"{fill.depth_words:,}")
        for name, fill in measured.streams.items()
    ]
    headed: list[Sequence[Sequence[str]]] = [
        [("element", "busy", "starved", "blocked"), *elements],
        [("FIFO", "peak", "depth"), *streams],
    ]
    return [table(rows) for rows in headed if len(rows) > 1]


def _counted_lines(plan: Plan, measured: Measurement) -> list[Line]:
    lines, cost = [], plan.cost
    if measured.cycles:
        miss = cost.predicted_cycles / measured.cycles - 1
        lines += [("counted", f"{_cycles(plan, measured.cycles)}; the prediction is {miss:+.1%}")]
    if measured.offchip_bytes:
        ratio = measured.offchip_bytes / plan.problem.floor_bytes
        lines += [("off chip", f"{measured.offchip_bytes:,} bytes ({ratio:.2f} times the floor)")]
    if measured.elements:
        lines += [("bottleneck", bottleneck(plan, measured))]
    return lines


def _cycles(plan: Plan, cycles: int) -> str:
    roofline = plan.cost.roofline_cycles
    return f"{cycles:,} cycles ({roofline / cycles:.1%} of the roofline, {roofline:,})"


def _time(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
