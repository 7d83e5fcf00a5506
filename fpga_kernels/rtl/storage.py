"""An element's buffers and its ends of queues, each shared by nests that take turns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from amaranth.hdl import Cat, Const, Module, Signal, Value

from fpga_kernels.core.numbers import Word
from fpga_kernels.dataflow.program import Buffer, Offchip, Stream
from fpga_kernels.rtl.fifo import Ends, Fifo
from fpga_kernels.rtl.logic import all_of, any_of, indexed, one_of, resized
from fpga_kernels.rtl.operators import Lanes
from fpga_kernels.rtl.ram import Ram


def split(bits: Value, word: Word, lane_bits: int | None = None) -> Lanes:
    """A word's lanes, which lie `lane_bits` apart, or else side by side."""
    width = word.number.bits
    return [bits[lane * (lane_bits or width) :][:width] for lane in range(word.lanes)]


class SharedPort:
    """A strobe and the signals that go with it, driven by whichever nest is running."""

    def __init__(self, strobe: Signal, *payload: Signal) -> None:
        self._strobe, self._payload = strobe, payload
        self._uses: list[tuple[Value, Value, Sequence[Value]]] = []

    def use(self, *payload: Value, owns: Value, fires: Value) -> None:
        """`owns` picks the payload. Unlike `fires`, it should come straight from a register."""
        self._uses.append((owns, fires, payload))

    def connect(self, m: Module) -> None:
        if self._uses:
            m.d.comb += self._strobe.eq(any_of(fires for _, fires, _ in self._uses))
            for position, signal in enumerate(self._payload):
                m.d.comb += signal.eq(one_of([(use[0], use[2][position]) for use in self._uses]))


class Queue:
    """A stream or an off-chip port's FIFO, added to `m`. The latter holds words as memory does.

    Without `m`, it is only the ends of one that lies elsewhere.
    """

    def __init__(self, m: Module | None, data: Stream | Offchip) -> None:
        self._word = word = data.word
        is_stored = isinstance(data, Offchip)
        self._lane_bits = word.number.storage_bits if is_stored else word.number.bits
        bits, depth = self._lane_bits * word.lanes, data.depth_words
        self.fifo: Any = (
            Ends(data.name, bits) if m is None else Fifo(m, data.name, bits=bits, depth=depth)
        )
        self.pops = SharedPort(self.fifo.pop)
        self.pushes = SharedPort(self.fifo.push, self.fifo.tail)
        self.starves: list[Value] = []
        """For each nest that pops, whether it is waiting for this queue."""
        self.blocks: list[Value] = []

    def unpacked(self, bits: Value) -> Lanes:
        return split(bits, self._word, self._lane_bits)

    def packed(self, lanes: Lanes) -> Value:
        if self._word.number.kind == "int":
            lanes = [lane.as_signed() for lane in lanes]
        return Cat(resized(lane, self._lane_bits) for lane in lanes)

    def connect(self, m: Module) -> None:
        self.pops.connect(m)
        self.pushes.connect(m)


class BlockRam:
    def __init__(self, m: Module, buffer: Buffer) -> None:
        bits = buffer.word.number.bits * buffer.word.lanes
        ram = Ram(m, buffer.name, bits=bits, depth=buffer.shape[0], clocked=True)
        self.read_word = ram.read_word
        self.reads = SharedPort(ram.reads, ram.read_address)
        self.writes = SharedPort(ram.writes, ram.write_address, ram.write_word)

    def connect(self, m: Module) -> None:
        self.reads.connect(m)
        self.writes.connect(m)


@dataclass(frozen=True)
class _Write:
    owns: Signal
    fires: Value
    matches: Value
    word: Value


class RegisterFile:
    def __init__(self, buffer: Buffer) -> None:
        bits = buffer.word.number.bits * buffer.word.lanes
        self._shape = buffer.shape
        self._words = {
            at: Signal(bits, name="_".join([buffer.name, *map(str, at)]), reset_less=True)
            for at in product(*map(range, buffer.shape))
        }
        self._writes: dict[tuple[int, ...], list[_Write]] = defaultdict(list)

    def get(self, indices: Sequence[Value], chosen: tuple[int, ...] = ()) -> Value:
        if len(chosen) == len(self._shape):
            return self._words[chosen]
        choices = self._choices(indices, len(chosen))
        return indexed([self.get(indices, (*chosen, at)) for at in choices], indices[len(chosen)])

    def set(self, indices: Sequence[Value], word: Value, *, owns: Signal, fires: Value) -> None:
        """As with a `SharedPort`, `owns` picks the word and `fires` only enables."""
        for at in product(*(self._choices(indices, axis) for axis in range(len(indices)))):
            matches = all_of(index == place for index, place in zip(indices, at, strict=True))
            self._writes[at].append(_Write(owns, fires, matches, word))

    def connect(self, m: Module) -> None:
        for at, writes in self._writes.items():
            choices = []
            for position, write in enumerate(writes):
                # Of one nest's writes to a word, the later one wins where it matches.
                is_rival = any(other.owns is write.owns for other in writes[:position])
                choices.append((write.owns & write.matches if is_rival else write.owns, write.word))
            with m.If(any_of(write.fires & write.matches for write in writes)):
                m.d.sync += self._words[at].eq(one_of(choices[::-1]))

    def _choices(self, indices: Sequence[Value], axis: int) -> Sequence[int]:
        index = indices[axis]
        return [index.value] if isinstance(index, Const) else range(self._shape[axis])
