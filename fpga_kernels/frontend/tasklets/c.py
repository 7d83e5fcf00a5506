"""Evaluate a C tasklet. It is read as Intel's compiler would see it, after the preprocessor."""

import re
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pycparser
from pycparser import c_ast, c_generator

from fpga_kernels.core.errors import BuildError, SubsetError
from fpga_kernels.core.numbers import BOOL, FLOAT16, FLOAT32, FLOAT64, Number, unsigned
from fpga_kernels.dataflow.values import Value, constant
from fpga_kernels.emulation import toolchain
from fpga_kernels.frontend.tasklets import arithmetic
from fpga_kernels.frontend.tasklets.variables import Variables

_BITS = {"char": 8, "short": 16, "int": 32, "long": 64}
_TYPES: dict[str, Number] = {
    **{name: Number("int", bits) for name, bits in _BITS.items()},
    **{f"u{name}": unsigned(bits) for name, bits in _BITS.items()},
    **{f"{k}{bits}_t": Number(k, bits) for k in ("int", "uint") for bits in _BITS.values()},  # type: ignore[arg-type]
    **{"float": FLOAT32, "double": FLOAT64, "bool": BOOL},
    **{"fk_long": Number("int", 64), "fk_ulong": unsigned(64)},
}
_VECTORS = {f"{name}{lanes}": (name, lanes) for name in _TYPES for lanes in (2, 4, 8, 16)}
_TYPEDEFS = "".join(
    f"typedef int {name};" for name in {*_TYPES, *_VECTORS} - {*_BITS, "float", "double"}
)
_MARK = "fk_tasklet_begins"
_HELPERS: dict[str, Callable[[Value], Value]] = {
    "fk_float32_from_bits": lambda bits: bits.to(unsigned(32)).bits_as(FLOAT32),
    "fk_float64_from_bits": lambda bits: bits.to(unsigned(64)).bits_as(FLOAT64),
    "fk_float32_to_bits": lambda value: value.bits_as(unsigned(32)),
    "fk_float64_to_bits": lambda value: value.bits_as(unsigned(64)),
    "fk_float32_to_int32": lambda value: value.to(_TYPES["int"]),
    "fk_float16_to_float32": lambda bits: bits.to(unsigned(16)).bits_as(FLOAT16).to(FLOAT32),
    "fk_float32_to_float16": lambda value: value.to(FLOAT16).bits_as(unsigned(16)),
}
"""The functions of datapath.h, which a saved SDFG's tasklets call."""


