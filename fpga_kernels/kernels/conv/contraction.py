"""What a convolution and its gradients have in common: two factors, and an epilogue."""

from abc import ABC, abstractmethod
from math import prod
from typing import NamedTuple

import numpy as np

from fpga_kernels.core.numbers import Array, Number
from fpga_kernels.core.problem import Expected, Operand, Operands
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.channel_sums import expected_sums
from fpga_kernels.kernels.conv.epilogues import Epilogue, Side
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.layouts import Layout

Shape = tuple[int, int, int, int]


class Factor(NamedTuple):
    layout: Layout
    plain_shape: Shape
    number: Number
    needed: int
    """How many of its elements go into the result."""


class Contraction(ABC):
    """Sums of products of two tensors, which then pass an epilogue. "Plain" is NHWC or HWIO.

    Side tensors of the result's shape are in its layout, and those of channels are vectors.
    """

    geometry: Geometry
    epilogue: Epilogue

    @property
    @abstractmethod
    def stored_factors(self) -> dict[str, Factor]: ...

    @property
    @abstractmethod
    def result_layout(self) -> Layout: ...

    @property
    @abstractmethod
    def plain_shape(self) -> Shape:
        """The result's."""

    @abstractmethod
    def sums(self, plain: Operands) -> Expected:
        """What the epilogue is given, in float64 or int64."""

    @property
    def sides(self) -> tuple[Side, ...]:
        return self.epilogue.sides

    @property
    def side_names(self) -> set[str]:
        return {side.name for side in self.sides}

    @property
    def stages(self) -> dict[str, bool]:
        """The stages that its build may have switched off, and whether it uses each."""
        return dict(self.epilogue.stages)

    @property
    def result(self) -> Operand:
        return Operand(self.result_layout.shape(self.plain_shape), self.epilogue.result)

    @property
    def operands(self) -> dict[str, Operand]:
        found = {
            name: Operand(factor.layout.shape(factor.plain_shape), factor.number)
            for name, factor in self.stored_factors.items()
        }
        for side in self.sides:
            shape = self.plain_shape[3:] if side.per_channel else self.result.shape
            found[side.name] = Operand(shape, side.number, side.limits)
        return found

    @property
    def weights(self) -> frozenset[str]:
        vectors = {side.name for side in self.sides if side.per_channel}
        return frozenset(self.stored_factors.keys() & {"w"} | vectors)

    @property
    def macs(self) -> int:
        return self.geometry.macs

    @property
    def floor_bytes(self) -> int:
        outputs, channels = prod(self.plain_shape), self.plain_shape[3]
        counts = [
            *((factor.needed, factor.number) for factor in self.stored_factors.values()),
            *((channels if side.per_channel else outputs, side.number) for side in self.sides),
            (outputs, self.epilogue.result),
        ]
        return sum(ceil_div(count * number.bits, 8) for count, number in counts)

    def plain(self, operands: Operands) -> dict[str, Array]:
        found = {
            name: factor.layout.unpack(operands[name], factor.plain_shape)
            for name, factor in self.stored_factors.items()
        }
        for side in self.sides:
            given = operands[side.name]
            found[side.name] = (
                given if side.per_channel else self.result_layout.unpack(given, self.plain_shape)
            )
        return found

    def reference(self, operands: Operands) -> Expected:
        plain, layout = self.plain(operands), self.result_layout
        sides = {side.name: plain[side.name] for side in self.epilogue.sides}
        sums = self.sums(plain)
        expected = self.epilogue.reference(sums, sides)
        tolerance = np.broadcast_to(expected.tolerance, expected.values.shape)
        return Expected(layout.pack(expected.values), layout.pack(tolerance), sums.advice)

    def extras(self, output: Array) -> dict[str, Expected]:
        if not self.epilogue.circuit().channel_sums:
            return {}
        return expected_sums(self.result_layout.unpack(output, self.plain_shape))
