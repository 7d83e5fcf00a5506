"""Plan each launch of a network on its engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from fpga_kernels.core.errors import FitError
from fpga_kernels.kernels.conv.direct import estimate
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.direct.schedule import Schedule
from fpga_kernels.kernels.conv.direct.search import Search
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.kernels.conv.tiling import Tiling
from fpga_kernels.kernels.network import phases
from fpga_kernels.kernels.network.depthwise import DepthwisePlan
from fpga_kernels.kernels.network.keeping import Keeping
from fpga_kernels.kernels.network.layout import Layout, Placed
from fpga_kernels.kernels.network.loops import loops_of
from fpga_kernels.kernels.network.operations import Operation
from fpga_kernels.kernels.network.plan import LayerPlan, side_names
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.objectives import Objective
from fpga_kernels.planning.traffic import launch_gap_cycles


class UnfitError(Exception):
    """Raised with the operations that no tiling suits, and the reason for each."""

    def __init__(self, reasons: Mapping[Operation, str]) -> None:
        self.reasons = reasons


def layer_plans(
    layout: Layout,
    keepings: Sequence[Keeping],
    engine: DirectEngine,
    target: Target,
    options: ConvOptions,
) -> list[LayerPlan]:
    plans, unfit = [], {}
    for placed, kept in zip(layout.launches, keepings, strict=True):
        try:
            plan = _layer_plan(placed.turn(kept.turns), engine, target, options)
            plans.append(replace(plan, placed=placed, keeping=kept))
        except FitError as error:
            unfit[placed.operation] = str(error).partition(". ")[0]
    if unfit:
        raise UnfitError(unfit)
    return plans


def _layer_plan(
    placed: Placed, engine: DirectEngine, target: Target, options: ConvOptions
) -> LayerPlan:
    if on_its_path := DepthwisePlan.of(placed, engine, target):
        return on_its_path
    (geometry, views), sides = loops_of(placed, engine), side_names(placed.problem)
    l3_bytes, halves = options.l3_bytes or target.device.bank_bytes, placed.pool is not None
    search = Search(geometry, engine, target, sides, l3_bytes, placed.may_fold, halves)
    tiling, s = _searched(search, options.objective)
    plan = LayerPlan(placed.problem, target, engine, tiling, placed, s, views)
    is_dense = placed.may_fold and geometry.cin == placed.problem.geometry.cin
    for blocks in phases.forms(geometry) if is_dense and engine.line_words else ():
        with suppress(FitError):
            tiling, s = _searched(replace(search, geometry=blocks.geometry), options.objective)
            if tiling.folded and _estimated(s, search) < _estimated(plan.schedule, search):
                plan = replace(plan, tiling=tiling, schedule=s, blocks=blocks)
    return plan


def _estimated(s: Schedule, search: Search) -> float:
    return float(estimate.cycles(s, estimate.Traffic(s, search.sides), search.target))


@lru_cache(maxsize=512)
def _searched(search: Search, objective: Objective) -> tuple[Tiling, Schedule]:
    (tiling,) = search.ranked(objective, 1)
    s = search.schedule(tiling)
    if search.halves:
        _, free = _searched(replace(search, halves=False), objective)
        fused, apart = _estimated(s, search), _estimated(free, search)
        # A pool of its own would take at least a cycle for each word.
        if fused > apart + free.array_words.y + launch_gap_cycles(search.target):
            raise FitError("its pool is faster apart")
    return tiling, s
