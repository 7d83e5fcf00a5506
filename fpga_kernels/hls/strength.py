"""Take products of sizes out of the pipelines, before a Program is printed as HLS source.

A tool builds a multiplier for each product that it sees, and 32 bits for each `int`. So a product
of symbols alone becomes an argument that the generated host code computes, every size is masked to
the bits that its range needs, and an index or address of a flat loop whose strides are known only
at run time becomes a running sum:

    for fk_flat in 0:fk_host0                    the host has multiplied the extents
        ... buffer[fk_sum0] ...                  was buffer[row*pitch + column]
        if column < last:  column += 1;           fk_sum0 += 1
        else:              column = 0; row += 1;  fk_sum0 += fk_host1

A nest that goes off the chip keeps its plain loops and its address, which bursts need.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import dace
import sympy

from fpga_kernels.core.expressions import (
    OPERATIONS,
    Expr,
    Kind,
    Size,
    affine,
    names_in,
    substituted,
    symbol,
    times,
    total,
)
from fpga_kernels.core.intervals import Bounds, Interval, index_interval, interval
from fpga_kernels.core.numbers import INT32
from fpga_kernels.dataflow.datapath import rewritten
from fpga_kernels.dataflow.node import dace_name
from fpga_kernels.dataflow.program import Access, Body, Loop, Nest, Offchip, Program, Range
from fpga_kernels.dataflow.to_sdfg import to_sdfg
from fpga_kernels.dataflow.values import Value, index
from fpga_kernels.hls import tasklet
from fpga_kernels.hls.pairing import paired
from fpga_kernels.hls.scalars import index_code

_FLAT_INDEX = "fk_flat"


class Reduced:
    """A Program whose flat nests have one range each, and what completes it.

    The dictionaries of nests are by the id of a rewritten nest's datapath.
    """

    def __init__(self, program: Program) -> None:
        self.host_symbols: dict[Size, Expr] = {}
        """The symbol that stands for each expression that the host computes."""
        self.originals: dict[int, Nest] = {}
        """The nest that each one was made from."""
        self._rewritings: dict[int, _Rewriting] = {}
        elements = tuple(
            replace(each, body=self._body(each.body, program.bounds, frozenset()))
            for each in program.elements
        )
        self.program = replace(program, elements=elements)

    def expanded(self) -> dace.SDFG:
        """The SDFG to generate code from. Its host assigns the new symbols before the launch."""
        endings = {key: each.step_code for key, each in self._rewritings.items()}
        sdfg = tasklet.expand(to_sdfg(self.program), lambda path: endings.get(id(path), ""))
        [launch] = sdfg.out_edges(sdfg.start_block)
        launch.data.assignments = {name.text: _code(at) for at, name in self.host_symbols.items()}
        sdfg.symbols.update(dict.fromkeys(sorted(names_in(*self.host_symbols)), dace.int32))
        known = dict(self.program.bounds)
        known |= {name.text: interval(at, known) for at, name in self.host_symbols.items()}
        for node, _ in sdfg.all_nodes_recursive():
            if isinstance(node, dace.nodes.NestedSDFG):
                for name in node.symbol_mapping:
                    if mask := _mask(known.get(name, Interval())):
                        macro, bits = mask
                        node.symbol_mapping[name] = sympy.Function(macro)(bits, dace.symbol(name))
            elif isinstance(node, dace.nodes.PipelineEntry):
                # DaCe would print these first values as SymPy does, which is not C.
                starts = self._rewritings[id(node.map._datapath)].nest.counters.items()
                node.map.additional_iterators |= {dace_name(n): _code(at) for n, at in starts}
        return sdfg

    def with_int_counters(self, source: str) -> str:
        """The kernel's source without the 64 bits that DaCe gives each variable of a flat loop."""
        nests = [each.nest for each in self._rewritings.values()]
        names = {dace_name(name) for nest in nests for name in nest.counters}
        counts = (span.stop for nest in nests for span in nest.ranges)
        if all(isinstance(count, Expr) or count <= INT32.highest for count in counts):
            names.add(_FLAT_INDEX)
        return re.sub(rf"\blong (?=(__)?({'|'.join(names)})(_before)? = )", "int ", source)

    def hoisted(self, size: Size, varying: frozenset[str]) -> Size:
        """`size`, with a host's symbol for each product that has none of the `varying` names."""
        if isinstance(size, int) or not _has_product(size):
            return size
        if size.names.isdisjoint(varying):
            return self.host_symbols.setdefault(size, symbol(f"fk_host{len(self.host_symbols)}"))
        args = [arg for arg in size.args if names_in(arg) & varying]
        if fixed := [arg for arg in size.args if arg not in args]:
            args.append(reduce(OPERATIONS[size.kind], fixed))
        result: Size = reduce(OPERATIONS[size.kind], (self.hoisted(arg, varying) for arg in args))
        return result

    def hoisted_range(self, span: Range, varying: frozenset[str]) -> Range:
        start, is_fixed = self.hoisted(span.start, varying), isinstance(span.extent, int)
        stop = start + span.extent if is_fixed else self.hoisted(span.stop, varying)
        return Range(span.name, start, stop)

    def _body(self, body: Body, known: Bounds, indices: frozenset[str]) -> Body:
        blocks: list[Nest | Loop] = []
        for block in body:
            if isinstance(block, Loop):
                span = block.range
                inner = self._body(block.body, _within([span], known), indices | {span.name})
                blocks.append(Loop(self.hoisted_range(span, indices), inner))
            else:
                rewriting = _Rewriting(self, block, known, indices)
                blocks.append(nest := rewriting.nest)
                self.originals[id(nest.datapath)] = block
                self._rewritings[id(nest.datapath)] = rewriting
        return tuple(blocks)


