"""Run a plan's launches in any mode: pack what the device lacks, unpack what the host needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from itertools import chain, count, pairwise

import numpy as np

from fpga_kernels.core.bindings import check_scalars
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.executable import Executable
from fpga_kernels.core.formulas import evaluate
from fpga_kernels.core.frames import Frame
from fpga_kernels.core.memory import require_memory
from fpga_kernels.core.numbers import Array, Word
from fpga_kernels.core.progress import step
from fpga_kernels.core.signature import Buffers, Bytes, Measurement
from fpga_kernels.planning.plan import Buffer, Design, Launch
from fpga_kernels.planning.transfers import operand_of, stays

COPIES = 2
"""Of each tensor during a launch, beside the caller's: one in transit, and the device's."""
_numbers = count(step=1 << 16)

Observer = Callable[[Launch, Mapping[str, Bytes], Mapping[str, Bytes], Buffers], None]
"""Hears of each launch after it has run: of its ports' arrays, of what those that it updated held
before, and of the buffers' numbers."""


@dataclass(frozen=True)
class _Contents:
    """A buffer's words, unless only the device has them. Each slice of a word has its number."""

    rows: Bytes | None
    number: int = field(default_factory=_numbers.__next__)


class Executor:
    """It builds each design when that is first launched, and remembers what kept operands gave."""

    def __init__(
        self, build: Callable[[Design], Executable], observe: Observer = lambda *_: None
    ) -> None:
        self._build, self._observe = build, observe
        self._executables: dict[Design, Executable] = {}
        self.packed: dict[str, dict[Hashable, _Contents]] = {}
        """By kept operand, and then by all that went into the contents."""

    def executable(self, design: Design) -> Executable:
        if design not in self._executables:
            self._executables[design] = self._build(design)
        return self._executables[design]

    def run(
        self, launches: Iterable[Launch], tensors: Mapping[str, Array], kept: Set[str] = frozenset()
    ) -> list[Measurement]:
        """Run the launches on the host tensors. `kept` names the operands that have not changed."""
        call = _Call(tensors, {name: self.packed.get(name, {}) for name in kept}, self._observe)
        for launch, following in pairwise(chain(launches, [None])):
            assert launch is not None
            call.launch(self.executable(launch.design), launch, following)
        self.packed |= call.used
        return call.measurements

    def close(self) -> None:
        self.packed = {}
        for executable in self._executables.values():
            executable.close()


class _Call:
    """One run of a list of launches."""

    def __init__(
        self,
        tensors: Mapping[str, Array],
        known: dict[str, dict[Hashable, _Contents]],
        observe: Observer,
    ) -> None:
        self._tensors, self._known, self._observe = tensors, known, observe
        self._latest: dict[str, tuple[Buffer, _Contents]] = {}
        """For each host tensor, the buffer of it that was last read or written."""
        self.used: dict[str, dict[Hashable, _Contents]] = {name: {} for name in known}
        self.measurements: list[Measurement] = []

    def launch(self, executable: Executable, launch: Launch, following: Launch | None) -> None:
        signature, words = executable.signature, launch.design.words
        forms: dict[str, Word | Frame] = {**words, **launch.design.frames}
        check_scalars(signature, launch.scalars)
        ports = {port.tensor: port for port in signature.ports}
        if unknown := ports.keys() - {*launch.inputs, *launch.outputs}:
            raise InputError(f"the SDFG has the array {unknown.pop()}, which its plan lacks")
        if self._recalls(launch):
            return
        sizes = {name: evaluate(port.words, launch.scalars) for name, port in ports.items()}
        fresh = [name for name in ports if not self._is_known(launch.inputs.get(name))]
        need_bytes = sum(sizes[name] * words[name].bytes for name in fresh)
        require_memory(COPIES * need_bytes, f"running {signature.name}")
        contents = {}
        for name, port in ports.items():
            if buffer := launch.inputs.get(name):
                contents[name] = self._input(buffer, forms[name])
            elif port.writes and stays(launch.outputs[name], launch, following):
                contents[name] = _Contents(None)
            else:
                contents[name] = _Contents(np.zeros((sizes[name], words[name].bytes), np.uint8))
        arrays = {
            port.name: rows[:, port.offset_bytes : port.offset_bytes + port.word_bytes]
            for port in signature.ports
            if (rows := contents[port.tensor].rows) is not None
        }
        numbers = {p.name: contents[p.tensor].number + p.offset_bytes for p in signature.ports}
        place = f", launch {len(self.measurements) + 1:,}" if self.measurements else ""
        olds = {port.name: arrays[port.name].copy() for port in signature.ports if port.updates}
        with step(f"Running {signature.name}{place}"):
            self.measurements.append(executable.launch(arrays, launch.scalars, numbers))
        self._observe(launch, arrays, olds, numbers)
        for name in ports.keys() & launch.outputs.keys():
            self._output(launch, name, contents[name], forms[name])

    def _input(self, buffer: Buffer, word: Word | Frame) -> _Contents:
        latest, contents = self._latest.get(buffer.region.tensor, (None, None))
        if latest != buffer or contents is None:
            operand, key = operand_of(buffer), self._key(buffer)
            contents = self._known.get(operand, {}).get(key)
            if contents is None:
                assert buffer.layout, "only a launch can fill this buffer"
                values = (region.of(self._tensors) for region in (buffer.region, *buffer.fillers))
                packed = buffer.layout.pack(*buffer.layout.arguments, *values)
                contents = _Contents(word.encode(packed))
            self._remember(operand, key, contents)
            self._latest[buffer.region.tensor] = buffer, contents
        return contents

    def _output(self, launch: Launch, name: str, contents: _Contents, word: Word | Frame) -> None:
        buffer = launch.outputs[name]
        self._latest[buffer.region.tensor] = buffer, contents
        if buffer.layout is None:
            self._remember(operand_of(buffer), self._derivation(launch), contents)
        elif contents.rows is not None:
            assert buffer.layout.unpack
            values = buffer.layout.unpack(*buffer.layout.arguments, word.decode(contents.rows))
            buffer.region.of(self._tensors)[...] = values

    def _recalls(self, launch: Launch) -> bool:
        """Whether a launch only prepares a kept operand, and has done so in an earlier call."""
        buffer = next(iter(launch.outputs.values()), None)
        if not buffer or buffer.layout or operand_of(buffer) not in self._known:
            return False
        key = self._derivation(launch)
        if contents := self._known[operand_of(buffer)].get(key):
            self._remember(operand_of(buffer), key, contents)
            self._latest[buffer.region.tensor] = buffer, contents
        return contents is not None

    def _is_known(self, buffer: Buffer | None) -> bool:
        return buffer is not None and self._key(buffer) in self._known.get(operand_of(buffer), ())

    def _remember(self, operand: str, key: Hashable, contents: _Contents) -> None:
        if operand in self._known:
            self._known[operand][key] = self.used[operand][key] = contents

    def _key(self, buffer: Buffer) -> Hashable:
        return buffer, *(region.of(self._tensors).tobytes() for region in buffer.fillers)

    def _derivation(self, launch: Launch) -> Hashable:
        inputs = (self._key(buffer) for buffer in launch.inputs.values() if buffer)
        return launch.design, frozenset(launch.scalars.items()), *inputs
