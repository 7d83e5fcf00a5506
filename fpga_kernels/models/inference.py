"""One call of a planned model, and its verdict."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from fpga_kernels.core.errors import InputError, RunError
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands
from fpga_kernels.core.progress import step as progress
from fpga_kernels.core.signature import Measurement
from fpga_kernels.models import checking
from fpga_kernels.models.derived import Derived
from fpga_kernels.models.fusion import Step
from fpga_kernels.models.host import Host
from fpga_kernels.models.lowering import Scope
from fpga_kernels.models.planned import Places, PlannedModel, Visit
from fpga_kernels.models.tracing import Work
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.traffic import launch_gap_cycles
from fpga_kernels.reports.model import Comparison, Layer
from fpga_kernels.reports.result import Result, TracedResult, total
from fpga_kernels.runtime import modes
from fpga_kernels.runtime.resident import CompiledResident

Finding = tuple[str, str | None]
"""A layer's name, and how it departs from its nodes, if it does."""


class Builds:
    """The builds of a model, each made when it is first needed. Calls hold `turn`."""

    def __init__(self, target: Target, mode: str, options: Mapping[str, object]) -> None:
        self._target, self.mode, self._options = target, mode, options
        self._builds: dict[Design, CompiledResident] = {}
        self.turn = threading.RLock()

    def __getitem__(self, design: Design) -> CompiledResident:
        if design not in self._builds:
            self._builds[design] = CompiledResident(design, self._target, self.mode, self._options)
        return self._builds[design]

    def run(self, plan: Plan, operands: Operands) -> Result:
        modes.require_runnable(self.mode, plan.designs, plan.target)
        return self[plan.designs[0]].run_plan(plan, operands)

    @property
    def seconds(self) -> float:
        return sum(build.build_seconds for build in self._builds.values())

    def close(self) -> None:
        with self.turn:
            for build in self._builds.values():
                build.close()


def _by_layer(visit: Visit, traces: Sequence[Operands]) -> list[Operands]:
    """Each layer's last turn has its whole trace."""
    pairs = zip(visit.segment.steps, traces, strict=True)
    return list({step.number: trace for step, trace in pairs}.values())


def _require_alike(outputs: Operands, traced: Operands) -> None:
    if other := [name for name in outputs if outputs[name].tobytes() != traced[name].tobytes()]:
        raise RunError(
            f"the run that was traced gave another {other[0]!r} than the run before it; "
            "report this, and give --activations none"
        )


