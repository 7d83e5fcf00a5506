"""Choose one design for some packed GEMVs, whose matrices are all on the device at once."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf

from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.numbers import UINT32
from fpga_kernels.core.problem import whole
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.units import parse_size
from fpga_kernels.kernels.gemv.blocks import MOST_DEPTH
from fpga_kernels.kernels.gemv.design import VECTOR_PORTS, TooLargeError, bank_counts
from fpga_kernels.kernels.gemv.packed import plan
from fpga_kernels.kernels.gemv.packed.design import PackedDesign
from fpga_kernels.kernels.gemv.packed.plan import PackedPlan
from fpga_kernels.kernels.gemv.problem import Gemv
from fpga_kernels.planning import fit, placement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.sizing import Rung, smallest_fast
from fpga_kernels.planning.traffic import launch_gap_cycles, port_fifo_words

_STRIP_WORDS = 512, 128, 32, 16
"""The most is as deep as a RAM block. A longer strip would only save reading x again."""
_FLOAT_ROWS = 4

Fitted = Callable[[PackedDesign, bool], PackedDesign]


def plan_packed(
    problems: Sequence[Gemv],
    target: Target,
    *,
    specialize: bool = False,
    lanes: int | None = None,
    banks: int | None = None,
    onchip_bytes: int | str | None = None,
) -> list[PackedPlan]:
    """A plan for each, on the smallest design that is nearly as fast for them all as any.

    With `banks`, or on an ideal memory, the design is the widest that fits, whatever the sizes.
    """
    if len({(each.number, each.of_a) for each in problems}) > 1:
        raise InputError("one build serves matrices of one type; give them all the same")
    budget = None if onchip_bytes is None else parse_size(onchip_bytes, "onchip")
    device, widths = target.device, _widths(problems[0], target, lanes)
    counts = bank_counts(device)
    if banks is not None:
        counts = [whole(f"banks on {device.name}", banks, 1, device.banks)]
    groups = [[_design(problems, target, *each, count) for each in widths] for count in counts]
    if specialize:
        groups = [[replace(d, fixed=d.sizes(problems[0])) for d in each] for each in groups]
    fitted, chosen = partial(_fitted, problems, target, budget), None
    if banks is None and lanes is None and target.dram:
        ladder = [_rung(problems, target, each, fitted) for group in groups for each in group]
        chosen = smallest_fast(ladder, target)
    try:
        design = chosen or _first(groups, fitted)
    except fit.OverDeviceError as error:
        remedies = ["fewer lanes"] * bool(lanes) + ["a smaller batch"] * (problems[0].vectors > 1)
        raise FitError(f"{error}; use {' or '.join([*remedies, 'a larger device'])}") from None
    return [PackedPlan(problem, target, design) for problem in problems]


def _first(groups: Sequence[Sequence[PackedDesign]], fitted: Fitted) -> PackedDesign:
    """On the fewest banks that hold the matrices: the widest with room to route, or that fits."""
    for group in groups:
        for margin, design in product((True, False), group):
            try:
                return fitted(design, margin)
            except FitError as error:
                refusal = error
        if not isinstance(refusal, TooLargeError):
            break
    raise refusal


def _widths(problem: Gemv, target: Target, lanes: int | None) -> list[tuple[int, int]]:
    """The lanes of a port and the ports of a bank that may be used, the widest first."""
    device, bits = target.device, problem.of_a.bits
    least = max(1, UINT32.bits // bits)
    choices = [
        least << step for step in range((8 * device.bus_bytes // bits // least).bit_length())
    ]
    if lanes is not None and whole("lanes", lanes) not in choices:
        listed = ", ".join(map(str, choices))
        raise InputError(f"lanes of {problem.of_a} on {device.name} must be {listed}, not {lanes}")
    if lanes is not None:
        return [(lanes, 1)]
    # A Zynq's memory is faster than one of its ports.
    room = len(device.port_names or ()) - VECTOR_PORTS
    most = max(1, min(room, ceil_div(int(target.bandwidth_bytes), device.bus_bytes)))
    several = [(choices[-1], ports) for ports in range(most, 1, -1)]
    return several + [(count, 1) for count in reversed(choices)]


def _design(
    problems: Sequence[Gemv], target: Target, lanes: int, bank_ports: int, banks: int
) -> PackedDesign:
    first, depth = problems[0], min(lanes, MOST_DEPTH)
    if first.of_a.is_float:
        depth = max(lanes // _FLOAT_ROWS, min(lanes, UINT32.bits // first.of_a.bits), 1)
    elif any(0 < (each.block or 0) % depth <= MOST_DEPTH // 2 for each in problems):
        depth = min(depth, MOST_DEPTH // 2)  # Such a block takes less padding in shorter pieces.
    design = PackedDesign(
        number=first.number,
        a_number=first.of_a,
        lanes=lanes,
        depth=depth,
        banks=banks,
        bank_ports=bank_ports,
        batch=max(each.vectors for each in problems),
        has_zero_points=any(each.has_zero_points for each in problems),
        holds_scales=any(each.is_scaled and (each.block or inf) > depth for each in problems),
        strip_words=_STRIP_WORDS[0],
        fifo_words=port_fifo_words(target, first.of_a[lanes], target.device.onchip_bytes),
        bus_bytes=target.device.bus_bytes,
        memory=target.memory,
    )
    span = placement.span(plan.first_bank_bytes(problems, design), target, banks)
    return replace(design, bank_span=span)


def _fitted(
    problems: Sequence[Gemv],
    target: Target,
    budget_bytes: int | None,
    design: PackedDesign,
    margin: bool,
) -> PackedDesign:
    """The design with the longest strips that fit. Raises FitError if there are none."""
    plan.require_room_for(list(problems), design, target)
    for each in _by_strips(design, problems[0]):
        need_bytes = each.program.onchip_bytes
        if budget_bytes is not None and need_bytes > budget_bytes:
            refusal = FitError(
                f"this GEMV needs {need_bytes:,} bytes on the chip, and the budget is "
                f"{budget_bytes:,}; raise it, or use fewer lanes"
            )
        elif over := fit.excess([each.program], target.device, margin=margin):
            subject = f"a GEMV of {each.lanes * each.stripes * each.batch:,} multipliers"
            refusal = fit.refusal(subject, over, target.device)
            if not refusal.is_memory_alone:
                break
        else:
            return each
    raise refusal


def _by_strips(design: PackedDesign, problem: Gemv) -> Iterator[PackedDesign]:
    for words in _STRIP_WORDS:
        shorter = replace(design, strip_words=words)
        if design.fixed:
            sizes = shorter.sizes(problem)
            shorter = replace(shorter, strip_words=sizes.words, fixed=sizes)
        yield shorter


def _rung(
    problems: Sequence[Gemv], target: Target, design: PackedDesign, fitted: Fitted
) -> Rung[PackedDesign]:
    counts, gaps = Counter(problems), (len(problems) - 1) * launch_gap_cycles(target)

    def least_cycles(problem: Gemv) -> float:
        sizes = design.sizes(problem)
        moving = sizes.beats * design.beat.bytes * design.bank_ports / target.bandwidth_bytes
        visits = sizes.blocks * sizes.pieces * max(sizes.words, design.distance) + 2 * sizes.words
        return max(moving, sizes.beats, sizes.strips * visits)

    def planned() -> tuple[PackedDesign, int]:
        found = fitted(design, True)
        cycles = (
            n * PackedPlan(each, target, found).cost.predicted_cycles for each, n in counts.items()
        )
        return found, gaps + sum(cycles)

    least = gaps + sum(count * least_cycles(each) for each, count in counts.items())
    return Rung(design.lanes * design.stripes, 1, least, planned)
