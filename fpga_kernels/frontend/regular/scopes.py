"""What the names of an SDFG stand for, at one point within its loops."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dace
import numpy as np
import sympy
from dace.sdfg import utils
from dace.symbolic import pystr_to_symbolic

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size, affine, names_in, symbol, total
from fpga_kernels.core.formulas import as_size
from fpga_kernels.core.intervals import Bounds, interval
from fpga_kernels.core.numbers import BOOL, Number
from fpga_kernels.dataflow.values import Value, index
from fpga_kernels.frontend.regular.loops import (
    Data,
    Place,
    index_name,
)
from fpga_kernels.frontend.tasklets import arithmetic, python
from fpga_kernels.frontend.tasklets.variables import Variables


class View(NamedTuple):
    """What a name stands for: a pointer into an array, and the strides that it is used with."""

    data: Data
    offset: Size
    strides: tuple[Size, ...]


@dataclass
class Scope:
    """A symbol is SymPy's expression of loop indices. One that the data decides is absent."""

    sdfg: dace.SDFG
    symbols: dict[str, Any]
    views: dict[str, View | Value] = field(default_factory=dict)
    bounds: Bounds = field(default_factory=dict)
    """Those of the indices of the loops around."""

    @property
    def depth(self) -> int:
        return len(self.bounds)

    @property
    def index(self) -> Any:
        """That of a loop that begins here."""
        return sympy.Symbol(index_name(self.depth), integer=True)

    @property
    def indices(self) -> set[str]:
        return set(self.bounds)

    def known(self, given: Any) -> Any:
        expression = pystr_to_symbolic(given)
        unknown = {each.name for each in expression.free_symbols} - self.symbols.keys()
        if unknown or (dace.symbolic.free_symbols_and_functions(expression) & {*self.sdfg.arrays}):
            raise SubsetError(f"{given} depends on the data, and a bound or an address must not")
        return expression.xreplace({s: self.symbols[s.name] for s in expression.free_symbols})

    def size(self, given: Any) -> Size:
        expression = sympy.expand(self.known(given))
        try:
            return as_size(expression)
        except SubsetError:
            raise SubsetError(f"{given} is not affine in the loops' indices") from None

    def assign(self, names: Mapping[str, Any], source: Scope) -> None:
        values = {}
        for name, given in names.items():
            try:
                values[name] = source.known(given)
            except (SubsetError, TypeError, sympy.SympifyError):
                values[name] = None
        self.symbols = {n: v for n, v in (self.symbols | values).items() if v is not None}


def constants_of(sdfg: dace.SDFG) -> dict[str, Any]:
    whole = {n: v for n, v in sdfg.constants.items() if isinstance(v, int | np.integer)}
    return {name: sympy.Integer(int(value)) for name, value in whole.items()}


def number_of(name: str, kind: Any) -> Number:
    dtype = np.dtype(object) if type(kind) is not dace.typeclass else kind.as_numpy_dtype()
    if dtype.kind == "b":
        return BOOL
    if dtype.kind not in "fiu" or dtype == np.float16:
        raise SubsetError(f"{name} is {kind}; use single values of float32, float64 or an integer")
    return Number.of(dtype)


def words_of(data: Any, scope: Scope) -> int:
    """The most that it has in any turn of the loops around."""
    return max(0, interval(scope.size(data.total_size), scope.bounds).high)


def symbol_value(name: str, scope: Scope) -> Value:
    if name not in scope.symbols and isinstance(scalar := scope.views.get(name), Value):
        return scalar
    if name not in scope.symbols and name in scope.sdfg.constants:
        return arithmetic.literal(scope.sdfg.constants[name])
    number, known = number_of(name, scope.sdfg.symbols.get(name, dace.int32)), scope.known(name)
    if known.is_number:
        return arithmetic.cast(
            arithmetic.literal(int(known) if known.is_Integer else float(known)), number
        )
    tree = ast.parse(dace.symbolic.symstr(known), mode="eval").body
    indices = Variables(lambda each: index(symbol(each)), {}, scope.indices)
    return arithmetic.cast(python.evaluate(tree, indices), number)


def subscripted_value(state: Any, memlet: Any, scope: Scope, *subscripts: Value) -> Value:
    sizes, shape = list(map(arithmetic.size_in, subscripts)), memlet.subset.size()
    moving = [at for at, size in enumerate(shape) if size != 1 or len(sizes) == len(shape)]
    if None in sizes or len(sizes) != len(moving):
        raise SubsetError(f"the data decides which word of {memlet.data} it reads")
    more = [dict(zip(moving, sizes, strict=True)).get(at) or 0 for at in range(len(shape))]
    return value_at(state, memlet.data, memlet.subset, scope, *more)


def view_of(state: Any, name: str, scope: Scope) -> View | Value:
    data = state.sdfg.arrays[name]
    if isinstance(data, dace.data.Stream | dace.data.Reference):
        raise SubsetError(f"{name} is a {type(data).__name__.lower()}, and only arrays are regular")
    strides = tuple(map(scope.size, data.strides))
    if isinstance(data, dace.data.View):
        access = next(each for each in state.data_nodes() if each.data == name)
        edge, viewed = utils.get_view_edge(state, access), utils.get_view_node(state, access)
        subset = edge.data.subset if edge.data.data == viewed.data else edge.data.other_subset
        place = place_of(state, viewed.data, subset, scope)
        if place.data.number != number_of(name, data.dtype):
            raise SubsetError(f"{name} views {viewed.data} as another type; convert it instead")
        return View(place.data, place.address, strides)
    if name not in scope.views:
        whole = Data(name, number_of(name, data.dtype), words_of(data, scope))
        scope.views[name] = View(whole, 0, strides)
    view = scope.views[name]
    if data.transient and isinstance(view, View):
        if words_of(data, scope) > view.data.words:
            raise SubsetError(f"{name} grows from one use to the next; give it its largest size")
        return view._replace(strides=strides)
    return view


def place_of(state: Any, name: str, subset: Any, scope: Scope, *more: Size) -> Place:
    """The first word of a subset; or that which lies `more` steps on in each dimension."""
    view, data = view_of(state, name, scope), state.sdfg.arrays[name]
    if isinstance(view, Value):
        raise SubsetError(
            f"{name} is a scalar argument, and is written or viewed; make it an array"
        )
    ranges = (subset or dace.subsets.Range.from_array(data)).ndrange()
    sides = zip(ranges, data.offset, more or [0] * len(ranges), view.strides, strict=True)
    address = view.offset + total(
        (scope.size(first + offset) + scope.size(step) * on) * stride
        for (first, _, step), offset, on, stride in sides
    )
    slopes, rest = affine(address, sorted(names_in(address)))
    if not all(isinstance(each, int) for each in (*slopes.values(), rest)):
        raise SubsetError(f"{name}[{subset}] is not affine in the loops' indices")
    return Place(view.data, address)


def value_at(state: Any, name: str, subset: Any, scope: Scope, *more: Size) -> Value:
    view = view_of(state, name, scope)
    return view if isinstance(view, Value) else place_of(state, name, subset, scope, *more).value
