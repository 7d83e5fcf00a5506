"""Seeded random expressions, and operands that crowd around the edges of their formats."""

import operator
import random

import numpy as np
from support.datapath_reference import from_bits

from fpga_kernels.core.numbers import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    Number,
    signed,
    unsigned,
)
from fpga_kernels.dataflow import values as dp

PURE_OPS = {
    *("const", "add", "sub", "mul", "product", "and", "or", "xor", "shl", "shr"),
    *("lt", "le", "eq", "select", "convert", "bitcast", "slice", "concat", "bit_length"),
}
_WIDTHS = (1, 2, 3, 4, 4, 5, 7, 8, 8, 9, 16, 17, 18, 19, 24, 31, 32, 32, 33, 47, 63, 64, 64)
_FACTORS = (0.0, -0.0, 1.0, -1.0, 2.0, -4.0, 0.25, 2.0**-130, 2.0**100, 3.0, 0.1, np.inf)


def operands(rng, word, rows):
    """An array of (rows, lanes) values: a mix of uniform bits and of extremes."""
    number, shape = word.number, (rows, word.lanes)
    if not number.is_float:
        return from_bits(_patterns(rng, number.bits, shape), number)
    fraction_bits = np.finfo(number.dtype).nmant
    top = 2 ** (number.bits - 1 - fraction_bits) - 1
    # Near these exponents sums cancel, products leave the range, and conversions round.
    centres = rng.choice([0, top // 4, top // 2 - 20, top // 2, top // 2 + 20, top], shape)
    spread = rng.choice([0, 2, fraction_bits + 4, top // 2], shape)
    exponent = np.clip(centres + rng.integers(-spread, spread + 1), 0, top)
    head = (exponent + rng.integers(0, 2, shape) * (top + 1)).astype(np.uint64)
    return from_bits(
        head << np.uint64(fraction_bits) | _patterns(rng, fraction_bits, shape), number
    )


def _patterns(rng, bits, shape):
    """Noise, runs of ones, lone bits and their complements: what makes carries and ties."""
    noise = rng.integers(0, 2**bits, shape, np.uint64)
    a, b = (np.uint64(1) << rng.integers(0, bits, shape, np.uint64) for _ in range(2))
    zero, top = np.zeros_like(a), np.full_like(a, 2 ** (bits - 1))
    kinds = [noise, noise, noise & -a, noise & (a - 1), a, a | b, a - b, zero, zero + 1, top]
    chosen = np.choose(rng.integers(0, len(kinds), shape), kinds)
    return np.where(rng.random(shape) < 0.25, ~chosen, chosen) & np.uint64(2**bits - 1)


class Expressions:
    """Draws expressions whose leaves are cut from `sources`, which are uint64 and float words."""

    def __init__(self, seed, sources):
        self._random = random.Random(seed)
        self._sources = sources

    def fill(self, lanes):
        """Expressions with this many lanes among them."""
        roots = []
        while lanes:
            special = self._random.choice([FLOAT16, FLOAT32, FLOAT32, FLOAT64, INT32, BOOL, BOOL])
            number = special if self._random.random() < 0.35 else self._integer()
            width = min(lanes, self._random.choice([1, 1, 1, 2, 3, 4]))
            roots.append(self.draw(number, width, self._random.choice([1, 2, 2, 3])))
            lanes -= width
        return roots

    def draw(self, number, lanes, depth):
        """An expression of a given word, at most `depth` operations deep."""
        if depth == 0:
            return self._leaf(number, lanes)
        rules = [self._select, self._convert, self._rearrange]
        if number != FLOAT16:
            rules += [self._arithmetic] * 3
        if not number.is_float:
            rules += [self._logic, self._shift, self._product, self._bitcast, self._length]
        if number == BOOL:
            rules += [self._compare] * 20
        return dp.broadcast(self._random.choice(rules)(number, lanes, depth - 1), lanes)

    def _integer(self, widths=_WIDTHS):
        return Number(self._random.choice(["int", "uint"]), self._random.choice(widths))

    def _leaf(self, number, lanes):
        fitting = [source for source in self._sources if source.number == number]
        if number.is_float and fitting and self._random.random() < 0.8:
            return self._lanes_of(self._random.choice(fitting), lanes)
        raw = self._random.choice([each for each in self._sources if not each.number.is_float])
        # The low end of a word has its parity and its runs, and the high end has its extremes.
        places = self._random.choice([0, 64 - number.bits])
        return (self._lanes_of(raw, lanes) >> places).to(unsigned(number.bits)).bits_as(number)

    def _lanes_of(self, source, lanes):
        return dp.concat(source[self._random.randrange(source.lanes)] for _ in range(lanes))

    def _constant(self, number):
        if number.is_float:
            with np.errstate(over="ignore"):
                return dp.constant(self._random.choice(_FACTORS), number)
        low, high = number.lowest, number.highest
        picks = [low, high, self._random.randint(low, high), self._random.randint(-9, 9)]
        return dp.constant(min(high, max(low, self._random.choice(picks))), number)

    def _pair(self, a, b, lanes, depth):
        """Two operands in either order. One may be a constant, or one lane for all."""
        other = self.draw(b, self._random.choice([1, lanes]), depth)
        other = self._constant(b) if self._random.random() < 0.3 else other
        return self._random.sample([self.draw(a, lanes, depth), other], 2)

    def _arithmetic(self, number, lanes, depth):
        op = self._random.choice([operator.add, operator.sub, operator.mul])
        return op(*self._pair(number, number, lanes, depth))

    def _logic(self, number, lanes, depth):
        op = self._random.choice([operator.and_, operator.or_, operator.xor])
        return op(*self._pair(number, number, lanes, depth))

    def _compare(self, _number, lanes, depth):
        op = self._random.choice([operator.lt, operator.le, dp.Value.equals])
        number = self._random.choice([self._integer(), self._integer(), FLOAT32, FLOAT64])
        return op(*self._pair(number, number, lanes, depth))

    def _shift(self, number, lanes, depth):
        op = self._random.choice([operator.lshift, operator.rshift])
        amount = self._random.randrange(number.bits)
        if self._random.random() < 0.6:
            kind = self._random.choice([unsigned(6), signed(8), INT32, unsigned(64)])
            mask = self._random.choice([amount, number.bits - 1])
            amount = self.draw(kind, self._random.choice([1, lanes]), 0) & mask
        return op(self.draw(number, lanes, depth), amount)

    def _product(self, number, lanes, depth):
        widths = self._random.choice([range(1, 6), [each for each in _WIDTHS if each <= 32]])
        a, b = self._pair(self._integer(widths), self._integer(widths), lanes, depth)
        if self._random.random() < 0.3:
            return a.to(number) * b.to(number)
        return a.times(b).to(number)

    def _length(self, number, lanes, depth):
        return self.draw(signed(self._random.choice(_WIDTHS)), lanes, depth).bit_length().to(number)

    def _select(self, number, lanes, depth):
        condition = self.draw(BOOL, self._random.choice([1, lanes]), max(1, depth))
        return dp.where(condition, *self._pair(number, number, lanes, depth))

    def _convert(self, number, lanes, depth):
        sources = {
            FLOAT16: [FLOAT32],
            FLOAT32: [FLOAT16, INT32],
            FLOAT64: [FLOAT64],
            INT32: [FLOAT32, self._integer()],
        }.get(number, [self._integer()])
        return self.draw(self._random.choice(sources), lanes, depth).to(number)

    def _bitcast(self, number, lanes, depth):
        if number.bits not in (32, 64):
            return self.draw(FLOAT32, lanes, depth).to(INT32).to(number)
        value = self.draw(Number("float", number.bits), lanes, depth)
        # A NaN's payload is unspecified, so it must not become an integer.
        return dp.where(value.equals(value), value, 0.0).bits_as(number)

    def _rearrange(self, number, lanes, depth):
        if lanes > 1 and self._random.random() < 0.5:
            first = self._random.randrange(1, lanes)
            return dp.concat(self.draw(number, part, depth) for part in (first, lanes - first))
        start = self._random.randrange(2)
        return self.draw(number, lanes + 1, depth)[start : start + lanes]
