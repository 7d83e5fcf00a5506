"""Make a Program's SDFG: `init` copies to the device, the elements run, `finalize` copies back."""

from __future__ import annotations

import json
from functools import reduce
from typing import Any

import dace
import sympy
from dace.sdfg.state import ControlFlowRegion, LoopRegion
from dace.symbolic import symstr

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import OPERATIONS, Kind, Size
from fpga_kernels.dataflow.nest import Part
from fpga_kernels.dataflow.node import DEVICE_SUFFIX, DatapathNode, dace_name, storage_type
from fpga_kernels.dataflow.program import (
    Argument,
    Body,
    Buffer,
    Element,
    Loop,
    Nest,
    Offchip,
    Program,
    Stream,
    scalars_of,
)

_ON_SYMPY = OPERATIONS | {Kind.MIN: sympy.Min, Kind.MAX: sympy.Max}


def to_sdfg(program: Program, empty: dace.SDFG | None = None) -> dace.SDFG:
    """A new SDFG, or the `empty` one filled."""
    _check_names(program)
    sdfg = dace.SDFG(program.name) if empty is None else empty
    init = _add_state(sdfg, "init", first=True)
    main, finalize = _add_state(sdfg, program.name), _add_state(sdfg, "finalize")
    sdfg.add_edge(init, main, dace.InterstateEdge())
    sdfg.add_edge(main, finalize, dace.InterstateEdge())
    sdfg.symbols.update(dict.fromkeys(program.constants, dace.int32))
    sdfg.specialize(dict(program.constants))
    sdfg.symbols.update(
        {each.name: getattr(dace, each.dtype) for each in program.signature.scalars}
    )
    for each in program.signature.scalars:
        if each.name in program.bounds:  # A symbol has no field for its range.
            init.location[f"lowest {each.name}"] = each.lowest
            init.location[f"highest {each.name}"] = each.highest
    for fifo in program.fifos:
        sdfg.add_datadesc(_name(fifo), _descriptor(fifo, program.memory, transient=True))
    for array in program.offchip:
        _add_host_array(sdfg, array, program.arguments.get(array.tensor))
        if array.updates or not array.writes:
            _add_copy(init, array, array.name, _name(array))
        if array.writes:
            _add_copy(finalize, array, _name(array), array.name)
    for element in program.elements:
        _add_element(main, element, program.memory)
    sdfg.reset_cfg_list()
    return sdfg


