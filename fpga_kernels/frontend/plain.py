"""Run a @dace.program as plain Python, where that means what DaCe makes of it."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np
import sympy
from dace.frontend.python.parser import DaceProgram

_ONLY_FOR_DACE = {"tasklet", "mapscope", "consume", "consumescope", "reduce", "define_stream"}
_MOST_SECONDS = 10


class NotPlainError(Exception):
    """The program cannot run as Python, or would take too long."""


def run(program: DaceProgram, arguments: Mapping[str, Any]) -> Any:
    """It changes the arrays in place. `arguments` has the symbols too."""
    function = program.f

    def plain(value: Any) -> Any:
        if isinstance(value, DaceProgram):  # It has symbols of its own.
            raise NotPlainError
        if isinstance(value, sympy.Expr):
            return int(value.subs({s: arguments[s.name] for s in value.free_symbols}))
        return value

    code = function.__code__
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    if _ONLY_FOR_DACE & {*code.co_names} or any(each.co_name[0] != "<" for each in inner):
        raise NotPlainError
    try:
        used = {
            name: plain(value)
            for name, value in function.__globals__.items()
            if name in code.co_names
        }
        cells = tuple(CellType(plain(cell.cell_contents)) for cell in function.__closure__ or ())
        python = FunctionType(code, function.__globals__ | used, closure=cells)
        with _limited(), np.errstate(all="ignore"):
            return python(**{name: arguments[name] for name in program.argnames})
    except Exception:
        raise NotPlainError from None


@contextmanager
def _limited() -> Iterator[None]:
    def stop(*_args: object) -> None:
        raise NotPlainError

    if threading.current_thread() is not threading.main_thread():
        raise NotPlainError
    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
