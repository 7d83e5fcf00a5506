"""Mend what DaCe 1.0.2 would generate wrongly, and silently, for a user's SDFG."""

import ast
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from importlib.resources import files
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import dace
from dace.codegen import common, cppunparse
from dace.codegen.targets import fpga
from dace.codegen.targets.intel_fpga import IntelFPGACodeGen, OpenCLDaceKeywordRemover
from dace.codegen.targets.xilinx import XilinxCodeGen
from dace.symbolic import DaceSympyPrinter, symstr

_Unparser = cppunparse.CPPUnparser
_PYTHONS = {ast.Mod: "fk_mod", ast.FloorDiv: "fk_floor_div"}
_CONSTANTS = {"pi": "M_PI", "e": "M_E", "nan": "NAN", "inf": "INFINITY"}
_OPENCL_TYPES = {
    **{kind.to_string(): kind.ocltype for kind in (*dace.dtypes.INTEGER_TYPES, dace.float32)},
    **{"float64": "double", "bool_": "bool", "uint": "uint"},
}


@contextmanager
def mended(vendor: str) -> Iterator[None]:
    """While it lasts, DaCe generates the mended code. `completed` must follow."""
    patches = [
        (_Unparser, "_BinOp", _binary),
        (_Unparser, "_AugAssign", _augmented),
        (_Unparser, "_Compare", _chain),
        (DaceSympyPrinter, "_print_Function", _function),
        (fpga.FPGACodeGen, "_module_name", _distinct_module),
        (fpga, "iterate_distributed_subset", _banks),
        (fpga, "modify_distributed_subset", _in_bank),
        (XilinxCodeGen, "generate_no_dependence_post", _no_claim),
        (IntelFPGACodeGen, "generate_no_dependence_pre", _no_claim),
    ]
    if vendor == "intel":
        patches += [
            (_Unparser, "_Call", _generic_call),
            (OpenCLDaceKeywordRemover, "visit_Attribute", _attribute),
            (_Unparser, "_For", _counted),
            (_Unparser, "_Assign", _untyped),
            (IntelFPGACodeGen, "generate_memlet_definition", _own_channel),
        ]
    with ExitStack() as stack:
        for cached in (common._sym2cpp, cppunparse.pyexpr2cpp, symstr):
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        for owner, name, mend in patches:
            stack.enter_context(patch.object(owner, name, _around(getattr(owner, name), mend)))
        yield


def completed(source: str, *, is_opencl: bool = False) -> str:
    """A source with python.h after its first includes, and with no false claim of `restrict`."""
    includes = re.search(r"(?:^#include.*\n)+", source, re.MULTILINE)
    end = includes.end() if includes else 0
    headers = ["python.h", "intel_bounds.h"] if is_opencl else ["python.h"]
    ours = "".join(files(__package__).joinpath(name).read_text() for name in headers)
    rest = source[end:].replace(" __restrict__", "")
    # The BLAS nodes add up all of these, even if a short row has filled only some.
    rest = re.sub(
        r"(?m)^( *[\w:]+(?: __attribute__\S+)? partial_sums\[\d+\]);$", r"\1 = {0};", rest
    )
    return source[:end] + ours + (_as_opencl(rest) if is_opencl else rest)


def _as_opencl(source: str) -> str:
    """Without the C++ that DaCe leaves in it."""

    def unrestricted(line: re.Match[str]) -> str:
        return line[0] if "__kernel" in line[0] else line[0].replace(" restrict", "")

    source = re.sub(r"^.* restrict .*$", unrestricted, source, flags=re.MULTILINE)
    source = re.sub(r"\b(\d+U?L)L\b", r"\1", source)
    source = re.sub(r"__global (?!volatile)", "__global volatile ", source)
    source = re.sub(r"\bauto (?=\w+ = )", "fk_auto ", source)
    source = re.sub(r"\bdace::(\w+)\b(?!::)", _cast, source)
    source = re.sub(r"\b(u?)int(8|16|32|64)_t\b", _integer_type, source)
    return source.replace("dace::math::", "").replace("reciprocal(", "fk_reciprocal(")


def _cast(name: re.Match[str]) -> str:
    return f"({_OPENCL_TYPES[name[1]]})" if name[1] in _OPENCL_TYPES else name[0]


def _integer_type(name: re.Match[str]) -> str:
    return str(_OPENCL_TYPES[name[0][:-2]])


def _around(original: Any, mend: Any) -> Any:
    return lambda *args, **options: mend(original, *args, **options)


def _called(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(args), [])