def _check_names(program: Program) -> None:
    scalars = [scalar.name for scalar in program.signature.scalars]
    shared = [*scalars, *(fifo.name for fifo in program.fifos)]
    for element in program.elements:
        names = [*shared, *(buffer.name for buffer in element.buffers)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise SubsetError(f"{program.name} has two things named {twice[0]}; rename one")
    if taken := [name for name in scalars if dace_name(name) != name]:
        raise SubsetError(f"SymPy or the generated code takes the name {taken[0]}; rename it")


def _sympy(size: Size) -> Any:
    if isinstance(size, int):
        return sympy.Integer(size)
    if size.kind is Kind.SYMBOL:
        return dace.symbol(dace_name(size.text))
    args = list(map(_sympy, size.args))
    return sympy.Mul(*args) if size.kind is Kind.PRODUCT else reduce(_ON_SYMPY[size.kind], args)


def _name(data: Part) -> str:
    return data.name + DEVICE_SUFFIX if isinstance(data, Offchip) else data.name


def _descriptor(data: Part, memory: str, *, transient: bool) -> dace.data.Data:
    dtype, kinds = storage_type(data.word), dace.StorageType
    if isinstance(data, Stream):
        return dace.data.Stream(
            dtype, data.depth_words, transient=transient, storage=kinds.FPGA_Local
        )
    if isinstance(data, Offchip):
        shape, storage = [_sympy(data.words)], kinds.FPGA_Global
        location = {"memorytype": memory, "bank": str(data.bank)}
    else:
        shape, storage = list(data.shape), kinds.FPGA_Local
        location = {"latency_cycles": str(data.latency_cycles)}
        location |= {"lasts": "1"} if data.lasts else {}
        if data.registers:
            storage, location = kinds.FPGA_Registers, {}
    lifetime = dace.AllocationLifetime.SDFG if transient else dace.AllocationLifetime.Scope
    return dace.data.Array(
        dtype, shape, transient=transient, storage=storage, location=location, lifetime=lifetime
    )


def _add_state(region: ControlFlowRegion, label: str, *, first: bool = False) -> dace.SDFGState:
    """A state whose nodes record no source line, for DaCe walks the whole stack to find one."""
    state = region.add_state(label, is_start_block=first)
    state.set_default_lineinfo(dace.dtypes.DebugInfo(0))
    return state


def _whole(sdfg: dace.SDFG, name: str, *, dynamic: bool = True) -> dace.Memlet:
    subset = dace.subsets.Range.from_array(sdfg.arrays[name])
    return dace.Memlet(data=name, subset=subset, dynamic=dynamic)


def _add_host_array(sdfg: dace.SDFG, array: Offchip, argument: Argument | None) -> None:
    """Its `location` holds what DaCe has no field for."""
    location = {"fifo_words": str(array.depth_words), "tensor": array.tensor}
    location["offset_bytes"] = str(array.offset_bytes)
    location |= {"argument": json.dumps(argument)} if argument else {}
    host = dace.data.Array(storage_type(array.word), [_sympy(array.words)], location=location)
    sdfg.add_datadesc(array.name, host)


def _add_copy(state: dace.SDFGState, array: Offchip, source: str, target: str) -> None:
    memlet = _whole(state.sdfg, _name(array), dynamic=False)
    state.add_nedge(state.add_read(source), state.add_write(target), memlet)


def _add_element(state: dace.SDFGState, element: Element, memory: str) -> None:
    nested = dace.SDFG(element.name)
    for data in element.memories:
        is_own = isinstance(data, Buffer)
        nested.add_datadesc(_name(data), _descriptor(data, memory, transient=is_own))
    _add_body(nested, nested, element.body)
    symbols = sorted({*scalars_of(element.body), *nested.free_symbols})
    nested.symbols.update({name: state.sdfg.symbols[name] for name in symbols})
    written = {_name(each.data) for nest in element.nests() for each in nest.writes.values()}
    shared = [_name(data) for data in element.memories if not isinstance(data, Buffer)]
    node = state.add_nested_sdfg(
        nested,
        state.sdfg,
        {name: None for name in shared if name not in written},
        {name: None for name in shared if name in written},
        {name: name for name in symbols},
        name=nested.name,
        schedule=dace.ScheduleType.FPGA_Device,
    )
    for name in shared:
        if name in written:
            state.add_edge(node, name, state.add_write(name), None, _whole(nested, name))
        else:
            state.add_edge(state.add_read(name), None, node, name, _whole(nested, name))


def _add_body(sdfg: dace.SDFG, region: ControlFlowRegion, body: Body) -> None:
    previous = None
    if region is sdfg and isinstance(body[0], Loop):
        previous = sdfg.add_state("start", is_start_block=True)  # DaCe needs a state here.
    for item in body:
        if isinstance(item, Nest):
            block = _add_state(region, item.label, first=previous is None)
            _add_nest(block, item)
        else:
            span, name = item.range, dace_name(item.range.name)
            start, stop = symstr(_sympy(span.start)), symstr(_sympy(span.stop))
            # Undeclared, the index would be an int64_t, which OpenCL lacks.
            sdfg.symbols[name] = dace.int32
            block = LoopRegion(
                f"for_{name}", f"{name} < {stop}", name, f"{name} = {start}", f"{name} = {name} + 1"
            )
            region.add_node(block, is_start_block=previous is None)
            _add_body(sdfg, block, item.body)
        if previous is not None:
            region.add_edge(previous, block, dace.InterstateEdge())
        previous = block


def _add_nest(state: dace.SDFGState, nest: Nest) -> None:
    """Add the scope, the datapath and their memlets."""
    sdfg, body = state.sdfg, DatapathNode(nest.label, nest.datapath)
    state.add_node(body)
    entry, leave = _add_scope(state, nest)
    for connector, access in nest.reads.items():
        name = _name(access.data)
        body.in_connectors[connector] = storage_type(access.data.word)
        if entry.add_in_connector(f"IN_{name}"):
            entry.add_out_connector(f"OUT_{name}")
            state.add_edge(state.add_read(name), None, entry, f"IN_{name}", _whole(sdfg, name))
        state.add_edge(entry, f"OUT_{name}", body, connector, _memlet(sdfg, nest, connector))
    for connector, access in nest.writes.items():
        name = _name(access.data)
        body.out_connectors[connector] = storage_type(access.data.word)
        leave.add_in_connector(f"IN_{name}")
        leave.add_out_connector(f"OUT_{name}")
        state.add_edge(body, connector, leave, f"IN_{name}", _memlet(sdfg, nest, connector))
        state.add_edge(leave, f"OUT_{name}", state.add_write(name), None, _whole(sdfg, name))
    if not nest.reads:
        state.add_nedge(entry, body, dace.Memlet())
    if not nest.writes:
        state.add_nedge(body, leave, dace.Memlet())


def _memlet(sdfg: dace.SDFG, nest: Nest, connector: str) -> dace.Memlet:
    """One word; or the whole buffer, if the datapath computes the address."""
    access = nest.reads.get(connector) or nest.writes[connector]
    if isinstance(access.data, Buffer) and not access.index:
        return _whole(sdfg, _name(access.data))
    is_guarded = nest.datapath.is_guarded(connector)
    subset = dace.subsets.Range([(at, at, 1) for at in map(_sympy, access.index or (0,))])
    return dace.Memlet(data=_name(access.data), subset=subset, dynamic=is_guarded)


def _add_scope(state: dace.SDFGState, nest: Nest) -> tuple[dace.nodes.Node, dace.nodes.Node]:
    """A plain map where bursts are wanted; otherwise one flat loop, which never drains."""
    ranges = {
        dace_name(span.name): dace.subsets.Range([(_sympy(span.start), _sympy(span.stop - 1), 1)])
        for span in nest.ranges
    }
    schedule = dace.ScheduleType.FPGA_Device
    is_offchip = any(isinstance(access.data, Offchip) for access in nest.accesses)
    if not nest.counters and (is_offchip or len(ranges) == 1):
        return state.add_map(nest.label, ranges, schedule)
    starts = {dace_name(name): _sympy(start) for name, start in nest.counters.items()}
    return state.add_pipeline(nest.label, ranges, additional_iterators=starts, schedule=schedule)
