"""The DaCe transformation that takes a regular program into our subset."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dace
import networkx as nx
from dace.properties import Property, make_properties
from dace.transformation.transformation import MultiStateTransformation

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.dataflow import rules
from fpga_kernels.dataflow.program import Program
from fpga_kernels.dataflow.to_sdfg import to_sdfg
from fpga_kernels.frontend import to_device
from fpga_kernels.frontend.arguments import RETURNED, Parameters
from fpga_kernels.frontend.regular import placing, reading, recording, reductions, simplifying
from fpga_kernels.frontend.saved import is_ours
from fpga_kernels.hls.backend import never_saved
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.devices import target

_MOST_PORTS = 12
_MOST_HELD_BYTES = 8 << 20


def lowered(sdfg: dace.SDFG, values: Mapping[str, Any], target: Target) -> Program:
    """An SDFG's Program for these symbols and integer scalars. The SDFG is left as it is."""
    parameters, plain, device = Parameters(sdfg), never_saved(copy.deepcopy(sdfg)), target.device
    to_device.expand_libraries(plain, plainly=True)
    dace.sdfg.utils.inline_loop_blocks(plain)
    sizes = {name: value for name, value in values.items() if not isinstance(value, float)}
    body = simplifying.simplified(reading.read(plain, sizes, parameters.written))
    if not body:
        raise SubsetError(f"{sdfg.name} writes nothing at these sizes; there is nothing to build")
    room_bytes = min(_MOST_HELD_BYTES, device.onchip_bytes // 2)
    limits = filter(None, (_MOST_PORTS, device.most_ports, device.bank_ports))
    placed = placing.placed(body, room_bytes, min(limits))
    placed.body = reductions.interleaved(placed.body)
    shapes = {n: parameters.shape(n, sizes) for n in parameters.arrays if n.startswith(RETURNED)}
    program = recording.recorded(sdfg.name, placed, target, shapes)
    return rules.checked(replace(program, constants={n: int(v) for n, v in sizes.items()}))


@make_properties
class ToDataflow(MultiStateTransformation):
    """Give a whole SDFG readers, writers and a pipelined datapath. Specialize its symbols first.

    sdfg.specialize({"N": 1000})
    sdfg.apply_transformations(fk.ToDataflow, options={"device": "zcu104"})
    """

    device = Property(dtype=str, default="", desc="Whose memory and ports the design is for.")

    @staticmethod
    def annotates_memlets() -> bool:
        return True

    @classmethod
    def expressions(cls) -> list[Any]:
        return [nx.DiGraph()]

    def can_be_applied(self, graph: Any, _at: int, sdfg: Any, permissive: bool = False) -> bool:
        return graph is sdfg and sdfg.parent is None and not is_ours(sdfg)

    def apply(self, _graph: Any, sdfg: dace.SDFG) -> None:
        constants = {
            n: v for n, v in sdfg.constants.items() if n in sdfg.symbols or n in sdfg.arrays
        }
        values = Parameters(sdfg).symbols({}, only_sizes=True) | constants
        program = lowered(sdfg, values, target(self.device or None))
        sdfg.remove_nodes_from(sdfg.nodes())
        for names in (sdfg.arrays, sdfg.symbols, sdfg.constants_prop, sdfg.arg_names):
            names.clear()
        to_sdfg(program, sdfg)
