"""Plan any pass of a convolution by any algorithm, and rank the algorithms by their cost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, zip_longest
from math import prod

from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.numbers import summed_in
from fpga_kernels.kernels.conv.direct.planner import conv_candidates
from fpga_kernels.kernels.conv.engine import Engine
from fpga_kernels.kernels.conv.gradients.data import input_gradient_candidates
from fpga_kernels.kernels.conv.gradients.problem import InputGradient, WeightGradient
from fpga_kernels.kernels.conv.gradients.weights import weight_gradient_candidates
from fpga_kernels.kernels.conv.gradients.winograd import winograd_input_candidates
from fpga_kernels.kernels.conv.ladder import ARRAYS, FLOAT_ARRAY, Work, ladder
from fpga_kernels.kernels.conv.launch_tiles import refuse_endless
from fpga_kernels.kernels.conv.options import OPERANDS, ConvOptions
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.conv.winograd.planner import winograd_candidates
from fpga_kernels.kernels.conv.winograd.problem import refusal
from fpga_kernels.planning import fit
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.objectives import order
from fpga_kernels.planning.plan import Plan
from fpga_kernels.planning.sizing import smallest_fast

Pass = Conv | InputGradient | WeightGradient

DIRECT, AUTO = "direct", "auto"
_TILES = {"winograd2": 2, "winograd4": 4}
ALGORITHMS: tuple[str, ...] = (DIRECT, *_TILES)
_TILINGS_TO_SIFT = 24
_ONE_ENGINE = "engines share only a direct forward pass with no channel sums; leave engines out"


@dataclass(frozen=True)
class Method:
    """An algorithm and its options. A `separate` of None is left to the planner."""

    algorithm: str
    options: ConvOptions
    separate: tuple[str, ...] | None = None

    def plans(self, problem: Pass, target: Target, count: int) -> Sequence[Plan]:
        """The best `count` plans by this method, in order."""
        options = self.options
        refuse_endless(problem.macs, prod(options.array or (16, 16)))
        if (options.engines or 1) > 1 and not (self.algorithm == DIRECT and _can_share(problem)):
            raise InputError(_ONE_ENGINE)
        if self.algorithm != DIRECT:
            if reason := refusal(problem):
                raise InputError(reason)
            asked = target, _TILES[self.algorithm], options, self.separate, count
            if isinstance(problem, InputGradient):
                return winograd_input_candidates(problem, *asked)
            return winograd_candidates(problem, *asked)
        if isinstance(problem, InputGradient):
            return input_gradient_candidates(problem, target, options, count)
        if isinstance(problem, WeightGradient):
            return weight_gradient_candidates(problem, target, options, count)
        return conv_candidates(problem, target, options, count)

    def __str__(self) -> str:
        if self.separate is None:
            return self.algorithm
        passes = f"separate {' and '.join(self.separate)}" if self.separate else "fused"
        return f"{self.algorithm} ({passes})"


@dataclass(frozen=True)
class Entry:
    """A method, and its best plan."""

    method: Method
    plan: Plan

    def __str__(self) -> str:
        cost = self.plan.cost
        return f"{self.method} {cost.predicted_cycles:,} on {cost.multipliers}"


@dataclass(frozen=True)
class Request:
    """A problem, and the user's choices."""

    problem: Pass
    target: Target
    method: Method
    fixed_buffering: bool = False
    """Whether the user chose the double buffering, so that tuning must keep it."""

    def __post_init__(self) -> None:
        method, factors = self.method, self._factors
        if method.algorithm not in (known := (*ALGORITHMS, AUTO)):
            raise InputError(f"unknown algorithm {method.algorithm!r}; use {', '.join(known)}")
        if method.algorithm == AUTO and method.options.tiling:
            raise InputError("a tiling belongs to one algorithm; name that one, not auto")
        if method.algorithm == AUTO and (method.options.engines or 1) > 1:
            raise InputError(_ONE_ENGINE)
        if method.algorithm == DIRECT and method.separate is not None:
            raise InputError("direct has no transforms to keep separate; use Winograd, or auto")
        if unknown := set(method.separate or ()) - set(factors):
            raise InputError(
                f"this pass transforms {' and '.join(factors)}, not {', '.join(sorted(unknown))}; "
                "name some of those as separate, or none"
            )

    def sized(self) -> Request:
        """With the array, the budget and the engines that the planner would choose.

        That is for the direct algorithm. Others are compared on one array, of 16×16 if it fits.
        """
        method, problem, target = self.method, self.problem, self.target
        if method.algorithm != DIRECT or method.options.array:
            return self

        def planned(options: ConvOptions) -> tuple[ConvOptions, int]:
            plan = Method(DIRECT, options).plans(problem, target, 1)[0]
            fit.require_margin(plan.designs, target.device)
            return options, plan.cost.predicted_cycles

        number = next(iter(problem.operands.values())).number
        free, works = (
            replace(method.options, tiling=None),
            [Work(problem.geometry, problem.floor_bytes)],
        )
        arrays = [*ARRAYS, *[FLOAT_ARRAY] * number.is_float]
        most_engines = len(target.device.dies) if _can_share(problem) else 1
        rungs = ladder(works, summed_in(number), target, free, most_engines, planned, arrays)
        chosen = replace(smallest_fast(rungs, target) or free, tiling=method.options.tiling)
        return replace(self, method=Method(DIRECT, chosen))

    def candidates(self, count: int) -> Sequence[Plan]:
        """One algorithm's best tilings; for auto, the best plan of each method."""
        if self.method.algorithm != AUTO:
            return self.method.plans(self.problem, self.target, count)
        return [
            entry.plan.noted(algorithm=str(entry.method), why=self._why(place))
            for place, entry in enumerate(self._ranking[:count])
        ]

    def shortlist(self) -> list[Plan]:
        """The plans worth measuring: other methods, tilings and double bufferings take turns."""
        ranking = self._ranking
        best = ranking[0].method
        tilings = best.plans(self.problem, self.target, _TILINGS_TO_SIFT)
        # Tilings that are predicted alike are mostly the same loops under other names.
        unlike = {plan.cost.predicted_cycles: plan for plan in reversed(tilings)}
        families = [
            [*self._leaders[1:], *(entry for entry in ranking if entry not in self._leaders)],
            [Entry(best, plan) for plan in tilings[1:] if plan in unlike.values()],
            self._ranked(self._entries(self._bufferings(best))),
        ]
        turns = filter(None, chain(ranking[:1], *zip_longest(*families)))
        return [entry.plan.noted(algorithm=str(entry.method)) for entry in turns]

    @property
    def _factors(self) -> tuple[str, str]:
        return ("x", "w") if isinstance(self.problem, Conv) else self.problem.factors

    @cached_property
    def _ranking(self) -> list[Entry]:
        """Every method that fits, best first. Direct's array is the budget of multipliers."""
        method, entries = self.method, []
        if method.algorithm == AUTO:
            direct = Method(DIRECT, method.options)
            entries = self._entries([direct])
            arrays = [method.options.array, *(_array(entry.plan) for entry in entries)]
            methods = [
                Method(algorithm, replace(method.options, array=array), method.separate)
                for algorithm in ([] if refusal(self.problem) else _TILES)
                for array in dict.fromkeys(arrays)
            ]
        else:
            direct, methods = method, [method]
        entries += self._entries(each for one in methods for each in self._separations(one))
        # If nothing fits, planning once more raises the reason.
        return self._ranked(entries or [self._entry(direct)])

    @property
    def _leaders(self) -> list[Entry]:
        """Each algorithm's best entry, in order."""
        leaders: dict[str, Entry] = {}
        for entry in self._ranking:
            leaders.setdefault(entry.method.algorithm, entry)
        return list(leaders.values())

    def _separations(self, method: Method) -> list[Method]:
        if method.algorithm == DIRECT or method.separate is not None:
            return [method]
        subsets = (
            names for size in range(3) for names in combinations(sorted(self._factors), size)
        )
        return [replace(method, separate=names) for names in subsets]

    def _bufferings(self, method: Method) -> Iterator[Method]:
        """The method with each operand in turn single-buffered, which allows larger tiles."""
        if self.fixed_buffering:
            return
        for doubled in combinations(OPERANDS, len(OPERANDS) - 1):
            yield replace(method, options=replace(method.options, double_buffered=doubled))

    def _entry(self, method: Method) -> Entry:
        return Entry(method, method.plans(self.problem, self.target, 1)[0])

    def _entries(self, methods: Iterable[Method]) -> list[Entry]:
        """The best plan of each method that fits, without repeats."""
        found: list[Entry] = []
        for method in methods:
            with suppress(FitError):
                entry = self._entry(method)
                if all(entry.plan != other.plan for other in found):
                    found.append(entry)
        return found

    def _ranked(self, entries: list[Entry]) -> list[Entry]:
        """The entries, best first. Among the nearly fastest, the fewest multipliers win."""
        costs = [entry.plan.cost for entry in entries]
        places = order(
            self.method.options.objective,
            [cost.predicted_cycles for cost in costs],
            [cost.predicted_bytes for cost in costs],
            ties=[cost.multipliers for cost in costs],
        )
        return [entries[at] for at in places]

    def _why(self, place: int) -> str:
        if reason := refusal(self.problem):
            return reason.partition(";")[0]
        measure = "bytes" if self.method.options.objective == "bytes" else "cycles"
        rank = f"number {place + 1}" if place else "the best"
        budget = max(entry.plan.cost.multipliers for entry in self._ranking)
        missing = set(ALGORITHMS) - {entry.method.algorithm for entry in self._leaders}
        return (
            f"{rank} of {len(self._ranking)} by predicted {measure}, with up to {budget} "
            f"multipliers. Cycles: {'; '.join(map(str, self._leaders))}"
            + "".join(f"; {algorithm} does not fit" for algorithm in sorted(missing))
        )


def _can_share(problem: Pass) -> bool:
    return isinstance(problem, Conv) and not problem.epilogue.circuit().channel_sums


def _array(plan: Plan) -> tuple[int, int]:
    engine = plan.designs[0]
    assert isinstance(engine, Engine)
    return engine.p, engine.v
