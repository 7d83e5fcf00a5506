"""An SDFG as text that stock DaCe opens, and that is the same on every machine and run.

A datapath becomes its C tasklet. The C's last line is a comment with the datapath itself, and with
a checksum that tells whether the C has been edited since.
"""

import hashlib
import json
from typing import Any

import dace

from fpga_kernels.core.expressions import Expr
from fpga_kernels.core.formulas import as_size
from fpga_kernels.core.numbers import Number
from fpga_kernels.dataflow.datapath import Datapath, Output, Pace, Update
from fpga_kernels.dataflow.values import Value, node
from fpga_kernels.hls.tasklet import expand

# Random identifiers, source paths, and a hash of those.
_INCIDENTAL = ("guid", "debuginfo", "hash")
_MARK = "\n// fpga-kernels datapath 1 "


def to_text(sdfg: dace.SDFG) -> str:
    """The contents of an .sdfg file."""
    expanded = expand(sdfg, lambda path: _MARK + json.dumps(_listed(path), separators=(",", ":")))
    for tasklet, _ in expanded.all_nodes_recursive():
        if isinstance(tasklet, dace.nodes.Tasklet) and _MARK in tasklet.code.as_string:
            code, _, listed = tasklet.code.as_string.partition(_MARK)
            if listed.startswith("["):
                tasklet.code.code = f"{code}{_MARK}{_checksum(code)} {listed}"
    tree = json.loads(dace.serialize.dumps(expanded.to_json()), object_hook=_essential)
    return json.dumps(tree, indent=1) + "\n"


def datapath_in(text: str) -> Datapath | None:
    """The datapath that a saved tasklet was printed from, if it is known and its C unchanged."""
    code, _, comment = text.partition(_MARK)
    checksum, _, listed = comment.partition(" ")
    if checksum != _checksum(code) or "\n" in listed.strip():
        return None
    rows, inputs, outputs, counters, start_symbols, paces, is_proved = json.loads(listed)
    values: list[Value] = []

    def taken(numbers: list[int]) -> tuple[Value, ...]:
        return tuple(values[at] for at in numbers)

    for op, kind, bits, lanes, args, attr in rows:
        attr = as_size(attr) if op == "index" else attr
        values.append(node(op, Number(kind, bits)[lanes], *taken(args), attr=attr))
    return Datapath(
        {name: values[at] for name, at in inputs},
        {
            name: Output(values[at], None if guard is None else values[guard], taken(address))
            for name, at, guard, address in outputs
        },
        {name: Update(values[at], most and as_size(most)) for name, at, most in counters},
        tuple(start_symbols),
        {name: Pace(*map(as_size, pace)) for name, *pace in paces},
        is_proved,
    )


def _listed(path: Datapath) -> list[Any]:
    """Lists only, since DaCe counts the braces in C, comments included."""
    at = {value: number for number, value in enumerate(path.nodes())}
    return [
        [
            [v.op, v.number.kind, v.number.bits, v.lanes, [at[a] for a in v.args], _plain(v.attr)]
            for v in at
        ],
        [[name, at[value]] for name, value in path.inputs.items()],
        [
            [
                name,
                at[o.value],
                None if o.guard is None else at[o.guard],
                [at[a] for a in o.address],
            ]
            for name, o in path.outputs.items()
        ],
        [[name, at[each.value], _plain(each.highest)] for name, each in path.counters.items()],
        path.start_symbols,
        [[name, *map(_plain, pace)] for name, pace in path.paces.items()],
        path.is_proved,
    ]


def _plain(attr: object) -> object:
    return str(attr) if isinstance(attr, Expr) else attr


def _checksum(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def _essential(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in _INCIDENTAL}
