"""What a product of synthesis is, and how it was made. FILE's manifest is FILE.json."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from fpga_kernels import __version__
from fpga_kernels.core import records
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import claim_output, replacing
from fpga_kernels.synthesis.folder import checksum
from fpga_kernels.synthesis.reports import Report


@dataclass(frozen=True)
class Manifest:
    """How a product was made, with no paths. A project's Makefile fills the first three fields."""

    design: str
    build_id: str
    device: str
    goal: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The design's fields, and the settings of the build."""
    tools: Mapping[str, str] = field(default_factory=dict)
    """The version of each tool."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    """What the report of `resources["tool"]` states."""
    clock_mhz: float | None = None
    file: str | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class Product:
    """A file that a flow has built, and the ending of its published name, such as ".bit"."""

    path: Path
    ending: str
    manifest: Manifest


def parameters(*described: Any) -> dict[str, Any]:
    """The fields of some dataclasses, with anything that is not a plain value as its text."""
    fields = ((one, field) for one in described for field in dataclasses.fields(one) if field.repr)
    values = {field.name: getattr(one, field.name) for one, field in fields}
    return {
        name: value if isinstance(value, int | float | None) else str(value)
        for name, value in values.items()
    }


def resources(report: Report | None) -> dict[str, Any]:
    stated = dataclasses.asdict(report) if report else {}
    return {name: value for name, value in stated.items() if value is not None}


def package_versions(*packages: str) -> dict[str, str]:
    """The versions of this package, of DaCe, and of `packages`."""
    theirs = {package: metadata.version(package) for package in ("dace", *packages)}
    return {"fpga-kernels": __version__, **theirs}


def path_of(product: Path) -> Path:
    return product.with_name(f"{product.name}.json")


def read(product: Path) -> Manifest | None:
    """The manifest beside a product, if there is one."""
    path = path_of(product)
    try:
        return records.from_json(Manifest, path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def check(product: Path, build_id: str) -> None:
    """Refuse a bitstream whose manifest shows it to be damaged, or made for something else."""
    manifest = read(product)
    if manifest and manifest.build_id != build_id:
        raise InputError(
            f"{product} holds build {manifest.build_id} ({manifest.design} for {manifest.device}), "
            f"and this plan needs {build_id}; give the options that it was built with"
        )
    if manifest and manifest.goal not in (None, "bitstream"):
        raise InputError(f"{product} was built by {manifest.goal}; a board needs `make bitstream`")
    if manifest and manifest.sha256 and manifest.sha256 != checksum(product.read_bytes()):
        raise InputError(
            f"{product} does not match its manifest's checksum; remove it, then copy or build it"
        )


def publish(product: Product, folder: Path) -> Path:
    """Copy a product into `folder` with its manifest, in place of an earlier build of it."""
    known = product.manifest
    device = "".join(letter if letter.isalnum() else "-" for letter in known.device)
    path = folder / f"{known.design}-{device}-{known.build_id[:8]}{product.ending}"
    try:
        for file in (path, path_of(path)):
            claim_output(file, "--products")
        data, earlier = product.path.read_bytes(), read(path)
        ours = (checksum(data), earlier and earlier.sha256)
        if path.exists() and checksum(path.read_bytes()) not in ours:
            raise InputError(f"{path} is not as we built it; move it away")
        folder.mkdir(parents=True, exist_ok=True)
        whole = dataclasses.replace(known, file=path.name, sha256=checksum(data))
        with replacing(path_of(path)) as described, replacing(path) as copy:
            described.write(records.to_json(whole).encode())
            copy.write(data)
    except (OSError, InputError) as error:
        raise InputError(f"{error}; the product is still at {product.path}") from None
    return path
