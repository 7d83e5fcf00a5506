"""Group a graph's nodes into steps: a kernel operator with what fuses into it, or a host node.

The groups are found on stand-ins, before anything runs. `lower` then goes through a group again
with the real tensors, so weights, scales and bounds may all be computed by the model.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from fpga_kernels.core.errors import InputError
from fpga_kernels.models import floats, wide
from fpga_kernels.models.forms import form_of, operand_names
from fpga_kernels.models.graph import KERNEL_OPERATORS, Node, nested_nodes
from fpga_kernels.models.integers import IntegerChain
from fpga_kernels.models.lowering import Chain, Lowered, Scope, UnsupportedError
from fpga_kernels.models.quantization import dequantizer, with_dequantized


@dataclass(frozen=True)
class Step:
    nodes: tuple[Node, ...]
    """The nodes that run as one. Each but the first reads the one before it."""
    bypassed: tuple[Node, ...] = ()
    """DequantizeLinear nodes that it looks through. If there are any, it runs on integers."""
    note: str = ""

    @property
    def head(self) -> Node:
        return self.nodes[0]

    @property
    def output(self) -> str:
        return self.nodes[-1].outputs[0]

    @property
    def reads(self) -> list[str]:
        """The tensors that it takes from other steps."""
        nodes = *self.bypassed, *self.nodes
        own = {name for node in nodes for name in node.outputs}
        return [name for node in nodes for name in node.reads if name not in own]

    @property
    def is_fused(self) -> bool:
        return len(self.nodes) > 1 or bool(self.bypassed)

    def apart(self) -> list[Step]:
        """The same work with nothing fused, for tensors that the fused step cannot take."""
        return [Step((node,)) for node in (*dict.fromkeys(self.bypassed), *self.nodes)]


def schedule(scope: Scope, settled: Iterable[Step]) -> list[Step]:
    """All steps in order. Each stands at its last node, when all it reads is there."""
    graph, steps = scope.graph, list(settled)
    taken = {node for step in steps for node in step.nodes}
    for node in graph.nodes:
        if node not in taken:
            is_kernel = node.op in KERNEL_OPERATORS
            with node.blamed():
                steps.append(_grouped(node, scope, taken) if is_kernel else _on_host(node))
            taken.update(steps[-1].nodes)
    step_of = {node: step for step in steps for node in step.nodes}

    def is_needed(node: Node) -> bool:
        readers = graph.consumers.get(node.outputs[0], []) if node.op == "DequantizeLinear" else []
        looked_through = readers and all(node in step_of[reader].bypassed for reader in readers)
        return not looked_through or node.outputs[0] in graph.outputs

    return sorted((s for s in steps if is_needed(s.head)), key=lambda s: s.nodes[-1].index)


def lower(step: Step, scope: Scope) -> Lowered:
    """A step's kernel calls. Raises UnsupportedError, with the reason, if no kernel takes it."""
    if step.head.op not in KERNEL_OPERATORS:
        raise UnsupportedError(step.note)
    chain = _begun(step.head, scope, bypass=bool(step.bypassed))
    for before, node in pairwise(step.nodes):
        chain = chain.fused(node, before.outputs[0], scope)
    lowered = _lowered(chain)
    return replace(lowered, notes=[*filter(None, [step.note]), *lowered.notes])


def _lowered(chain: Chain) -> Lowered:
    try:
        return chain.lowered()
    except InputError as error:  # The node is valid, so this is a limit of the kernel.
        raise UnsupportedError(str(error).partition(";")[0]) from None


def _on_host(node: Node) -> Step:
    inner = sorted({each.op_type for each in nested_nodes(node.proto)} & {*KERNEL_OPERATORS})
    note = f"a subgraph runs as a whole, with its {', '.join(inner)}" if inner else ""
    return Step((node,), note=note)


def _grouped(head: Node, scope: Scope, taken: Collection[Node]) -> Step:
    note = ""
    if head.op in ("Conv", "Gemm", "MatMul") and all(
        dequantizer(name, scope) for name in operand_names(head)[:2]
    ):
        try:
            chain = _begun(head, scope, bypass=True)
            _lowered(chain)
            return _extended(head, chain, scope, taken)
        except UnsupportedError as reason:
            note = f"in floats, since {reason}"
    try:
        return replace(_extended(head, _begun(head, scope, bypass=False), scope, taken), note=note)
    except UnsupportedError:
        return Step((head,), note=note)


def _extended(head: Node, chain: Chain, scope: Scope, taken: Collection[Node]) -> Step:
    """The longest run of followers that the chain can take in and end on."""
    nodes, best = [head], Step((head,), chain.bypassed)
    with suppress(UnsupportedError):
        while (node := scope.graph.follower(nodes[-1])) and node not in taken and node.inputs:
            chain = chain.fused(node, nodes[-1].outputs[0], scope)
            nodes.append(node)
            if chain.is_complete:
                best = Step(tuple(nodes), chain.bypassed)
    return best


def _begun(node: Node, scope: Scope, *, bypass: bool) -> Chain:
    if bypass:
        scope = with_dequantized(node, scope)
    x, w = map(scope.tensor, operand_names(node)[:2])
    for name in node.reads:
        scope.tensor(name)
    form = form_of(node, scope.tensors)
    if not (x.size and w.size):
        raise UnsupportedError("an operand is empty")
    if bypass:
        return IntegerChain.of_dequantized(node, form, scope)
    if node.op not in ("Conv", "Gemm", "MatMul"):
        return IntegerChain.of(node, form, scope)
    if x.dtype != w.dtype or x.dtype.name not in (*floats.TYPES, *wide.TYPES):
        raise InputError(f"it cannot multiply {x.dtype} by {w.dtype}; export the model again")
    kind = floats.FloatChain if x.dtype.name in floats.TYPES else wide.WideChain
    return kind.of(node, form, scope)
