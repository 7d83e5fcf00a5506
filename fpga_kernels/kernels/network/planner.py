"""Size a network's engine for the chip, by planning the network on a few."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.numbers import summed_in
from fpga_kernels.dataflow.program import reuse_distance
from fpga_kernels.kernels.conv.budgets import first_fitting
from fpga_kernels.kernels.conv.direct import planner as direct
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.ladder import Work, ladder
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.network import keeping
from fpga_kernels.kernels.network.engine import engine_for_all, specialized, suits
from fpga_kernels.kernels.network.halving import fusible
from fpga_kernels.kernels.network.layout import Layout
from fpga_kernels.kernels.network.operations import Compute, Network
from fpga_kernels.kernels.network.plan import LayerPlan
from fpga_kernels.kernels.network.tilings import UnfitError, layer_plans
from fpga_kernels.planning import fit
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.sizing import NEARLY, smallest_fast
from fpga_kernels.planning.traffic import launch_gap_cycles


@dataclass(frozen=True)
class NetworkPlan:
    network: Network
    layout: Layout
    plans: Sequence[LayerPlan]
    options: ConvOptions
    """With the array, the budget and the stages of its engine."""

    @property
    def engine(self) -> DirectEngine:
        return self.plans[0].engine

    @property
    def designs(self) -> Sequence[Design]:
        return (self.engine,)

    @property
    def predicted_cycles(self) -> int:
        gaps = (len(self.plans) - 1) * launch_gap_cycles(self.plans[0].target)
        return gaps + sum(plan.cost.predicted_cycles for plan in self.plans)

    @property
    def waits_for_images(self) -> bool:
        """Whether enough of its time goes to the ports of x and y for stores to be worth a try."""
        waiting = sum(plan.waiting_cycles for plan in self.plans)
        return NEARLY * (self.predicted_cycles - waiting) < self.predicted_cycles

    def shared_with(self, problem: Conv) -> Plan | None:
        """A plan on this build for a layer that is not resident, if the build can run it."""
        if self.options.specialize or not suits(self.engine, self.options.stages, problem):
            return None
        try:
            return direct.plan_on(self.engine, problem, self.plans[0].target, self.options)
        except FitError:
            return None


def refusal(options: ConvOptions) -> str | None:
    """Why no network can be resident with these options, if none can."""
    if any(side.bit_count() > 1 for side in options.array or ()):
        return "the array's sides are not powers of two"
    return None


def plan_network(
    network: Network, target: Target, options: ConvOptions, others: Sequence[Conv] = ()
) -> NetworkPlan:
    """The plan on the engine that suits it best. `others` should share its build."""
    if (options.engines or 1) > network.batch:
        raise InputError(
            f"engines share a model by its images, and this one has {network.batch} to share; "
            "give fewer engines, or a larger batch"
        )
    if options.activation_bytes and target.vendor != "xilinx":
        raise InputError(
            "only Xilinx kernels keep their memory from one launch to the next; "
            "leave activations out"
        )
    if options.activation_bytes and options.array and not keeping.allows_stores(*options.array):
        raise InputError(f"{keeping.WIDE_ARRAY}; give another array, or leave activations out")
    if not options.array and (sized := _sized(network, target, options, others)):
        return _with_stores(sized, target, options, others)
    planned = partial(_planned, network, target, others, not options.array)
    try:
        return first_fitting(options, target.device, direct.ARRAYS, planned)[0]
    except fit.OverDeviceError:
        if options.array or options.specialize or options.stages:
            raise
    return plan_network(network, target, replace(options, specialize=True))


def _sized(
    network: Network, target: Target, options: ConvOptions, others: Sequence[Conv]
) -> NetworkPlan | None:
    """A rung that is too large is specialized, and failing that gets a narrower epilogue."""
    may_specialize = not (options.specialize or options.stages or others)

    def planned(chosen: ConvOptions) -> tuple[NetworkPlan, int]:
        try:
            plans_of = partial(_planned, network, target, others, True)
            (found,) = first_fitting(chosen, target.device, (), plans_of)
            fit.require_margin(found.designs, target.device)
        except UnfitError as error:
            raise FitError("a layer has no tiling on it") from error
        except fit.OverDeviceError as error:
            if error.is_memory_alone or chosen.halves_epilogue:
                raise
            if may_specialize and not chosen.specialize:
                return planned(replace(chosen, specialize=True))
            return planned(replace(chosen, halves_epilogue=True))
        return found, found.predicted_cycles

    computes = (each for each in network.operations if isinstance(each, Compute))
    problems = [*(part.problem for each in computes for part in each.parts), *others]
    works = [Work(each.geometry, each.floor_bytes) for each in problems]
    number = summed_in(network.number)
    return smallest_fast(ladder(works, number, target, options, network.batch, planned), target)


def _with_stores(
    plain: NetworkPlan, target: Target, asked: ConvOptions, others: Sequence[Conv]
) -> NetworkPlan:
    """The same array with stores in the die's URAM, if those make it faster and still route."""
    budgets = asked.activation_bytes, asked.onchip_bytes, asked.l1_bytes, asked.l2_bytes
    if target.vendor != "xilinx" or budgets != (None,) * 4 or not plain.waits_for_images:
        return plain
    needs = () if asked.has_equal_stores else keeping.needs(plain.network, plain.layout)
    for activation_bytes, onchip_bytes in keeping.budgets(plain.engine, target.device, needs):
        options = replace(
            plain.options, activation_bytes=activation_bytes, onchip_bytes=onchip_bytes
        )
        with suppress(FitError, UnfitError):
            (found,) = _planned(plain.network, target, others, True, options)
            fit.require_margin(found.designs, target.device)
            return found if NEARLY * found.predicted_cycles < plain.predicted_cycles else plain
    return plain


def _planned(
    network: Network, target: Target, others: Sequence[Conv], margin: bool, options: ConvOptions
) -> list[NetworkPlan]:
    """Pools are fused, but for those whose layers then have no tiling, or only a slower one."""
    least_width = 2 * reuse_distance(network.number)
    pools = {op: pool for op, pool in fusible(network).items() if op.y.shape[2] >= least_width}
    while True:
        try:
            return [_planned_with(pools, network, target, others, margin, options)]
        except UnfitError as error:
            if pools.keys().isdisjoint(error.reasons):
                raise
            pools = {layer: pool for layer, pool in pools.items() if layer not in error.reasons}


def _planned_with(
    pools: Mapping[Compute, Compute],
    network: Network,
    target: Target,
    others: Sequence[Conv],
    margin: bool,
    options: ConvOptions,
) -> NetworkPlan:
    assert options.array
    layout = Layout(network, *options.array, pools, options.engines or 1)
    engine, options = engine_for_all(network, layout, target, options, others)
    subject, device = f"the model's {engine.p}×{engine.v} array", target.device
    excess = (
        fit.lasting_excess
        if options.specialize
        else partial(fit.excess, margin=margin, engines=engine.engines)
    )
    if over := excess([engine.program], device):
        raise fit.refusal(subject, over, device)
    choices = keeping.choices(network, layout, engine.stores)
    each_way = (layer_plans(layout, kept, engine, target, options) for kept in choices)
    ways = [NetworkPlan(network, layout, plans, options) for plans in each_way]
    plans = (min(ways, key=lambda way: way.predicted_cycles) if ways[1:] else ways[0]).plans
    if options.specialize:
        engine = specialized(plans)
        plans = [replace(plan, engine=engine) for plan in plans]
        if over := fit.excess([engine.program], device, engines=engine.engines):
            raise fit.refusal(subject, over, device)
    return NetworkPlan(network, layout, plans, options)
