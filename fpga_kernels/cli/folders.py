"""Write a model's or a program's outputs as .npy files, in one folder whatever they are called."""

import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import check_writable, claim_output
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.tensors import save_tensor

_LONGEST_STEM_BYTES = 200


def output_files(names: Iterable[str], folder: Path) -> dict[str, Path]:
    """NAME.npy for each, checked and claimed. A name that is fit for a file keeps that file."""
    files: dict[str, Path] = {}
    taken = set()
    for name in sorted(names, key=lambda name: _stem(name) != name):
        stems = (f"{_stem(name)}-{n}" if n > 1 else _stem(name) for n in count(1))
        stem = next(stem for stem in stems if stem.casefold() not in taken)
        taken.add(stem.casefold())
        files[name] = folder / f"{stem}.npy"
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; name a folder for the outputs")
    for file in files.values():
        check_writable(nearest / file.relative_to(nearest).parts[0])
    for file in files.values():
        claim_output(file, "--output")
    return files


def save_outputs(outputs: Mapping[str, object], files: Mapping[str, Path]) -> None:
    arrays = {name: _storable(name, values) for name, values in outputs.items()}
    for name, values in arrays.items():
        files[name].parent.mkdir(parents=True, exist_ok=True)
        save_tensor(files[name], values)


def _stem(name: str) -> str:
    plain = "".join(letter if letter.isprintable() else "_" for letter in name)
    cut = re.sub(r"^\.|[/\\]", "_", plain).encode()[:_LONGEST_STEM_BYTES]
    return cut.decode(errors="ignore")


def _storable(name: str, values: object) -> Array:
    """An output as .npy can hold it: bfloat16, float8 and int4 are widened."""
    if not isinstance(values, np.ndarray):
        raise InputError(f"output {name!r} is no tensor, so it has no .npy; get it from Python")
    if values.dtype.kind == "O":
        return values.astype(str)
    if values.dtype.type.__module__ == "numpy":
        return values
    return values.astype(np.float32 if "float" in values.dtype.name else np.int8)
