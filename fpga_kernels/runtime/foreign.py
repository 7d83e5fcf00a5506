"""How a call's arguments reach an SDFG that no builder of ours made. It imports DaCe."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import dace
import numpy as np

from fpga_kernels.core.numbers import UINT8, Number, Word
from fpga_kernels.core.progress import step
from fpga_kernels.dataflow.node import dace_name
from fpga_kernels.dataflow.to_sdfg import to_sdfg
from fpga_kernels.emulation.software import using_dace
from fpga_kernels.frontend import to_device
from fpga_kernels.frontend.arguments import Parameters
from fpga_kernels.frontend.regular.transformation import lowered
from fpga_kernels.hls.backend import explained
from fpga_kernels.hls.tasklet import expand
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.runtime import own
from fpga_kernels.runtime.own import Invocation, OwnForm
from fpga_kernels.runtime.sdfgs import GivenSdfg, WholeSdfg

DATAFLOW = "the dataflow form, with readers, writers and a pipeline for each loop nest"


class ForeignForm:
    """It runs as DaCe generates it; or, if `is_regular`, in the dataflow form of each call's sizes.

    `captured` has the arrays that a program takes from outside itself.
    """

    def __init__(
        self, sdfg: dace.SDFG, target: Target, is_regular: bool, captured: Mapping[str, Any]
    ) -> None:
        self.sdfg, self.target, self.is_regular, self._captured = sdfg, target, is_regular, captured
        with explained(f"tell the arguments of {sdfg.name}"):
            self.parameters = Parameters(sdfg)
        self.is_for_cpu, self.stays_on_cpu = not to_device.is_on_device(sdfg), False
        self._lowered: dict[frozenset[tuple[str, Any]], OwnForm] = {}

    @property
    def description(self) -> str:
        moved = "moved to the FPGA as one kernel" if self.is_for_cpu else "as it was given"
        return DATAFLOW if self.is_regular else moved

    @property
    def written(self) -> list[str]:
        return sorted(name for name in self.parameters.written if not name.startswith("__"))

    def original(self) -> "ForeignForm":
        """The same SDFG with no transformation: on the CPU, if that is what it is for."""
        form = ForeignForm(self.sdfg, self.target, False, self._captured)
        form.stays_on_cpu = self.is_for_cpu
        return form

    def named(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        return self.parameters.named(args, keywords)

    def design(self, given: Mapping[str, Any]) -> Design:
        return self._dataflow(given).kernel if self.is_regular else self._whole

    def plan(self, given: Mapping[str, Any]) -> Plan:
        return self._dataflow(given).plan({})

    def made_up(self, given: Mapping[str, Any], seed: int) -> dict[str, Any]:
        return self.parameters.made_up({**self._captured, **given}, seed)

    def launch(self, given: Mapping[str, Any]) -> Invocation:
        call = self.parameters.bind({**self._captured, **given})
        if self.is_regular:
            form = self._dataflow(call.scalars)
            program = form.kernel.program
            values = {dace_name(name): value for name, value in call.scalars.items()}
            values |= {name: _plain(array) for name, array in call.storage.items()}
            used = {*(each.name for each in program.signature.scalars), *program.tensors}
            used |= {each.name for each in program.arguments.values()}
            launch, tensors, _ = form.launch({name: values[name] for name in used & values.keys()})
        else:
            design = self._whole
            tensors = {
                n: array.view(design.words[n].number.dtype) for n, array in call.storage.items()
            }
            lengths = {
                f"{n}__words": array.size // design.words[n].lanes for n, array in tensors.items()
            }
            ports = [(name, name in self.parameters.written, True) for name in tensors]
            launch = own.plain_launch(design, call.scalars | lengths, tensors, ports)
        return Invocation(launch, tensors, lambda: own.results_of(call.finish()))

    @cached_property
    def _whole(self) -> WholeSdfg:
        with (
            using_dace,
            step(f"Preparing {self.sdfg.name}"),
            explained(f"prepare {self.sdfg.name}"),
        ):
            sdfg = expand(self.sdfg)
            if self.stays_on_cpu:
                to_device.expand_libraries(sdfg, plainly=True)
            else:
                sdfg = to_device.ready(sdfg, self.target.vendor)
            words = {name: _word(data) for name, data in self.parameters.arrays.items()}
            return WholeSdfg(copy.deepcopy(sdfg), words)

    def _dataflow(self, given: Mapping[str, Any]) -> OwnForm:
        values = self.parameters.symbols({**self._captured, **given}, only_sizes=True)
        key = frozenset(item for item in values.items() if not isinstance(item[1], float))
        if key not in self._lowered:
            with using_dace, step(f"Transforming {self.sdfg.name}"):
                design = GivenSdfg(to_sdfg(lowered(self.sdfg, values, self.target)))
            own.require_fit(design, self.target)
            self._lowered[key] = OwnForm(design, self.target, DATAFLOW)
        return self._lowered[key]


def _plain(array: Any) -> Any:
    return array.view(np.uint8) if array.dtype == bool else array


def _word(data: Any) -> Word:
    """An array's item as numbers: a complex one's two parts, or a struct's bytes."""
    kind = data.dtype.base_type if data.veclen > 1 else data.dtype
    dtype = np.dtype(kind.as_numpy_dtype())
    dtype = np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype
    number = Number.of(dtype) if dtype.kind in "fiu" else UINT8
    return number[8 * int(data.dtype.bytes) // number.bits]
