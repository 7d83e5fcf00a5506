"""Run launches in software emulation and keep each one, for an exported project's test."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from fpga_kernels.core.errors import RunError
from fpga_kernels.core.problem import Operands
from fpga_kernels.core.progress import step
from fpga_kernels.core.signature import Buffers, Bytes
from fpga_kernels.core.sources import Sources
from fpga_kernels.core.verdict import judge
from fpga_kernels.emulation import software
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Launch, Plan
from fpga_kernels.reports.terminal import verdict_text
from fpga_kernels.runtime import sdfgs
from fpga_kernels.runtime.bound import Bound
from fpga_kernels.runtime.executor import Executor
from fpga_kernels.synthesis.inference import Inference, Script
from fpga_kernels.synthesis.launches import RecordedLaunch

if TYPE_CHECKING:
    from dace import SDFG


@dataclass(frozen=True)
class Recorder:
    target: Target
    stand_in: Callable[[Design], Design] = lambda design: design
    numbers: dict[int, int] = field(default_factory=dict)
    """Each device buffer's number in the project, which must not depend on what ran before."""

    def source(self, design: Design) -> tuple[str, Callable[[], SDFG]]:
        return sdfgs.source_of(self.stand_in(design))

    def verified(self, name: str, plan: Plan, operands: Operands) -> list[RecordedLaunch]:
        """A plan's launches on these checked operands. A wrong result is an error."""
        tensors = plan.tensors(operands)
        recorded = self.run(name, plan.launches(), tensors)
        verdict = judge(plan.problem, plan.outputs(tensors), plan.problem.reference(operands))
        if not verdict:
            raise RunError(f"{name} is not exported, since it is {verdict_text(verdict)}")
        return recorded

    def inference(self, loaded: Bound, script: Script) -> Inference:
        """A Resident with its constants packed."""
        design = loaded.resident.design
        constants = dict(loaded.constants())
        return Inference(
            design, self._sources(design), script, loaded.named, loaded.calls, constants
        )

    def run(self, name: str, launches: Iterable[Launch], tensors: Operands) -> list[RecordedLaunch]:
        recorded: list[RecordedLaunch] = []

        sources = cache(self._sources)

        def record(
            launch: Launch, arrays: Mapping[str, Bytes], olds: Mapping[str, Bytes], buffers: Buffers
        ) -> None:
            design, numbers = launch.design, self.numbers
            recorded.append(
                RecordedLaunch(
                    f"{name}, launch {len(recorded) + 1}" if recorded else name,
                    self.stand_in(design),
                    sources(design),
                    launch.scalars,
                    {port: rows.copy() for port, rows in arrays.items()},
                    {tensor: word.number for tensor, word in design.words.items()},
                    {
                        port: numbers.setdefault(each, len(numbers))
                        for port, each in buffers.items()
                    },
                    launch.engine,
                    olds,
                )
            )

        executor = Executor(lambda design: software.build_sources(sources(design)), record)
        with step(f"Recording the test of {name}"), closing(executor):
            executor.run(launches, tensors)
        return recorded

    def _sources(self, design: Design) -> Sources:
        return software.sources(*self.source(design), self.target.vendor)