class Tasklet:
    """`lanes` has those of each vector connector. `pop` and `push` take a stream's connector, and
    the condition under which they happen."""

    def __init__(
        self,
        variables: Variables,
        lanes: Mapping[str, int] | None = None,
        pop: Callable[[str, Value], list[Value]] | None = None,
        push: Callable[[str, Value, list[Value]], None] | None = None,
    ) -> None:
        self.variables, self.lanes, self.pop, self.push = variables, dict(lanes or {}), pop, push

    def run(self, code: str, header: str) -> None:
        self.statement(_parsed(code, header))

    def statement(self, node: Any) -> None:
        match node:
            case None | c_ast.Pragma() | c_ast.EmptyStatement():
                pass
            case c_ast.Compound(block_items=items) | c_ast.DeclList(decls=items):
                for item in items or ():
                    self.statement(item)
            case c_ast.Decl():
                self.declare(node)
            case c_ast.Assignment(op="=", lvalue=target, rvalue=source):
                self.assign(target, self.word(source))
            case c_ast.Assignment(op=op, lvalue=target, rvalue=source):
                self.assign(target, [self.value(c_ast.BinaryOp(op[:-1], target, source))])
            case c_ast.UnaryOp(op="++" | "p++" | "--" | "p--" as op, expr=target):
                self.statement(c_ast.Assignment(f"{op[-1]}=", target, c_ast.Constant("int", "1")))
            case c_ast.If(cond=test, iftrue=then, iffalse=otherwise):
                arms = (partial(self.statement, arm) for arm in (then, otherwise))
                self.variables.branch(self.value(test), *arms)
            case c_ast.For(init=first, cond=test, next=step, stmt=body) if test:
                self.statement(first)
                turn = partial(self.statement, c_ast.Compound([body, step]))
                self.variables.repeat(partial(self.value, test), turn)
            case c_ast.FuncCall(name=c_ast.ID(name="write_channel_intel"), args=args) if self.push:
                self.push(args.exprs[0].name, self.variables.condition, self.word(args.exprs[1]))
            case c_ast.Cast(expr=c_ast.ID()):
                pass
            case _:
                raise SubsetError(f"a datapath cannot do `{_text(node)}`")

    def declare(self, node: Any) -> None:
        name, kind, variables = node.name, node.type, self.variables
        variables.values = {key: v for key, v in variables.values.items() if key[0] != name}
        self.lanes.pop(name, None)
        if isinstance(kind, c_ast.ArrayDecl):
            self.lanes[name], kind = arithmetic.number_in(self.value(kind.dim)), kind.type
        spelled = _spelled(kind)
        if spelled in _VECTORS:
            spelled, self.lanes[name] = _VECTORS[spelled]
        variables.types[name] = _number(spelled)
        if isinstance(node.init, c_ast.InitList):
            given = list(map(self.value, node.init.exprs))
            zeros = [arithmetic.literal(0)] * (self.lanes[name] - len(given))
            self.assign(c_ast.ID(name), given + zeros)
        elif node.init is not None:
            self.assign(c_ast.ID(name), self.word(node.init))

    def assign(self, target: Any, word: list[Value]) -> None:
        match target:
            case c_ast.ID(name=name) if self.lanes.get(name) == len(word):
                for lane, value in enumerate(word):
                    self.variables.set(name, value, arithmetic.literal(lane))
            case c_ast.ID(name=name) if name not in self.lanes and len(word) == 1:
                self.variables.set(name, word[0])
            case c_ast.ArrayRef(name=c_ast.ID(name=name), subscript=at) if len(word) == 1:
                self.variables.set(name, word[0], self.value(at))
            case _:
                raise SubsetError(f"a datapath cannot assign to `{_text(target)}`")

    def word(self, node: Any) -> list[Value]:
        """The lanes of an expression that may be a whole vector."""
        match node:
            case c_ast.UnaryOp(op="*", expr=pointer):
                return self.word(pointer)
            case c_ast.ID(name=name) if name in self.lanes:
                lanes = map(arithmetic.literal, range(self.lanes[name]))
                return [self.variables.get(name, lane) for lane in lanes]
            case c_ast.FuncCall(name=c_ast.ID(name="read_channel_intel"), args=args) if self.pop:
                return self.pop(args.exprs[0].name, self.variables.condition)
        return [self.value(node)]

    def value(self, node: Any) -> Value:
        match node:
            case c_ast.Constant(value=text, type=kind) if kind not in ("char", "string"):
                return _literal(text, kind)
            case c_ast.ID(name=name) | c_ast.UnaryOp(op="*", expr=c_ast.ID(name=name)):
                return self.variables.get(name)
            case c_ast.ArrayRef(
                name=c_ast.ID(name=name) | c_ast.UnaryOp(op="*", expr=c_ast.ID(name=name))
            ):
                return self.variables.get(name, self.value(node.subscript))
            case c_ast.UnaryOp(op="-" | "+" | "~" | "!" as sign, expr=operand):
                return arithmetic.unary(sign, self.value(operand))
            case c_ast.BinaryOp(op=sign, left=a, right=b):
                return arithmetic.binary(sign, self.value(a), self.value(b), self.variables.varying)
            case c_ast.TernaryOp(cond=test, iftrue=chosen, iffalse=otherwise):
                flag = arithmetic.truth(self.value(test))
                if flag.is_constant(0) and isinstance(otherwise, c_ast.Constant):
                    return self.value(otherwise)  # The other side may not be assigned yet.
                return arithmetic.choice(flag, self.value(chosen), self.value(otherwise))
            case c_ast.Cast(to_type=kind, expr=operand):
                return arithmetic.cast(self.value(operand), _number(_spelled(kind.type)))
            case c_ast.FuncCall(name=c_ast.ID(name=name), args=c_ast.ExprList(exprs=args)):
                values = list(map(self.value, args))
                if name in _HELPERS:
                    return _HELPERS[name](*values)
                return arithmetic.call(name, values, self.variables.varying)
        raise SubsetError(f"a datapath cannot evaluate `{_text(node)}`")


def _parsed(code: str, header: str) -> Any:
    command = [*toolchain.find_compiler().command, "-E", "-P", "-x", "c", "-w", "tasklet.c"]
    source = re.sub(r"^\s*#\s*include.*", "", f"{header}\n{_MARK}\n{code}\n", flags=re.MULTILINE)
    source = re.sub(r"\b(std|dace::math)::", "", source)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tasklet.c").write_text(source, encoding="utf-8")
        try:
            text = toolchain.run(
                [*command, "-DDACE_INTELFPGA", "-D__SYNTHESIS__"], cwd=Path(folder)
            )
            body = text.partition(_MARK)[2]
            return (
                pycparser.CParser().parse(f"{_TYPEDEFS} void tasklet() {{\n{body}\n}}").ext[-1].body
            )
        except (BuildError, pycparser.c_parser.ParseError) as error:
            raise SubsetError(f"it is no plain C ({error}); write it in C or in Python") from None


def _literal(text: str, kind: str) -> Value:
    if kind in ("float", "double"):
        return constant(float(text.rstrip("fF")), _TYPES[kind])
    digits = text.rstrip("uUlL")
    value = int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
    number = _number(_spelled(kind))
    return constant(value, number if value <= number.highest else Number(number.kind, 64))


def _spelled(kind: Any) -> str:
    """A type as one word, as OpenCL has it."""
    words = kind.split() if isinstance(kind, str) else getattr(kind.type, "names", ["a pointer"])
    plain = [word for word in words if word not in ("signed", "unsigned", "int")] or ["int"]
    return ("u" if "unsigned" in words else "") + plain[0]


def _number(spelled: str) -> Number:
    if spelled not in _TYPES:
        raise SubsetError(f"a datapath has no type for {spelled}")
    return _TYPES[spelled]


def _text(node: Any) -> str:
    return " ".join(c_generator.CGenerator().visit(node).split())[:60]
