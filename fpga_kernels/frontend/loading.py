"""Load what a user gives: an SDFG, a @dace.program, or the file of either."""

import copy
import gzip
import json
import re
import runpy
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from traceback import extract_tb
from typing import Any

import dace
from dace.frontend.python.parser import DaceProgram

from fpga_kernels.core.errors import InputError
from fpga_kernels.hls.backend import explained, quiet


def loaded(subject: Any) -> dace.SDFG | DaceProgram:
    """An SDFG, which is a copy, or a program. In FILE.py:NAME, the name chooses one."""
    if isinstance(subject, dace.SDFG):
        return copy.deepcopy(subject)
    if isinstance(subject, DaceProgram):
        return subject
    if not isinstance(subject, str | Path):
        kind = type(subject).__name__
        raise InputError(f"give a plan, an SDFG, a @dace.program or the path of one, not {kind}")
    path, name = file_and_name(subject)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return loaded(_in_script(path, name)) if path.suffix == ".py" else _parsed(path, data)


def file_and_name(subject: str | Path) -> tuple[Path, str]:
    file, _, name = str(subject).rpartition(".py:")
    return (Path(f"{file}.py"), name) if file else (Path(subject), "")


def lacks_types(program: DaceProgram) -> bool:
    """Whether only a call's arguments can tell what its SDFG is."""
    typed = program.f.__annotations__.keys() - program.constant_args
    return not typed.issuperset(program.signature.parameters)


def sdfg_of(program: DaceProgram, arguments: Mapping[str, Any]) -> tuple[dace.SDFG, dict[str, Any]]:
    """A program's SDFG, and the arrays that it takes from outside itself."""
    names = list(program.signature.parameters)
    # DaCe makes a constant of a default that is not passed.
    given = program.default_args | {name: arguments[name] for name in names if name in arguments}
    typed = program.f.__annotations__.keys() - program.constant_args
    if untyped := [name for name in names if name not in {*typed, *given}]:
        raise InputError(
            f"{program.f.__name__} gives {untyped[0]} no type; annotate it, or give it"
        )
    # DaCe prints the line at which it fails.
    with explained(f"read {program.f.__name__}"), redirect_stdout(sys.stderr), quiet():
        passed = given if lacks_types(program) else program.default_args
        sdfg = copy.deepcopy(program.to_sdfg(**passed, simplify=True))
        captured = program.__sdfg_closure__()
    sdfg.name, sdfg.arg_names = program.f.__name__, names
    return sdfg, {name: value for name, value in captured.items() if name in sdfg.arrays}


def _parsed(path: Path, data: bytes) -> dace.SDFG:
    remedy = "write it with sdfg.save() or --save-sdfg, or give a .py file"
    try:
        tree = json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    except (ValueError, OSError, EOFError, RecursionError) as error:
        raise InputError(f"{path} is no SDFG, or is cut short ({error}); {remedy}") from None
    if not isinstance(tree, dict) or tree.get("type") != "SDFG":
        raise InputError(f"{path} is JSON, but no SDFG; {remedy}")
    version = tree.get("dace_version", "unknown")
    with explained(f"open {path}, which is of version {version} and must suit {dace.__version__}"):
        return dace.SDFG.from_json(tree)


def _in_script(path: Path, name: str) -> Any:
    """The program or SDFG that a Python file defines. The file runs as it would if imported."""
    module = re.sub(r"^(?=\d)|\W", "_", path.stem, flags=re.ASCII)  # DaCe names its SDFG after it.
    sys.path.insert(0, str(path.parent.absolute()))
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path), run_name=module)
    except (Exception, SystemExit) as error:
        lines = [
            each.lineno for each in extract_tb(error.__traceback__) if each.filename == str(path)
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{place} fails: {type(error).__name__}: {error}") from None
    finally:
        sys.path.pop(0)
    found = {
        key: value
        for key, value in names.items()
        if isinstance(value, dace.SDFG)
        or (isinstance(value, DaceProgram) and (name or value.f.__code__.co_filename == str(path)))
    }
    if name in found or (not name and len(found) == 1):
        return found[name or next(iter(found))]
    if not found:
        raise InputError(f"{path} defines no @dace.program and no SDFG at its top level; add one")
    raise InputError(f"{path} has {', '.join(found)}; choose one, as in {path}:{[*found][-1]}")
