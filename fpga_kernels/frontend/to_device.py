"""Ready an SDFG for DaCe's FPGA back ends: move it to the device, or check the one that is there.

DaCe's own FPGATransformSDFG fails on most programs with a temporary array. This makes the same
form: a state of copies, one kernel around the whole program, and a state of copies back.
"""

import copy
from itertools import pairwise
from typing import Any

import dace
import sympy
from dace.sdfg import propagation
from dace.sdfg.utils import is_fpga_kernel
from dace.transformation.interstate import InlineMultistateSDFG, InlineSDFG

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.frontend import refusals
from fpga_kernels.hls.backend import explained, never_saved

_Storage, _Schedule = dace.StorageType, dace.ScheduleType
_ON_DEVICE = {each for each in _Storage if each.name.startswith("FPGA")}
_MOST_LOCAL_WORDS = 4096
_PREFIX = "fpga_"


def is_on_device(sdfg: dace.SDFG) -> bool:
    return any(array.storage in _ON_DEVICE for _, _, array in sdfg.arrays_recursive())


def expand_libraries(sdfg: dace.SDFG, *, plainly: bool = False, but: str = "?") -> None:
    """Into the implementation that each node names, unless its name begins with `but`; or
    `plainly`, into maps and tasklets."""

    def is_due(node: Any) -> bool:
        is_library = isinstance(node, dace.nodes.LibraryNode)
        return is_library and not (node.implementation or "").upper().startswith(but)

    while found := [pair for pair in sdfg.all_nodes_recursive() if is_due(pair[0])]:
        for node, state in found:
            if "pure" in node.implementations and (plainly or node.implementation is None):
                node.implementation = "pure"
            with refusals.at(node, state), explained("expand it"):
                node.expand(state.sdfg, state)


def ready(sdfg: dace.SDFG, vendor: str) -> dace.SDFG:
    """An SDFG with kernels, for `hls.whole`. The given one is used up."""
    dace.sdfg.utils.inline_loop_blocks(never_saved(sdfg))
    if not is_on_device(sdfg):
        expand_libraries(sdfg, but="FPGA")
        _refuse_what_is_wrong(sdfg, vendor)
        sdfg = never_saved(_moved(sdfg))
    expand_libraries(sdfg)
    _refuse_what_is_wrong(sdfg, vendor)
    _raise_streams(sdfg)
    _keep_unwritten_words(sdfg)
    arrays = [a for _, _, a in sdfg.arrays_recursive() if a.storage is _Storage.FPGA_Global]
    placed: dict[str, str] = next((a.location for a in arrays if "bank" in a.location), {})
    for array in (a for a in sdfg.arrays.values() if a.storage is _Storage.FPGA_Global and placed):
        array.location = {
            "memorytype": placed.get("memorytype", "DDR"),
            "bank": "0",
        } | array.location
    return sdfg


def _refuse_what_is_wrong(sdfg: dace.SDFG, vendor: str) -> None:
    for _, name, array in sdfg.arrays_recursive():
        kind = array.dtype.base_type
        if kind == dace.float16:
            raise SubsetError(f"{name} is float16, which DaCe's FPGA code gets wrong; use float32")
        if isinstance(array.dtype, dace.callback | dace.opaque):
            raise SubsetError(f"{name} calls or holds Python, which a host for an FPGA cannot")
        is_complex = kind in (dace.complex64, dace.complex128)
        if is_complex and isinstance(array, dace.data.Scalar) and not array.transient:
            raise SubsetError(f"{name} is a complex scalar; pass it in an array")
        if vendor == "intel" and (is_complex or array.veclen not in (1, 2, 4, 8, 16)):
            raise SubsetError(f"{name} is {array.dtype}, which OpenCL lacks; choose Xilinx")
        if vendor == "intel" and array.location.get("memorytype", "").upper() == "HBM":
            raise SubsetError(f"{name} is in HBM, which DaCe has only for Xilinx; use DDR")
        if vendor == "xilinx" and array.storage is _Storage.FPGA_ShiftRegister:
            raise SubsetError(f"{name} is a shift register, which DaCe has only for Intel")
    for node, state in sdfg.all_nodes_recursive():
        with refusals.at(node, state if isinstance(state, dace.SDFGState) else None):
            schedule = getattr(getattr(node, "schedule", None), "name", "")
            if getattr(node, "language", None) is dace.Language.SystemVerilog:
                raise SubsetError("an RTL tasklet needs a vendor's simulator; write it in C++")
            if getattr(node, "setzero", False):
                raise SubsetError("DaCe's FPGA code ignores setzero; write the zeros in a map")
            if schedule.startswith(("GPU", "MPI", "SVE", "Snitch", "FPGA_Multi")):
                raise SubsetError(f"its schedule is {schedule}; use Default or FPGA_Device")
            if getattr(getattr(node, "instrument", None), "name", "No_").find("No_"):
                raise SubsetError("it is instrumented; remove that, and read `measurement`")


