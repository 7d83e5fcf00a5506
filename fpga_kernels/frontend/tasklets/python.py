"""Evaluate a Python tasklet, or the function of a write-conflict resolution."""

import ast
import math
from collections.abc import Iterable
from functools import partial, reduce
from itertools import pairwise

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.numbers import BOOL, FLOAT32, FLOAT64, INT32, Number
from fpga_kernels.dataflow.values import Value
from fpga_kernels.frontend.tasklets import arithmetic
from fpga_kernels.frontend.tasklets.variables import Variables

_SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "mod"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"},
}
_TYPES: dict[str, Number] = {
    **{f"int{bits}": Number("int", bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": Number("uint", bits) for bits in (8, 16, 32, 64)},
    **{"float32": FLOAT32, "float64": FLOAT64, "float": FLOAT32, "double": FLOAT64},
    **{"int": INT32, "bool": BOOL, "bool_": BOOL},
}
"""As the generated C reads these names."""
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "INFINITY": math.inf, "nan": math.nan}


def run(statements: Iterable[ast.stmt], variables: Variables) -> None:
    for statement in statements:
        match statement:
            case ast.Assign(targets=[target], value=value):
                _assign(target, evaluate(value, variables), variables)
            case ast.AugAssign(target=target, op=op, value=value):
                _assign(target, evaluate(ast.BinOp(target, op, value), variables), variables)
            case ast.If(test=test, body=then, orelse=otherwise):
                arms = (partial(run, arm, variables) for arm in (then, otherwise))
                variables.branch(evaluate(test, variables), *arms)
            case ast.For(
                target=ast.Name(id=name), iter=ast.Call(func=ast.Name("range"), args=args)
            ):
                _unroll(name, [evaluate(arg, variables) for arg in args], statement.body, variables)
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case _:
                raise SubsetError(f"a datapath cannot do `{ast.unparse(statement):.60}`")


def evaluate(node: ast.expr, variables: Variables) -> Value:
    value_of = partial(evaluate, variables=variables)
    binary = partial(arithmetic.binary, varying=variables.varying)
    match node:
        case ast.Constant(value=number):
            return arithmetic.literal(number)
        case ast.Attribute(attr=name) | ast.Name(id="INFINITY" as name) if name in _CONSTANTS:
            return arithmetic.literal(_CONSTANTS[name])
        case ast.Name(id=name):
            return variables.get(name)
        case ast.Subscript(value=ast.Name(id=name), slice=at):
            return variables.get(name, *map(value_of, getattr(at, "elts", [at])))
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return arithmetic.power(value_of(left), value_of(right))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _SIGNS:
            return binary(_SIGNS[type(op)], value_of(left), value_of(right))
        case ast.UnaryOp(op=sign, operand=operand):
            return arithmetic.unary(_SIGNS[type(sign)], value_of(operand))
        case ast.BoolOp(op=joint, values=terms):
            return reduce(partial(binary, _SIGNS[type(joint)]), map(value_of, terms))
        case ast.Compare(left=left, ops=ops, comparators=rest) if {*map(type, ops)} <= {*_SIGNS}:
            links = zip(ops, pairwise(map(value_of, [left, *rest])), strict=True)
            return reduce(Value.__and__, (binary(_SIGNS[type(op)], *pair) for op, pair in links))
        case ast.IfExp(test=test, body=chosen, orelse=otherwise):
            return arithmetic.choice(*map(value_of, (test, chosen, otherwise)))
        case ast.Call(func=function, args=args, keywords=[]):
            name, values = ast.unparse(function).rpartition(".")[2], list(map(value_of, args))
            if name in _TYPES and len(values) == 1:
                return arithmetic.cast(values[0], _TYPES[name])
            return arithmetic.call(name, values, variables.varying)
    raise SubsetError(f"a datapath cannot evaluate `{ast.unparse(node):.60}`")


def _assign(target: ast.expr, value: Value, variables: Variables) -> None:
    match target:
        case ast.Name(id=name):
            variables.set(name, value)
        case ast.Subscript(value=ast.Name(id=name), slice=at):
            variables.set(name, value, evaluate(at, variables))
        case _:
            raise SubsetError(f"a datapath cannot assign to `{ast.unparse(target):.60}`")


def _unroll(name: str, ends: list[Value], body: list[ast.stmt], variables: Variables) -> None:
    start, stop, step = [*[arithmetic.literal(0)][len(ends) - 1 :], *ends, arithmetic.literal(1)][
        :3
    ]
    sign = "<" if (arithmetic.number_in(step) or 0) > 0 else ">"

    def turn() -> None:
        run(body, variables)
        variables.set(name, arithmetic.binary("+", variables.get(name), step))

    variables.set(name, start)
    variables.repeat(lambda: arithmetic.binary(sign, variables.get(name), stop), turn)
