"""What a datapath means, in NumPy. An array has a row for each iteration and a column to a lane."""

import numpy as np

from fpga_kernels.dataflow.values import in_order

_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else a // b,
    "mod": np.mod,
    "sqrt": np.sqrt,
    "product": np.multiply,
    "pair": lambda a, b: a * b + 2**15,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
}


def evaluate(roots, leaves):
    """The array of each root, given a mapping from each input node to its array."""
    known = dict(leaves)
    rows = len(next(iter(known.values())))
    with np.errstate(all="ignore"):
        for node in in_order(roots):
            if node not in known:
                result = _apply(node, [known[arg] for arg in node.args])
                known[node] = np.broadcast_to(result, (rows, node.lanes))
    return [known[root] for root in roots]


def to_bits(values, number):
    """Each value's bit pattern, as a uint64."""
    return values.view(f"u{values.itemsize}").astype(np.uint64) & np.uint64(2**number.bits - 1)


def from_bits(bits, number):
    """The values that the low bits of uint64 patterns stand for."""
    if number.is_float:
        return bits.astype(f"uint{number.bits}").view(number.dtype)
    spare = 64 - number.bits
    raised = (bits << np.uint64(spare)).view(f"{number.kind}64")
    return (raised >> raised.dtype.type(spare)).astype(number.dtype)


def assert_same(node, actual, expected):
    """Hold two arrays of a node to the same bits, NaN payloads aside."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), describe(node)
    unsigned = f"u{actual.itemsize}"
    wrong = actual.view(unsigned) != expected.view(unsigned)
    if node.number.is_float:
        wrong &= ~(np.isnan(actual) & np.isnan(expected))
    assert not wrong.any(), (
        f"{describe(node)} differs in {wrong.sum()} places, first at {np.argwhere(wrong)[0]}: "
        f"{actual[wrong][:4]}, not {expected[wrong][:4]}"
    )


def describe(node, depth=3):
    if not node.args or not depth:
        return repr(node)
    return f"{node!r}({', '.join(describe(arg, depth - 1) for arg in node.args)})"


def _apply(node, args):
    number = node.number
    match node.op:
        case "const":
            return from_bits(np.array([node.attr % 2**64], np.uint64), number)
        case "select":
            return np.where(*args)
        case "slice":
            return args[0][:, node.attr : node.attr + node.lanes]
        case "concat":
            return np.hstack(args)
        case "bitcast":
            return from_bits(to_bits(args[0], node.args[0].number), number)
        case "bit_length":
            digits = np.where(args[0] < 0, ~args[0], args[0]).astype(np.uint64)
            return np.searchsorted(2 ** np.arange(64, dtype=np.uint64), digits, "right").astype(
                "u1"
            )
        case "convert":
            return _convert(args[0], number)
    if node.args[0].number.is_float or node.op in ("lt", "le", "eq"):
        return _UFUNCS[node.op](*args).astype(number.dtype)
    wide = np.int64 if number.is_signed else np.uint64
    result = _UFUNCS[node.op](*(arg.astype(wide) for arg in args))
    return from_bits(result.view(np.uint64), number)


def _convert(values, number):
    if number.is_float:
        return values.astype(number.dtype)
    if values.dtype.kind == "f":
        nearest = np.nan_to_num(np.rint(values.astype(np.float64)))
        whole = np.maximum(nearest, number.lowest).astype(number.dtype)
        return np.where(nearest >= number.highest, number.dtype.type(number.highest), whole)
    return from_bits(values.astype(np.uint64), number)
