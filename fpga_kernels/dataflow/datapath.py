"""One iteration of a nest: the values that it reads, writes and counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fpga_kernels.core.expressions import Size
from fpga_kernels.core.numbers import Word
from fpga_kernels.dataflow.values import Value, in_order, rebuilt


@dataclass(frozen=True)
class Output:
    """A word that leaves by a connector. Only a push can have a guard."""

    value: Value
    guard: Value | None = None
    address: tuple[Value, ...] = ()
    """Its indices in a buffer, if the datapath computes them."""


@dataclass(frozen=True)
class Update:
    """A counter's value for the next iteration, and the builder's word on how high it goes."""

    value: Value
    highest: Size | None = None


class Pace(NamedTuple):
    """The builder's word on a guarded pop: it takes `words`, evenly over the first `iterations`."""

    words: Size
    iterations: Size


@dataclass(frozen=True)
class Datapath:
    """One iteration of a nest: all inputs are read, then outputs written and counters updated."""

    inputs: Mapping[str, Value] = field(default_factory=dict)
    outputs: Mapping[str, Output] = field(default_factory=dict)
    counters: Mapping[str, Update] = field(default_factory=dict)
    start_symbols: tuple[str, ...] = ()
    """The symbols in the counters' first values, which DaCe would not see as used."""
    paces: Mapping[str, Pace] = field(default_factory=dict)
    is_proved: bool = False
    """Whether it was read from C that was printed after the proof of its dependences. That C
    lacks the counters' ranges, on which the proof rested."""

    def __deepcopy__(self, _memo: object) -> Datapath:
        return self

    def roots(self) -> list[Value]:
        """What it reads, and what it gives to its counters and outputs."""
        roots = [*self.inputs.values(), *(update.value for update in self.counters.values())]
        for output in self.outputs.values():
            roots += [output.value] if output.guard is None else [output.guard, output.value]
            roots += output.address
        return roots

    def word(self, connector: str) -> Word:
        is_output = connector in self.outputs
        return (self.outputs[connector].value if is_output else self.inputs[connector]).word

    def is_guarded(self, connector: str) -> bool:
        if connector in self.outputs:
            return self.outputs[connector].guard is not None
        return self.inputs[connector].op == "input" and bool(self.inputs[connector].args)

    def addresses(self) -> dict[str, tuple[Value, ...]]:
        """The indices that it computes, for each connector that has such."""
        reads = {name: word.args for name, word in self.inputs.items() if word.op == "lookup"}
        return reads | {name: out.address for name, out in self.outputs.items() if out.address}

    def nodes(self) -> list[Value]:
        """Every node, each after its arguments."""
        return in_order(self.roots())

    def scalars(self) -> dict[str, str]:
        """The NumPy type of each name that it uses: symbols, indices and run-time values."""
        types = dict.fromkeys(self.start_symbols, "int32")
        for value in self.nodes():
            if value.op in ("index", "scalar"):
                names = value.attr.names if value.op == "index" else [value.attr]
                types |= dict.fromkeys(names, value.number.dtype.name)
        return types


def rewritten(path: Datapath, change: Callable[[Value], Value]) -> Datapath:
    """A copy with `change` applied to every node, after its arguments."""
    new = rebuilt(path.roots(), change)
    return replace(
        path,
        inputs={name: new[word] for name, word in path.inputs.items()},
        outputs={
            name: Output(
                new[out.value],
                None if out.guard is None else new[out.guard],
                tuple(new[at] for at in out.address),
            )
            for name, out in path.outputs.items()
        },
        counters={name: replace(u, value=new[u.value]) for name, u in path.counters.items()},
    )
