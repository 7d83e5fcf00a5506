"""Show groups of declared options to Typer as flags, and hand them to a command as keywords."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, is_typeddict

import typer

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import PathLike, claim_input
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.options import SWITCH, Option, declared, flag
from fpga_kernels.core.tensors import load_tensor

_KEYWORD = inspect.Parameter.KEYWORD_ONLY
Json = Annotated[bool, Option(SWITCH, None, "Print one JSON object, and no more.", "Output")]


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of each parameter that is a group of options.

    The parameter receives those of its options that differ from their defaults, parsed.
    """
    own = inspect.signature(command).parameters
    groups = {
        name: _flags(own[name].annotation) for name in own if is_typeddict(own[name].annotation)
    }

    def flat(**typed: Any) -> None:
        given = {name: _parsed(options, typed) for name, options in groups.items()}
        command(**given, **{name: typed[name] for name in own.keys() - groups.keys()})

    shown = [own[name].replace(kind=_KEYWORD) for name in own if name not in groups]
    shown += [_parameter(*each) for options in groups.values() for each in options.items()]
    flat.__name__, flat.__doc__ = command.__name__, command.__doc__
    flat.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return flat


def _flags(group: type) -> dict[str, Option]:
    return {name: option for name, option in declared(group).items() if option.help}


def _default(option: Option) -> object:
    return bool(option.default) if option.kind is SWITCH else option.default


def _parameter(name: str, option: Option) -> inspect.Parameter:
    spelled = f"{option.flag}/--no-{option.flag[2:]}" if option.default is True else option.flag
    shown = typer.Option(
        spelled, metavar=option.metavar, help=option.help, rich_help_panel=option.panel
    )
    annotation: Any = Annotated[option.kind.typed_as, shown]
    return inspect.Parameter(name, _KEYWORD, default=_default(option), annotation=annotation)


def _parsed(options: Mapping[str, Option], typed: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, option in options.items():
        try:
            value = None if typed[name] is None else option.kind.parse(typed[name])
        except ValueError as remedy:
            raise InputError(f"{option.flag} is {typed[name]!r}; {remedy}") from None
        # A stride of 1.0 equals its default, and is still to be refused.
        if repr(value) != repr(_default(option)):
            values[name] = value
    return values


def switch(name: str, text: str) -> Any:
    """A flag that takes no value, for a command that has no group of options."""
    return typer.Option(name, help=text)


def load_input(name: str, path: PathLike) -> Array:
    """The array in the file of an option. Only the old y may be replaced, by the new one."""
    claim_input(path, flag(name), updated_by="--output" if name == "y" else None)
    return load_tensor(path)


def with_arrays(options: Mapping[str, object]) -> dict[str, Any]:
    """The options, with each file replaced by the array in it."""
    return {
        name: load_input(name, value) if isinstance(value, Path) else value
        for name, value in options.items()
    }


def by_name(
    option: str, kind: str, texts: Iterable[str] | None, names: Collection[str] = ()
) -> dict[str, str]:
    """The values of NAME=VALUE texts. A value may hold an equals sign, as may one of `names`."""
    found = {}
    for text in texts or ():
        known = [name for name in names if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        if not (name and (value := text[len(name) + 1 :])):
            among = f", with one of {', '.join(map(repr, list(names)[:5]))}" if names else ""
            raise InputError(f"{option} is {text!r}; give NAME={kind}{among}")
        if name in found:
            raise InputError(f"{option} gives {name!r} twice; give it once")
        found[name] = value
    return found


def agreed_size(name: str, typed: int | None, found: int | None) -> int:
    """A size from the command line or from a file. If both give it, they must agree."""
    if typed is None:
        if found is None:
            raise InputError(f"{name} is missing; give the sizes, or files that imply them")
        return found
    if found not in (None, typed):
        raise InputError(f"{name} is {typed:,}, and the files imply {found:,}; leave the sizes out")
    return typed
