"""The headers that a project carries: ours, and those of DaCe and hlslib that its kernels need."""

import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from fpga_kernels.emulation import program

HOST = Path(__file__).with_name("host")

_INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])(.+?)[>"]', re.MULTILINE)
# DaCe includes these under conditions that do not hold for a vendor's kernel.
_UNUSED = {"xilinx": ("cuda", "cub", "intel_fpga"), "intel": ("cuda", "cub", "xilinx")}


def ours(*, has_model: bool) -> dict[str, bytes]:
    """The host programs, the card's runtime and software emulation, by path in a project."""
    folders = {"host": HOST, "csim/include": program.INCLUDE, "csim/runtime": program.RUNTIME}
    return {
        f"{place}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for place, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".h", ".cpp") and path.name != "worker.cpp"
        if has_model or path.parent != HOST / "model"
    }


def third_party(texts: Iterable[str], vendor: str) -> dict[str, bytes]:
    """All that some sources include, directly or not, and the licence of each library used."""
    dace, hlslib = program.library_folders().values()
    queues = hlslib.parents[1] / "moodycamel"  # dace/stream.h names it by a relative path.
    licence = next(filter(_is_dace_licence, metadata.distribution("dace").files or ())).locate()
    libraries = {
        dace: ("dace", "dace/include", Path(licence)),
        hlslib: ("hlslib", "hlslib/include", hlslib.parent / "LICENSE.md"),
        queues: ("external/moodycamel", "external/moodycamel", queues / "LICENSE.md"),
    }
    files = {}
    for header in sorted(_included(texts, [dace, hlslib], _UNUSED[vendor])):
        root = next(filter(header.is_relative_to, libraries))
        library, place, terms = libraries[root]
        files[f"third_party/{place}/{header.relative_to(root).as_posix()}"] = header.read_bytes()
        files[f"third_party/{library}/LICENSE"] = terms.read_bytes()
    return files


def _is_dace_licence(file: metadata.PackagePath) -> bool:
    return file.name == "LICENSE" and file.parts[0].endswith(".dist-info")


def _included(texts: Iterable[str], roots: list[Path], unused: tuple[str, ...]) -> set[Path]:
    found: set[Path] = set()
    unread: list[tuple[str, list[Path]]] = [(text, []) for text in texts]
    while unread:
        text, beside = unread.pop()
        for bracket, name in _INCLUDE.findall(text):
            places = [root / name for root in (beside + roots if bracket == '"' else roots)]
            header = next((path.resolve() for path in places if path.is_file()), None)
            if header and header not in found and set(Path(name).parts).isdisjoint(unused):
                found.add(header)
                unread.append((header.read_text(encoding="utf-8"), [header.parent]))
    return found
