"""M X Mᵀ on a stream of patches, at a word per cycle.

    patches ─▶ deal ═▶ down ═▶ across ─▶ transformed patches

`deal` gives each row of a patch a stream of its own, so that `down` can pop a whole column at once.
That makes one entry of M times the column in each cycle, and deals the columns out in turn, so that
`across` can pop whole rows. The streams are the only memory, and nothing drains between patches.

An entry is a sum of a few words times signed powers of two, so one small tree of adders serves all
rows of M. Only the divisors that are no powers of two take a multiplier, once, at the end.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from operator import or_
from typing import NamedTuple

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import FLOAT32, UINT32
from fpga_kernels.dataflow.element import Element
from fpga_kernels.dataflow.kernel import Kernel
from fpga_kernels.dataflow.memory import Stream
from fpga_kernels.dataflow.values import Value, concat, constant, index, tree_sum, where
from fpga_kernels.kernels.conv.winograd.matrices import Matrix

_SIGN_BIT = 0x8000_0000


class _Term(NamedTuple):
    """±`weight` times the word `source`. A term with no source is zero."""

    weight: int = 1
    source: int | None = None
    negative: bool = False


def transform(
    kernel: Kernel, name: str, matrix: Matrix, patches: Size, source: Stream, depth_words: int
) -> Stream:
    """Patches come and go row by row."""
    word, n_in, n_out = FLOAT32[source.word.lanes], matrix.inputs, matrix.outputs
    # A stream holds two rows of a patch: the next comes while one is read.
    rows = [kernel.stream(f"{name}_row{at}", word, 2 * n_in) for at in range(n_in)]
    columns = [kernel.stream(f"{name}_column{at}", word, 2 * n_out) for at in range(n_in)]
    results = kernel.stream(f"{name}_patches", word, depth_words)
    with (
        kernel.element(f"{name}_deal") as pe,
        pe.nest(f"{name}_deal", patch=patches, row=n_in, column=n_in) as (_, row, _),
    ):
        deal(source.pop().to(FLOAT32), rows, row)
    with (
        kernel.element(f"{name}_down") as pe,
        pe.nest(f"{name}_down", patch=patches, column=n_in, row=n_out) as (_, column, row),
    ):
        deal(_entry(matrix, _held(pe, rows, row), row), columns, column)
    with (
        kernel.element(f"{name}_across") as pe,
        pe.nest(f"{name}_across", patch=patches, row=n_out, column=n_out) as (_, row, column),
    ):
        entry = _entry(matrix, _held(pe, columns, column), column)
        results.push(_divided(entry, matrix, row, column))
    return results


def deal(word: Value, streams: Sequence[Stream], turn: Size) -> None:
    for at, stream in enumerate(streams):
        stream.push(word, index(turn).equals(at))


def _held(pe: Element, streams: Sequence[Stream], entry: Size) -> list[Value]:
    """A word of each stream, popped for the first entry and kept for the others."""
    fresh, lanes = index(entry).equals(0), streams[0].word.lanes
    register = pe.registers(f"{pe.name}_held", FLOAT32[lanes * len(streams)])
    register[0] = words = where(fresh, concat(each.pop(fresh) for each in streams), register[0])
    return [words[at * lanes : (at + 1) * lanes] for at in range(len(streams))]


def _entry(matrix: Matrix, words: Sequence[Value], row: Size) -> Value:
    """That row of the matrix's integers times the words."""
    alike: dict[tuple[int, ...], list[Value]] = defaultdict(list)
    for slot in zip_longest(*map(_terms, matrix.rows), fillvalue=_Term()):
        alike[tuple(term.weight for term in slot)].append(_signed_word(slot, words, row))
    # Slots that have the same weight in every row are added first, and scaled together.
    return tree_sum([_scaled(tree_sum(terms), weights, row) for weights, terms in alike.items()])


def _terms(row: Sequence[int]) -> list[_Term]:
    """A term for each set bit of each entry, the heaviest first."""
    terms = [
        _Term(1 << bit, source, entry < 0)
        for source, entry in enumerate(row)
        for bit in range(abs(entry).bit_length())
        if abs(entry) >> bit & 1
    ]
    return sorted(terms, key=lambda term: -term.weight)


def _signed_word(slot: Sequence[_Term], words: Sequence[Value], row: Size) -> Value:
    zero = constant(0, FLOAT32, words[0].lanes)
    word = _by_row([zero if term.source is None else words[term.source] for term in slot], row)
    if not any(term.negative for term in slot):
        return word
    sign = _by_row([constant(_SIGN_BIT * term.negative, UINT32) for term in slot], row)
    return (word.bits_as(UINT32) ^ sign).bits_as(FLOAT32)


def _scaled(value: Value, factors: Sequence[float], row: Size) -> Value:
    """By a power of two, which takes no multiplier as long as it is a constant."""
    return _by_row([value if factor == 1 else value * factor for factor in factors], row)


def _divided(value: Value, matrix: Matrix, row: Size, column: Size) -> Value:
    table = [[1 / (first * second) for second in matrix.divisors] for first in matrix.divisors]
    if not matrix.needs_multiplier:
        return _by_row([_scaled(value, factors, column) for factors in table], row)
    lines = [_by_row([constant(factor, FLOAT32) for factor in line], column) for line in table]
    return value * _by_row(lines, row)


def _by_row(choices: Sequence[Value], row: Size) -> Value:
    """`choices[row]`, with one select for each further distinct choice."""
    rows: dict[Value, list[int]] = defaultdict(list)
    for at, choice in enumerate(choices):
        rows[choice].append(at)

    def pick(values: list[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        first, second = values[: len(values) // 2], values[len(values) // 2 :]
        is_first = reduce(or_, (index(row).equals(at) for value in first for at in rows[value]))
        return where(is_first, pick(first), pick(second))

    return pick(list(rows))