def _raise_streams(sdfg: dace.SDFG) -> None:
    """Within a nested SDFG, DaCe would run the two ends of a stream one after the other."""

    def is_hidden(owner: dace.SDFG) -> bool:
        state = owner.parent
        return bool(state) and (is_fpga_kernel(state.sdfg, state) or is_hidden(state.sdfg))

    for owner in reversed(list(sdfg.all_sdfgs_recursive())):
        streams = [
            n for n, a in owner.arrays.items() if isinstance(a, dace.data.Stream) and a.transient
        ]
        if streams and is_hidden(owner):
            node, state = owner.parent_nsdfg_node, owner.parent
            inline = InlineSDFG if len(owner.nodes()) == 1 else InlineMultistateSDFG
            with (
                refusals.at(node, state),
                explained(f"give the ends of {streams[0]} an element each"),
            ):
                inline.apply_to(state.sdfg, nested_sdfg=node, save=False)
            sdfg.reset_cfg_list()


def _keep_unwritten_words(sdfg: dace.SDFG) -> None:
    """FPGATransformSDFG copies an output back whole, and never there. So a kernel that writes
    part of it, as a stencil does, would fill the rest with whatever the device held."""
    sent = {
        edge.dst.data
        for state in sdfg.states()
        for edge in state.edges()
        if all(isinstance(end, dace.nodes.AccessNode) for end in (edge.src, edge.dst))
    }
    for name, array in list(sdfg.arrays.items()):
        twin = sdfg.arrays.get(_PREFIX + name)
        if (
            twin
            and not array.transient
            and _PREFIX + name not in sent
            and twin.shape == array.shape
        ):
            first = sdfg.add_state_before(sdfg.start_block, is_start_block=True)
            _copy(first, name, _PREFIX + name)


def _copy(state: dace.SDFGState, source: str, target: str) -> None:
    state.add_nedge(state.add_read(source), state.add_write(target), _whole(state.sdfg, source))


def _whole(sdfg: dace.SDFG, name: str) -> dace.Memlet:
    return dace.Memlet.from_array(name, sdfg.arrays[name])


def _moved(inner: dace.SDFG) -> dace.SDFG:
    outer, arguments = dace.SDFG(inner.name), inner.arglist()
    outer.arg_names, outer.constants_prop = inner.arg_names, inner.constants_prop
    symbols = {name: inner.symbols.get(name, dace.int32) for name in inner.free_symbols}
    outer.symbols.update(symbols)
    outer.global_code, inner.global_code = inner.global_code, outer.global_code
    init, main, finalize = states = [outer.add_state(n) for n in ("init", inner.name, "finalize")]
    for before, after in pairwise(states):
        outer.add_edge(before, after, dace.InterstateEdge())
    written = inner.read_and_write_sets()[1]
    kernel = main.add_nested_sdfg(inner, outer, {}, {}, {name: name for name in symbols})
    for name in arguments.keys() & inner.arrays.keys():
        data = copy.deepcopy(inner.arrays[name])
        outer.add_datadesc(name, data)
        if isinstance(data, dace.data.Array):
            twin = outer.add_datadesc(_PREFIX + name, _global(data), find_new_name=True)
            data.location, inner.arrays[name].location = {}, {}
            _copy(init, name, twin)
            if name in written:
                _copy(finalize, twin, name)
            _connect(kernel, main, name, twin, writes=name in written)
        elif name in written:
            raise SubsetError(f"{name} is a scalar argument, and is written; make it an array")
        else:
            _connect(kernel, main, name, name, writes=False)
    outer.reset_cfg_list()
    _hoist(inner)
    _place(inner)
    return outer


def _global(data: dace.data.Array) -> dace.data.Array:
    twin = copy.deepcopy(data)
    twin.transient, twin.storage = True, _Storage.FPGA_Global
    return twin