def _has_product(size: Size) -> bool:
    """Whether it multiplies two values that are known only at run time."""
    if isinstance(size, int):
        return False
    is_one = size.kind is Kind.PRODUCT and sum(isinstance(arg, Expr) for arg in size.args) > 1
    return is_one or any(map(_has_product, size.args))


def _code(size: Size) -> str:
    """An expression that DaCe can parse, and that is C as it stands."""
    return index_code(size).replace("FK_MIN(", "Min(").replace("FK_MAX(", "Max(")


def _within(ranges: Sequence[Range], known: Bounds) -> Bounds:
    return {**known, **{r.name: index_interval(r.start, r.stop, known) for r in ranges}}


def _mask(bounds: Interval) -> tuple[str, int] | None:
    """The macro of datapath.h, and its bits, that show how narrow a value is. None if it is not."""
    number = bounds.number
    return (f"FK_AS_{number.kind.upper()}", number.bits) if number.bits < 31 else None


def _masked(code: str, bounds: Interval) -> str:
    return f"{mask[0]}({mask[1]}, {code})" if (mask := _mask(bounds)) else code


class _Rewriting:
    """One nest, rewritten. If it is flat, its indices are counters that `step_code` advances."""

    def __init__(self, whole: Reduced, nest: Nest, known: Bounds, indices: frozenset[str]) -> None:
        self._whole, self._old, self._outer = whole, nest, indices
        self._known = _within(nest.ranges, known)
        self._names = [span.name for span in nest.ranges]
        self._sums: dict[Size, Expr] = {}
        self._held: dict[Size, Expr] = {}
        self._starts = {name: whole.hoisted(at, indices) for name, at in nest.counters.items()}
        self._step_symbols: set[str] = set()

        sizes = [value.attr for value in nest.datapath.nodes() if value.op == "index"]
        sizes += [at for access in nest.accesses for at in access.index]
        self._is_flat = not any(isinstance(each.data, Offchip) for each in nest.accesses) and (
            len(nest.ranges) > 1 or bool(nest.counters) or any(map(self._needs_sum, sizes))
        )
        path = rewritten(nest.datapath, self._value)
        reads, writes = self._accesses(nest.reads), self._accesses(nest.writes)
        self.step_code = "".join(f"\n{line}" for line in self._steps()) if self._is_flat else ""
        if self._is_flat:
            self._starts |= {span.name: whole.hoisted(span.start, indices) for span in nest.ranges}
            for size, variable in self._sums.items():
                self._starts[variable.text] = whole.hoisted(self._origin(size), indices)
            iterations = self._invariant(times(span.extent for span in nest.ranges))
            ranges = [Range(_FLAT_INDEX, 0, iterations)]
        else:
            ranges = [whole.hoisted_range(span, indices) for span in nest.ranges]
        unseen = self._step_symbols | names_in(*self._starts.values())
        path = replace(path, start_symbols=tuple(sorted(unseen)))
        self.nest = Nest(nest.label, tuple(ranges), self._starts, path, reads, writes)

    def _value(self, value: Value) -> Value:
        if value.op != "index":
            return paired(value)
        return index(self._size(value.attr)).to(interval(value.attr, self._known).number).to(INT32)

    def _accesses(self, side: Mapping[str, Access]) -> dict[str, Access]:
        return {name: Access(a.data, tuple(map(self._size, a.index))) for name, a in side.items()}

    def _needs_sum(self, size: Size) -> bool:
        return any(isinstance(slope, Expr) for slope in affine(size, self._names)[0].values())

    def _size(self, size: Size) -> Size:
        if not self._is_flat:
            return self._whole.hoisted(size, self._outer | {*self._names})
        slopes, rest = affine(size, self._old.counters)
        if self._needs_sum(rest):
            rest = self._sums.setdefault(rest, symbol(f"fk_sum{len(self._sums)}"))
        else:
            strides, rest = affine(rest, self._names)
            slopes, rest = slopes | strides, self._invariant(rest)
        return total([rest, *(symbol(name) * self._invariant(s) for name, s in slopes.items())])

    def _invariant(self, size: Size) -> Size:
        """A value that holds still in the nest. One with a product is computed before the loop."""
        size = self._whole.hoisted(size, self._outer)
        if not _has_product(size):
            return size
        variable = self._held.setdefault(size, symbol(f"fk_held{len(self._held)}"))
        self._starts[variable.text] = size
        return variable

    def _operand(self, size: Size) -> str:
        """The C for an invariant in `step_code`."""
        reduced = self._invariant(size)
        self._step_symbols |= names_in(reduced)
        return index_code(reduced)

    def _steps(self) -> list[str]:
        """The innermost index that is not at its end goes on, and those inside it start again."""
        ranges, lines = self._old.ranges, []
        for level, span in reversed(list(enumerate(ranges))):
            name = dace_name(span.name)
            lines += [
                f"if ({name} < {self._operand(span.stop - 1)}) {{",
                f"{name} = {_masked(f'{name} + 1', self._known[span.name])};",
                *filter(None, (self._sum_step(size, level) for size in self._sums)),
                "} else {",
                f"{name} = {self._operand(span.start)};",
            ]
        lines += ["}"] * len(ranges)
        # The branches only choose a sum's operands, so that it has one adder.
        for size, sum_ in self._sums.items():
            after = _masked(f"{sum_}_base + {sum_}_step", interval(size, self._known))
            lines = [f"int {sum_}_base = {sum_}, {sum_}_step = 0;", *lines, f"{sum_} = {after};"]
        return lines

    def _origin(self, size: Size) -> Size:
        """An expression's value in the first iteration."""
        return substituted(size, {symbol(span.name): span.start for span in self._old.ranges})

    def _sum_step(self, size: Size, level: int) -> str:
        """The C that keeps a running sum right when the range at `level` goes on."""
        ranges, name = self._old.ranges, self._sums[size]
        slopes = list(affine(size, self._names)[0].values())
        inner = zip(slopes[level + 1 :], ranges[level + 1 :], strict=True)
        stride = slopes[level] - total(slope * (span.extent - 1) for slope, span in inner)
        if stride == 0:
            return ""
        if all(slope == 0 for slope in slopes[: level + 1]):
            return f"{name}_base = {self._operand(self._origin(size))};"
        return f"{name}_step = {self._operand(stride)};"
