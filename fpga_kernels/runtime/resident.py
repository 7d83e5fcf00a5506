"""Run a Resident: its constants go to the device once, and its activations stay there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fpga_kernels.core.errors import InputError, RunError
from fpga_kernels.core.executable import DeviceBuffer, Executable
from fpga_kernels.core.memory import require_memory
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.progress import step
from fpga_kernels.core.signature import Bytes, Measurement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.resident import Resident, Segment, Stored
from fpga_kernels.reports.result import Result
from fpga_kernels.runtime import modes
from fpga_kernels.runtime.bound import Bound, bound
from fpga_kernels.runtime.compiled import Compiled


class SegmentRun(NamedTuple):
    outputs: dict[str, Array]
    """By tensor."""
    measurements: list[Measurement]
    """One for each step."""
    traces: list[dict[str, Array]]
    """For each step, what it has `traced`, by tensor. They are empty without a trace."""


class _Launched(NamedTuple):
    """One step on one engine, with the bytes that were fetched after it."""

    measurement: Measurement
    traced: list[Bytes]
    outputs: list[Bytes]


class CompiledResident(Compiled):
    """One build, and the Resident that its device holds.

    A call runs the segments in turn, and no other call may come between them. If the device loses
    its memory between two, as a card does to another bitstream, the earlier ones are run again.
    """

    def __init__(
        self, design: Design, target: Target, mode: str, options: Mapping[str, object]
    ) -> None:
        super().__init__([design], target, mode, modes.checked_options(mode, options))
        self._bound: Bound | None = None
        self._reserved: dict[int, tuple[DeviceBuffer, ...]] = {}
        self._sent: list[list[Bytes]] = []
        """The packed inputs of each segment that this call has run."""

    def run(
        self,
        resident: Resident,
        segment: Segment,
        tensors: Mapping[str, Array],
        *,
        trace: bool = False,
    ) -> SegmentRun:
        """Run one of a Resident's segments, on the host's tensors by name."""
        with self._turn:
            loaded = self._bind(resident)
            index = resident.segments.index(segment) if resident.is_chained else 0
            if index > len(self._sent):
                raise RunError(
                    f"segment {index + 1} needs what segment {index} leaves on the device; "
                    "run the segments in turn"
                )
            engines = resident.design.engines
            packed = [x.packed(tensors[x.tensor]).reshape(engines, -1) for x in segment.inputs]
            is_repeated, self._sent = index < len(self._sent), self._sent[:index]

            def share(engine: int) -> list[_Launched]:
                executable = self._executors[engine].executable(resident.design)
                with executable.session():
                    is_lost = executable.reserved is not self._reserved.get(engine)
                    if is_lost:
                        self._reserved[engine] = _load(executable, loaded)
                    earlier = zip(resident.segments, self._sent, strict=False)
                    for each, sent in earlier if is_lost or is_repeated else ():
                        _run(executable, loaded, each, [x[engine] for x in sent], trace=False)
                    return _run(
                        executable, loaded, segment, [x[engine] for x in packed], trace=trace
                    )

            steps = list(zip(*self._on_each_engine(share), strict=True))
            self._sent.append(packed)
        return SegmentRun(
            _unpacked(segment.outputs, [each.outputs for each in steps[-1]]),
            [self._joined([each.measurement for each in shares]) for shares in steps],
            [
                _unpacked(launch.traced if trace else (), [each.traced for each in shares])
                for launch, shares in zip(segment.steps, steps, strict=True)
            ],
        )

    def run_plan(self, plan: Plan, operands: Mapping[str, object]) -> Result:
        """Run a plan whose main design is this one. The Resident's buffers outlast it."""
        with self._turn:
            return self._run(plan, operands)

    def close(self) -> None:
        with self._turn:
            self._bound, self._reserved, self._sent = None, {}, []
            super().close()

    def _bind(self, resident: Resident) -> Bound:
        if self._bound is None or self._bound.resident is not resident:
            if resident.design != self._designs[0]:
                raise InputError("that model needs another build than this kernel's; compile it")
            self._bound, self._reserved, self._sent = None, {}, []
            checked = bound(resident, self._target)
            if self.mode != "board":
                need_bytes = resident.design.engines * checked.size_bytes
                require_memory(need_bytes, "holding the weights and activations")
            self._bound = checked
        return self._bound


def _load(executable: Executable, loaded: Bound) -> tuple[DeviceBuffer, ...]:
    executable.reserve(loaded.buffers)
    for buffer in loaded.buffers:
        executable.discard(buffer)
    with step("Loading the weights"):
        for buffer, contents in loaded.constants():
            executable.send(buffer, contents[:, None])
    return executable.reserved


def _run(
    executable: Executable, loaded: Bound, segment: Segment, packed: Sequence[Bytes], *, trace: bool
) -> list[_Launched]:
    def fetched(wanted: Sequence[Stored]) -> list[Bytes]:
        found = [np.empty(stored.size_bytes, np.uint8) for stored in wanted]
        for stored, contents in zip(wanted, found, strict=True):
            executable.fetch(loaded.named[stored.buffer], contents[:, None])
        return found

    for stored, contents in zip(segment.inputs, packed, strict=True):
        executable.send(loaded.named[stored.buffer], contents[:, None])
    launched = []
    with step(f"Running {executable.signature.name}") as update:
        for number, each in enumerate(segment.steps, 1):
            update(f"launch {number} of {len(segment.steps)}")
            call = loaded.calls[each]
            measurement = executable.run(
                call._replace(scalars=each.tracing) if trace and each.tracing else call
            )
            outputs = fetched(segment.outputs if each is segment.steps[-1] else ())
            launched.append(_Launched(measurement, fetched(each.traced if trace else ()), outputs))
    return launched


def _unpacked(wanted: Sequence[Stored], engines: Sequence[Sequence[Bytes]]) -> dict[str, Array]:
    parts = zip(wanted, *engines, strict=True)
    return {stored.tensor: stored.unpacked(np.concatenate(shares)) for stored, *shares in parts}