def _binary(original: Any, unparser: Any, node: ast.BinOp) -> None:
    """% and // round down, and a small whole power is a product in OpenCL too."""
    power = getattr(node.right, "value", 0) if isinstance(node.op, ast.Pow) else 0
    if type(node.op) in _PYTHONS:
        unparser.dispatch(_called(_PYTHONS[type(node.op)], node.left, node.right))
    elif power in range(1, 65):
        unparser.dispatch(
            reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), [node.left] * int(power))
        )
    else:
        original(unparser, node)


def _augmented(original: Any, unparser: Any, node: ast.AugAssign) -> None:
    if type(node.op) not in (*_PYTHONS, ast.Pow):
        original(unparser, node)
        return
    unparser.fill()
    unparser.dispatch(node.target)
    unparser.write(" = ")
    unparser.dispatch(ast.BinOp(node.target, node.op, node.value))
    unparser.write(";")


def _chain(original: Any, unparser: Any, node: ast.Compare) -> None:
    """In C, a < b < c compares a truth value with c."""
    if len(node.ops) == 1:
        original(unparser, node)
        return
    links = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
    unparser.dispatch(ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for op, (a, b) in links]))


def _function(original: Any, printer: Any, call: Any) -> str:
    if str(call.func) != "int_floor":
        return str(original(printer, call))
    return f"int_floor({', '.join(map(printer._print, call.args))})"


def _generic_call(original: Any, unparser: Any, node: ast.Call) -> None:
    """OpenCL's min and max take two of one type, and its abs takes no float."""
    name = getattr(node.func, "id", "")
    if name in ("min", "max") and len(node.args) > 1:
        node = reduce(lambda a, b: _called(f"fk_{name}", a, b), node.args)  # type: ignore[assignment]
    original(unparser, _called("fk_abs", *node.args) if name in ("abs", "Abs") else node)


def _counted(original: Any, unparser: Any, node: ast.For) -> None:
    """OpenCL has no loop over a range."""
    match node:
        case ast.For(target=ast.Name(id=name), iter=ast.Call(func=ast.Name("range"), args=args)):
            ends = [cppunparse.cppunparse(each, expr_semicolon=False).strip() for each in args]
            start, stop, step = [*["0"][len(ends) - 1 :], *ends, "1"][:3]
            test = f"({step} > 0 ? {name} < {stop} : {name} > {stop})"
            unparser.fill(f"for (int {name} = {start}; {test}; {name} += {step})")
            unparser.enter()
            unparser.locals.define(name, node.lineno, unparser._indent, dace.int32)
            unparser.dispatch(node.body)
            unparser.leave()
        case _:
            original(unparser, node)


def _attribute(original: Any, remover: Any, node: ast.Attribute) -> Any:
    """OpenCL has no `pi`, and its int8 is a vector."""
    if getattr(node.value, "id", "") == "dace" and node.attr in _OPENCL_TYPES:
        return ast.Name(f"({_OPENCL_TYPES[node.attr]})")
    return ast.Name(_CONSTANTS[node.attr]) if node.attr in _CONSTANTS else original(remover, node)


def _untyped(original: Any, unparser: Any, node: ast.Assign) -> None:
    """A temporary has the type that C gives its value, as for Xilinx, and not its operands'."""
    unparser.type_inference = False
    original(unparser, node)


def _own_channel(original: Any, generator: Any, *args: Any) -> None:
    """Within a map, DaCe takes the first channel that the whole map uses, and not the edge's."""
    trace, edge = dace.sdfg.utils.trace_nested_access, args[-2]

    def traced(*where: Any) -> list[Any]:
        (nodes, memlets, *rest), *inner = trace(*where)
        spans = any(each and each.subset.num_elements() != 1 for each in memlets)
        return [(nodes, (edge.data, edge.data) if spans or not inner else memlets, *rest), *inner]

    with patch.object(dace.sdfg.utils, "trace_nested_access", traced):
        original(generator, *args)


class _OnlyBank(int):
    """The bank of an array that is not spread over several."""


def _banks(original: Any, array: Any, *args: Any) -> Any:
    is_spread = fpga.is_multibank_array_with_distributed_index(array)
    return original(array, *args) if is_spread else [_OnlyBank()]


def _in_bank(original: Any, subset: Any, bank: int) -> Any:
    """For Xilinx, DaCe gives a nested SDFG A[0] for A[i], since it takes i for a bank."""
    return subset if isinstance(bank, _OnlyBank) else original(subset, bank)


def _distinct_module(original: Any, generator: Any, *args: Any) -> str:
    """Elements of different kernels must not share a name."""
    name = str(original(generator, *args))
    return f"k{generator._kernel_count}_{name}" if generator._kernel_count else name


def _no_claim(*_args: Any, **_options: Any) -> None:
    """DaCe would declare dependences false that are true. The tools then find them themselves."""
