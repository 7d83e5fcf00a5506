"""A built kernel on one target, and the buffers that its device holds."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from fpga_kernels.core.bindings import Binding, BufferKey, bind
from fpga_kernels.core.errors import RunError
from fpga_kernels.core.signature import Buffers, Bytes, Measurement, Scalars, Signature

_serials = count()


@dataclass(frozen=True, eq=False)
class DeviceBuffer:
    """A stretch of device memory. Its size is a multiple of the word of each port that uses it."""

    name: str
    size_bytes: int
    bank: int = 0
    serial: int = field(default_factory=_serials.__next__)


class Call(NamedTuple):
    """A launch whose scalars have been checked. Its tuples follow the signature's ports."""

    buffers: tuple[DeviceBuffer, ...]
    array_bytes: tuple[int, ...]
    """A port's array is that much of the start of its buffer."""
    scalars: Scalars


class Executable(ABC):
    """A built kernel on one target. Threads may share one; their sessions take turns.

    In a `session`, a caller may `reserve` buffers, `send` to them, `run` calls on them and `fetch`
    from them. `launch` does all that for one call, on buffers of its own.
    """

    reserved: tuple[DeviceBuffer, ...]
    """The buffers that outlast launches. It is empty once the device has lost them."""

    def __init__(self, signature: Signature, build_id: str) -> None:
        self.signature = signature
        self.build_id = build_id
        """A hash of the generated hardware."""
        self._turn = threading.RLock()
        self._forget()

    def launch(
        self, arrays: Mapping[str, Bytes], scalars: Scalars, buffers: Buffers | None = None
    ) -> Measurement:
        """Run once. An array is (words, word_bytes), perhaps a strided view.

        A port without a number in `buffers` gets a temporary buffer. A numbered one lasts while
        consecutive launches name it, at any port, and is lost if one of them fails on the device.
        A reading port's array is sent, and needed, only if the device does not hold its buffer. A
        writing port's array, if it has one, is filled in place. One number must never stand for
        different contents.
        """
        bindings = bind(self.signature, arrays, scalars, buffers)
        with self.session():
            new = [each for each in bindings if each.key not in self._numbered]
            lacking = [each.port for each in new if each.array is None and not each.port.writes]
            if not lacking:
                return self._launch(bindings, scalars)
        raise RunError(
            f"{lacking[0].name} has no array, and the device does not hold its buffer; "
            "give the array, or repeat the launch that writes the buffer"
        )

    @contextmanager
    def session(self) -> Iterator[None]:
        """Have the device to oneself. A failure or an interrupt inside loses every buffer."""
        with self._turn, self._connected():
            try:
                if not self._resume():
                    self._forget()
                yield
            except BaseException:
                self._forget()
                self._abort()
                raise

    def reserve(self, buffers: tuple[DeviceBuffer, ...]) -> None:
        """Replace all buffers by these, which outlast launches."""
        self._forget()
        self._hold(buffers, frozenset())
        self.reserved = buffers

    @abstractmethod
    def send(self, buffer: DeviceBuffer, array: Bytes) -> None:
        """Copy rows of bytes to the start of a buffer. The rest of it stays."""

    @abstractmethod
    def run(self, call: Call) -> Measurement: ...

    @abstractmethod
    def fetch(self, buffer: DeviceBuffer, array: Bytes) -> None:
        """Fill rows of bytes from the start of a buffer."""

    def discard(self, buffer: DeviceBuffer) -> None:  # noqa: B027 (most targets do nothing)
        """Say that a buffer's contents do not matter. Software emulation poisons them."""

    def close(self) -> None:
        """Free the processes and memory behind this kernel. A later session takes them again."""
        with self._turn:
            self._forget()
            self._release()

    def _connected(self) -> AbstractContextManager[object]:
        """What the target holds for the length of a session."""
        return nullcontext()

    @abstractmethod
    def _resume(self) -> bool:
        """Make the device ready, and tell whether its memory is as the last session left it."""

    @abstractmethod
    def _hold(self, buffers: Sequence[DeviceBuffer], carried: Set[DeviceBuffer]) -> None:
        """Hold these buffers and no others. Only those that are `carried` keep their contents."""

    @abstractmethod
    def _release(self) -> None: ...

    def _abort(self) -> None:
        """Like `_release`, while the kernel may be running."""
        self._release()

    def _forget(self) -> None:
        self.reserved = ()
        self._numbered: dict[BufferKey, DeviceBuffer] = {}
        self._last_launched: dict[str, DeviceBuffer] = {}

    def _launch(self, bindings: Sequence[Binding], scalars: Scalars) -> Measurement:
        carried = {self._numbered[each.key] for each in bindings if each.key in self._numbered}
        bound = [(each, self._buffer_for(each, carried)) for each in bindings]
        buffers = tuple(buffer for _, buffer in bound)
        self._hold(self.reserved + buffers, {*self.reserved, *carried})
        for binding, buffer in bound:
            if buffer not in carried and binding.port.writes and not binding.port.updates:
                self.discard(buffer)
            elif buffer not in carried and binding.array is not None:
                self.send(buffer, binding.array)
        measurement = self.run(Call(buffers, tuple(each.size_bytes for each in bindings), scalars))
        for binding, buffer in bound:
            if binding.port.writes and binding.array is not None:
                self.fetch(buffer, binding.array)
        self._numbered = {each.key: buffer for each, buffer in bound if each.number is not None}
        self._last_launched = {each.port.name: buffer for each, buffer in bound}
        return measurement

    def _buffer_for(self, binding: Binding, carried: Set[DeviceBuffer]) -> DeviceBuffer:
        if binding.key in self._numbered:
            return self._numbered[binding.key]
        # A port reuses the memory that it had, since allocating takes longer than a small launch.
        last = self._last_launched.get(binding.port.name)
        if last and last not in carried and last.size_bytes == binding.size_bytes:
            return last
        return DeviceBuffer(binding.port.name, binding.size_bytes, binding.port.bank)