def _connect(node: Any, state: dace.SDFGState, connector: str, name: str, *, writes: bool) -> None:
    """Give a nested SDFG a whole array of its parent, through the maps around it."""
    entries: list[Any] = []
    while entry := state.entry_node(entries[-1] if entries else node):
        entries.append(entry)
    node.add_in_connector(connector, force=True)
    path = state.add_read(name), *reversed(entries), node
    state.add_memlet_path(*path, dst_conn=connector, memlet=_whole(state.sdfg, name))
    if writes:
        node.add_out_connector(connector, force=True)
        path = node, *map(state.exit_node, entries), state.add_write(name)
        state.add_memlet_path(*path, src_conn=connector, memlet=_whole(state.sdfg, name))


def _hoist(sdfg: dace.SDFG) -> None:
    """Only the host can allocate off the chip. So each large temporary array becomes an argument,
    of as many words as it can need."""
    for state in sdfg.states():
        for node in state.nodes():
            if isinstance(node, dace.nodes.NestedSDFG):
                _hoist(node.sdfg)
    used = {node.data for state in sdfg.states() for node in state.data_nodes()}
    for name, data in list(sdfg.arrays.items()):
        if type(data) is not dace.data.Array or not data.transient or name not in used:
            continue
        size = sympy.sympify(data.total_size).subs(sdfg.constants)
        if not size.is_Integer or size > _MOST_LOCAL_WORDS:
            node, parent = sdfg.parent_nsdfg_node, sdfg.parent_sdfg
            most = _most(name, sympy.sympify(data.total_size), sdfg)
            given = {s: node.symbol_mapping.get(s.name, s) for s in most.free_symbols}
            array = dace.data.Array(data.dtype, [most.xreplace(given)], transient=True)
            outside = parent.add_datadesc(f"{name.strip('_')}_", _global(array), find_new_name=True)
            data.transient, data.lifetime = False, dace.AllocationLifetime.Scope
            _connect(node, sdfg.parent, name, outside, writes=True)


def _most(name: str, size: Any, sdfg: dace.SDFG) -> Any:
    """A bound on a size over the loops and maps of an SDFG, in the symbols that it is given."""
    given = {*sdfg.parent_nsdfg_node.symbol_mapping, *sdfg.constants}
    if {symbol.name for symbol in size.free_symbols} <= given:
        return size
    propagation.propagate_states(sdfg)
    spans = [(n, span[0]) for state in sdfg.states() for n, span in state.ranges.items()]
    maps = [n.map for s in sdfg.states() for n in s.nodes() if isinstance(n, dace.nodes.MapEntry)]
    spans += [pair for each in maps for pair in zip(each.params, each.range, strict=True)]
    for _ in spans:
        for index in [symbol for symbol in size.free_symbols if symbol.name not in given]:
            ends = [end for other, span in spans if other == index.name for end in span[:2]]
            ends = [end for end in map(sympy.sympify, ends) if not end.has(index)]
            size = sympy.Max(*(size.subs(index, end) for end in ends)) if ends else size
    if unknown := {symbol.name for symbol in size.free_symbols} - given:
        raise SubsetError(
            f"the size of {name} depends on {min(unknown)}, which only the run tells; an FPGA "
            "cannot allocate, so give it a size in the program's symbols"
        )
    return size


def _place(sdfg: dace.SDFG) -> None:
    """Give each array of a kernel its storage, and each map its schedule."""
    node, state = sdfg.parent_nsdfg_node, sdfg.parent
    node.schedule = _Schedule.FPGA_Device
    for edge in state.all_edges(node):
        name = edge.dst_conn if edge.dst is node else edge.src_conn
        if name and edge.data.data:
            sdfg.arrays[name].storage = state.sdfg.arrays[edge.data.data].storage
    for name, data in sdfg.arrays.items():
        if isinstance(data, dace.data.Stream):
            raise SubsetError(f"{name} is a stream for the CPU; give it FPGA_Local and elements")
        if data.transient:
            data.storage, data.lifetime = _Storage.FPGA_Local, dace.AllocationLifetime.Scope
    for each in sdfg.states():
        for inner in each.data_nodes():
            if isinstance(inner.desc(sdfg), dace.data.View):
                viewed = dace.sdfg.utils.get_last_view_node(each, inner)
                inner.desc(sdfg).storage = viewed.desc(sdfg).storage
    for inner in (inner for each in sdfg.states() for inner in each.nodes()):
        if isinstance(inner, dace.nodes.MapEntry):
            inner.map.unroll |= inner.map.schedule is _Schedule.Unrolled
            inner.map.schedule = _Schedule.FPGA_Device
        elif isinstance(inner, dace.nodes.NestedSDFG):
            _place(inner.sdfg)
