"""One port for a tensor of any width, or for several tensors that are read in step.

`Kernel.input` gives a wide word a port for each slice, and a platform soon runs out of those. Here
the slices take turns at one port, and an element beside it joins or splits them:

    x ─▶ read_x ─▶ x_beats ─▶ join_x ─▶ words         words ─▶ split_y ─▶ y_beats ─▶ write_y ─▶ y

A word that is one beat as it stands needs no such element. `core/frames.py` has the layout.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import or_

from fpga_kernels.core.expressions import Size, total
from fpga_kernels.core.numbers import Word, unsigned
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Array, Stream
from fpga_kernels.dataflow.values import Value, concat, constant, index, where


@dataclass(frozen=True)
class Port:
    """What the element that walks a tensor holds. A run of n words is n × `beats` iterations."""

    beats: Size
    _array: Array
    _stream: Stream
    _writes: bool

    def move(self, first_word: Size, beat: Size) -> None:
        """Read or write the beat that lies so far after the start of a word."""
        at = first_word * self.beats + beat
        if self._writes:
            self._array[at] = self._stream.pop()
        else:
            self._stream.push(self._array[at])


@contextmanager
def reader(
    kernel: Kernel,
    name: str,
    streams: Stream | Mapping[str, Stream],
    words: Size,
    *,
    moved: Mapping[str, Size],
    fifo_words: int,
    bank: int = 0,
    switches: Mapping[str, Size] | None = None,
) -> Iterator[Port]:
    """The port of an input of so many `words`. Record the element that walks it in the block.

    The extents in `moved` multiply to the number of words that the walk reads. `switches` holds a
    symbol of 0 or 1 for the port, and for each tensor, that a launch may leave out.
    """
    targets = streams if isinstance(streams, Mapping) else {name: streams}
    frame = kernel.frame(name, {tensor: stream.word for tensor, stream in targets.items()})
    is_on = {tensor: (switches or {}).get(tensor, 1) for tensor in (name, *targets)}
    shares = {tensor: 1 if tensor == name else is_on[tensor] for tensor in targets}
    beats = total(share * frame.beats(tensor) for tensor, share in shares.items())
    size = 1 + is_on[name] * (words * beats - 1)
    array = kernel.input(name, frame.beat, size, bank=bank, fifo_words=fifo_words)
    if frame.words == {name: frame.beat}:
        yield Port(1, array, targets[name], False)
        return
    arriving = kernel.stream(f"{name}_beats", frame.beat)
    yield Port(beats, array, arriving, False)
    earlier_lanes = (max(map(frame.beats, targets)) - 1) * frame.beat.lanes
    with (
        kernel.element(f"join_{name}") as pe,
        pe.nest(f"join_{name}", **moved, beat=beats) as (*_, beat),
    ):
        latest = arriving.pop()
        if earlier_lanes:
            earlier = pe.registers(f"{name}_earlier", frame.beat.number[earlier_lanes])
            latest = concat([earlier[0], latest])
            earlier[0] = latest[-earlier_lanes:]
        end: Size = -1
        for tensor, stream in targets.items():
            end += shares[tensor] * frame.beats(tensor)
            lanes = latest[-frame.beats(tensor) * frame.beat.lanes :]
            is_whole = index(beat).equals(end) & (index(shares[tensor]) > 0)
            stream.push(_regrouped(lanes, stream.word), is_whole)


@contextmanager
def writer(
    kernel: Kernel,
    name: str,
    stream: Stream,
    words: Size,
    *,
    fifo_words: int,
    bank: int = 0,
    moved: Size | None = None,
) -> Iterator[Port]:
    """The port of an output. Record the element that walks it in the block.

    The walk writes each word once, or else `moved` of them.
    """
    frame = kernel.frame(name, {name: stream.word})
    beats, lanes, leaving = frame.beats(name), frame.beat.lanes, stream
    if frame.beat != stream.word:
        leaving = kernel.stream(f"{name}_beats", frame.beat)
        count = words if moved is None else moved
        with (
            kernel.element(f"split_{name}") as pe,
            pe.nest(f"split_{name}", word=count, beat=beats) as (_, beat),
        ):
            is_first = index(beat).equals(0)
            whole = _padded(stream.pop(is_first), beats * lanes)
            if beats > 1:
                rest = pe.registers(f"{name}_rest", stream.word.number[(beats - 1) * lanes])
                whole = concat([where(is_first, whole[:-lanes], rest[0]), whole[-lanes:]])
                rest[0] = whole[lanes:]
            leaving.push(whole[:lanes])
    array = kernel.output(name, frame.beat, words * beats, bank=bank, fifo_words=fifo_words)
    yield Port(beats, array, leaving, True)


def read_all(
    kernel: Kernel,
    name: str,
    stream: Stream,
    words: Size,
    *,
    fifo_words: int,
    times: Size = 1,
    bank: int = 0,
) -> None:
    """Stream an input from end to end, so many times."""
    label, moved = f"read_{name}", {"again": times, "word": words}
    with (
        reader(kernel, name, stream, words, moved=moved, fifo_words=fifo_words, bank=bank) as port,
        kernel.element(label) as pe,
        pe.nest(label, again=times, word=words * port.beats) as (_, beat),
    ):
        port.move(0, beat)


def write_all(kernel: Kernel, name: str, stream: Stream, words: Size, *, fifo_words: int) -> None:
    """Write a stream to an output, from end to end."""
    with (
        writer(kernel, name, stream, words, fifo_words=fifo_words) as port,
        kernel.element(f"write_{name}") as pe,
        pe.nest(f"write_{name}", word=words * port.beats) as (beat,),
    ):
        port.move(0, beat)


def _padded(value: Value, lanes: int) -> Value:
    spare = lanes - value.lanes
    return concat([value, constant(0, value.number, spare)]) if spare else value


def _regrouped(lanes: Value, word: Word) -> Value:
    """The word whose bits lie at the start of these lanes."""
    number = word.number
    if lanes.number == number:
        return lanes[: word.lanes]
    stored, bits = unsigned(number.storage_bits), lanes.number.bits
    pieces = stored.bits // bits
    columns = (
        concat(lanes[lane * pieces + piece] for lane in range(word.lanes)).to(stored)
        << piece * bits
        for piece in range(pieces)
    )
    joined = reduce(or_, columns)
    return joined.bits_as(number) if number.is_float else joined.to(number)
