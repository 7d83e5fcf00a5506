"""From a problem, a target and the user's choices to a Winograd plan."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import FLOAT32, Word
from fpga_kernels.dataflow.kernel import symbol_values
from fpga_kernels.kernels.conv.budgets import first_fitting
from fpga_kernels.kernels.conv.gradients.problem import WeightGradient
from fpga_kernels.kernels.conv.launch_tiles import TooManyLaunchesError
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.conv.tiling import Tile, Tiling
from fpga_kernels.kernels.conv.winograd import estimate, search
from fpga_kernels.kernels.conv.winograd.engine import Feed, WinogradEngine, with_buffers
from fpga_kernels.kernels.conv.winograd.matrices import Matrix
from fpga_kernels.kernels.conv.winograd.plan import WinogradPlan
from fpga_kernels.kernels.conv.winograd.problem import Winograd, WinogradConv, by_winograd
from fpga_kernels.kernels.conv.winograd.schedule import Schedule
from fpga_kernels.kernels.conv.winograd.symbols import symbols
from fpga_kernels.planning import fit
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.objectives import Objective, ranked
from fpga_kernels.planning.timing import predicted_cycles
from fpga_kernels.planning.traffic import launch_gap_cycles, port_fifo_words

_ARRAYS = [(16, 8), (8, 8), (8, 4), (4, 4), (4, 2), (2, 2), (2, 1), (1, 1)]
"""Wide in P, since the weights and the results each move a word of P lanes per cycle."""


@dataclass(frozen=True)
class _Candidate:
    """A plan, and the schedule of its largest launch, by which it is priced."""

    plan: WinogradPlan
    schedule: Schedule
    sides: Collection[str]
    launches: int

    def predicted_cycles(self) -> float:
        """Of the engine that is not specialized, and of its separate passes."""
        s, target = self.schedule, self.plan.target
        scalars = symbol_values(symbols(s)) | s.engine.switches(self.sides)
        launches = [(s.engine.program, scalars)] + [
            (s.engine.transform_pass(feed).program, symbol_values(symbols(s, once=True)))
            for feed in s.engine.feeds
            if feed.separate
        ]
        gap = launch_gap_cycles(target)
        return self.launches * sum(predicted_cycles(*each, target) + gap for each in launches)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """What the buffers of a specialized engine grow with."""
        return self.schedule.region_words, self.schedule.filters, self.schedule.sum_patches


def winograd_candidates(
    problem: Conv | WeightGradient,
    target: Target,
    tile: int,
    options: ConvOptions | None = None,
    separate: Collection[str] | None = None,
    count: int | None = None,
) -> list[WinogradPlan]:
    """The `count` best plans by F(`tile`×`tile`, 3×3), the best first; or a FitError.

    `separate` names the operands whose transform is a pass through off-chip memory. With None, the
    cost model chooses.
    """
    stated, options = by_winograd(problem, tile), options or ConvOptions()
    choices = _separations(stated, separate)

    def plans_of(attempt: ConvOptions) -> list[WinogradPlan]:
        found: list[_Candidate] = []
        refusals = []
        for choice in choices:
            try:
                found += _fitting(_candidates(stated, target, attempt, choice))
            except FitError as error:
                # The first choice has the least off the chip, and so the fewest launches.
                if isinstance(error, TooManyLaunchesError) and choice == choices[0]:
                    raise
                if not isinstance(error, TooManyLaunchesError):
                    refusals.append(error)
        if not found:
            raise next((e for e in refusals if getattr(e, "is_memory_alone", False)), refusals[0])
        return [each.plan for each in _ranked(found, options.objective)[:count]]

    return first_fitting(options, target.device, _ARRAYS, plans_of)


def _separations(problem: Winograd, separate: Collection[str] | None) -> list[frozenset[str]]:
    other = "w" if isinstance(problem, WinogradConv) else "dy"
    if separate is None:
        return [frozenset(names) for names in ([], [other], ["x"], ["x", other])]
    return [frozenset(separate)]


def _ranked(found: Sequence[_Candidate], objective: Objective) -> list[_Candidate]:
    estimates = [
        each.launches * estimate.cycles(each.schedule, each.sides, each.plan.target)
        for each in found
    ]
    moved = [each.launches * estimate.moved_bytes(each.schedule, each.sides) for each in found]
    places = ranked(objective, estimates, moved, lambda at: found[at].predicted_cycles())
    return [found[at] for at in places]


def _fitting(candidates: Iterator[_Candidate]) -> list[_Candidate]:
    """Those of one engine that the device holds. A specialized one is as large as its tiles."""
    first = next(candidates)
    plan, found = first.plan, chain([first], candidates)
    if not (over := replace(plan, specialize=False).excess()):
        return list(found)
    lasting = fit.lasting_excess([plan.engine.program], plan.target.device)
    if plan.specialize and not (over := lasting or plan.excess()):
        known: dict[tuple[int, ...], bool] = {}
        return [each for each in found if _fits(each, known)]
    engine = plan.engine
    subject = f"{engine.algorithm} on a {engine.p}×{engine.v} array"
    raise fit.refusal(subject, over, plan.target.device)


def _fits(candidate: _Candidate, known: dict[tuple[int, ...], bool]) -> bool:
    """A specialized engine is recorded only if no smaller or larger one has settled the matter."""
    for sizes, fits in known.items():
        if all(map(operator.le if fits else operator.ge, candidate.sizes, sizes)):
            return fits
    return known.setdefault(candidate.sizes, not candidate.plan.excess())


def _candidates(
    problem: Winograd, target: Target, options: ConvOptions, separate: frozenset[str]
) -> Iterator[_Candidate]:
    geometry, forced = problem.geometry, options.tiling
    l3_bytes, sides = (
        options.l3_bytes or target.device.bank_bytes,
        problem.side_names,
    )
    bare = _engine(problem, target, options, separate)
    engine = with_buffers(bare, options.onchip_bytes, options.l1_bytes, options.l2_bytes)
    if forced:
        l3 = search.tile_of(search.shape_of(forced.l3, geometry, engine), geometry, engine)
    else:
        l3 = search.launch_tile(geometry, engine, sides, l3_bytes)
    tiles = search.launch_tiles(geometry, l3, engine)
    if tiles.splits_sums:
        bare, sides = replace(bare, adds_partial=True), sides | {"partial"}
        engine = with_buffers(bare, options.onchip_bytes, options.l1_bytes, options.l2_bytes)
    inner = search.inner_tile(geometry, l3)
    tiles.check_count()
    if forced:
        only = Schedule(inner, engine, search.shape_of(forced.l2, inner, engine))
        _check_forced(forced, _tiling(only, l3), only, sides, l3_bytes)
        schedules = iter([only])
    else:
        schedules = search.schedules(inner, engine)
    for s in schedules:
        if s.shape == search.SMALLEST or estimate.held_bytes(s, sides) <= l3_bytes:
            plan = WinogradPlan(
                problem, target, engine, _tiling(s, l3), tiles, l3_bytes, options.specialize
            )
            yield _Candidate(plan, s, sides, len(tiles))


def _tiling(s: Schedule, l3: Tile) -> Tiling:
    l1, l2 = (search.tile_of(shape, s.geometry, s.engine) for shape in (search.SMALLEST, s.shape))
    return Tiling(l1, l2, l3, "weights")


def _check_forced(
    forced: Tiling, found: Tiling, s: Schedule, sides: Collection[str], l3_bytes: int
) -> None:
    """Refuse a tiling unless the engine would run just that."""
    engine, m = s.engine, s.engine.tile
    units = f"all, or a multiple of 1x{m}x{m}x{engine.v}x{engine.p}, along each axis"
    checks = {
        f"L1 is one tile on the array, {found.l1}": forced.l1 != found.l1,
        f"L2 must be {units}, as in {found.l2}": forced.l2 != found.l2,
        f"L3 must be {units}, as in {found.l3}": forced.l3 != found.l3,
        "Winograd keeps the weights resident, not the input": forced.resident != "weights",
        "Winograd folds no columns": forced.folded,
        "its arrays exceed L3": estimate.held_bytes(s, sides) > l3_bytes,
    }
    forced.refuse([*(reason for reason, is_broken in checks.items() if is_broken), *s.faults()])


def _engine(
    problem: Winograd, target: Target, options: ConvOptions, separate: frozenset[str]
) -> WinogradEngine:
    """The engine, as yet without buffers."""
    assert options.array is not None
    p, v = options.array
    matrices, circuit = problem.transforms, problem.epilogue.circuit(options.stages)

    def feed(name: str, lanes: int, matrix: Matrix, buffer: str) -> Feed:
        word = Word(problem.operands[name].number, lanes)
        fifos = port_fifo_words(target, word), port_fifo_words(target, FLOAT32[lanes])
        return Feed(name, word, matrix, *fifos, name in separate, buffer in options.double_buffered)

    return WinogradEngine(
        p=p,
        v=v,
        accumulator=FLOAT32,
        tile=problem.tile,
        x=feed("x", v, matrices.data, "x"),
        filter=feed("w" if isinstance(problem, WinogradConv) else "dy", p, matrices.filter, "w"),
        result=matrices.result,
        circuit=circuit,
        double_buffered=options.double_buffered,
        y_fifo_words=port_fifo_words(target, circuit.result[p]),
        bus_bytes=target.device.bus_bytes,
        memory=target.memory,
        bank_bytes=target.device.bank_bytes,
    )
