# amaranth: UnusedElaboratable=no
"""The top level: a program's elements and streams, behind AXI4 masters and AXI4-Lite registers."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.registers import register_map
from fpga_kernels.core.signature import Port
from fpga_kernels.dataflow.program import Offchip, Program, Stream
from fpga_kernels.planning.logic import is_mover
from fpga_kernels.rtl import axi, bursts, masters, parts, registers
from fpga_kernels.rtl.addresses import AddressGenerator, address_in
from fpga_kernels.rtl.element import ProcessingElement
from fpga_kernels.rtl.fifo import Fifo
from fpga_kernels.rtl.invariants import Scope
from fpga_kernels.rtl.logic import any_of, child, one_of
from fpga_kernels.rtl.mover import Mover
from fpga_kernels.rtl.storage import Queue
from fpga_kernels.rtl.units import Library

IDLE, BUSY, STARVED, BLOCKED = range(4)


class Core(wiring.Component):  # type: ignore[misc]
    """A kernel in the `sync` domain. No output depends on an input of the same cycle.

    s_axi_control   an AXI4-Lite slave with the registers in `register_map`
    m_axi_NAME      an AXI4 master for each port, with its read or its write channels only
    done            high from the end of a run until the next start

    With `probes`, for emulation, there are also:

    probe_moving       some element or address generator has made progress
    probe_stray        0, or the number from 1 of the one of `buffers` that is used out of bounds
    probe_state_NAME   for each element: IDLE, BUSY, STARVED or BLOCKED
    probe_level_NAME   for each stream and port: the words in its FIFO
    probe_waits_NAME   bit 0 if its reader is waiting for it, bit 1 if its writer is
    """

    def __init__(self, program: Program, *, probes: bool = False) -> None:
        self.program = program
        self.register_map = register_map(program.signature)
        self.queues: list[Stream | Offchip] = [*program.streams, *program.offchip]
        self.buffers = [buffer for element in program.elements for buffer in element.buffers]
        self._has_probes = probes
        members = {"s_axi_control": In(axi.lite_master(registers.ADDRESS_BITS)), "done": Out(1)}
        for port in program.signature.ports:
            master = axi.write_master if port.writes else axi.read_master
            members[f"m_axi_{port.name}"] = Out(master(port.word_bytes))
        if probes:
            members |= {"probe_moving": Out(1), "probe_stray": Out(16)}
            members |= {f"probe_state_{element.name}": Out(2) for element in program.elements}
            for queue in self.queues:
                members[f"probe_level_{queue.name}"] = Out(range(queue.depth_words + 1))
                members[f"probe_waits_{queue.name}"] = Out(2)
        super().__init__(members)

    def master(self, port: Port) -> Any:
        return getattr(self, f"m_axi_{port.name}")

    def elaborate(self, platform: Library) -> Module:
        m, self.parts = Module(), list[parts.Part]()
        control = registers.Registers(
            child(m, "control"), self.s_axi_control, self.program.signature
        )
        scope = Scope(child(m, "invariants"), control.arguments, self.program.bounds, control.start)
        launch = {"scope": scope, "start": control.start}
        queues = {each.name: Queue(child(m, f"fifo_{each.name}"), each) for each in self.queues}
        ports = [
            self._port(child(m, f"port_{array.name}"), array, queues[array.name].fifo, **launch)
            for array in self.program.offchip
        ]
        ports_busy = {
            array.name: status.busy
            for array, (status, _) in zip(self.program.offchip, ports, strict=True)
        }
        shared: dict[str, parts.Part] = {}
        for at, group in enumerate(parts.alike(self.program)):
            self.parts.append(parts.Part(platform, f"part{at}", group[0], **launch))
            shared |= dict.fromkeys((element.name for element in group), self.parts[-1])
        elements: dict[str, ProcessingElement | Mover | parts.Status] = {}
        for element in self.program.elements:
            if element.name in shared:
                elements[element.name] = shared[element.name].add_to(m, element, queues)
                continue
            module = child(m, f"element_{element.name}")
            elements[element.name] = (
                Mover(module, element, queues, ports_busy, scope)
                if is_mover(element)
                else ProcessingElement(module, element, queues, **launch)
            )
        for queue in queues.values():
            queue.connect(m)

        busy = [each.busy for each in elements.values()] + [status.busy for status, _ in ports]
        was_busy = Signal()
        m.d.sync += was_busy.eq(any_of([control.start, *busy]))
        m.d.sync += control.failed.eq(any_of(status.failed for status, _ in ports))
        m.d.comb += [control.finished.eq(~was_busy), self.done.eq(control.done)]
        if self._has_probes:
            moves = [each.moves for each in elements.values()] + [moves for _, moves in ports]
            m.d.comb += self.probe_moving.eq(any_of(moves))
            self._probe(m, elements, queues)
        return m

    def _port(
        self, m: Module, array: Offchip, fifo: Fifo, scope: Scope, start: Value
    ) -> tuple[masters.Status, Value]:
        """Build a port. Return its status, and whether its address generator moves."""
        users = [
            element
            for element in self.program.elements
            for nest in element.nests()
            if address_in(nest, array) is not None
        ]
        if len(users) != 1:
            raise SubsetError(f"{len(users)} nests use {array.name}; give each port exactly one")
        port, arguments = array.port, scope.arguments
        addresses = AddressGenerator(m, users[0], array, scope=scope, start=start)
        cut = bursts.bursts(
            m,
            addresses.runs,
            arguments[port.name],
            word_bytes=port.word_bytes,
            longest=array.burst_words,
        )
        transfer = masters.write if port.writes else masters.read
        return transfer(m, self.master(port), cut, fifo), addresses.moves

    def _probe(
        self,
        m: Module,
        elements: Mapping[str, ProcessingElement | Mover | parts.Status],
        queues: Mapping[str, Queue],
    ) -> None:
        strays = [flag for each in elements.values() for flag in each.strays]
        choices = [(flag, number) for number, flag in enumerate(strays, start=1)]
        m.d.comb += self.probe_stray.eq(one_of([*choices, (1, 0)]))
        for name, each in elements.items():
            state = Mux(each.blocked, BLOCKED, Mux(each.starved, STARVED, each.busy))
            m.d.comb += getattr(self, f"probe_state_{name}").eq(state)
        for name, queue in queues.items():
            waits = Cat(any_of(queue.starves), any_of(queue.blocks))
            m.d.comb += getattr(self, f"probe_level_{name}").eq(queue.fifo.level)
            m.d.comb += getattr(self, f"probe_waits_{name}").eq(waits)
