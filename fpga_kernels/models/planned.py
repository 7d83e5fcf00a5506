"""Plan a model for some inputs: its resident networks, its other layers, and its host nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import Number
from fpga_kernels.kernels.conv.options import NetworkKeywords
from fpga_kernels.kernels.network import buffers
from fpga_kernels.kernels.network.plan import LayerPlan
from fpga_kernels.kernels.network.tilings import UnfitError
from fpga_kernels.models import fusion, gemvs, operators, segments
from fpga_kernels.models.derived import static_tensors
from fpga_kernels.models.fusion import Step
from fpga_kernels.models.gemvs import Gemvs
from fpga_kernels.models.graph import CONVERSIONS, ELEMENTWISE, KERNEL_OPERATORS, Graph, Node
from fpga_kernels.models.host import Host
from fpga_kernels.models.inputs import Inputs
from fpga_kernels.models.layers import LayerPlanner
from fpga_kernels.models.lowering import Lowered, Scope, UnsupportedError
from fpga_kernels.models.shapes import foresee
from fpga_kernels.models.tracing import Trace, Work
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.resident import Resident, Segment
from fpga_kernels.planning.resident import Step as Launched
from fpga_kernels.reports.model import Layer, Placement


@dataclass(frozen=True, eq=False)
class Visit:
    """A segment, with a layer and the work of the graph for each of its plans."""

    resident: Resident
    segment: Segment
    layers: Sequence[Layer]
    plans: Sequence[LayerPlan]
    works: Sequence[Work]
    values: buffers.Values


class Places(dict[Node, Placement]):
    """Where each node runs."""

    def on_host(self, node: Node, reason: str | None) -> None:
        self[node] = Placement(node.name, node.op, "host", reason=reason or _plain_reason(node))

    def on_fpga(self, step: Step, note: str = "") -> None:
        head = step.head
        self[head] = Placement(head.name, head.op, "fpga", head.name, note=note or None)
        for node in (*step.bypassed, *step.nodes[1:]):
            self.fused(node, head.name)

    def fused(self, node: Node, layer: str) -> None:
        placement = Placement(node.name, node.op, "fpga", layer, note=f"fused into {layer}")
        self.setdefault(node, placement)

    def complete(self, graph: Graph) -> None:
        """Give each node that takes no work of its own to the nearest layer before or after it."""
        before = {n: [graph.producers.get(x, n) for x in n.reads] for n in graph.nodes}
        after = {n: [r for y in n.outputs for r in graph.consumers.get(y, ())] for n in graph.nodes}
        for nodes, near in ((graph.nodes, before), (graph.nodes[::-1], after)):
            for node in nodes:
                layers = (self[each].layer for each in near[node] if each in self)
                if layer := next(filter(None, layers), None):
                    self.fused(node, layer)
        for node in (each for each in graph.nodes if each not in self):
            self.on_host(node, None)


class PlannedModel:
    """`order` is what a call does. `layers` and `places` are as far as the shapes are known."""

    def __init__(
        self, inputs: Inputs, host: Host, target: Target, keywords: NetworkKeywords
    ) -> None:
        self.planner, self.places = LayerPlanner(target, keywords), Places()
        self.tensors = foresee(inputs, host)
        static = static_tensors(host, self.tensors, inputs.given.keys() | inputs.missing.keys())
        scope = Scope(host.graph, self.tensors, {} if self.planner.refusal else static)
        self.gemvs = Gemvs(Scope(host.graph, self.tensors, static), target, keywords)
        steps = fusion.schedule(scope, (each.step for each in self.gemvs.products.values()))
        barred = (
            dict.fromkeys([*self.gemvs.products, *self.gemvs.on_array], "") | self.gemvs.reasons
        )
        refused: dict[Number, str] = {}
        while True:
            trace = Trace(scope, host, self.planner.refusal, refused)
            self.division = segments.divided(trace, steps, barred)
            self.places.clear()
            calls = {step: list(self._foreseen(step, scope)) for step in self._host_steps()}
            lowerings = (lowered for found in calls.values() for _, lowered in found)
            self.planner.expect(call.problem for lowered in lowerings for call in lowered.calls)
            if (visits := self._visits(trace, barred, refused)) is not None:
                break
        self.order = [
            each if isinstance(each, Step) else visits[each] for each in self.division.order
        ]
        self.layers: list[Layer] = []
        for each in self.order:
            if isinstance(each, Visit):
                self.layers += each.layers
            elif each.head in self.gemvs.products:
                self.layers += self.gemvs.layers(each.head)
            for step, lowered in calls[each] if isinstance(each, Step) else ():
                self.layers += self.layers_of(step, lowered, self.places)
        self._place_works([each for each in self.order if isinstance(each, Visit)], host.graph)
        on_host = (node for node in host.graph.nodes[::-1] if self.places[node].on == "host")
        self._unchecked = [node for node in on_host if self.tensors.keys() >= set(node.reads)]

    @property
    def residents(self) -> tuple[Resident, ...]:
        return tuple({each.resident: None for each in self.order if isinstance(each, Visit)})

    def require_runnable(self, host: Host) -> None:
        """Raise InputError if the host cannot run one of its nodes."""
        while self._unchecked:
            node = self._unchecked[-1]
            host.function(node, {name: self.tensors[name] for name in node.reads})
            self._unchecked.pop()

    def lowered(self, step: Step, scope: Scope, places: Places) -> Lowered | None:
        """A step's kernel calls; or None, and then its first node is noted as the host's."""
        try:
            with step.head.blamed():
                if product := self.gemvs.on_array.get(step.head):
                    return product.on_array(scope.tensor(step.head.inputs[0]))
                return fusion.lower(step, scope)
        except UnsupportedError as reason:
            places.on_host(step.head, str(reason) or self.division.reasons.get(step.head))
            return None

    def layers_of(self, step: Step, lowered: Lowered, places: Places) -> list[Layer]:
        """A layer for each call of a step that is not resident."""
        head, fused = step.head, tuple(node.op for node in step.nodes[1:])
        with head.blamed():
            planned = [self.planner.plan(call.problem) for call in lowered.calls]
        notes = [*lowered.notes, *(note for _, note in planned)]
        if (reason := self.division.reasons.get(head)) and reason not in notes:
            notes.append(f"not resident, since {reason}")
        places.on_fpga(step, "; ".join(filter(None, dict.fromkeys(notes))))
        return [Layer(head.name, head.op, fused, plan) for plan, _ in planned]

    def _host_steps(self) -> list[Step]:
        return [each for each in self.division.order if isinstance(each, Step)]

    def _foreseen(self, step: Step, scope: Scope) -> Iterator[tuple[Step, Lowered]]:
        """The parts of a step that will run on the FPGA, as far as their shapes are known."""
        head = step.head
        if head in self.gemvs.products:
            self.places.on_fpga(step, gemvs.NOTE)
        elif head.op in KERNEL_OPERATORS and not self.tensors.keys() >= set(head.reads):
            note = "planned when it runs, since its shapes depend on the data"
            self.places[head] = Placement(head.name, head.op, "fpga", note=note)
        elif lowered := self.lowered(step, scope, self.places):
            yield step, lowered
        elif step.is_fused:
            for part in step.apart():
                yield from self._foreseen(part, scope)

    def _visits(
        self, trace: Trace, barred: dict[Node, str], refused: dict[Number, str]
    ) -> Mapping[segments.Turn, Visit] | None:
        """Plan each network. If one cannot be, note what must go from it, and give None."""
        names = {operation: work.step.head.name for operation, work in trace.works.items()}
        values, visits = buffers.Values(names, trace.weights, trace.constants), {}
        for number, network in self.division.networks.items():
            try:
                planned = self.planner.plan_network(network)
                resident = buffers.resident(planned, values)
            except UnfitError as error:
                barred |= {trace.works[each].step.head: why for each, why in error.reasons.items()}
                return None
            except FitError as error:
                refused[number] = str(error).partition(";")[0]
                return None
            for at, segment in enumerate(resident.segments):
                plans = [plan for plan in planned.plans if plan.placed.segment == at]
                works = [trace.works[plan.placed.operation] for plan in plans]
                for work, pool in zip(works, (plan.placed.pool for plan in plans), strict=True):
                    work.pool = trace.works[pool] if pool else None
                steps = {step.number: step for step in segment.steps}
                layers = list(map(_layer, works, plans, steps.values()))
                visit = Visit(resident, segment, layers, plans, works, values)
                visits[segments.Turn(number, at)] = visit
        return visits

    def _place_works(self, visits: Sequence[Visit], graph: Graph) -> None:
        for work in dict.fromkeys(work for visit in visits for work in visit.works):
            self.places.on_fpga(replace(work.step, nodes=work.nodes), work.step.note)
        self.places.complete(graph)


def _layer(work: Work, plan: LayerPlan, step: Launched) -> Layer:
    head, *fused = work.nodes
    return Layer(head.name, head.op, tuple(node.op for node in fused), plan, step=step)


def _plain_reason(node: Node) -> str:
    if node.kind in CONVERSIONS:
        return "it converts a tensor for the device, or from it"
    if node.kind in operators.RECORDERS:
        return "the host has its input, or needs its output"
    if node.kind in ELEMENTWISE:
        return "the device does that only by a table, from one 8-bit tensor to another"
    return "the device has no such operator"
