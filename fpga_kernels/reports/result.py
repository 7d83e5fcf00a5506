"""What a call of a compiled kernel gives: the output, and every figure about it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands, Outputs
from fpga_kernels.core.progress import step
from fpga_kernels.core.signature import Activity, Fill, Measurement
from fpga_kernels.core.verdict import Verdict, judge
from fpga_kernels.planning.plan import Plan
from fpga_kernels.reports.bottleneck import bottleneck
from fpga_kernels.reports.figures import finite, plan_figures


@dataclass(frozen=True, eq=False)
class Result:
    output: Array = field(repr=False)
    measurement: Measurement
    """Summed over the launches."""
    plan: Plan
    mode: str
    launches: int
    build_id: str
    build_seconds: float
    """What the kernel has spent so far on generating and compiling, or on finding its builds."""
    operands: Operands = field(repr=False)
    """The caller's own arrays, not copies: verify before changing them."""
    extras: Mapping[str, Array] = field(default_factory=dict, repr=False)
    """Further outputs, such as `channel_sums`."""

    def verify(self) -> Verdict:
        """Compare the output with the NumPy reference. The verdict is true if they agree."""
        return self._verdict

    @cached_property
    def _verdict(self) -> Verdict:
        problem = self.plan.problem
        with step("Checking against NumPy"):
            return judge(
                problem, Outputs(self.output, self.extras), problem.reference(self.operands)
            )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. It verifies the output."""
        verdict, measured = self.verify(), self.measurement
        figures = {
            **verdict_figures(verdict),
            **plan_figures(self.plan),
            "mode": self.mode,
            "launches": self.launches,
            "build_id": self.build_id,
            "build_seconds": self.build_seconds,
            "run_seconds": measured.run_seconds,
        }
        figures |= {name: list(map(finite, each.tolist())) for name, each in self.extras.items()}
        if measured.cycles is not None:
            figures |= {"cycles": measured.cycles, "offchip_bytes": measured.offchip_bytes}
        if measured.elements:
            figures |= {
                "elements": {name: asdict(use) for name, use in measured.elements.items()},
                "streams": {name: asdict(fill) for name, fill in measured.streams.items()},
                "bottleneck": bottleneck(self.plan, measured),
            }
        return figures


@dataclass(frozen=True, eq=False)
class TracedResult(Result):
    """The result of a resident launch, whose tensors are fetched only if they are asked for."""

    output: Array = field(init=False, repr=False)
    operands: Operands = field(init=False, repr=False)
    trace: Callable[[], tuple[Array, Operands]] = field(kw_only=True, repr=False)

    def __getattr__(self, name: str) -> Any:
        if name not in ("output", "operands"):
            raise AttributeError(name)
        vars(self).update(zip(("output", "operands"), self.trace(), strict=True))
        return vars(self)[name]


@dataclass(frozen=True, eq=False)
class JudgedResult(Result):
    """The result of a user's own program, whose verdict is not the problem's to give."""

    verdict: Verdict = field(kw_only=True)

    def verify(self) -> Verdict:
        return self.verdict


def verdict_figures(verdict: Verdict) -> dict[str, Any]:
    """Each is None for a result that is unchecked."""
    figures = {
        "verified": verdict.verified,
        "max_error": finite(verdict.max_error),
        "residual": finite(verdict.residual),
        "wrong_elements": verdict.wrong,
    }
    return figures if verdict.reference else dict.fromkeys(figures)


def total(measurements: Sequence[Measurement], gap_cycles: int = 0) -> Measurement:
    """The measurement of launches in a row: times and counts add up, and a peak is the highest.

    The cycles include `gap_cycles` between each launch and the next.
    """
    elements: dict[str, Activity] = {}
    streams: dict[str, Fill] = {}
    for measured in measurements:
        for name, activity in measured.elements.items():
            earlier = elements.get(name, Activity(0, 0, 0))
            elements[name] = Activity(*map(operator.add, astuple(earlier), astuple(activity)))
        for name, fill in measured.streams.items():
            streams[name] = max(streams.get(name, fill), fill, key=lambda one: one.peak_words)
    cycles = _sum_if_counted([measured.cycles for measured in measurements])
    return Measurement(
        run_seconds=sum(measured.run_seconds for measured in measurements),
        cycles=cycles and cycles + (len(measurements) - 1) * gap_cycles,
        offchip_bytes=_sum_if_counted([measured.offchip_bytes for measured in measurements]),
        elements=elements,
        streams=streams,
    )


def side_by_side(engines: Sequence[Measurement], *, at_once: bool) -> Measurement:
    """The slowest engine's measurement, with the bytes of all. Emulators run them in turn."""
    seconds = [each.run_seconds for each in engines]
    return replace(
        max(engines, key=lambda each: each.cycles or 0),
        run_seconds=max(seconds) if at_once else sum(seconds),
        offchip_bytes=_sum_if_counted([each.offchip_bytes for each in engines]),
    )


def _sum_if_counted(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
