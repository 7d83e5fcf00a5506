"""Bind a call's arguments to an SDFG's parameters as DaCe does, and check what DaCe does not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import dace
import numpy as np
import sympy
from numpy.lib.stride_tricks import as_strided

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.memory import require_memory
from fpga_kernels.core.numbers import Array, Number
from fpga_kernels.core.problem import Operand, as_array, holds

RETURNED = "__return"


@dataclass
class Call:
    """Each array lies in its `storage` as the SDFG addresses it, which may be a copy."""

    scalars: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)
    storage: dict[str, Array] = field(default_factory=dict)
    copies: list[tuple[Array, Array]] = field(default_factory=list)

    def finish(self) -> dict[str, Array]:
        """Bring the caller's arrays up to date, and give those that the program returns."""
        for given, stored in self.copies:
            given[...] = stored.reshape(given.shape)
        return {name: values for name, values in self.arrays.items() if name.startswith(RETURNED)}


class Parameters:
    def __init__(self, sdfg: dace.SDFG) -> None:
        self.name, self.order, self.constants = sdfg.name, list(sdfg.arg_names), sdfg.constants
        listed = sdfg.arglist()
        self.arrays = {n: data for n, data in listed.items() if isinstance(data, dace.data.Array)}
        sizes = {str(name) for data in self.arrays.values() for name in data.free_symbols}
        self.scalars = dict.fromkeys(sorted(sizes - self.constants.keys()), np.dtype(np.int64))
        self.scalars |= {
            n: d.dtype.as_numpy_dtype() for n, d in listed.items() if n not in self.arrays
        }
        self.written: set[str] = sdfg.read_and_write_sets()[1] & self.arrays.keys()
        self._idle = {*sdfg.symbols, *sdfg.arg_names, *sdfg.constants}

    def named(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        if len(args) > len(self.order):
            raise InputError(
                f"{self.name} takes {len(self.order)} arguments by position; name the rest"
            )
        given = dict(zip(self.order, args, strict=False))
        if twice := given.keys() & keywords.keys():
            raise InputError(f"{min(twice)} is given by position and by name; give it once")
        return given | dict(keywords)

    def symbols(self, given: Mapping[str, Any], *, only_sizes: bool = False) -> dict[str, Any]:
        """The scalars and symbols: those that are given, and those that the shapes imply."""
        if unknown := given.keys() - {*self.arrays, *self.scalars, *self._idle}:
            takes = ", ".join(n for n in [*self.arrays, *self.scalars] if not n.startswith("__"))
            raise InputError(f"{self.name} takes {takes}, and no {min(unknown)}; leave it out")
        for name in given.keys() & self.constants.keys():
            if not np.array_equal(given[name], self.constants[name]):
                raise InputError(f"{self.name} is specialized for {name} = {self.constants[name]}")
        known = {n: _scalar(n, given[n], kind) for n, kind in self.scalars.items() if n in given}
        known |= self._implied(given, known)
        needed = (n for n, kind in self.scalars.items() if kind.kind != "f" or not only_sizes)
        if missing := [name for name in needed if name not in known]:
            raise InputError(f"{self.name} also needs {', '.join(missing)}")
        return known

    def bind(self, given: Mapping[str, Any]) -> Call:
        call = Call(self.symbols(given))
        if missing := [n for n in self.arrays if n not in given and not n.startswith(RETURNED)]:
            raise InputError(f"{self.name} also needs {', '.join(missing)}")
        for name in self.arrays:
            self._bind(name, given.get(name), call)
        return call

    def made_up(self, given: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """Arguments with copies of the given arrays, and random values for all else but sizes."""
        rng, arguments = np.random.default_rng(seed), dict(given)
        arguments |= self.symbols(given, only_sizes=True)
        for name in sorted(self.scalars.keys() - arguments.keys()):
            arguments[name] = self.scalars[name].type(rng.uniform(0.5, 2))
        for name in (name for name in self.arrays if not name.startswith(RETURNED)):
            shape, dtype = self.shape(name, arguments), _lane_type(self.arrays[name])
            require_memory(4 * prod(shape) * dtype.itemsize, f"making up {name}")
            if name in given:
                values = as_array(name, given[name])
                arguments[name] = _converted(name, values, dtype).copy()
            elif dtype.kind in "iub":
                arguments[name] = rng.integers(0, 2 if dtype.kind == "b" else 100, shape).astype(
                    dtype
                )
            else:
                arguments[name] = rng.uniform(-1, 1, shape).astype(dtype)
        return arguments

    def shape(self, name: str, scalars: Mapping[str, Any]) -> tuple[int, ...]:
        """Of an array's lanes. A vector type's lie along the last axis."""
        *outer, last = (self._value(size, scalars) for size in self.arrays[name].shape)
        if min([*outer, last]) < 0:
            raise InputError(f"{name} would have the shape {(*outer, last)}; correct the symbols")
        return *outer, last * int(self.arrays[name].veclen)

    def _value(self, size: Any, scalars: Mapping[str, Any]) -> int:
        value = self._known(size, scalars)
        if not value.is_Integer:
            raise InputError(f"the size {size} would be {value}; correct the symbols")
        return int(value)

    def _known(self, size: Any, scalars: Mapping[str, Any]) -> Any:
        size, values = sympy.sympify(size), {**self.constants, **scalars}
        return size.subs({s: values[s.name] for s in size.free_symbols if s.name in values})

    def _implied(self, given: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, int]:
        equations, strides = list[Any](), list[Any]()
        for name in (name for name in self.arrays if isinstance(given.get(name), np.ndarray)):
            data, values = self.arrays[name], given[name]
            if values.ndim == len(data.shape):
                sizes = *data.shape[:-1], data.shape[-1] * data.veclen
                equations += zip(sizes, values.shape, strict=True)
                steps = zip(data.strides, np.array(values.strides) // values.itemsize, strict=True)
                strides += steps if data.veclen == 1 else []
        found: dict[str, int] = {}
        for size, value in 2 * equations + strides:
            rest = self._known(size, {**known, **found})
            if len(rest.free_symbols) == 1 and rest.is_polynomial():
                roots = [root for root in sympy.solve(rest - int(value)) if root.is_Integer]
                found |= {str(*rest.free_symbols): int(max(roots))} if roots else {}
        return found

    def _bind(self, name: str, given: Any, call: Call) -> None:
        data, shape = self.arrays[name], self.shape(name, call.scalars)
        dtype, lanes = _lane_type(data), int(data.veclen)
        if given is None:
            require_memory(prod(shape) * dtype.itemsize, "the result")
            given = np.zeros(shape, dtype)
        elif name not in self.written:
            given = _converted(name, as_array(name, given), dtype)
        elif not (isinstance(given, np.ndarray) and given.dtype == dtype and given.flags.writeable):
            raise InputError(f"{name} is written in place; give a writable array of {dtype}")
        if given.size != prod(shape) or (given.shape != shape and given.ndim == len(shape)):
            sizes = ", ".join(map(str, data.shape))
            raise InputError(
                f"{name} has shape {given.shape}, and {self.name} takes {shape}, which is "
                f"[{sizes}] of {data.dtype}; correct the array or the symbols"
            )
        strides = [self._value(s, call.scalars) * lanes * dtype.itemsize for s in data.strides]
        split = *shape[:-1], shape[-1] // lanes, lanes
        last = sum((extent - 1) * stride for extent, stride in zip(split, strides, strict=False))
        words = max(self._value(data.total_size, call.scalars), last // int(data.dtype.bytes) + 1)
        storage = np.zeros(words * lanes if given.size else 0, dtype)
        stored = as_strided(storage, split, (*strides, dtype.itemsize))
        if given.flags.c_contiguous and stored.flags.c_contiguous and storage.size == given.size:
            storage = given.reshape(-1)
        else:
            stored[...] = given.reshape(split)
            call.copies += [(given, stored)] if name in self.written else []
        call.arrays[name], call.storage[name] = given, storage


def _lane_type(data: Any) -> np.dtype[Any]:
    return np.dtype((data.dtype.base_type if data.veclen > 1 else data.dtype).as_numpy_dtype())


def _converted(name: str, values: Array, dtype: np.dtype[Any]) -> Array:
    if values.dtype == dtype:
        return values
    if dtype.kind not in "fiu":
        raise InputError(f"{name} holds {values.dtype}; convert it to {dtype} first")
    return Operand(values.shape, Number.of(dtype)).checked(name, values)


def _scalar(name: str, given: Any, dtype: np.dtype[Any]) -> Any:
    if not holds(given, "fiub" if dtype.kind == "f" else "iub"):
        wanted = "one number" if dtype.kind == "f" else "a whole number"
        raise InputError(f"{name} must be {wanted}, not {given!r:.60}")
    value = bool(given) if dtype.kind == "b" else _converted(name, np.asarray(given), dtype).item()
    if dtype.kind != "f" and abs(value) > 2**53:
        raise InputError(f"{name} is {value}, and a scalar is at most 2**53; pass it in an array")
    return value
