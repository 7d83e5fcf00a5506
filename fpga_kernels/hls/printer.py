"""Print a datapath as C that both vendors take.

A chain of operations on lanes becomes one short loop with no branch and no array between its
steps: an HLS tool unrolls it, and a host compiler vectorizes it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from fpga_kernels.core.numbers import Word
from fpga_kernels.dataflow.datapath import Datapath, Output
from fpga_kernels.dataflow.node import dace_name, is_packed, storage_type
from fpga_kernels.dataflow.values import Value
from fpga_kernels.hls.scalars import c_type, index_code, literal, operation, unsigned_type, wrapped

_UNITS = {"uint8": "unsigned char", "uint16": "unsigned short", "uint32": "uint", "int32": "int"}
_UNITS |= {"float32": "float", "float64": "double", "int64": "long", "uint64": "ulong"}
_READS = ("input", "lookup")
_NAMED = ("const", "scalar", *_READS, "slice", "concat")


class Connectors(NamedTuple):
    """The connectors that are more than a copy of one word."""

    streams: Collection[str]
    """The outputs that are pushed."""
    in_place: Collection[str]
    """The inputs that refer to their word."""
    buffers: Mapping[str, tuple[str, tuple[int, ...]]]
    """The name and the shape of the buffer at each one whose address is a value."""


def c_code(datapath: Datapath, connectors: Connectors) -> str:
    """The tasklet's text."""
    return "\n".join(_Printer(datapath, connectors).lines)


def _word_type(word: Word) -> str:
    storage = storage_type(word)
    unit = _UNITS[storage.base_type.to_string()]
    return f"FK_VECTOR({unit}, {storage.veclen})" if storage.veclen > 1 else unit


def _unit(word: Word, name: str, position: str | int) -> str:
    return f"{name}[{position}]" if storage_type(word).veclen > 1 else name


def _is_bytes(word: Word) -> bool:
    return word.number.storage_bits == 8 and storage_type(word).veclen > 1


def _stored_lane(word: Word, name: str, lane: str | int) -> str:
    """One lane of a word that is not packed. A tool cannot know that its spare bits are spare."""
    number, unit = word.number, _unit(word, name, lane)
    whole = f"({c_type(number)}){unit}"
    if number.bits == number.storage_bits:
        return whole
    cut = f"({wrapped(f'({unsigned_type(number)}){unit}', number)})"
    return f"FK_STORED({cut}, {whole})" if number.is_signed else cut


def _field(word: Word, name: str, lane: str | int) -> str:
    """One lane of a packed word."""
    share = word.lanes // storage_type(word).veclen
    unit = _unit(word, name, f"{lane} / {share}")
    return wrapped(f"(uint){unit} >> {lane} % {share} * {word.number.bits}", word.number)


