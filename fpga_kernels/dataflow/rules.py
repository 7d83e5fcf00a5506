"""The subset's rules on bounds, addresses, guards, feedback and ownership."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fpga_kernels.core.errors import DependenceError, SubsetError
from fpga_kernels.core.expressions import affine, linear, names_in
from fpga_kernels.dataflow import addresses, graph
from fpga_kernels.dataflow.dependence import requirements
from fpga_kernels.dataflow.operators import is_float_unit
from fpga_kernels.dataflow.program import Access, Buffer, Element, Nest, Offchip, Program, Stream


def checked(program: Program) -> Program:
    """The program, with what must hold at each launch. Raises SubsetError at a broken rule."""
    for element in program.elements:
        for nest in element.nests():
            place = f"{element.name}: state '{nest.label}'"
            _check_nest(place, nest)
            _check_feedback(place, nest)
    _check_ownership(program.elements)
    symbols = {scalar.name for scalar in program.signature.scalars}
    return replace(program, requirements=requirements(program.elements, symbols))


def _check_nest(place: str, nest: Nest) -> None:
    varying = [*(span.name for span in nest.ranges), *nest.counters]
    bounds = [end for span in nest.ranges for end in (span.start, span.stop)]
    for bound in [*bounds, *nest.counters.values()]:
        if not names_in(bound).isdisjoint(varying):
            raise SubsetError(
                f"{place} has the bound {bound}; make the outer index a loop of states"
            )
    indices = [value.attr for value in nest.datapath.nodes() if value.op == "index"]
    for size in indices + [at for access in nest.accesses for at in access.index]:
        try:
            affine(size, varying)
        except SubsetError as error:
            raise SubsetError(f"{place}: {error}") from None
    computed = nest.datapath.addresses()
    for connector, access in {**nest.reads, **nest.writes}.items():
        _check_access(place, nest, access, nest.datapath.is_guarded(connector))
        if connector in computed and isinstance(access.data, Buffer):
            addresses.check(place, access.data, computed[connector])
    for side, writes in ((nest.reads, False), (nest.writes, True)):
        used = [access.data for access in side.values()]
        for data in used:
            if used.count(data) > 1 and not (isinstance(data, Buffer) and data.registers):
                raise SubsetError(f"{place} uses {data.name}'s one port twice; reuse the value")
            if isinstance(data, Offchip) and data.writes != writes:
                use = "writes the input" if writes else "reads the output"
                raise SubsetError(f"{place} {use} {data.name}; give each direction its own array")


def _check_access(place: str, nest: Nest, access: Access, guarded: bool) -> None:
    name = access.data.name
    if guarded and not isinstance(access.data, Stream):
        raise SubsetError(f"{place} guards its access to {name}; use a spare word instead")
    if isinstance(access.data, Offchip):
        inner = nest.ranges[-1]
        stride, _ = linear(access.index[0], inner.name) or (0, 0)
        if stride != 1 and inner.extent != 1:
            raise SubsetError(
                f"{place} walks {name} with an innermost stride of {stride}, which gives no "
                "bursts; make the innermost loop's stride the constant 1"
            )


def _check_feedback(place: str, nest: Nest) -> None:
    """A register is ready for the next iteration, and float arithmetic takes several cycles."""
    for group in graph.same_stage_groups(nest, graph.iteration(nest)):
        slow = [each for each in group if is_float_unit(each) or each.op in ("div", "mod")]
        if len(group) > 1 and slow:
            held = [nest.writes[node.attr].data.name for node in group if node.op == "set"]
            through = f"the register {held[0]}" if held else "a counter or the guard of a pop"
            work = "float arithmetic" if is_float_unit(slow[0]) else "a division"
            raise DependenceError(
                f"{place} feeds {work} back through {through}, which would need its result within "
                "one cycle; interleave 16 partial sums in a buffer, and add them at the end"
            )


def _check_ownership(elements: Sequence[Element]) -> None:
    readers, writers = defaultdict(list), defaultdict(list)
    for element in elements:
        for nest in element.nests():
            for access in nest.reads.values():
                readers[access.data].append(element.name)
            for access in nest.writes.values():
                writers[access.data].append(element.name)
    for data in [*readers, *writers]:
        sources, sinks = set(writers[data]), set(readers[data])
        if isinstance(data, Offchip) and len(readers[data] + writers[data]) > 1:
            raise SubsetError(f"{data.name} is used by several nests; give each its own array")
        if isinstance(data, Stream) and (len(sources) != 1 or len(sinks) != 1 or sources == sinks):
            raise SubsetError(
                f"stream {data.name} is pushed by {sorted(sources)} and popped by {sorted(sinks)}; "
                "it must join one element to one other"
            )
