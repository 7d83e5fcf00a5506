"""Whether designs fit a device, and which of several that do is the fastest."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import ceil, inf
from typing import Generic, NamedTuple, TypeVar

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import Number
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.program import Program
from fpga_kernels.planning import resources
from fpga_kernels.planning.device import Device, Die
from fpga_kernels.planning.objectives import CYCLE_SLACK
from fpga_kernels.planning.plan import Design, Plan

ROUTABLE = {"DSP blocks": 0.8, "RAM blocks": 0.8, "URAMs": 0.8, "LUTs": 0.7, "ALMs": 0.7}
"""Of a die, what a design may take and still be expected to route (Xilinx/finn's limits)."""
_PATIENCE = 2
"""The search ends once the designs of half the size have not beaten the fastest."""
_MEMORIES = ("RAM blocks", "URAMs")

P = TypeVar("P", bound=Plan)


class Demand(NamedTuple):
    """How much a design needs of one resource, and how much it may have, and where."""

    kind: str
    need: int
    room: int
    place: str = ""

    def __str__(self) -> str:
        return f"{self.need:,} {self.kind} of {self.room:,}{self.place}"


class OverDeviceError(FitError):
    """Raised for a design that keeps its budgets and exceeds the device. It names no remedy."""

    def __init__(self, message: str, is_memory_alone: bool = False) -> None:
        super().__init__(message)
        self.is_memory_alone = is_memory_alone
        """Whether a smaller on-chip budget could help."""


def demands(program: Program, device: Device, engine: int = 0) -> list[Demand]:
    """A program's needs against the dies that it may use, less a board's own system."""
    needs = resources.of(program, device)
    dies = [device.dies[engine]] if engine else dies_of(program, device)
    place = f" in {'one die' if len(dies) == 1 else f'{len(dies)} dies'}"
    place = place if len(dies) < len(device.dies) else ""
    board_luts, board_blocks = board_system(program, device)
    luts = max(0, sum(die.luts for die in dies) - board_luts)
    blocks = max(0, sum(die.ram_blocks for die in dies) - board_blocks)
    luts_place = " beside the board's system" if board_luts else place
    blocks_place = " beside the global memory" if board_blocks else place
    return [
        Demand("DSP blocks", needs.dsps, sum(die.dsps for die in dies), place),
        Demand(resources.lut_name(device), needs.luts, luts, luts_place),
        Demand("RAM blocks", needs.ram_blocks, blocks, blocks_place),
        Demand("URAMs", needs.urams, sum(die.ultra_rams for die in dies), place),
    ]


def dies_of(program: Program, device: Device) -> list[Die]:
    """One for each bank that it uses, and first those beside these banks."""
    banks = {array.bank for array in program.offchip}
    return sorted(device.dies, key=lambda die: banks.isdisjoint(die.banks))[: len(banks) or 1]


def most_multipliers(number: Number, device: Device) -> int:
    """A bound on the multiply-adds of one die, which spares recording hopeless arrays."""
    unit = {f"{number} mul": 1, f"{number} add after mul": 1} if number.is_float else {}
    luts, dsps = (resources.priced(unit, device.family, each) for each in ("luts", "dsps"))
    # No block makes more than two integer products.
    return int(max(min(d.luts / max(luts, 1), d.dsps / max(dsps, 0.5)) for d in device.dies))


def board_system(program: Program, device: Device) -> tuple[int, int]:
    """The LUTs and RAM blocks of a board's global memory and serial link, if it has those."""
    if device.memory != "block RAM":
        return 0, 0
    luts = resources.priced({"board": 1, "board port": len(program.offchip)}, "ecp5", "luts")
    data_bytes = device.ram_block_bytes * 8 // 9
    return ceil(luts), device.banks * ceil_div(device.bank_bytes, data_bytes) + 1


def excess(
    programs: Iterable[Program], device: Device, *, margin: bool = False, engines: int = 1
) -> list[Demand]:
    """The largest demand of each kind that is not met; with `margin`, by what is ROUTABLE."""
    over: dict[str, Demand] = {}
    places = product(programs, range(engines))
    for demand in sorted(each for program, at in places for each in demands(program, device, at)):
        if demand.need > demand.room * (ROUTABLE[demand.kind] if margin else 1):
            over[demand.kind] = demand
    return list(over.values())


def lasting_excess(programs: Iterable[Program], device: Device) -> list[Demand]:
    """The part of the excess that no values for the symbols would cure."""
    return [
        demand._replace(need=least)
        for program in programs
        for demand in demands(program, device)
        if demand.kind == "DSP blocks"
        and (least := resources.datapath_dsps(program, device)) > demand.room
    ]


def refusal(subject: str, over: Sequence[Demand], device: Device) -> OverDeviceError:
    is_shared = len({each.place for each in over}) == 1
    *others, last = over
    listed = ", ".join(str(each._replace(place="") if is_shared else each) for each in others)
    message = f"{subject} needs {listed}{' and ' if others else ''}{last} on {device.name}"
    return OverDeviceError(message, all(each.kind in _MEMORIES for each in over))


def crowding(designs: Sequence[Design], device: Device) -> list[Demand]:
    """What keeps designs from having room to route."""
    programs = (design.program for design in designs)
    return excess(programs, device, margin=True, engines=designs[0].engines)


def has_margin(plan: Plan) -> bool:
    return not crowding(plan.designs, plan.target.device)


def require_margin(designs: Sequence[Design], device: Device) -> None:
    if over := crowding(designs, device):
        raise refusal("too close to the limit, the design", over, device)


@dataclass(frozen=True)
class Alternative(Generic[P]):
    """A design that may fit, and is not yet planned."""

    least_cycles: float
    """A bound, which spares planning it if a faster one is known."""
    plan: Callable[[], tuple[P, str]]
    """Gives its plan and the options that select it, or raises FitError."""


def fastest(alternatives: Iterable[Alternative[P]]) -> tuple[P, str] | None:
    """The fastest that fits, with the margin if any does. Of near equals, the smallest."""
    found: list[tuple[P, str]] = []
    best_cycles, best_bound = inf, inf
    for alternative in sorted(alternatives, key=lambda each: each.least_cycles):
        bound = alternative.least_cycles
        if best_cycles <= CYCLE_SLACK * bound or bound > _PATIENCE * best_bound:
            break
        with suppress(FitError):
            found.append(alternative.plan())
            plan = found[-1][0]
            if CYCLE_SLACK * plan.cost.predicted_cycles < best_cycles and has_margin(plan):
                best_cycles, best_bound = plan.cost.predicted_cycles, bound
    found = [each for each in found if has_margin(each[0])] or found
    if not found:
        return None
    limit = CYCLE_SLACK * min(plan.cost.predicted_cycles for plan, _ in found)
    equals = (each for each in found if each[0].cost.predicted_cycles <= limit)
    return min(equals, key=lambda each: each[0].cost.multipliers)


def advice(best: tuple[Plan, str] | None, dropping: Sequence[str] = ()) -> str:
    """The remedy for a refusal. `dropping` are the options that the user must leave out."""
    if best is None:
        return "no design for this problem fits, so choose a larger device"
    plan, options = best
    without = f" without {' and '.join(dropping)}" if dropping else ""
    cycles = plan.cost.predicted_cycles
    return f"{options} would fit{without}, and is the fastest that does, at {cycles:,} cycles"
