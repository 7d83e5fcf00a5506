"""Plan a model's networks and its other layers, so that those of one kind share a build."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import cast

from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.numbers import FLOAT64
from fpga_kernels.core.options import picked
from fpga_kernels.kernels.conv.algorithms import DIRECT
from fpga_kernels.kernels.conv.epilogues import FloatEpilogue
from fpga_kernels.kernels.conv.options import (
    NetworkKeywords,
    PlanKeywords,
    network_options,
    spare_stages,
)
from fpga_kernels.kernels.conv.planner import plan_conv, require_fit, sized_options
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.conv.winograd.problem import refusal
from fpga_kernels.kernels.network import planner as network_planner
from fpga_kernels.kernels.network.engine import STAGES
from fpga_kernels.kernels.network.operations import Network
from fpga_kernels.kernels.network.planner import NetworkPlan
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Plan

_STAGES = (*FloatEpilogue().stages, "residual", "w_zero_point", *STAGES)


class LayerPlanner:
    """A build gets each stage that one of its layers uses, and no other."""

    def __init__(self, target: Target, keywords: NetworkKeywords) -> None:
        self._target, self._options = target, network_options(keywords)
        self._keywords = cast(PlanKeywords, picked(PlanKeywords, keywords))
        if self._options.activation_bytes and self.refusal:
            raise InputError(f"no activations can stay on the chip, since {self.refusal}")
        self._stages: dict[Hashable, set[str]] = defaultdict(set)
        self._plans: dict[Hashable, tuple[Plan, str]] = {}
        self._expected: list[Conv] = []
        self._networks: list[NetworkPlan] = []

    @property
    def refusal(self) -> str | None:
        """Why nothing can be resident with these options, if that is so."""
        if self._keywords.get("tune") or self._keywords.get("algorithm") not in (None, DIRECT):
            return "each layer has an algorithm and a build of its own"
        if self._keywords.get("separate") is not None:
            return "separate is for Winograd's algorithm"
        return network_planner.refusal(self._options)

    def expect(self, problems: Iterable[Conv]) -> None:
        """Name the layers that are not resident. Their stages go into the builds of the rest."""
        self._expected = list(problems)
        self._stages, self._networks = defaultdict(set), []
        asked = spare_stages(self._options.stages, _STAGES)
        for problem in () if self._options.specialize else self._expected:
            wanted = (name for name, used in problem.stages.items() if used or name in asked)
            self._stages[_kind(problem)].update(wanted)

    def plan_network(self, network: Network) -> NetworkPlan:
        """Raises FitError if no engine fits, and UnfitError for operations that fit none."""
        planned = network_planner.plan_network(network, self._target, self._options, self._expected)
        self._networks.append(planned)
        return planned

    def plan(self, problem: Conv) -> tuple[Plan, str]:
        """A layer's plan, and a note if that is not the plan that was asked for."""
        stages = sorted(self._stages[_kind(problem)])
        if (key := (problem, *stages)) not in self._plans:
            keywords = self._keywords | PlanKeywords(stages=stages)
            keywords |= self._size(_kind(problem))
            shared = next(
                filter(None, (each.shared_with(problem) for each in self._networks)), None
            )
            self._plans[key] = (shared, "") if shared else _plan(problem, self._target, keywords)
        return self._plans[key]

    def _size(self, kind: Hashable) -> PlanKeywords:
        """The design that suits the largest layer of a kind, so that all share its build."""
        alike = [each for each in self._expected if _kind(each) == kind]
        if self._options.array or self._options.specialize or self.refusal or len(alike) < 2:
            return {}
        keywords = self._keywords | PlanKeywords(stages=sorted(self._stages[kind]))
        chosen = sized_options(max(alike, key=lambda each: each.macs), self._target, keywords)
        return PlanKeywords(array=chosen.array, onchip=chosen.onchip_bytes, engines=chosen.engines)


def _kind(problem: Conv) -> Hashable:
    """What layers must agree in to share a build."""
    return problem.x_number, problem.w_number, problem.epilogue.circuit(problem.stages)


def _plan(problem: Conv, target: Target, keywords: PlanKeywords) -> tuple[Plan, str]:
    if problem.x_number == FLOAT64 and keywords.get("array"):
        try:
            require_fit(problem, target, keywords | PlanKeywords(algorithm=DIRECT, separate=None))
        except FitError:
            plan, _ = _plan(problem, target, keywords | PlanKeywords(array=None))
            return plan, "on an array of its own, since that of the others does not fit in float64"
    if keywords.get("algorithm") in ("winograd2", "winograd4"):
        try:
            require_fit(problem, target, keywords)
        except InputError as error:
            if not (isinstance(error, FitError) or refusal(problem)):
                raise
            direct = cast(PlanKeywords, {**keywords, "algorithm": "direct", "separate": None})
            cause = str(error).partition(";")[0]
            return plan_conv(problem, target, **direct), f"direct, since {cause}"
    return plan_conv(problem, target, **keywords), ""
