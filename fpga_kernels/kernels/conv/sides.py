"""How every engine's epilogue takes its side tensors, and hands on its results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import FLOAT32
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import ALWAYS, Array, Stream
from fpga_kernels.dataflow.values import Value, broadcast, concat, index, where
from fpga_kernels.kernels.conv.engine import Engine
from fpga_kernels.kernels.conv.epilogues import Circuit, Side, apply

_VECTOR_FIFO_WORDS = 32


class Place(NamedTuple):
    """Whether a sum belongs to the result, and whether it is the first of its block of channels.

    An epilogue that is narrower than a word takes that in `parts`, of which this is the `part`.
    """

    is_inside: Value
    opens_block: Value
    part: Size = 0
    parts: int = 1


class SidePort(NamedTuple):
    """A port of side tensors, as the element that walks them has it."""

    port: ports.Port
    is_on: Size
    streams: dict[Side, Stream]


@contextmanager
def side_port(
    kernel: Kernel, engine: Engine, name: str, words: Size, moved: Mapping[str, Size]
) -> Iterator[SidePort]:
    """Open one of `engine.side_ports`. `words` and `moved` are as for `ports.reader`."""
    sides = engine.side_ports[name]
    streams = {side: kernel.stream(f"{side.name}_words", side.number[engine.p]) for side in sides}
    named = {side.name: stream for side, stream in streams.items()}
    switches = {tensor: kernel.symbol(f"reads_{tensor}") for tensor in (name, *named)}
    outermost, count = next(iter(moved.items()))
    with ports.reader(
        kernel,
        name,
        named,
        words,
        moved={**moved, outermost: switches[name] * count},
        fifo_words=_VECTOR_FIFO_WORDS if sides[0].per_channel else engine.y_fifo_words,
        switches=switches,
    ) as port:
        yield SidePort(port, switches[name], streams)


def finish(
    kernel: Kernel,
    pe: Element,
    circuit: Circuit,
    sums: Stream,
    sides: Mapping[Side, Stream],
    place: Place,
    results: Stream,
    summed: Stream | None,
) -> None:
    """One iteration of an epilogue: add an earlier launch's sums, and apply the circuit's chain.

    A side that is switched off gives zeros, and an overhang adds 0 to the channel sums.
    """
    opens, closes = (index(place.part).equals(end) for end in (0, place.parts - 1))

    def own(word: Value) -> Value:
        return part_of(word, place.part, place.parts)

    def taken(name: str, words: Stream, when: Value) -> Value:
        if place.parts == 1:
            return words.pop(when)
        return own(held(pe.registers(f"{name}_held", words.word), words, opens, when))

    values = {}
    for side, words in sides.items():
        is_on = index(kernel.symbol(f"reads_{side.name}")) > 0
        if side.per_channel:
            register = pe.registers(f"{side.name}_held", words.word)
            values[side.name] = own(held(register, words, place.opens_block & opens, is_on))
        else:
            values[side.name] = taken(side.name, words, place.is_inside & is_on)
    total = taken("sums", sums, ALWAYS)
    total = total + values.pop("partial") if "partial" in values else total
    stored = broadcast(apply(circuit, total, values, kernel), total.lanes)
    stored = gathered(pe.registers("earlier_parts", results.word), stored)
    results.push(stored, place.is_inside & closes)
    if summed:
        summed.push(where(place.is_inside, stored.to(FLOAT32), 0), closes)


def part_of(word: Value, part: Size, parts: int) -> Value:
    """One of so many equal runs of a word's lanes."""
    lanes = word.lanes // parts
    chosen = word[:lanes]
    for at in range(1, parts):
        chosen = where(index(part).equals(at), word[at * lanes :][:lanes], chosen)
    return chosen


def gathered(register: Array, part: Value) -> Value:
    """The register's word, of the latest parts."""
    if part.lanes == register.word.lanes:
        return part
    register[0] = word = concat([register[0][part.lanes :], part])
    return word


def held(register: Array, words: Stream, fresh: Value, is_on: Value) -> Value:
    """The word last popped; a new one when `fresh`; zero if the side is switched off."""
    popped = words.pop(fresh & is_on).to(register.word.number)
    register[0] = word = where(fresh, popped, register[0])
    return word
