"""Write out a core, or a component that holds one. Amaranth's own back ends do not suffice."""

import tempfile
from pathlib import Path

from amaranth.hdl import Signal
from amaranth.hdl._ir import PortDirection
from amaranth.lib import wiring

from fpga_kernels.core.memory import collector_paused
from fpga_kernels.rtl import units, yosys


def pins(component: wiring.Component) -> dict[str, Signal]:
    """Every port but `clk` and `rst`, under names such as `m_axi_A_arvalid`, which tools know."""
    members = component.signature.flatten(component)
    return {"_".join(map(str, path)): signal for path, _, signal in members}


def rtlil(component: wiring.Component, name: str = "core") -> str:
    directions = {wiring.In: PortDirection.Input, wiring.Out: PortDirection.Output}
    ports = {
        "_".join(map(str, path)): (signal, directions[member.flow])
        for path, member, signal in component.signature.flatten(component)
    }
    with collector_paused():
        text = units.to_rtlil(component, name, ports=ports, emit_src=False)
    # Amaranth takes the cell in ram.py for a module of the user's, and escapes its name.
    return text.replace("cell \\$mem_v2 ", "cell $mem_v2 ")


def verilog(component: wiring.Component, name: str = "core") -> str:
    """Verilog-2005, with the top module `name`."""
    with tempfile.TemporaryDirectory(prefix="fpga-kernels-") as scratch:
        script = ["read_rtlil core.il", *yosys.TO_VERILOG]
        yosys.run(script, Path(scratch), {"core.il": rtlil(component, name)})
        return Path(scratch, "core.v").read_text()
