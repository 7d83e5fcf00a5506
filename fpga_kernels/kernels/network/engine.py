"""The one engine that runs all of a network's launches."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from fpga_kernels.core.numbers import FLOAT32
from fpga_kernels.kernels.conv.direct import planner as direct
from fpga_kernels.kernels.conv.direct.engine import DirectEngine, with_buffers
from fpga_kernels.kernels.conv.direct.plan import trimmed
from fpga_kernels.kernels.conv.direct.schedule import Channels
from fpga_kernels.kernels.conv.epilogues.base import FACTOR
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.kernels.conv.plan import agreed
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.network import depthwise, keeping
from fpga_kernels.kernels.network.depthwise import DepthwisePlan
from fpga_kernels.kernels.network.halving import Halved
from fpga_kernels.kernels.network.lanewise import Lanewise
from fpga_kernels.kernels.network.layout import Layout
from fpga_kernels.kernels.network.operations import Network
from fpga_kernels.kernels.network.plan import LayerPlan, table_of
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.traffic import port_fifo_words

_ENGINE_STAGES = ("depthwise", "fold", "halve", "max", "pool", "repeat", "table")
STAGES = (FACTOR, *_ENGINE_STAGES)
"""What a network's build may have, beside the stages of a convolution."""


def engine_for_all(
    network: Network, layout: Layout, target: Target, options: ConvOptions, others: Sequence[Conv]
) -> tuple[DirectEngine, ConvOptions]:
    """An engine with each stage that a launch uses or the user asks for, and no other."""
    problems = [placed.problem for placed in layout.launches]
    weights = [each.w_number for each in problems if not each.geometry.is_lanewise]
    w_number = FLOAT32 if FLOAT32 in weights else [*weights, network.number][0]
    plain = replace(Lanewise.of_image(network.number, (1, 1, 1, 1)), w_number=w_number)
    known = {*plain.stages, *STAGES} - ({"table"} if network.number.is_float else set())
    bare = direct.engine_for(plain, target, replace(options, stages=tuple(known), specialize=False))
    others = [] if options.specialize else [each for each in others if suits(bare, known, each)]

    stages = known if "all" in options.stages else known & {*options.stages}
    stages |= {name for problem in (*problems, *others) for name in _stages(problem)}
    stages |= {"pool" for placed in layout.launches if placed.grouping.is_lanewise}
    foldable = [*others, *(placed.problem for placed in layout.launches if placed.may_fold)]
    with_line = replace(bare, line_words=int(bare.v % 4 == 0))
    stages |= {"fold" for each in foldable if Channels(each.geometry, with_line, False).can_fold}
    stages |= {"pool"} if "max" in stages else set()

    sized = replace(options, stages=tuple(sorted(stages)), specialize=False)
    engine = replace(direct.engine_for(plain, target, sized), is_planar=True)
    stages |= {"depthwise" for placed in layout.launches if depthwise.suits(placed, engine)}
    stages -= {"depthwise"} if engine.v > engine.p or engine.w_zero_points else set()
    engine = replace(engine, stages=tuple(name for name in _ENGINE_STAGES if name in stages))
    x_fifo_words = port_fifo_words(target, engine.x_port_word, options.onchip_bytes)
    engine = replace(engine, x_fifo_words=x_fifo_words)
    engine = with_buffers(engine, options.onchip_bytes, options.l1_bytes, options.l2_bytes)
    needs = () if options.has_equal_stores else keeping.needs(network, layout)
    engine = replace(engine, stores=keeping.stores(engine, options.activation_bytes, needs))
    return engine, options if options.specialize else sized


def _stages(problem: Conv) -> Iterator[str]:
    yield from (name for name, is_used in problem.stages.items() if is_used)
    used = {FACTOR: problem.epilogue.settings["multiplies"], "table": table_of(problem)}
    used["halve"] = isinstance(problem, Halved)
    if isinstance(problem, Lanewise):
        used |= {"max": problem.takes_max, "repeat": problem.repeats > 1}
    yield from (name for name, is_used in used.items() if is_used)


def suits(engine: DirectEngine, stages: Collection[str], problem: Conv) -> bool:
    return (
        problem.x_number == engine.x_number
        and engine.w_number in (problem.w_number, FLOAT32)
        and engine.w_zero_points >= problem.w_zero_points
        and problem.epilogue.circuit(stages) == engine.circuit
    )


def specialized(plans: Sequence[LayerPlan]) -> DirectEngine:
    """The engine with the memory that these launches use, and the ranges of their symbols."""
    engine, launches = plans[0].engine, [each for plan in plans for each in plan.all_scalars()]
    fixed = agreed(launches)
    varying = (name for name, value in launches[0].items() if isinstance(value, int))
    highest = {name: int(max(scalars[name] for scalars in launches)) for name in varying}
    on_array = [plan.schedule for plan in plans if not isinstance(plan, DepthwisePlan)]
    # The sizes of the buffers bound the symbols of the depthwise path too.
    least = trimmed(engine, on_array) if len(on_array) == len(plans) else engine
    waiting = [int(plan.schedule.waiting_words) for plan in plans if plan.placed.pool]
    return replace(
        least,
        sum_words=max([least.sum_words, *waiting]),
        stack_words=max(int(plan.schedule.columns.span) for plan in plans),
        skips_absent=engine.skips_absent,
        fixed=fixed,
        highest=tuple(entry for entry in highest.items() if entry not in fixed),
    )
