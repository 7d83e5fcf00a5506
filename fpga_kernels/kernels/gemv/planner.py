"""Choose a GEMV's lanes, banks and column strips."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.problem import whole
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.units import parse_size
from fpga_kernels.kernels.gemv.design import GemvDesign, TooLargeError, bank_counts
from fpga_kernels.kernels.gemv.packed.plan import PackedPlan
from fpga_kernels.kernels.gemv.packed.planner import plan_packed
from fpga_kernels.kernels.gemv.plan import GemvPlan, first_bank_bytes
from fpga_kernels.kernels.gemv.problem import Gemv
from fpga_kernels.planning import fit, placement
from fpga_kernels.planning.device import Device, Target
from fpga_kernels.planning.sizing import Rung, smallest_fast
from fpga_kernels.planning.traffic import port_fifo_words

_DEFAULT_ONCHIP_BYTES = 1 << 20
_MOST_TYPICAL_ROWS = 4096


def plan_gemv(
    problem: Gemv,
    target: Target,
    *,
    specialize: bool = False,
    lanes: int | None = None,
    banks: int | None = None,
    onchip_bytes: int | str | None = None,
) -> GemvPlan | PackedPlan:
    """One bus word of A per bank and cycle, or as many lanes as fit, in the fewest strips.

    It takes the fewest banks that come near the best time. With `lanes`, or on an ideal memory,
    it takes the fewest that hold A.
    """
    if problem.is_packed:
        choices: dict[str, Any] = {"lanes": lanes, "banks": banks, "onchip_bytes": onchip_bytes}
        return plan_packed([problem], target, specialize=specialize, **choices)[0]
    on_banks = partial(_on_banks, problem, target, specialize, lanes, onchip_bytes)
    if banks is not None:
        return on_banks(banks)
    device, counts = target.device, bank_counts(target.device)

    # One build is to serve every M, so the choice must not depend on it.
    rows = problem.m if specialize else min(problem.n, _MOST_TYPICAL_ROWS)
    typical = replace(problem, m=rows, alpha=1.0, beta=1.0)

    def planned(count: int) -> tuple[int, int]:
        plan = _plan(typical, target, specialize, _bus_lanes(problem, device), count, budget)
        fit.require_margin(plan.designs, device)
        return count, plan.cost.predicted_cycles

    if lanes is None and target.dram and len(counts) > 1:
        budget = None if onchip_bytes is None else parse_size(onchip_bytes, "onchip")
        moving_cycles = typical.floor_bytes / min(target.bandwidth_bytes, device.bus_bytes)
        rungs = (Rung(count, 1, moving_cycles / count, partial(planned, count)) for count in counts)
        counts = counts[counts.index(smallest_fast(rungs, target) or 1) :]
    for count in counts[:-1]:
        with suppress(TooLargeError):
            return on_banks(count)
    return on_banks(counts[-1])


def _bus_lanes(problem: Gemv, device: Device) -> int:
    return max(1, device.bus_bytes // (problem.number.bits // 8))


def _on_banks(
    problem: Gemv,
    target: Target,
    specialize: bool,
    lanes: int | None,
    onchip_bytes: int | str | None,
    banks: int,
) -> GemvPlan:
    device = target.device
    bus_lanes = _bus_lanes(problem, device)
    wanted = bus_lanes if lanes is None else whole("lanes", lanes, 1, 64)
    banks = whole(f"banks on {device.name}", banks, 1, device.banks)
    budget_bytes = None if onchip_bytes is None else parse_size(onchip_bytes, "onchip")

    def fastest(
        most_lanes: int, counts: Iterable[int], budget_bytes: int | None
    ) -> tuple[GemvPlan, str] | None:
        return fit.fastest(
            fit.Alternative(
                max(problem.macs / count, problem.floor_bytes / target.bandwidth_bytes) / stripes,
                partial(_fitting, problem, target, specialize, count, stripes, budget_bytes),
            )
            for stripes in counts
            for count in (1 << step for step in range(most_lanes.bit_length()))
        )

    try:
        plan = _plan(problem, target, specialize, wanted, banks, budget_bytes)
    except fit.OverDeviceError as error:
        if lanes is None and (best := fastest(wanted, [banks], budget_bytes)):
            return best[0]
        best = fastest(max(wanted, bus_lanes), range(1, banks + 1), None)
        raise FitError(f"{error}; {fit.advice(best)}") from None
    if lanes is None and not fit.has_margin(plan):
        return (fastest(wanted, [banks], budget_bytes) or [plan])[0]
    return plan


def _fitting(
    problem: Gemv, target: Target, specialize: bool, lanes: int, banks: int, budget: int | None
) -> tuple[GemvPlan, str]:
    """A plan and its options. It is specialized only if it has to be."""
    try:
        plan = _plan(problem, target, specialize, lanes, banks, budget)
    except fit.OverDeviceError:
        plan = _plan(problem, target, True, lanes, banks, budget)
    options = f"--lanes {lanes} --banks {banks} --onchip {plan.budget_bytes}"
    return plan, options + (" --specialize" if plan.design.m else "")


def _plan(
    problem: Gemv, target: Target, specialize: bool, lanes: int, banks: int, budget: int | None
) -> GemvPlan:
    device = target.device
    row_words = ceil_div(problem.n, lanes * banks)
    design = GemvDesign(
        n=problem.n,
        m=problem.m if specialize else None,
        number=problem.number,
        transpose=problem.transpose,
        lanes=lanes,
        banks=banks,
        strips=1,
        strip_words=row_words,
        fifo_words=port_fifo_words(target, problem.number[lanes]),
        bus_bytes=device.bus_bytes,
        memory=target.memory,
    )
    most_bytes = min(_DEFAULT_ONCHIP_BYTES * banks, device.onchip_bytes // 2)
    budgets = [most_bytes // share for share in (1, 2, 4)] if budget is None else [budget]
    for budget_bytes in budgets:
        striped = _in_strips(design, budget_bytes)
        span = placement.span(first_bank_bytes(striped, problem.m), target, banks)
        plan = GemvPlan(problem, target, replace(striped, bank_span=span), budget_bytes)
        if not (over := fit.excess([plan.design.program], device)):
            plan.require_room()
            return plan
        refusal = fit.refusal(f"a GEMV of {lanes * banks} lanes", over, device)
        if not refusal.is_memory_alone or budget_bytes // 2 < _least_bytes(design):
            break
    raise refusal


def _narrowest(design: GemvDesign) -> GemvDesign:
    return replace(design, strip_words=min(design.row_words, 2 * design.distance))


def _least_bytes(design: GemvDesign) -> int:
    return _narrowest(design).program.onchip_bytes + 4 * design.distance * 8


def _in_strips(design: GemvDesign, budget_bytes: int) -> GemvDesign:
    row_words, narrowest, least_bytes = design.row_words, _narrowest(design), _least_bytes(design)
    if budget_bytes < least_bytes:
        raise FitError(
            f"this GEMV needs {least_bytes:,} bytes on the chip, and the budget is "
            f"{budget_bytes:,}; raise it, or use fewer lanes"
        )
    most_words = narrowest.strip_words + (budget_bytes - least_bytes) // design.word.bytes
    strips = ceil_div(row_words, most_words)
    return replace(design, strips=strips, strip_words=ceil_div(row_words, strips))
