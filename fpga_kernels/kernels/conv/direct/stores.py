"""Three stores on the chip, which keep activations from one launch to the next.

    walk_x, walk_side, walk_y ──addresses──▶ store1, store2, store3 ──▶ choose_x, choose_side
                                                        ▲
                                                     spread_y

In a launch, each store gives x, gives the side tensor, takes y, or rests. An image lies there as it
does off the chip, and a port is switched off while a store stands in for it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from fpga_kernels.core.expressions import Max, Min, Size
from fpga_kernels.core.numbers import INT32
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import index, where

if TYPE_CHECKING:
    from fpga_kernels.kernels.conv.direct.engine import DirectEngine

NUMBERS = (1, 2, 3)
_FIFO_WORDS = 16


def off_chip(store: Size) -> Size:
    """1 if a tensor is in no store, and otherwise 0."""
    return 1 - Min(store, 1)


class _Role(NamedTuple):
    """One tensor's way to each store: its addresses, and its words."""

    store: Size
    words: Size
    addresses: list[Stream]
    streams: list[Stream]


@dataclass(frozen=True)
class Addresses:
    """It stands for a port, in an element that walks a tensor."""

    role: _Role
    beats: int = 1

    def move(self, first_word: Size, beat: Size) -> None:
        for number, stream in zip(NUMBERS, self.role.addresses, strict=True):
            stream.push(index(first_word + beat), index(self.role.store).equals(number))


def extent(port: object, start: Size, stop: Size) -> tuple[Size, Size]:
    """A range of a walk. On the chip, an empty one must not end before it starts."""
    return start, Max(start, stop) if isinstance(port, Addresses) else stop


@dataclass
class Stores:
    kernel: Kernel
    engine: DirectEngine
    _roles: dict[str, _Role] = field(default_factory=dict)

    def source(self, name: str, store: Size, words: Size, port: Stream) -> tuple[Addresses, Stream]:
        """A tensor's words, from its store or else from its port."""
        role, chosen = (
            self._role(name, store, words),
            self.kernel.stream(f"{name}_chosen", port.word),
        )
        with self.kernel.element(f"choose_{name}") as pe, pe.nest("choose", word=words):
            word = port.pop(index(store).equals(0))
            for number, stream in zip(NUMBERS, role.streams, strict=True):
                is_it = index(store).equals(number)
                word = where(is_it, stream.pop(is_it), word)
            chosen.push(word)
        return Addresses(role), chosen

    def sink(
        self, store: Size, is_written: Size, words: Size, results: Stream
    ) -> tuple[Addresses, Stream]:
        """The results go to their store, and are given back for the port if it `is_written`."""
        role, leaving = self._role("y", store, words), self.kernel.stream("y_leaving", results.word)
        with self.kernel.element("spread_y") as pe, pe.nest("spread", word=words):
            word = results.pop()
            leaving.push(word, index(is_written) > 0)
            for number, stream in zip(NUMBERS, role.streams, strict=True):
                stream.push(word, index(store).equals(number))
        return Addresses(role), leaving

    def finish(self) -> None:
        """Add the stores, once their roles are known."""
        for at, (number, size) in enumerate(zip(NUMBERS, self.engine.stores, strict=False)):
            with self.kernel.element(f"store{number}") as pe:
                kept = pe.buffer(f"kept{number}", self.engine.y_word, size, lasts=True)
                for name, role in self._roles.items():
                    is_it = Max(0, 1 - Max(role.store - number, number - role.store))
                    with pe.nest(name, word=role.words * is_it):
                        # A port may read past an image's end, for lanes that nothing uses.
                        address = role.addresses[at].pop() & (1 << size.bit_length()) - 1
                        place = where(address < size, address, 0)
                        if name == "y":
                            kept[place] = role.streams[at].pop()
                        else:
                            role.streams[at].push(kept[place])

    def _role(self, name: str, store: Size, words: Size) -> _Role:
        addresses, streams = (
            [self.kernel.stream(f"{name}_{kind}{number}", word, _FIFO_WORDS) for number in NUMBERS]
            for kind, word in [("address", INT32[1]), ("kept", self.engine.y_word)]
        )
        self._roles[name] = _Role(store, words, addresses, streams)
        return self._roles[name]
