"""From a problem, a target and the user's choices to a plan on the direct engine."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import prod

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import INT8
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.budgets import first_fitting
from fpga_kernels.kernels.conv.direct.engine import DirectEngine, with_buffers
from fpga_kernels.kernels.conv.direct.plan import DirectPlan
from fpga_kernels.kernels.conv.direct.search import Search, choose_tile
from fpga_kernels.kernels.conv.launch_tiles import LaunchTiles
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.kernels.conv.plan import bare_epilogue
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.conv.shares import largest_share
from fpga_kernels.kernels.conv.tiling import Tile, Tiling
from fpga_kernels.planning import fit, placement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.traffic import port_fifo_words

ARRAYS = [(16, 16), (8, 16), (8, 8), (4, 8), (4, 4), (2, 4), (2, 2), (1, 2), (1, 1)]
_MOST_WHOLE_TAPS = 49
"""A larger kernel that does not fit, such as a weight gradient's, is cut over several launches."""


def conv_candidates(
    problem: Conv, target: Target, options: ConvOptions | None = None, count: int | None = None
) -> list[DirectPlan]:
    """Plans for the `count` best valid tilings on one engine; or a FitError."""
    plans_of = partial(_plans, problem, target, count=count)
    return first_fitting(options or ConvOptions(), target.device, ARRAYS, plans_of)


def _plans(
    problem: Conv, target: Target, options: ConvOptions, count: int | None
) -> list[DirectPlan]:
    taps = problem.geometry.w_shape[:2]
    while True:
        try:
            return _plans_with(problem, target, options, count, taps)
        except fit.OverDeviceError:
            raise
        except FitError:
            if prod(taps) <= _MOST_WHOLE_TAPS or options.tiling:
                raise
        rows, columns = taps
        taps = (ceil_div(rows, 2), columns) if rows > 1 else (1, ceil_div(columns, 2))


def _plans_with(
    problem: Conv, target: Target, options: ConvOptions, count: int | None, taps: tuple[int, int]
) -> list[DirectPlan]:
    l3_bytes = options.l3_bytes or target.device.bank_bytes
    engine, sides = engine_for(problem, target, options), problem.side_names
    forced = options.tiling.l3 if options.tiling else None
    tiles = _tiles(problem, engine, target, l3_bytes, taps, forced)
    engines = [replace(engine, adds_partial=tiles.splits_sums)]
    if tiles.splits_sums:
        sides.add("partial")
        engines.append(replace(engines[0], circuit=bare_epilogue(engine).circuit()))
    sized = [
        with_buffers(each, options.onchip_bytes, options.l1_bytes, options.l2_bytes)
        for each in engines
    ]
    engine = replace(min(sized, key=lambda each: each.x_words), circuit=engine.circuit)
    if engine.circuit.channel_sums:
        engine = replace(engine, sum_words=sized[0].sum_words, open_blocks=sized[0].open_blocks)
    # Spare the search where no tiling could help. All else of a specialized design depends on it.
    device, subject = target.device, f"a {engine.p}×{engine.v} array"
    excess = fit.lasting_excess if options.specialize else fit.excess
    if over := excess([engine.program], device):
        raise fit.refusal(subject, over, device)
    search = Search(tiles.first.kind.geometry, engine, target, sides, l3_bytes)
    if options.tiling:
        tilings = [_checked(options.tiling, search)]
    else:
        tilings = search.ranked(options.objective, count)
    launches = tiles, l3_bytes, options.specialize
    tilings = [replace(tiling, l3=tiles.tile) for tiling in tilings]
    plans = [DirectPlan(problem, target, engine, tiling, *launches) for tiling in tilings]
    if over := plans[0].excess():
        raise fit.refusal(subject, over, device)
    if len(plans) > 1 and options.specialize and fit.excess([engine.program], device):
        return [plan for plan in plans if not plan.excess()]
    return plans


