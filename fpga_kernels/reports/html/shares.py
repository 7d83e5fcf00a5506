"""How a model's time is spent, and how its design lies on the dies."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from fpga_kernels.planning import fit, placement, resources
from fpga_kernels.planning.device import Device
from fpga_kernels.planning.plan import Design
from fpga_kernels.planning.traffic import launch_gap_cycles
from fpga_kernels.reports.model import Layer

KINDS = "luts", "dsps", "ram_blocks", "urams"


class Time(NamedTuple):
    """Cycles that add up to a layer's, with the gap before it."""

    multiplying: float
    """If every multiplier were at work in every cycle."""
    memory: float
    """What its traffic takes beyond that, at the memory's peak."""
    rest: float
    launching: float


def time_of(layer: Layer, *, is_first: bool) -> Time:
    cost, target = layer.plan.cost, layer.plan.target
    gap = launch_gap_cycles(target)
    running = layer.cycles - (layer.launches - 1) * gap
    multiplying = min(running, cost.roofline_cycles, layer.problem.macs / max(1, cost.multipliers))
    moving = min(running, layer.offchip_bytes / target.bandwidth_bytes / cost.banks)
    needed = max(multiplying, moving)
    return Time(
        multiplying, needed - multiplying, running - needed, (layer.launches - is_first) * gap
    )


class DieUse(NamedTuple):
    holds: str
    uses: list[tuple[int, int]]
    """For each of KINDS, what is needed and what the shell leaves."""


def die_uses(designs: Sequence[Design], device: Device) -> list[DieUse]:
    """Of the build that takes the most of each die."""
    found = []
    for number, die in enumerate(device.dies):
        shares = [(*_share(design, device, number), design) for design in designs]
        needs = [
            max(
                ceil(share * getattr(resources.of(d.program, device), kind))
                for share, _, d in shares
            )
            for kind in KINDS
        ]
        rooms = die.luts, die.dsps, die.ram_blocks, die.ultra_rams
        holds = max(shares, key=lambda each: each[0])[1]
        found.append(DieUse(holds, list(zip(needs, rooms, strict=True))))
    return found


def _share(design: Design, device: Device, number: int) -> tuple[float, str]:
    """How much of one engine lies in a die, and that in words."""
    if design.engines > 1:
        return (1, f"engine {number + 1}") if number < design.engines else (0, "nothing")
    if (own := placement.die_of(design.program, device)) is not None:
        return (1, "the engine") if own == number else (0, "nothing")
    dies = fit.dies_of(design.program, device)
    is_used = any(die is device.dies[number] for die in dies)
    return (1 / len(dies), "an even share, which the tool places") if is_used else (0, "nothing")
