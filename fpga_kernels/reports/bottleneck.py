"""Say in a sentence what held a run back."""

from fpga_kernels.core.signature import Activity, Measurement
from fpga_kernels.planning.plan import Plan
from fpga_kernels.planning.resources import products_in
from fpga_kernels.planning.traffic import charged_bytes

_SATURATED, _IN_STEP = 0.9, 0.95


def bottleneck(plan: Plan, measured: Measurement) -> str:
    """What limited a run, going by the counts of a hardware emulation."""
    cycles, target, cost = measured.cycles or 1, plan.target, plan.cost
    name, activity = _busiest(plan, measured)
    subject = name.replace("the array", "The array")
    busy = activity.busy_cycles / cycles
    bandwidth = target.bandwidth_bytes * cost.banks
    memory = (measured.offchip_bytes or 0) / cycles / bandwidth
    # A DRAM is saturated below its peak, since it must refresh.
    load = charged_bytes(target, memory, 0, writes=False)
    if load >= _SATURATED and load >= busy - 0.01:
        return f"Off-chip memory: it moves {memory:.1%} of its {bandwidth:g} bytes per cycle."
    if busy >= _SATURATED:
        return f"{subject}: it is busy in {busy:.1%} of the cycles, and memory in {memory:.1%}."
    shares = f"memory is busy in {memory:.1%} of the cycles, and {name} in {busy:.1%}"
    if cycles - max(busy, memory) * cycles <= 4 * target.latency_cycles + 200:
        return f"Latency, since the run is too short to hide its start and end: {shares}."
    starved, blocked = activity.starved_cycles / cycles, activity.blocked_cycles / cycles
    if max(starved, blocked) < (1 - busy) / 3:
        return f"Pipelines that fill and drain between short loops: {shares}."
    if starved >= blocked:
        return f"{subject} waits for input in {starved:.1%} of the cycles: {shares}."
    return f"{subject} waits to give output in {blocked:.1%} of the cycles: {shares}."


def _busiest(plan: Plan, measured: Measurement) -> tuple[str, Activity]:
    """What feeds the array keeps in step with it, and seems busier, since it starts first."""
    name, busiest = max(measured.elements.items(), key=lambda item: item[1].busy_cycles)
    elements = (each for design in plan.designs for each in design.program.elements)
    array = max(elements, key=lambda each: products_in(each.nodes()))
    own = measured.elements.get(array.name)
    if own and products_in(array.nodes()) and own.busy_cycles >= _IN_STEP * busiest.busy_cycles:
        return f"the array ({array.name})", own
    return name, busiest