class Inference:
    """Making one runs the model. It then has the host's `tensors`, the `layers` and `places`."""

    def __init__(
        self,
        planned: PlannedModel,
        host: Host,
        builds: Builds,
        inputs: Mapping[str, Any],
        is_traced: bool,
    ) -> None:
        self._planned, self._host, self._builds = planned, host, builds
        self.tensors: dict[str, Any] = {**host.graph.initializers, **inputs}
        self.layers: list[Layer] = []
        self.places = Places(planned.places)
        self._on_fpga: dict[Step | Visit, list[Result]] = {}
        self._traces: dict[Visit, Sequence[Operands]] = {}
        for each in planned.order:
            if isinstance(each, Visit):
                self._visit(each, is_traced)
            elif each.head in planned.gemvs.products:
                self._multiply(each)
            else:
                self._step(each)

    def _visit(self, visit: Visit, is_traced: bool) -> None:
        build = self._builds[visit.resident.design]
        is_apart = any(step.tracing for step in visit.segment.steps)
        ran = partial(build.run, visit.resident, visit.segment, self.tensors)
        traced = run = ran(trace=is_traced and not is_apart)
        if is_traced and is_apart:  # Images that stay on the chip take other traffic in a trace.
            traced = ran(trace=True)
            _require_alike(run.outputs, traced.outputs)
        self.tensors |= run.outputs
        if is_traced:
            self._traces[visit] = _by_layer(visit, traced.traces)
        of_layers: list[list[Measurement]] = [[] for _ in visit.plans]
        for step, measured in zip(visit.segment.steps, run.measurements, strict=True):
            of_layers[step.number].append(measured)
        built = build.build_id, build.build_seconds
        results: list[Result] = []
        for at, (plan, turns) in enumerate(zip(visit.plans, of_layers, strict=True)):
            about = self._builds.mode, len(turns), *built
            measured = total(turns, launch_gap_cycles(plan.target))
            results += [
                TracedResult(measured, plan, *about, trace=partial(self._traced, visit, at))
            ]
        self._note(visit, visit.layers, results)

    def _traced(self, visit: Visit, launch: int) -> tuple[Array, Operands]:
        """A launch's output and operands. Without a trace, all segments run again for one."""
        with self._builds.turn:
            if visit not in self._traces:
                visits = (each for each in self._on_fpga if isinstance(each, Visit))
                self._traces = {each: self._run_again(each) for each in visits}
        images = dict(self._traces[visit][launch])
        return images.pop("y"), {**visit.values.of(visit.plans[launch]), **images}

    def _run_again(self, visit: Visit) -> Sequence[Operands]:
        build = self._builds[visit.resident.design]
        run = build.run(visit.resident, visit.segment, self.tensors, trace=True)
        return _by_layer(visit, run.traces)

    def _multiply(self, step: Step) -> None:
        gemvs, head, x = self._planned.gemvs, step.head, self.tensors[step.head.inputs[0]]
        matrices = gemvs.matrices[head]
        build = self._builds[matrices.resident.design]
        with head.blamed():
            results = [matrices.run(build, head, vectors) for vectors in gemvs.vectors(head, x)]
        rows = np.concatenate([result.output for result in results])[: x[..., 0].size]
        self.tensors[step.output] = rows.reshape(*x.shape[:-1], -1)
        self._note(step, gemvs.layers(head), results)

    def _step(self, step: Step) -> None:
        head = step.head
        if head.outputs[:1] and head.outputs[0] in self.tensors:
            return  # A DequantizeLinear, which another step has needed after all.
        if lowered := self._planned.lowered(
            step, Scope(self._host.graph, self.tensors), self.places
        ):
            layers = self._planned.layers_of(step, lowered, self.places)
            with head.blamed(), progress(f"Running {head}"):
                calls = zip(layers, lowered.calls, strict=True)
                results = [self._builds.run(layer.plan, call.operands) for layer, call in calls]
            self.tensors[step.output] = lowered.assemble([result.output for result in results])
            self._note(step, layers, results)
        elif step.is_fused:
            for part in step.apart():
                self._step(part)
        else:
            with progress(f"Running {head} on the host"):
                self.tensors |= self._host.run(head, self.tensors)

    def _note(self, what: Step | Visit, layers: Sequence[Layer], results: list[Result]) -> None:
        self._on_fpga[what] = results
        self.layers += [replace(x, result=y) for x, y in zip(layers, results, strict=True)]

    def compared(self) -> Comparison:
        with progress("Checking against onnxruntime"):
            distances = checking.distances(self._host, self.tensors)
            for layer, detail in self._findings(Derived(self._host, self.tensors)):
                if detail:
                    return Comparison(distances, layer, detail)
            return Comparison(distances)

    def _findings(self, seen: Derived) -> Iterator[Finding]:
        """`seen` gains each output that was rounded, and derives all others from those."""
        for what, results in self._on_fpga.items():
            if isinstance(what, Step):
                # These round more than a plain sum does, which their own verdicts judge.
                is_gemv = what.head in self._planned.gemvs.products
                rounded = [r for r in results if is_gemv or "transforms" in r.plan.describe()]
                slack = max((r.verify().max_error for r in rounded), default=0.0)
                yield what.head.name, checking.departure(self._host, what, seen, slack)
            else:
                yield from self._findings_of(what, results, seen)

    def _findings_of(self, visit: Visit, results: list[Result], seen: Derived) -> Iterator[Finding]:
        launches = zip(visit.works, visit.plans, results, strict=True)
        rounded = {work.step.output for work in visit.works if work.check == "rounded"}
        for work, own in groupby(launches, lambda launch: launch[0]):
            if pool := work.pool:
                ((_, _, result),), name = own, pool.step.output
                seen.known[name] = got = pool.value.of(result.output)
                rounded.add(name)
                detail = checking.pooled_departure(self._host, work.step, seen, name, got)
                yield work.step.head.name, detail
            elif work.check:
                image = np.empty(work.value.image.shape, work.value.image.number.dtype)
                for _, plan, result in own:
                    image[(slice(None), *plan.placed.window)] = result.output
                yield work.step.head.name, self._departure(work, work.value.of(image), seen)
        for name in (each.tensor for each in visit.segment.outputs if each.tensor not in rounded):
            node = self._host.graph.producers[name]
            yield self.places[node].layer or node.name, self._mismatch(name, seen[name], seen)

    def _departure(self, work: Work, got: Array, seen: Derived) -> str | None:
        step = work.step
        if work.check == "exact":
            return self._mismatch(step.output, got, seen) if work.table is None else None
        try:
            if work.table is not None:
                got = checking.before_table(self._host, step, seen, got, work.table)
        except InputError as error:
            return f"it has no reference, since {error}"
        seen.known.setdefault(step.output, got)
        return checking.departure(self._host, step, seen, 0)

    def _mismatch(self, name: str, got: Array, seen: Derived) -> str | None:
        node = self._host.graph.producers[name]
        try:
            return checking.mismatch(name, got, self._host.run(node, seen)[name])
        except InputError as error:
            return f"it has no reference, since {error}"
