"""A Resident on a kernel's ports: its device buffers, and a checked call for each step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpga_kernels.core.bindings import check_scalars
from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.executable import Call, DeviceBuffer
from fpga_kernels.core.formulas import evaluate
from fpga_kernels.core.signature import Bytes, Port, Signature
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.core.units import format_size
from fpga_kernels.planning import placement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.resident import Resident, Step

_LEAST_WORD_BYTES = 4
"""A board's link moves no less."""


class _Use(NamedTuple):
    """One port of one step."""

    port: Port
    buffer: str | None
    array_bytes: int


@dataclass(frozen=True, eq=False)
class Bound:
    resident: Resident
    named: dict[str, DeviceBuffer]
    spares: dict[str, DeviceBuffer]
    """By port, the one word that it has while it is switched off."""
    calls: dict[Step, Call]

    @property
    def buffers(self) -> tuple[DeviceBuffer, ...]:
        return *self.named.values(), *self.spares.values()

    @property
    def size_bytes(self) -> int:
        return sum(buffer.size_bytes for buffer in self.buffers)

    def constants(self) -> Iterator[tuple[DeviceBuffer, Bytes]]:
        """What is sent once, packed anew."""
        for spare in self.spares.values():
            yield spare, np.zeros(spare.size_bytes, np.uint8)
        for name, pack in self.resident.constants.items():
            contents = np.ascontiguousarray(pack()).view(np.uint8).reshape(-1)
            if contents.size > self.resident.buffers[name]:
                raise InputError(f"{name} is packed into {contents.size:,} bytes, which it lacks")
            yield self.named[name], contents


def bound(resident: Resident, target: Target) -> Bound:
    """Check every step, and that the device has room. Generated code trusts what passes here."""
    signature = resident.design.program.signature
    steps = [step for segment in resident.segments for step in segment.steps]
    uses = {step: _uses(resident, signature, step) for step in steps}
    users: dict[str, set[Port]] = {name: set() for name in resident.buffers}
    spares: dict[str, DeviceBuffer] = {}
    for port, name, _ in (use for each in uses.values() for use in each):
        if name is not None:
            users[name].add(port)
        elif port.name not in spares:
            spares[port.name] = _buffer(port.name, _whole_word_bytes(resident, port), {port})
    named = {name: _buffer(name, size, users[name]) for name, size in resident.buffers.items()}
    calls = {
        step: Call(
            tuple(spares[port.name] if name is None else named[name] for port, name, _ in each),
            tuple(use.array_bytes for use in each),
            step.scalars,
        )
        for step, each in uses.items()
    }
    result = Bound(resident, named, spares, calls)
    _check_stored(resident)
    banks = {buffer.bank for buffer in result.buffers}
    fullest = max(sum(b.size_bytes for b in result.buffers if b.bank == bank) for bank in banks)
    _require_room(fullest, target, resident.design.engines * len(banks))
    return result


def _uses(resident: Resident, signature: Signature, step: Step) -> list[_Use]:
    check_scalars(signature, step.scalars)
    if unknown := step.buffers.keys() - {port.name for port in signature.ports}:
        raise InputError(f"{step.layer}: {signature.name} has no port {min(unknown)}")
    uses = []
    for port in signature.ports:
        name, words = step.buffers.get(port.name), evaluate(port.words, step.scalars)
        room_bytes = (
            _whole_word_bytes(resident, port) if name is None else resident.buffers.get(name, 0)
        )
        if not 0 <= words * port.word_bytes <= room_bytes:
            has = "no buffer" if name is None else f"only the {room_bytes:,} of {name}"
            raise InputError(
                f"{step.layer}: {port.name} takes {words * port.word_bytes:,} bytes, and has {has}"
            )
        uses.append(_Use(port, name, words * port.word_bytes))
    return uses


def _whole_word_bytes(resident: Resident, port: Port) -> int:
    """A narrow port takes several beats for one word of its tensor."""
    frame = resident.design.program.frames.get(port.tensor)
    return port.word_bytes * (sum(map(frame.beats, frame.words)) if frame else 1)


def _buffer(name: str, size_bytes: int, ports: set[Port]) -> DeviceBuffer:
    if len(banks := {port.bank for port in ports}) > 1:
        names = " and ".join(sorted(port.name for port in ports))
        raise InputError(f"{names} share {name}, and lie in different banks; give them one bank")
    word_bytes = max([_LEAST_WORD_BYTES, *(port.word_bytes for port in ports)])
    return DeviceBuffer(name, ceil_div(size_bytes, word_bytes) * word_bytes, min(banks, default=0))


def _check_stored(resident: Resident) -> None:
    for segment in resident.segments:
        traced = (each for step in segment.steps for each in step.traced)
        for stored in (*segment.inputs, *segment.outputs, *traced):
            if stored.size_bytes > resident.buffers.get(stored.buffer, 0):
                raise InputError(f"{stored.tensor} does not fit in the buffer {stored.buffer}")


def _require_room(size_bytes: int, target: Target, stripes: int) -> None:
    device = target.device
    room_bytes = placement.span(size_bytes, target, stripes) * device.bank_bytes
    if size_bytes > room_bytes:
        raise FitError(
            f"the weights and activations take {format_size(size_bytes)}, and {device.name} has "
            f"room for {format_size(room_bytes)}; choose a smaller batch, or a larger device"
        )
