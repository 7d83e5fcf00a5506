"""Feed the GEMV's `compute` from packed stripes.

    read_A ──▶ route ─┬────────────────────────▶ compute      for strip, for block:
                      └─▶ serve ─── scales ────▶                a beat for each few words' scales,
    read_x ──▶ prepare_x ─── a piece of each x ▶                likewise their zero points,
                                                                then, for piece, for word: weights

A beat's lanes are `parts` runs of `rows`. Column c of a row is field c // parts of its lane in run
c % parts, whatever the columns are: the weights of a piece, or the scales of successive words.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import FLOAT32, UINT8, UINT32, Number, signed, unsigned
from fpga_kernels.dataflow import ports
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.functions import maximum, minimum
from fpga_kernels.dataflow.kernel import Kernel, symbol_values
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import Value, concat, index, tree_sum, where
from fpga_kernels.kernels.gemv.blocks import X_BITS
from fpga_kernels.kernels.gemv.inputs import Inputs, declare_vectors

if TYPE_CHECKING:
    from fpga_kernels.kernels.gemv.packed.design import PackedDesign

MANTISSA = signed(X_BITS + 2)
_FRACTION_BITS, _NOT_FINITE = 23, 255


class Sizes(NamedTuple):
    """Of one launch. A strip has `words` of y, and a block has `pieces` of `depth` terms."""

    strips: int
    words: int
    blocks: int
    pieces: int
    scales_beats: int
    zero_points_beats: int

    @property
    def block_beats(self) -> int:
        return self.scales_beats + self.zero_points_beats + self.pieces * self.words

    @property
    def beats(self) -> int:
        """Of each stripe."""
        return self.strips * self.blocks * self.block_beats


@dataclass(frozen=True)
class PackedInputs(Inputs):
    design: PackedDesign
    weights: Stream
    headers: dict[str, Stream]
    vectors: list[dict[str, Stream]]
    """For each x, its `pieces`, and beside scales their `steps`."""

    def term(self, pe: Element, _in_matrix: Value, word: Size) -> Value:
        design, is_used, is_new = self.design, index(word) < self.words, index(word).equals(0)
        a = _columns(self.weights.pop(is_used), design.a_number, design)
        header = {name: stream.pop(is_used) for name, stream in self.headers.items()}
        if design.has_zero_points:
            wider = signed(design.a_number.bits + 1)
            a = [column.to(wider) - header["zero_points"].to(wider) for column in a]
        terms, total = [], design.word.number
        for vector, streams in enumerate(self.vectors):
            held = {}
            for name, stream in streams.items():
                last = pe.registers(f"x_{name}{vector}", stream.word)
                held[name] = stream.held(is_new, last)
            pairs = zip(a, held["pieces"], strict=True)
            products = [w.to(total) * x if w.number.is_float else w.times(x) for w, x in pairs]
            term = tree_sum(products)
            if header:
                term = term.to(signed(32)).to(total) * held["steps"] * header["scales"].to(total)
            terms.append(term.to(total))
        return where(self.uses_a, concat(terms), 0)


def init(kernel: Kernel, design: PackedDesign) -> PackedInputs:
    """Copy the operands to the device, and stream them: A once, and x once for each strip."""
    fixed = symbol_values(design.fixed) if design.fixed else {}
    most = dict.fromkeys(("words", "scales_beats", "zero_points_beats"), design.strip_words)
    absent = {f"{name}_beats": 0 for name in {"scales", "zero_points"} - design.headers.keys()}
    absent |= {"pieces": 1} if design.headers and not design.holds_scales else {}
    absent |= {} if design.headers else {"blocks": 1}
    known = fixed | absent
    symbols: list[Any] = [
        kernel.symbol(n, known.get(n), highest=most.get(n)) for n in Sizes._fields
    ]
    sizes = Sizes(*symbols)
    rows, fifo_words = sizes.blocks * sizes.pieces, design.fifo_words
    common = declare_vectors(kernel, design, sizes.strips * sizes.words)
    stripes = [kernel.stream(f"{name}_words", design.beat) for name in design.a_banks]
    for (name, bank), stream in zip(design.a_banks.items(), stripes, strict=True):
        ports.read_all(kernel, name, stream, sizes.beats, fifo_words=fifo_words, bank=bank)
    x, x_words = common["x"], rows * design.batch
    ports.read_all(kernel, "x", x, x_words, fifo_words=fifo_words, times=sizes.strips)
    weights, headers = route(kernel, design, sizes, stripes)
    return PackedInputs(
        **common,
        strips=sizes.strips,
        words=sizes.words,
        rows=rows,
        row_groups=rows,
        banks={},
        design=design,
        weights=weights,
        headers=serve(kernel, design, sizes, headers),
        vectors=prepare_x(kernel, design, sizes.strips * rows, x, common["alpha"]),
    )


def route(
    kernel: Kernel, design: PackedDesign, sizes: Sizes, stripes: list[Stream]
) -> tuple[Stream, dict[str, Stream]]:
    """Part the weights from what comes before them. Each run then has the rows of all stripes."""
    word, rows = design.beat.number[design.stripes * design.beat.lanes], design.rows
    weights = kernel.stream("weights", word)
    headers = {
        name: kernel.stream(f"{name}_packed", word, design.strip_words // design.columns(kind) + 2)
        for name, kind in design.headers.items()
    }
    with (
        kernel.element("route") as pe,
        pe.nest("route", block=sizes.strips * sizes.blocks, beat=sizes.block_beats) as (_, beat),
    ):
        beats, start = [stream.pop() for stream in stripes], 0
        runs = range(0, design.beat.lanes, rows)
        joined = concat(each[first : first + rows] for first in runs for each in beats)
        for name, stream in headers.items():
            stop = start + getattr(sizes, f"{name}_beats")
            stream.push(joined, (index(beat) >= start) & (index(beat) < stop))
            start = stop
        weights.push(joined, *([index(beat) >= start] if headers else []))
    return weights, headers


def serve(
    kernel: Kernel, design: PackedDesign, sizes: Sizes, packed: dict[str, Stream]
) -> dict[str, Stream]:
    """The scales and the zero points of each word of weights, again for each piece of a block."""
    rows, blocks = design.stripes * design.rows, sizes.strips * sizes.blocks
    served = {name: kernel.stream(f"{name}_words", design.headers[name][rows]) for name in packed}
    for name, number in design.headers.items():
        with (
            kernel.element(f"serve_{name}") as pe,
            pe.nest(
                f"serve_{name}", block=blocks, piece=sizes.pieces, word=design.visit(sizes.words)
            ) as (_, piece, word),
        ):
            is_used, is_first = index(word) < sizes.words, index(piece).equals(0)
            is_new = is_used & is_first & (index(word) % design.columns(number)).equals(0)
            rest = pe.registers(f"{name}_rest", packed[name].word)
            beat = where(is_new, packed[name].pop(is_new), rest[0])
            later = beat[:rows] >> number.bits % beat.number.bits
            rest[0] = concat([beat[rows:], later]) if beat.lanes > rows else later
            column = beat[:rows].to(unsigned(number.bits))
            if sizes.pieces != 1:
                words = max(design.strip_words, design.distance)
                held = pe.buffer(f"{name}_held", column.word, words)
                held[word] = column = where(is_first, column, held[word])
            served[name].push(column.bits_as(number), is_used)
    return served


def prepare_x(
    kernel: Kernel, design: PackedDesign, pieces: Size, x: Stream, alpha: Value
) -> list[dict[str, Stream]]:
    """Give each vector its own streams, with alpha·x in the form that the products take."""
    with (
        kernel.element("prepare_x") as pe,
        pe.nest("prepare_x", piece=pieces, vector=design.batch) as (_, vector),
    ):
        values = {"pieces": x.pop()}
        if design.headers:
            mantissas, step = _on_one_exponent(values["pieces"].to(FLOAT32))
            values = {"pieces": mantissas, "steps": step * alpha}
        elif design.number.is_float:
            values = {"pieces": values["pieces"].to(alpha.number) * alpha}
        vectors = [
            {name: kernel.stream(f"{name}{at}", value.word, 4) for name, value in values.items()}
            for at in range(design.batch)
        ]
        for at, streams in enumerate(vectors):
            for name, stream in streams.items():
                stream.push(values[name], index(vector).equals(at))
    return vectors


def _on_one_exponent(x: Value) -> tuple[Value, Value]:
    """The nearest multiples of one power of two, and that. It is NaN unless all are finite."""
    bits = x.bits_as(UINT32)
    exponents = (bits >> _FRACTION_BITS).to(UINT8)
    largest = exponents
    while half := largest.lanes // 2:
        largest = maximum(largest[:half], largest[half:])
    largest = maximum(largest, X_BITS)  # So that the step is a normal number.
    is_normal = exponents > 0
    whole = (bits & (1 << _FRACTION_BITS) - 1) | is_normal.to(UINT32) << _FRACTION_BITS
    places = largest - maximum(exponents, 1)
    doubled = whole >> _FRACTION_BITS - X_BITS >> minimum(places, X_BITS + 1)
    sizes = (doubled + 1 >> 1).to(MANTISSA)
    step = ((largest - (X_BITS - 1)).to(UINT32) << _FRACTION_BITS).bits_as(FLOAT32)
    is_negative = bits >= 1 << 31
    return where(is_negative, -sizes, sizes), where(largest < _NOT_FINITE, step, float("nan"))


def _columns(beats: Value, number: Number, design: PackedDesign) -> list[Value]:
    rows = design.stripes * design.rows
    return [
        (beats[first : first + rows] >> low).to(unsigned(number.bits)).bits_as(number)
        for low in range(0, beats.number.bits, number.bits)
        for first in range(0, beats.lanes, rows)
    ]
