# amaranth: UnusedElaboratable=no
"""Arithmetic units that are elaborated once, however often a design uses them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from amaranth.back import rtlil
from amaranth.hdl import ClockSignal, Elaboratable, Instance, Module, Signal, Value
from amaranth.hdl._ir import PortDirection

from fpga_kernels.rtl.stages import Stages


@dataclass(frozen=True)
class Unit:
    """A pipeline with one result. Units of the same name must be the same hardware."""

    name: str
    latency_cycles: int
    result_bits: int
    build: Callable[..., Value]
    """Takes `Stages` and the operands."""

    def add_to(self, m: Module, operands: Sequence[Value], enable: Value) -> Value:
        use = _Use(self, operands, enable)
        m.submodules += use
        return use.result


def to_rtlil(top: Elaboratable, name: str = "top", **options: Any) -> str:
    """Amaranth's `rtlil.convert`, with one module for all the uses of a unit.

    Any other route through Amaranth gives the same hardware, but elaborates each use anew.
    """
    library = Library(name)
    text = rtlil.convert(top, name, library, **options)
    return "\n".join([text, *library.modules.values()])


class Library:
    """Stands in for Amaranth's platform, to collect the RTLIL of each module that is shared."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.modules: dict[str, str] = {}

    def define(
        self, name: str, m: Module, inputs: Mapping[str, Signal], outputs: Mapping[str, Signal]
    ) -> str:
        """Add a module with these pins, beside `clk` and `rst`. Gives its full name."""
        name = f"{self._prefix}_{name}"
        pins = {pin: (signal, PortDirection.Input) for pin, signal in inputs.items()}
        pins |= {pin: (signal, PortDirection.Output) for pin, signal in outputs.items()}
        text = rtlil.convert(m, name, self, ports=pins, emit_src=False)
        self.modules[name] = text.replace("attribute \\top 1\n", "")
        return name

    def instance(self, use: _Use) -> Instance:
        name = f"{self._prefix}_{use.unit.name}"
        inputs = {"enable": use.enable, **dict(zip("ab", use.operands, strict=False))}
        if name not in self.modules:
            enable, *operands = (Signal(len(value), name=port) for port, value in inputs.items())
            model, pins = _Use(use.unit, operands, enable), [enable, *operands]
            named = dict(zip(inputs, pins, strict=True))
            self.define(use.unit.name, model.elaborate(None), named, {"result": model.result})
        connections = [("i", port, value) for port, value in inputs.items()]
        return Instance(name, *connections, i_clk=ClockSignal(), i_rst=0, o_result=use.result)


class _Use(Elaboratable):
    def __init__(self, unit: Unit, operands: Sequence[Value], enable: Value) -> None:
        self.unit, self.operands, self.enable = unit, operands, enable
        self.result = Signal(unit.result_bits, name="result")

    def elaborate(self, platform: object) -> Module | Instance:
        if isinstance(platform, Library):
            return platform.instance(self)
        m = Module()
        stages = Stages(m, self.enable)
        operands = (stages.wire(operand, "operand") for operand in self.operands)
        m.d.comb += self.result.eq(self.unit.build(stages, *operands))
        return m
