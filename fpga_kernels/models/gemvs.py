"""Choose the products that run on the GEMV, and keep their matrices on the device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.padding import padded
from fpga_kernels.core.problem import Operands
from fpga_kernels.kernels.conv.options import NetworkKeywords
from fpga_kernels.kernels.conv.stating import conv_problem
from fpga_kernels.kernels.gemv.matrices import Matrices
from fpga_kernels.kernels.gemv.packed.plan import PackedPlan
from fpga_kernels.kernels.gemv.packed.planner import plan_packed
from fpga_kernels.kernels.gemv.problem import MAX_BATCH, Gemv
from fpga_kernels.models import products
from fpga_kernels.models.graph import KERNEL_OPERATORS, NBITS, Node
from fpga_kernels.models.layers import LayerPlanner
from fpga_kernels.models.lowering import Scope, UnsupportedError
from fpga_kernels.models.products import Product
from fpga_kernels.models.quantization import dequantizer
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.traffic import launch_gap_cycles
from fpga_kernels.reports.model import Layer

NOTE = "on the GEMV, where its weights stay"


class Gemvs:
    """Each dict is by node. Products of the same types share a build, and so their Matrices."""

    def __init__(self, scope: Scope, target: Target, keywords: NetworkKeywords) -> None:
        self._target, self._keywords = target, keywords
        self._cycles = cache(self._predicted)
        self.reasons: dict[Node, str] = {}
        """Why a MatMulNBits, which has no other way to the device, stays on the host."""
        nodes = [n for n in scope.graph.nodes if n.op in (*KERNEL_OPERATORS, NBITS)]
        is_plain = not keywords and all(node.op in products.OPERATORS for node in nodes)
        found = list(self._read((n for n in nodes if is_plain or _is_blocked(n, scope)), scope))
        blocked = [each for each in found if each.problem.block]
        chosen = [p for p in blocked if p.rows <= MAX_BATCH or self._gain(p) > 0]
        plain = [each for each in found if not each.problem.block]
        if is_plain and len(found) == len(nodes) and self._are_faster(plain):
            chosen += plain
        self.on_array = {p.step.head: p for p in blocked if p.step.head.op == NBITS}
        self.products: dict[Node, Product] = {}
        self.matrices: dict[Node, Matrices] = {}
        groups = defaultdict(list)
        for each in chosen:
            groups[each.problem.number, each.problem.of_a].append(each)
        for group in groups.values():
            self._place(group)

    def layers(self, node: Node) -> list[Layer]:
        plan, launches = self.matrices[node].plans[node], self.products[node].launches
        return [Layer(node.name, node.op, (), plan, keeps_weights=True) for _ in range(launches)]

    def vectors(self, node: Node, x: Array) -> Iterator[Operands]:
        """Those of each launch."""
        product, rows = self.products[node], x.reshape(-1, x.shape[-1])
        batch, shape = product.problem.vectors, product.problem.result.shape
        old = {} if product.bias is None else {"y": np.broadcast_to(product.bias, shape)}
        for first in range(0, len(rows), batch):
            yield {"x": padded(rows[first : first + batch], batch, axis=0), **old}

    def _read(self, nodes: Iterable[Node], scope: Scope) -> Iterator[Product]:
        for node in nodes:
            try:
                with node.blamed():
                    yield products.product_of(node, scope)
            except UnsupportedError as reason:
                self.reasons |= {node: str(reason)} if node.op == NBITS else {}

    def _are_faster(self, plain: list[Product]) -> bool:
        """The array keeps a model's activations too. Each way to the host and back costs a gap."""
        gaps = len(plain) * 2 * launch_gap_cycles(self._target)
        if any(each.rows > MAX_BATCH for each in plain) or not self._target.dram:
            return False
        return sum(p.problem.macs for p in plain) > 16 * gaps and sum(map(self._gain, plain)) > gaps

    def _gain(self, product: Product) -> float:
        """The cycles that the GEMV saves."""
        on_gemv, on_array = self._cycles(product.problem, product.rows)
        gap = launch_gap_cycles(self._target)
        return on_array + gap - product.launches * (on_gemv + gap)

    def _predicted(self, problem: Gemv, rows: int) -> tuple[float, float]:
        """Of one launch of the GEMV, and of all rows on the array."""
        sizes = 1, 1, problem.terms, problem.sums
        conv = conv_problem(*sizes, kernel=1, batch=rows, dtype=str(problem.number))
        on_gemv = on_array = np.inf
        with suppress(FitError):
            on_gemv = self._planned([problem])[0].cost.predicted_cycles
        with suppress(FitError):
            on_array = (
                LayerPlanner(self._target, self._keywords).plan(conv)[0].cost.predicted_cycles
            )
        return on_gemv, on_array

    def _planned(self, problems: list[Gemv]) -> list[PackedPlan]:
        return plan_packed(problems, self._target, onchip_bytes=self._keywords.get("onchip"))

    def _place(self, group: list[Product]) -> None:
        with group[0].step.head.blamed():
            plans = self._planned([each.problem for each in group])
        pairs = zip(group, plans, strict=True)
        matrices = Matrices({each.step.head: (plan, each.weights) for each, plan in pairs})
        for each in group:
            self.products[each.step.head], self.matrices[each.step.head] = each, matrices
            self.on_array.pop(each.step.head, None)


def _is_blocked(node: Node, scope: Scope) -> bool:
    source = dequantizer(node.input(1), scope) if node.op in ("MatMul", "Gemm") else None
    return node.op == NBITS or bool(source and source.attributes.get("block_size"))
