"""Prove that an address which a datapath computes stays inside its buffer."""

from collections.abc import Sequence
from itertools import product

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size
from fpga_kernels.core.intervals import Interval
from fpga_kernels.dataflow.program import Buffer
from fpga_kernels.dataflow.values import ON_INTEGERS, Value, in_order


def is_computed(term: Size | Value) -> bool:
    """Whether a term of an address is more than an expression of symbols, indices and counters."""
    return isinstance(term, Value) and term.op not in ("index", "counter")


def check(place: str, buffer: Buffer, address: Sequence[Value]) -> None:
    """Raise SubsetError unless every value that the computed indices can have names a word."""
    name = buffer.whole_name
    if len(address) != len(buffer.shape):
        raise SubsetError(
            f"{place} gives {name} {len(address)} indices, and it takes {len(buffer.shape)}"
        )
    reaches: dict[Value, Interval] = {}
    for value in in_order(address):
        reaches[value] = _reach(value, [reaches[arg] for arg in value.args])
    for at, extent in zip(address, buffer.shape, strict=True):
        if at.lanes != 1 or at.number.is_float:
            raise SubsetError(
                f"{place} addresses {name} by a value of {at.word}; give one lane of an integer"
            )
        low, high = reaches[at].low, reaches[at].high
        if is_computed(at) and (low < 0 or high >= extent):
            mask = (1 << extent.bit_length() - 1) - 1
            other = "make it unsigned with to()" if low < 0 else f"give {name} {high + 1} words"
            raise SubsetError(
                f"{place} addresses the {extent} words of {name} by a value from {low} to {high}; "
                f"mask it with & {mask}, or {other}"
            )


def _reach(value: Value, args: Sequence[Interval]) -> Interval:
    """An integer's range, in any lane: its format's, unless its operation shows a narrower one."""
    whole = Interval(value.number.lowest, value.number.highest)
    if any(each.number.is_float for each in (value, *value.args)):
        return whole
    ends = _ends(value, [(arg.low, arg.high) for arg in args])
    does_wrap = not ends or min(ends) < whole.low or max(ends) > whole.high
    return whole if does_wrap else Interval(min(ends), max(ends))


def _is_capped(select: Value) -> bool:
    """Whether it is where(a < constant, a, ...)."""
    test, chosen, _ = select.args
    return test.op == "lt" and test.args[0] is chosen and test.args[1].op == "const"


def _ends(value: Value, args: Sequence[tuple[int, int]]) -> list[int]:
    """Numbers between which the result lies before it wraps. None, if nothing is known."""
    match value.op:
        case "const":
            return [value.attr]
        case "convert" | "slice" | "concat":
            return [end for arg in args for end in arg]
        case "select" if _is_capped(value):
            return [args[1][0], min(args[1][1], value.args[0].args[1].attr - 1), *args[2]]
        case "select":
            return [*args[1], *args[2]]
        case "add" | "sub" | "mul" | "product":
            return [ON_INTEGERS[value.op](*corner) for corner in product(*args)]
        case "shl" | "shr" if args[1][0] >= 0 and args[1][1] < value.number.bits:
            return [ON_INTEGERS[value.op](*corner) for corner in product(*args)]
        case "and" if masks := [high for low, high in args if low >= 0]:
            return [0, min(masks)]
        case "or" | "xor" if all(low >= 0 for low, _ in args):
            return [0, (1 << max(high for _, high in args).bit_length()) - 1]
        case "div" | "mod":
            return [0, args[0][1] if value.op == "div" else max(0, args[1][1] - 1)]
        case "bit_length":
            return [0, value.args[0].number.bits - 1]
    return []
