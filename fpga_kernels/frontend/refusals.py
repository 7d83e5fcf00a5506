"""Say which node of a user's SDFG is refused, where it came from, and why."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dace

from fpga_kernels.core.errors import SubsetError

_LIBRARIES = [Path(find_spec(name).origin).parent for name in ("dace", "fpga_kernels")]  # type: ignore[union-attr, arg-type]


class NodeError(SubsetError):
    """A refusal that already names its node."""


@contextmanager
def at(node: Any, within: Any = None) -> Iterator[None]:
    """Name the node, state or edge in any refusal from inside. `within` is its state."""
    try:
        yield
    except NodeError:
        raise
    except SubsetError as error:
        raise NodeError(f"{described(node, within)}: {error}") from None


def described(node: Any, within: Any = None) -> str:
    kind = {"MapEntry": "map", "SDFGState": "state", "NestedSDFG": "nested SDFG"}
    name = kind.get(type(node).__name__, type(node).__name__.replace("Tasklet", "tasklet"))
    return f"{name} '{node.label}'{_line(node, within)}"


def _line(node: Any, state: Any) -> str:
    """The user's line: the node's own, or else that of the nearest node around or after it."""
    state = node if isinstance(node, dace.SDFGState) else state
    nodes = [node]
    while state is not None:
        blocks = state.parent_graph.bfs_nodes(state)
        nodes += [each for block in blocks for each in block.nodes()]
        nodes.append(state.sdfg.parent_nsdfg_node)
        state = state.sdfg.parent
    for info in filter(None, (getattr(each, "debuginfo", None) for each in nodes)):
        path = Path(info.filename or "")
        if info.filename and info.start_line and not any(map(path.is_relative_to, _LIBRARIES)):
            return f" ({path.name}, line {info.start_line})"
    return ""
