"""Print a Program in full, for people to read and to key its build."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from fpga_kernels.dataflow.program import Access, Body, Buffer, Element, Loop, Nest, Program, Range
from fpga_kernels.dataflow.values import Value

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_SIGNS |= {"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "=="}
_LONGEST_INLINE = 50


@lru_cache(maxsize=64)
def listing(program: Program) -> str:
    """Two Programs with the same listing give the same SDFG."""
    lines = [f"kernel {program.name}, on {program.memory}"]
    lines += [f"  constant {name} = {value}" for name, value in program.constants.items()]
    lines += [
        f"  symbol {each.name} from {each.lowest} to {each.highest}"
        for each in program.signature.scalars
        if each.name in program.bounds
    ]
    for array in program.offchip:
        lines.append(
            f"  {'output' if array.writes else 'input'} {array.name}: {array.word}[{array.words}],"
            f" byte {array.offset_bytes} of {array.tensor}, bank {array.bank},"
            f" FIFO of {array.depth_words}{', updated' if array.updates else ''}"
        )
    lines += [f"  stream {s.name}: {s.word}, FIFO of {s.depth_words}" for s in program.streams]
    for element in program.elements:
        lines += ["", f"element {element.name}", *element_lines(element)]
    return "\n".join(lines) + "\n"


def element_lines(element: Element) -> list[str]:
    return [*map(_buffer, element.buffers), *_body(element.body, "  ")]


def _buffer(buffer: Buffer) -> str:
    declared = f"{buffer.name}: {buffer.word}{list(buffer.shape)}"
    if buffer.registers:
        return f"  registers {declared}"
    return f"  buffer {declared}, reuse after {buffer.latency_cycles}" + ", lasts" * buffer.lasts


def _range(span: Range) -> str:
    return f"{span.name} in {span.start}:{span.stop}"


def _body(body: Body, indent: str) -> Iterator[str]:
    for block in body:
        if isinstance(block, Loop):
            yield f"{indent}for {_range(block.range)}"
            yield from _body(block.body, indent + "  ")
        else:
            yield f"{indent}state {block.label}, for {', '.join(map(_range, block.ranges))}"
            yield from (f"{indent}  {line}" for line in _statements(block))


def _statements(nest: Nest) -> Iterator[str]:
    """A value gets a name if it is long or has several uses, and so does each pop."""
    path, texts, names = nest.datapath, dict[Value, str](), 0
    uses = Counter([*path.roots(), *(arg for value in path.nodes() for arg in value.args)])
    for name, start in nest.counters.items():
        counter = path.counters[name]
        yield f"counter {name}: {counter.value.word} from {start}, at most {counter.highest}"
    for value in path.nodes():
        text = _operation(nest, value, [texts[arg] for arg in value.args])
        is_shared = value.args and (uses[value] > 1 or len(text) > _LONGEST_INLINE)
        if value.op in ("input", "lookup") or is_shared:
            yield f"t{names} = {text}"
            text, names = f"t{names}", names + 1
        texts[value] = f"({text})" if value.op in _SIGNS and not is_shared else text
    for connector, access in nest.writes.items():
        output = path.outputs[connector]
        guard = "" if output.guard is None else f" if {texts[output.guard]}"
        word, address = texts[output.value], [texts[at] for at in output.address]
        if access.index or address:
            yield f"{_place(access, address)} = {word}{guard}"
        else:
            yield f"{access.data.name}.push({word}){guard}"
    yield from (f"next {name} = {texts[update.value]}" for name, update in path.counters.items())


def _place(access: Access, computed: Sequence[str] = ()) -> str:
    return f"{access.data.name}[{', '.join(computed or map(repr, access.index))}]"


def _operation(nest: Nest, value: Value, args: list[str]) -> str:
    match value.op:
        case "const":
            return _constant(value)
        case "index":
            return f"index({value.attr})"
        case "scalar" | "counter":
            return f"{value.word}({value.attr})"
        case "input":
            access, pace = nest.reads[value.attr], nest.datapath.paces.get(value.attr)
            read = _place(access) if access.index else f"{access.data.name}.pop({''.join(args)})"
            return read + (f", {pace.words} words over {pace.iterations}" if pace else "")
        case "lookup":
            return _place(nest.reads[value.attr], args)
        case "slice":
            return f"{args[0]}[{value.attr}:{value.attr + value.lanes}]"
        case "convert" | "bitcast":
            return f"{args[0]}.{'to' if value.op == 'convert' else 'bits_as'}({value.number})"
        case op if op in _SIGNS:
            return f" {_SIGNS[op]} ".join(args)
    return f"{value.op}({', '.join(args)})"


def _constant(value: Value) -> str:
    number, shown = value.number, value.attr
    if number.is_float:
        shown = float(np.array(value.attr, f"uint{number.bits}").view(number.dtype))
        shown = hex(value.attr) if np.isnan(shown) else shown
    return str(shown) if str(value.word) == "int32" else f"{value.word}({shown})"