def plan_on(
    engine: DirectEngine, problem: Conv, target: Target, options: ConvOptions
) -> DirectPlan:
    """The best plan on an engine that has its buffers already; or a FitError."""
    geometry, l3_bytes = problem.geometry, options.l3_bytes or target.device.bank_bytes
    sides, taps = problem.side_names, geometry.w_shape[:2]
    tiles = _tiles(problem, engine, target, l3_bytes, taps)
    if tiles.splits_sums:
        raise FitError("its sums take several launches, which this engine cannot add up")
    search = Search(tiles.first.kind.geometry, engine, target, sides, l3_bytes)
    tiling = replace(search.ranked(options.objective, 1)[0], l3=tiles.tile)
    return DirectPlan(problem, target, engine, tiling, tiles, l3_bytes)


def _tiles(
    problem: Conv,
    engine: DirectEngine,
    target: Target,
    l3_bytes: int,
    taps: tuple[int, int],
    forced: Tile | None = None,
) -> LaunchTiles:
    geometry, sides = problem.geometry, problem.side_names
    share = largest_share(geometry, engine, problem.x_number.bits / 8, target)
    l3 = forced or choose_tile(share, taps, engine, sides, l3_bytes)
    tiles = LaunchTiles(
        geometry, Tile._make(map(min, l3, geometry.extents)), taps, engines=engine.engines
    )
    if prod(taps) <= _MOST_WHOLE_TAPS:
        tiles.check_count()
    return tiles


def _checked(tiling: Tiling, search: Search) -> Tiling:
    """A forced tiling, unless the engine would have to run another."""
    engine, s = search.engine, search.schedule(tiling)
    l1, l2, geometry = tiling.l1, tiling.l2, search.geometry
    cin, cout = geometry.group_cin, geometry.group_cout
    l1_channels = min(cin, engine.v), min(cout, l2.cout if s.c_tiles > 1 else engine.p)
    faults = search.faults(s) | {
        "L2's pixels must be whole L1 tiles": any(
            big % small for big, small in zip(l2[:3], l1[:3], strict=True)
        ),
        f"L2's input channels must be all, or a multiple of {engine.v}": l2.cin < cin
        and l2.cin % engine.v,
        f"L2's output channels must be all, or a multiple of {engine.p}": l2.cout < cout
        and l2.cout % engine.p,
        "L1's channels follow from the array and L2, and are {}x{}".format(*l1_channels): (
            (min(l1.cin, cin), min(l1.cout, cout)) != l1_channels
        ),
    }
    if tiling.folded and l2.cin < cin:
        faults["a folded tile must take all input channels"] = True
    tiling.refuse([reason for reason, is_broken in faults.items() if is_broken])
    return tiling


def engine_for(problem: Conv, target: Target, options: ConvOptions) -> DirectEngine:
    """The engine, as yet without buffers."""
    p, v = options.array or ARRAYS[0]
    placement.require_engines(options.engines or 1, target)
    is_float, circuit = problem.accumulator.is_float, problem.epilogue.circuit(options.stages)
    w_zero_points = problem.w_zero_points or "w_zero_point" in options.stages
    is_int8 = (problem.w_number, problem.x_number.bits, w_zero_points) == (INT8, 8, False)
    return DirectEngine(
        p=p,
        v=v,
        engines=options.engines or 1,
        halves_epilogue=options.halves_epilogue,
        accumulator=problem.accumulator,
        x_number=problem.x_number,
        w_number=problem.w_number,
        circuit=circuit,
        double_buffered=options.double_buffered,
        w_zero_points=w_zero_points,
        is_scattered=target.device.family == "ecp5",
        pairs=is_int8 and p % 2 == 0 and target.device.family == "xilinx",
        skips_absent=is_float and not problem.is_product,
        x_fifo_words=port_fifo_words(target, problem.x_number[v], options.onchip_bytes),
        w_fifo_words=port_fifo_words(target, problem.w_number[p], options.onchip_bytes),
        y_fifo_words=port_fifo_words(target, circuit.result[p], options.onchip_bytes),
        bus_bytes=target.device.bus_bytes,
        memory=target.memory,
        bank_bytes=target.device.bank_bytes,
    )
