"""Count the logic of a nest's datapath, without the bits that synthesis would trim."""

from collections import Counter
from math import prod

from fpga_kernels.dataflow import graph, operators
from fpga_kernels.dataflow.program import Buffer, Nest
from fpga_kernels.dataflow.values import Value
from fpga_kernels.planning.control_logic import Counters, Parts, constant_adders

_LOW_BITS_FROM_LOW_BITS = ("add", "sub", "mul", "and", "or", "xor", "convert", "slice", "concat")


def count(nest: Nest, counters: Counters, parts: Parts) -> None:
    """Add a nest's operators to `parts`, and have `counters` follow its index expressions."""
    nodes = graph.iteration(nest)
    used = _used_bits(nest, nodes)
    widths: dict[Value, int] = {}
    fusible = _fusible_products(nodes)
    for node in nodes:
        widths[node] = min(used[node] or node.number.bits, _value_bits(node, widths, counters))
        if node.op == "index":
            counters.follow(node.attr, used[node])
        elif node.op in ("get", "set"):
            _count_registers(nest, node, parts)
        elif operators.is_float_unit(node):
            is_fused = node.op in ("add", "sub") and not fusible.isdisjoint(node.args)
            parts[_unit_name(node) + (" after mul" if is_fused else "")] += node.lanes
        else:
            for name, bits in _integer_parts(node, widths):
                parts[name] += bits * node.lanes


def _unit_name(node: Value) -> str:
    if node.op == "convert":
        return f"{node.args[0].number} to {node.number}"
    if node.op != "mul":
        return f"{node.number} {'add' if node.op == 'sub' else node.op}"
    return f"{node.number} {'rescale' if operators.power_of_two_factor(node) else 'mul'}"


def _fusible_products(nodes: list[Value]) -> set[Value]:
    """The float32 products with one user, which may share their DSP block with it."""
    users = Counter(arg for node in nodes for arg in node.args)
    products = (n for n in nodes if n.op == "mul" and n.number.is_float and n.number.bits == 32)
    return {node for node in products if users[node] == 1}


def _integer_parts(node: Value, widths: dict[Value, int]) -> list[tuple[str, int]]:
    """The logic of one lane of a node that is no floating-point unit."""
    bits, variables = widths[node], [arg for arg in node.args if arg.op != "const"]
    widest = max((widths[arg] for arg in variables), default=0)
    match node.op:
        case "add" | "sub":
            return [("adder bit", bits)]
        case "lt" | "le":
            return [("float compare bit" if node.args[0].number.is_float else "adder bit", widest)]
        case "eq":
            return [("gate bit", widest * len(variables) // 2)]
        case "and" | "or" | "xor":
            return [("gate bit", bits if len(variables) == 2 else 0)]
        case "select" if not _is_either_constant(node):
            return [("mux bit" if len(variables) == 3 else "gate bit", bits)]
        case "shl" | "shr" if node.args[0].op == "const":
            return [("gate bit", bits)]
        case "shl" | "shr" if _is_either_constant(node.args[1]):
            return [("mux bit", bits)]
        case "shl" | "shr" if node.args[1].op != "const":
            stages = min(widths[node.args[1]], (node.number.bits - 1).bit_length())
            return [("shifter bit", stages * max(bits, widths[node.args[0]]))]
        case "mul" | "product":
            (first, a), (_, b) = operators.factors(node)
            if node.args[first].op == "const":
                return [("adder bit", bits * constant_adders(node.args[first].attr, bits))]
            if operators.is_paired(node):
                return [("adder bit", (a.bits + 2 * b.bits) // 2)]
            later_tiles = operators.tiles(a, b, node.number.bits)[1:]
            return [("adder bit", sum(len(i) + len(j) for i, j in later_tiles))]
        case "div" | "mod":
            return [(kind, node.number.bits * widest) for kind in ("adder bit", "mux bit")]
        case "bit_length":
            return [("shifter bit", 2 * widest)]
        case "pop" if variables:
            return [("gate bit", bits)]
        case "update":
            return [("mux bit", bits)]
    return []


def _is_either_constant(node: Value) -> bool:
    """Whether it chooses one of two constants, so that each bit is fixed or is the condition."""
    return node.op == "select" and all(arg.op == "const" for arg in node.args[1:])


def _count_registers(nest: Nest, node: Value, parts: Parts) -> None:
    """A read chooses among the words that its indices can name, and a write enables one."""
    shape = _buffer(nest, node).shape
    words = prod(n for n, at in zip(shape, node.args, strict=False) if at.op != "const")
    if node.op == "get":
        parts["mux bit"] += (words - 1) * node.number.bits * node.lanes
    else:
        parts["gate bit"] += words


def _buffer(nest: Nest, node: Value) -> Buffer:
    buffer = (nest.reads if node.op in ("get", "load") else nest.writes)[node.attr].data
    assert isinstance(buffer, Buffer)
    return buffer


def _value_bits(node: Value, widths: dict[Value, int], counters: Counters) -> int:
    """The bits of a node that are not merely zeros, or copies of its sign."""
    if node.number.is_float or any(arg.number.is_float for arg in node.args):
        return node.number.bits
    args = [widths[arg] for arg in node.args]
    match node.op:
        case "const":
            return int(node.attr).bit_length() + (node.attr < 0)
        case "index":
            return counters.widths.bits(node.attr)
        case "add" | "sub":
            return max(args) + 1
        case "mul" | "product":
            return sum(args)
        case "convert" | "slice" | "concat" | "select" | "and" | "or" | "xor":
            return max(args)
    return node.number.bits


def _used_bits(nest: Nest, nodes: list[Value]) -> Counter[Value]:
    """The low bits of each node that something reads."""
    used: Counter[Value] = Counter()
    for node in reversed(nodes):
        needs = [arg.number.bits for arg in node.args]
        if node.op in ("load", "store", "get", "set"):
            shape = _buffer(nest, node).shape
            needs[: len(shape)] = [max(1, (extent - 1).bit_length()) for extent in shape]
        elif node.op in (*_LOW_BITS_FROM_LOW_BITS, "select") and not operators.is_float_unit(node):
            needs = [min(bits, used[node]) for bits in needs]
        for arg, bits in zip(node.args, needs, strict=True):
            used[arg] = max(used[arg], bits)
    return used
