"""Plan a GEMV: lanes, banks and column strips, what they cost, and the host's part."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.frames import beat_of, beats_in, offchip_bytes
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands, Outputs, as_array, whole
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.units import parse_size
from fpga_kernels.kernels.gemv.design import GemvDesign, TooLargeError, bank_counts, require_room
from fpga_kernels.kernels.gemv.inputs import ROW_TILE
from fpga_kernels.kernels.gemv.packed.plan import PackedPlan
from fpga_kernels.kernels.gemv.packed.planner import plan_packed
from fpga_kernels.kernels.gemv.problem import Gemv, matrix_sizes
from fpga_kernels.planning import fit, placement
from fpga_kernels.planning.cost import cost_of
from fpga_kernels.planning.device import Device, Target
from fpga_kernels.planning.plan import Buffer, Cost, Launch, Layout, Plan, Region
from fpga_kernels.planning.sizing import Rung, smallest_fast
from fpga_kernels.planning.traffic import port_fifo_words

_DEFAULT_ONCHIP_BYTES = 1 << 20
_MOST_TYPICAL_ROWS = 4096


@dataclass(frozen=True)
class GemvPlan(Plan):
    problem: Gemv
    design: GemvDesign
    budget_bytes: int = field(default=0, compare=False, repr=False)
    """The on-chip budget that gave its strips."""

    @property
    def designs(self) -> tuple[GemvDesign]:
        return (self.design,)

    @cached_property
    def cost(self) -> Cost:
        problem, lanes, target = self.problem, self.design.word.lanes, self.target
        moving_cycles = problem.floor_bytes / target.bandwidth_bytes / self.design.banks
        port_lanes = beat_of(problem.number[self.design.lanes], self.design.bus_bytes).lanes
        multiplying_cycles = problem.macs / min(lanes, port_lanes * self.design.banks)
        launches = [(launch, 1) for launch in self.launches()]
        return cost_of(launches, target, max(moving_cycles, multiplying_cycles), lanes)

    def lines(self) -> dict[str, str]:
        design = self.design
        banks = f" from each of {design.banks} banks" if design.banks > 1 else ""
        strips = f"{design.strips:,} strip{'s' if design.strips > 1 else ''}"
        ways = f", {design.ways} partial sums" if design.ways > 1 else ""
        columns = design.strip_words * design.word.lanes
        return {"plan": f"{design.lanes} lanes{banks}, {strips} of {columns:,} columns{ways}"}

    def adapted(self, arguments: Mapping[str, Any]) -> tuple["GemvPlan", Mapping[str, object]]:
        """Each call may have its own alpha, beta and, unless it is specialized, M."""
        operands = dict(arguments)
        factors = operands.keys() & {"alpha", "beta"}
        changes = {name: operands.pop(name) for name in factors}
        if "a" in operands and self.design.m is None:
            changes["m"] = matrix_sizes(as_array("a", operands["a"]))[1]
        problem = replace(self.problem, **changes)
        if not problem.beta and "y" in operands:
            problem.result.checked("y", operands.pop("y"))
        plan = replace(self, problem=problem)
        _require_room(plan)
        return plan, operands

    def tensors(self, operands: Operands) -> dict[str, Array]:
        result = self.problem.result
        return {**operands, "result": np.empty(result.shape, result.number.dtype)}

    def launches(self) -> Iterator[Launch]:
        problem, design = self.problem, self.design
        columns = design.row_words * design.word.lanes
        x_size, y_size = (problem.m, columns) if design.transpose else (columns, problem.m)
        y = Layout(_widened, (problem.result.shape[0], y_size), _narrowed)
        inputs: dict[str, Buffer | None] = {
            name: Buffer(Region("a"), Layout(_stripe, (design, bank)))
            for bank, name in enumerate(design.a_banks)
        }
        inputs["x"] = Buffer(Region("x"), Layout(_widened, (problem.terms, x_size)))
        inputs["y_old"] = Buffer(Region("y"), y) if problem.beta else None
        scalars = {
            "M": problem.m,
            "row_groups": ceil_div(problem.m, design.ways if design.transpose else ROW_TILE),
            "reads_y": int(problem.beta != 0),
            "alpha": problem.alpha,
            "beta": problem.beta,
        }
        yield Launch(design, scalars, inputs, {"y": Buffer(Region("result"), y)})

    def outputs(self, tensors: Operands) -> Outputs:
        return Outputs(tensors["result"])


def _stripe(design: GemvDesign, bank: int, a: Array) -> Array:
    """A bank's lanes of every word of A, row-major, with each row padded to whole strips."""
    stride, first = design.word.lanes, bank * design.lanes
    if a.shape[1] == design.row_words * stride:
        return a.reshape(len(a), -1, stride)[:, :, first : first + design.lanes]
    stripe = np.zeros((len(a), design.row_words, design.lanes), a.dtype)
    whole_words, tail = divmod(a.shape[1], stride)
    head = a[:, : whole_words * stride].reshape(len(a), whole_words, stride)
    stripe[:, :whole_words] = head[:, :, first : first + design.lanes]
    if tail > first:
        rest = a[:, whole_words * stride + first :][:, : design.lanes]
        stripe[:, whole_words, : rest.shape[1]] = rest
    return stripe


def _widened(size: int, stored_size: int, vector: Array) -> Array:
    return np.pad(vector, (0, stored_size - size))


def _narrowed(size: int, _stored_size: int, words: Array) -> Array:
    return words.ravel()[:size]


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
        span = placement.span(_first_bank_bytes(striped, problem.m), target, banks)
        plan = GemvPlan(problem, target, replace(striped, bank_span=span), budget_bytes)
        if not (over := fit.excess([plan.design.program], device)):
            _require_room(plan)
            return plan
        refusal = fit.refusal(f"a GEMV of {lanes * banks} lanes", over, device)
        if not refusal.is_memory_alone or budget_bytes // 2 < _least_bytes(design):
            break
    raise refusal


def _first_bank_bytes(design: GemvDesign, rows: int) -> int:
    """The first bank holds its stripe of A, and the vectors."""
    stripe_bytes, row_bytes = (
        design.row_words * offchip_bytes(word, design.bus_bytes)
        for word in (design.number[design.lanes], design.word)
    )
    column_bytes = rows * design.number[1].bytes
    y_bytes = row_bytes if design.transpose else column_bytes
    return rows * stripe_bytes + row_bytes + column_bytes + y_bytes


def _require_room(plan: GemvPlan) -> None:
    design, rows, word = plan.design, plan.problem.m, plan.design.number[plan.design.lanes]
    beats = (rows + ROW_TILE) * design.row_words * beats_in(word, beat_of(word, design.bus_bytes))
    require_room(design, plan.target.device, _first_bank_bytes(design, rows), beats)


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