class _Printer:
    """Values of one lane are variables. Wider ones are arrays only where two loops need them."""

    def __init__(self, datapath: Datapath, connectors: Connectors) -> None:
        self.streams, self.in_place, self.buffers = connectors
        self.addresses = datapath.addresses()
        self.lines = [f"(void){dace_name(name)};" for name in datapath.start_symbols]
        for connector in self.addresses:
            self.point(connector, datapath.word(connector))
        nodes = datapath.nodes()
        self.names = {value: f"t{number}" for number, value in enumerate(nodes)}
        outputs = datapath.outputs.values()
        self.loops = _loops(nodes, [output.value for output in outputs])
        self.computed_on = {arg for value in nodes for arg in value.args}
        self.computed_on |= {output.guard for output in outputs if output.guard is not None}
        self.computed_on |= {update.value for update in datapath.counters.values()}
        self.computed_on |= {at for output in outputs for at in output.address}
        shared = [arg for value in nodes if value.lanes > 1 for arg in value.args if arg.lanes == 1]
        self.spread = {arg.args[0] for arg in shared if arg.op == "slice"}
        for value in nodes:
            self.define(value)
        for connector, output in datapath.outputs.items():
            self.write(connector, output)
        for name, update in datapath.counters.items():
            self.lines.append(f"{dace_name(name)} = {self.lane(update.value, 0)};")

    def point(self, connector: str, word: Word) -> None:
        """Name a buffer's words, before any variable can hide the buffer's own name.

        For Xilinx, DaCe declares no connector through which a tasklet could write an array.
        """
        name, shape = self.buffers[connector]
        first = f"&{name}" if prod(shape) == 1 else name  # DaCe makes a scalar of one word.
        self.lines.append(f"{_word_type(word)} *const {connector}_words = {first};")

    def addressed(self, connector: str) -> str:
        """The word of a buffer that a connector's computed address names."""
        _, shape = self.buffers[connector]
        flat, *inner = (self.lane(at, 0) for at in self.addresses[connector])
        for at, extent in zip(inner, shape[1:], strict=True):
            flat = f"({flat}) * {extent} + {at}"
        return f"{connector}_words[{flat}]"

    def lane(self, value: Value, lane: str | int, fused: Collection[Value] = ()) -> str:
        if value.op == "const":
            return literal(value)
        if value.op == "scalar":
            return str(value.attr)
        if value.op == "slice":
            shifted = lane + value.attr if isinstance(lane, int) else f"{lane} + {value.attr}"
            return self.lane(value.args[0], value.attr if value.lanes == 1 else shifted)
        if value.op in _READS and not is_packed(value.word):
            return _stored_lane(value.word, self.source(value), lane)
        return self.names[value] + ("" if value.lanes == 1 or value in fused else f"[{lane}]")

    def source(self, value: Value) -> str:
        if value.attr in self.in_place:
            return f"FK_IN_PLACE({value.attr})"
        return f"{value.attr}_word" if value.args else str(value.attr)

    def define(self, value: Value) -> None:
        name, kind = self.names[value], c_type(value.number)
        if value.op in _READS:
            self.read(value)
        elif value.op == "concat":
            self.lines.append(f"{kind} {name}[{value.lanes}];")
            self.concatenate(value)
        elif value.op in ("index", "counter"):
            code = index_code(value.attr) if value.op == "index" else dace_name(value.attr)
            self.lines.append(f"const {kind} {name} = ({kind}){code};")
        elif value.op not in _NAMED and value.lanes == 1:
            code = operation(value, [self.lane(arg, 0) for arg in value.args])
            self.lines.append(f"const {kind} {name} = {code};")
        elif value in self.loops:
            fused = self.loops[value]
            self.lines.append(f"{kind} {name}[{value.lanes}];")
            with self.loop(value.lanes) as at:
                for step in [*fused, value]:
                    args = [self.lane(arg, at, fused) for arg in step.args]
                    if step.op == "select" and step.args[0].lanes == 1:
                        args[0] = f"FK_IN_EACH({at}, {args[0]})"
                    local = f"const {c_type(step.number)} {self.names[step]}"
                    target = f"{name}[{at}]" if step is value else local
                    self.lines.append(f"{target} = {operation(step, args)};")
            if value in self.spread:
                self.lines.append(f"FK_TO_SPREAD({name});")

    @contextmanager
    def loop(self, count: int) -> Iterator[str | int]:
        """Repeat the lines that the block adds for `count` lanes. It gives the lane's index."""
        start = len(self.lines)
        yield "lane" if count > 1 else 0
        if count > 1:
            body = [f"  {line}" for line in self.lines[start:]]
            self.lines[start:] = [f"FK_LANES(lane, {count}) {{", *body, "}"]

    def concatenate(self, value: Value) -> None:
        name, start = self.names[value], 0
        if len(set(value.args)) == 1 and value.args[0].lanes == 1:
            with self.loop(value.lanes) as at:
                self.lines.append(f"{name}[{at}] = {self.lane(value.args[0], 0)};")
            return
        for part in value.args:
            with self.loop(part.lanes) as at:
                self.lines.append(f"{name}[{start} + {at}] = {self.lane(part, at)};")
            start += part.lanes

    def read(self, value: Value) -> None:
        """A guarded word is unpacked only if it was popped, which spares emulation the work."""
        word, source, name = value.word, self.source(value), self.names[value]
        is_unpacked = is_packed(word) and value in self.computed_on
        is_guarded = value.op == "input" and bool(value.args)
        if value.op == "lookup":
            self.lines.append(f"{_word_type(word)} {source} = {self.addressed(value.attr)};")
        if is_unpacked:
            size, zero = (f"[{word.lanes}]", "{0}") if word.lanes > 1 else ("", "0")
            start = f" = {zero}" if is_guarded else ""
            self.lines.append(f"{c_type(word.number)} {name}{size}{start};")
        if is_guarded:
            units = storage_type(word).veclen
            self.lines += [
                f"{_word_type(word)} {source};",
                f"FK_CLEAR({source}, {units});" if units > 1 else f"{source} = 0;",
                f"if ({self.lane(value.args[0], 0)}) {{",
                f"{source} = FK_POP({value.attr});",
            ]
        if is_unpacked and _is_bytes(word):
            byte = "signed char" if word.number.is_signed else "unsigned char"
            self.lines.append(f"FK_UNPACK_BYTES({name}, {source}, {word.lanes}, {byte});")
        elif is_unpacked:
            with self.loop(word.lanes) as at:
                self.lines.append(f"{self.lane(value, at)} = {_field(word, source, at)};")
        if is_guarded:
            self.lines.append("}")

    def write(self, connector: str, output: Output) -> None:
        value, guard = output.value, output.guard
        word, target = value.word, f"{connector}_word"
        if guard is not None:
            self.lines.append(f"if ({self.lane(guard, 0)}) {{")
        if value.op in _READS:
            target = self.source(value)
        else:
            self.lines.append(f"{_word_type(word)} {target};")
            with self.loop(word.lanes if _is_bytes(word) else storage_type(word).veclen) as at:
                self.lines.append(self.packing(value, target, at))
        place = self.addressed(connector) if output.address else connector
        is_pushed = connector in self.streams
        store = f"FK_PUSH({connector}, {target});" if is_pushed else f"{place} = {target};"
        self.lines.append(store)
        if guard is not None:
            self.lines.append("}")

    def packing(self, value: Value, target: str, at: str | int) -> str:
        """The statement that fills one byte or one unit of the stored word `target`."""
        word, bits, code = value.word, value.number.bits, self.lane(value, at)
        if _is_bytes(word):
            return f"FK_SET_BYTE({target}, {at}, {code});"
        if is_packed(word):
            share, mask = word.lanes // storage_type(word).veclen, hex((1 << bits) - 1)
            lanes = [self.lane(value, f"{at} * {share} + {k}") for k in range(share)]
            code = " | ".join(f"((uint){x} & {mask}u) << {k * bits}" for k, x in enumerate(lanes))
        return f"{_unit(word, target, at)} = {code};"


def _loops(nodes: list[Value], outputs: list[Value]) -> dict[Value, list[Value]]:
    """For each wide value that needs an array, the operations that only its loop uses."""
    wanted_by: dict[Value, set[Value | None]] = defaultdict(set)
    for value in outputs:
        wanted_by[value].add(None)
    loops: dict[Value, list[Value]] = {}
    for value in reversed(nodes):
        owner = None
        if value.lanes > 1 and value.op not in _NAMED:
            owner = next(iter(wanted_by[value])) if len(wanted_by[value]) == 1 else None
            if owner is None:
                owner, loops[value] = value, []
            else:
                loops[owner].insert(0, value)
        for arg in value.args:
            wanted_by[arg].add(owner)
    return loops
