"""A tasklet's variables. Both arms of an `if` are evaluated, and a select joins them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from typing import Any

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.numbers import BOOL, Number
from fpga_kernels.dataflow.values import Value, constant, where
from fpga_kernels.frontend.tasklets import arithmetic

Key = tuple[str, int | None]
"""A variable; or one element of an array or a vector."""
_MOST_TURNS = 4096


class Variables:
    """`outside` gives what a name stands for that the tasklet has not assigned: a value, or a
    function of subscripts. `types` has those of the variables that it does not declare itself."""

    def __init__(
        self, outside: Callable[[str], Any], types: Mapping[str, Number], varying: Set[str]
    ) -> None:
        self.outside, self.types, self.varying = outside, dict(types), varying
        self.values: dict[Key, Value] = {}
        self.condition = constant(1, BOOL)
        """Under which the statement that is being evaluated runs."""

    def get(self, name: str, *subscripts: Value) -> Value:
        key = name, arithmetic.number_in(subscripts[0]) if subscripts else None
        if key in self.values:
            return self.values[key]
        if name in self.types:
            raise SubsetError(f"{name} is not assigned on every path, or at a constant subscript")
        found = self.outside(name)
        if isinstance(found, Value) and key[1] in (None, 0) and len(subscripts) < 2:
            return found
        if isinstance(found, Value) or not subscripts:
            raise SubsetError(f"{name} is used with the wrong subscripts for its memlet")
        value: Value = found(*subscripts)
        return value

    def set(self, name: str, value: Value, *subscripts: Value) -> None:
        at = arithmetic.number_in(subscripts[0]) if subscripts else None
        if subscripts and (at is None or len(subscripts) > 1):
            raise SubsetError(f"{name} is assigned at a subscript; give the memlet that word")
        self.values[name, at] = arithmetic.cast(value, self.types.setdefault(name, value.number))

    def branch(
        self, test: Value, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        flag = arithmetic.truth(test)
        if flag.op == "const":
            (then if flag.attr else otherwise)()
            return
        before, around, arms = self.values, self.condition, []
        for arm, holds in ((then, flag), (otherwise, ~flag)):
            self.values, self.condition = dict(before), around & holds
            arm()
            arms.append(self.values)
        self.condition = around
        self.values = {
            key: where(flag, value, arms[1][key])
            for key, value in arms[0].items()
            if key in arms[1] and value.number == arms[1][key].number
        }

    def repeat(self, test: Callable[[], Value], body: Callable[[], object]) -> None:
        """Unroll a loop."""
        for _ in range(_MOST_TURNS):
            if (flag := arithmetic.truth(test())).op != "const":
                break
            if not flag.attr:
                return
            body()
        raise SubsetError(
            f"a loop in a tasklet must have a constant count, of {_MOST_TURNS} at most"
        )
