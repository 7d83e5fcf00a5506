"""What a user gives in place of a plan: an SDFG, a @dace.program, or the path of either."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np

from fpga_kernels.core.errors import InputError, SubsetError
from fpga_kernels.core.options import SWITCH
from fpga_kernels.core.progress import step
from fpga_kernels.emulation.software import using_dace
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.devices import target as default_target
from fpga_kernels.planning.plan import Cost
from fpga_kernels.runtime.own import OwnForm
from fpga_kernels.runtime.sdfgs import GivenSdfg

if TYPE_CHECKING:
    from fpga_kernels.runtime.foreign import ForeignForm


def cost(sdfg: Any, target: Target | None = None, **symbols: float) -> Cost:
    """What one launch with these symbols would take, read off the kernel with no run.

    A DaCe program's is that of its dataflow form, which hardware emulation counts.
    """
    return Subject(sdfg, target or default_target(), True).form(symbols).plan(symbols).cost


def wants_dataflow(asked: object, is_needed: bool) -> bool:
    """The option `dataflow`, which our RTL cannot do without."""
    if asked is not None and not SWITCH.fits(asked):
        raise InputError(f"dataflow must be True or False, not {asked!r:.60}")
    if is_needed and asked is not None and not asked:
        raise InputError("our RTL takes only the dataflow form; leave dataflow=False out")
    return bool(asked) or is_needed


class Subject:
    """It holds a copy, so the user's own SDFG is never changed."""

    def __init__(self, given: Any, target: Target, is_regular: bool) -> None:
        self.target, self._is_regular = target, is_regular
        self._forms: dict[object, OwnForm | ForeignForm] = {}
        with using_dace, step("Loading the program"):
            from fpga_kernels.frontend import loading

            found = loading.loaded(given)
            self.program = found if hasattr(found, "argnames") else None
            """The @dace.program, if it is one."""
            self._lacks_types = self.program is not None and loading.lacks_types(found)
            if self.program is None:
                self._forms[()] = self._of_sdfg(found)
        if not self._lacks_types:
            self.form({})

    def named(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """A call's arguments by name, with a program's defaults."""
        if self.program is None:
            return self.form({}).named(args, keywords)
        parameters = signature(self.program.f)
        own = {name: value for name, value in keywords.items() if name in parameters.parameters}
        try:
            bound = parameters.bind_partial(*args, **own)
        except TypeError as error:
            raise InputError(f"{self.program.f.__name__}: {error}") from None
        bound.apply_defaults()
        return {**keywords, **bound.arguments}

    def form(self, arguments: Mapping[str, Any]) -> OwnForm | ForeignForm:
        """A program whose parameters have no types has one for each set of types and shapes."""
        typed = arguments.items() if self._lacks_types else ()
        key = tuple(sorted((name, self._kind(name, value)) for name, value in typed))
        if key not in self._forms:
            with using_dace, step("Reading the program"):
                from fpga_kernels.frontend import loading
                from fpga_kernels.runtime.foreign import ForeignForm

                sdfg, captured = loading.sdfg_of(self.program, arguments)
                self._forms[key] = ForeignForm(sdfg, self.target, self._is_regular, captured)
        return self._forms[key]

    def _kind(self, name: str, value: Any) -> str:
        """As much of an argument as DaCe builds into the SDFG."""
        if self.program is not None and name in self.program.constant_args:
            return repr(value)
        return f"{np.asarray(value).dtype} {np.shape(value)}"

    def _of_sdfg(self, sdfg: Any) -> OwnForm | ForeignForm:
        from fpga_kernels.frontend import saved
        from fpga_kernels.runtime.foreign import ForeignForm

        if saved.is_ours(sdfg) and saved.has_only_datapaths(sdfg):
            return OwnForm(GivenSdfg(sdfg), self.target)
        try:
            if saved.is_ours(sdfg):
                return OwnForm(GivenSdfg(saved.restored(copy.deepcopy(sdfg))), self.target)
        except SubsetError:
            if self._is_regular:
                raise
        return ForeignForm(sdfg, self.target, self._is_regular, {})
