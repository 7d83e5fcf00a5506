"""Turn an SDFG's datapaths into C tasklets, in the form that DaCe's FPGA back ends need."""

import copy
from collections.abc import Callable
from importlib.resources import files

import dace
from dace.sdfg.state import LoopRegion

from fpga_kernels.dataflow.datapath import Datapath
from fpga_kernels.dataflow.node import DatapathNode
from fpga_kernels.hls.printer import Connectors, c_code


def expand(sdfg: dace.SDFG, ending: Callable[[Datapath], str] = lambda _: "") -> dace.SDFG:
    """A copy in which every datapath is a C tasklet, so that stock DaCe can take it.

    `ending` gives C for the end of a datapath's tasklet.
    """
    expanded = copy.deepcopy(sdfg)
    header = files(__package__).joinpath("datapath.h").read_text()
    for node, state in list(expanded.all_nodes_recursive()):
        if isinstance(node, DatapathNode):
            _replace(state, node, header, ending(node.datapath))
            header = ""  # DaCe writes it at the top of the file, so once is enough.
    # The back ends take a loop only as states and edges.
    for region in reversed(list(expanded.all_control_flow_regions(recursive=True))):
        if isinstance(region, LoopRegion):
            region.inline()
    expanded.reset_cfg_list()
    return expanded


def _replace(state: dace.SDFGState, node: DatapathNode, header: str, ending: str) -> None:
    state.entry_node(node).map._datapath = node.datapath  # For `pragmas`.
    streams = set()
    for edge in state.out_edges(node):
        if isinstance(state.sdfg.arrays.get(edge.data.data), dace.data.Stream):
            # For Xilinx, DaCe declares a stream's connector only if it is dynamic.
            edge.data.dynamic = True
            streams.add(edge.src_conn)
    connectors = Connectors(streams, _read_in_place(state, node), _addressed(state, node))
    tasklet = dace.nodes.Tasklet(
        node.label,
        dict(node.in_connectors),
        dict(node.out_connectors),
        _hold_addresses(state, node) + c_code(node.datapath, connectors) + ending,
        dace.Language.CPP,
        code_global=header,
    )
    state.add_node(tasklet)
    for edge in state.in_edges(node):
        state.add_edge(edge.src, edge.src_conn, tasklet, edge.dst_conn, edge.data)
    for edge in state.out_edges(node):
        state.add_edge(tasklet, edge.src_conn, edge.dst, edge.dst_conn, edge.data)
    state.remove_node(node)


def _addressed(state: dace.SDFGState, node: DatapathNode) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The name and the shape of the buffer at each connector whose address is a value."""
    names = {edge.dst_conn: edge.data.data for edge in state.in_edges(node)}
    names |= {edge.src_conn: edge.data.data for edge in state.out_edges(node)}
    return {
        connector: (names[connector], tuple(map(int, state.sdfg.arrays[names[connector]].shape)))
        for connector in node.datapath.addresses()
    }


def _read_in_place(state: dace.SDFGState, node: DatapathNode) -> set[str]:
    """The connectors that refer to a word of a register file, which DaCe does for dynamic reads.

    g++ would keep a copy of each in every iteration. No store comes before the tasklet's end,
    except one at a value's address, so a file that values address is left out.
    """
    connectors, addressed = set(), {name for name, _ in _addressed(state, node).values()}
    for edge in (each for each in state.in_edges(node) if each.data.data not in addressed):
        array = state.sdfg.arrays.get(edge.data.data)
        if array and array.storage is dace.StorageType.FPGA_Registers and array.total_size != 1:
            edge.data.dynamic = True
            connectors.add(edge.dst_conn)
    return connectors


def _hold_addresses(state: dace.SDFGState, node: DatapathNode) -> str:
    """C that copies the counters in addresses, since DaCe stores after they have been updated."""
    subsets = [edge.data.subset for edge in state.out_edges(node) if edge.src_conn]
    used = {name for subset in subsets for name in subset.free_symbols}
    scope = state.entry_node(node).map
    counters = getattr(scope, "additional_iterators", ())
    copies = {name: f"{name}_before" for name in counters if name in used}
    if copies:
        scope.additional_iterators = scope.additional_iterators | dict.fromkeys(copies.values(), 0)
        for subset in subsets:
            subset.replace({dace.symbol(old): dace.symbol(new) for old, new in copies.items()})
    return "".join(f"{new} = {old};\n" for old, new in copies.items())
