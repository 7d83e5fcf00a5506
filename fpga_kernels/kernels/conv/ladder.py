"""The few sizes of direct engine that the planner chooses among, where the array is left open."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar

from fpga_kernels.core.numbers import INT32, Number
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.planning import fit, placement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.ram import URAM_BYTES
from fpga_kernels.planning.sizing import Rung
from fpga_kernels.planning.traffic import launch_gap_cycles

Sides = tuple[int, int]
ARRAYS: Sequence[Sides] = (
    *((4, 4), (4, 8), (8, 8), (8, 16), (16, 16)),
    *((32, 16), (32, 32), (64, 32), (64, 64)),
)
FLOAT_ARRAY = 16, 27
"""The most float32 units that route in an Alveo's die."""
_BYTES_PER_MULTIPLIER = 4096
_MEMORY_SHARES = 0.55, 0.4, 0.25, 0.125
"""Of a die's RAM and URAM, what the buffers get in each attempt. No shape fills its blocks."""

P = TypeVar("P")


class Work(NamedTuple):
    """A layer, and the bytes that it must move in all."""

    geometry: Geometry
    floor_bytes: int


def ladder(
    works: Sequence[Work],
    number: Number,
    target: Target,
    options: ConvOptions,
    most_engines: int,
    plan: Callable[[ConvOptions], tuple[P, int]],
    arrays: Sequence[Sides] = ARRAYS,
) -> Iterator[Rung[P]]:
    """`plan` takes options with an array, a budget and engines, and gives a plan and its cycles."""
    most = min(most_engines, placement.most_engines(target))
    counts = [options.engines] if options.engines else sorted({1, min(2, most), most})
    most_multipliers = fit.most_multipliers(number if number.is_float else INT32, target.device)
    gaps = (len(works) - 1) * launch_gap_cycles(target)
    for array, engines in product(arrays, counts):
        if prod(array) <= fit.ROUTABLE["DSP blocks"] * most_multipliers:
            least = sum(_least_cycles(work, array, engines, target) for work in works)
            chosen = replace(options, array=array, engines=engines)
            yield Rung(
                prod(array), engines, gaps + least, partial(_with_budget, chosen, target, plan)
            )


def _least_cycles(work: Work, array: Sides, engines: int, target: Target) -> float:
    (p, v), geometry = array, work.geometry
    cin, cout = geometry.group_cin, geometry.group_cout
    merged = max(1, min(v // cin, p // cout, geometry.groups))
    words = ceil_div(geometry.columns.kernel * cin * merged, v) * geometry.rows.kernel
    steps = ceil_div(geometry.groups, merged) * ceil_div(cout * merged, p) * words
    steps = ceil_div(geometry.groups, p) if cin == cout == 1 else steps
    computing = steps * max(prod(geometry.y_shape[:3]), 0 if geometry.is_lanewise else v)
    moving = work.floor_bytes / min(target.bandwidth_bytes, 3 * target.device.bus_bytes)
    return 2 * target.latency_cycles + max(computing, moving) / engines


def _with_budget(
    options: ConvOptions, target: Target, plan: Callable[[ConvOptions], tuple[P, int]]
) -> tuple[P, int]:
    """With the largest budget that routes, unless the user has given one."""
    if options.onchip_bytes or options.l1_bytes or options.l2_bytes:
        return plan(options)
    assert options.array
    device = target.device
    die = min(device.dies, key=lambda each: each.ram_blocks)
    free = die.ram_blocks * device.ram_block_bytes + die.ultra_rams * URAM_BYTES
    free -= device.bank_bytes if device.memory == "block RAM" else 0
    wanted = _BYTES_PER_MULTIPLIER * prod(options.array)
    budgets = (min(wanted, max(1, int(free * share) >> 10) << 10) for share in _MEMORY_SHARES)
    *larger, last = dict.fromkeys(budgets)
    for budget in larger:
        try:
            return plan(replace(options, onchip_bytes=budget))
        except fit.OverDeviceError as error:
            if not error.is_memory_alone:
                raise
    return plan(replace(options, onchip_bytes=last))
