"""A convolution's options: those that describe the layer, and those that constrain its plan."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, TypedDict

from numpy.typing import ArrayLike

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.options import (
    INT,
    NAME,
    NUMBERS,
    SWITCH,
    TEXT,
    Kind,
    Option,
    checked,
    instance_of,
    numbers,
    picked,
)
from fpga_kernels.core.problem import holds, whole
from fpga_kernels.core.units import parse_size
from fpga_kernels.kernels.conv.epilogues import EpilogueKeywords, EpilogueTensors
from fpga_kernels.kernels.conv.geometry import Padding, Pair
from fpga_kernels.kernels.conv.tiling import Tiling
from fpga_kernels.planning.objectives import Objective
from fpga_kernels.runtime.calls import CallOptions, Tune

MAX_ARRAY_SIDE = 64
OPERANDS = ("x", "w", "y")
_LEVELS = ("onchip", "l1", "l2", "l3")

_PADDING = Kind(parse=lambda text: text if text.isalpha() else numbers(text))
_CHANNELS = Kind("(cin, cout)", lambda value: holds(value, "iu", (2,)))
_TENSORS = Kind("a mapping from names to arrays", instance_of(Mapping))
_NAMES = Kind("names, True or False", instance_of(str, bool, list, tuple, set, frozenset))
_STAGES = Kind("names, or all", instance_of(str, list, tuple, set, frozenset))
_shape, _types, _plan = (partial(Option, panel=panel) for panel in ("Shape", "Types", "Plan"))
Names = str | Sequence[str] | None
Size = int | str | None


class WindowKeywords(TypedDict, total=False):
    """How the kernel moves over the image, and the order of the tensors' axes."""

    stride: Annotated[Pair, _shape(NUMBERS, "S|SH,SW", "The step between windows.", default=1)]
    padding: Annotated[
        Padding,
        _shape(_PADDING, "P|H,W|T,L,B,R|same", "Zeros around the image.", flag="--pad", default=0),
    ]
    dilation: Annotated[Pair, _shape(NUMBERS, "D|DH,DW", "The step between taps.", default=1)]
    groups: Annotated[int, _shape(INT, "COUNT", "CIN of them is depthwise.", default=1)]
    layout: Annotated[
        str, _shape(TEXT, "NAME", "NHWC, NCHW, HWNC, CHWN, or blocked: NCHW1n16c.", default="NHWC")
    ]
    w_layout: Annotated[str | None, _shape(TEXT, "NAME", "If not the data's: HWOI8o32i, say.")]


class TypeKeywords(TypedDict, total=False):
    dtype: Annotated[
        object, _types(TEXT, "NAME", "float32 (the default), float16, int8, uint8, int4 or uint4.")
    ]
    w_dtype: Annotated[object, _types(TEXT, "NAME", "The weights', if not the data's.")]
    x_zero_point: Annotated[int, _types(INT, "INT", "What stands for zero in the data.", default=0)]


class ProblemKeywords(WindowKeywords, TypeKeywords, EpilogueKeywords, total=False):
    """The keywords of `conv_problem`."""

    kernel: Annotated[Pair, _shape(NUMBERS, "K|KH,KW", "3, or that of --w.")]
    batch: Annotated[int, _shape(INT, "COUNT", "1, or that of --x.")]


class PackingKeywords(TypedDict, total=False):
    packed: Annotated[bool, _types(SWITCH, help="4-bit files hold eight to an int32.")]
    channels: Annotated[Sequence[int] | None, Option(_CHANNELS)]


class TilingKeywords(TypedDict, total=False):
    """The choices of a plan that a sweep keeps the same at every point."""

    double_buffer: Annotated[
        Names | bool, _plan(_NAMES, "x,w,y|none", "The operands with two buffers; all by default.")
    ]
    objective: Annotated[
        str | None,
        _plan(NAME, "balanced|cycles|bytes", "Balanced: fewest bytes within 1% of fewest cycles."),
    ]
    stages: Annotated[
        Names, _plan(_STAGES, "bias,skip,...|all", "Build these too, for other layers to share.")
    ]
    specialize: Annotated[bool, _plan(SWITCH, help="Fix geometry and tiling in the build.")]


class DirectKeywords(TilingKeywords, total=False):
    """The choices of a plan on the direct engine."""

    array: Annotated[
        str | Sequence[int] | None,
        _plan(TEXT, "PxV", "Output by input channels per cycle; else the planner chooses."),
    ]
    engines: Annotated[int | None, _plan(INT, "COUNT", "Copies, one to a die; 1 with --array.")]
    onchip: Annotated[Size, _plan(TEXT, "SIZE", "The budget for all buffers and FIFOs.")]
    l1: Annotated[Size, _plan(TEXT, "SIZE", "For sums and weights beside the array.")]
    l2: Annotated[Size, _plan(TEXT, "SIZE", "For the tile buffers.")]
    l3: Annotated[Size, _plan(TEXT, "SIZE", "For one launch's off-chip arrays.")]
    tiling: Annotated[
        Tiling | str | None, _plan(TEXT, "L1/L2/L3/RESIDENT", "Force one that --candidates lists.")
    ]


class PlanKeywords(DirectKeywords, total=False):
    """The keywords of `plan_conv`."""

    algorithm: Annotated[
        str | None, _plan(NAME, "NAME", "direct (the default), winograd2, winograd4 or auto.")
    ]
    separate: Annotated[Names, _plan(TEXT, "x,w,dy|none", "Winograd's unfused transforms.")]
    tune: Tune


class NetworkKeywords(PlanKeywords, total=False):
    """The keywords of `plan_onnx`."""

    activations: Annotated[
        Size, _plan(TEXT, "SIZE|none", "On-chip memory that keeps images between layers.")
    ]


class MatmulKeywords(
    TypeKeywords, EpilogueKeywords, EpilogueTensors, PlanKeywords, CallOptions, total=False
):
    """The keywords of `matmul`. `tensors` are those of a custom epilogue."""

    tensors: Annotated[Mapping[str, ArrayLike] | None, Option(_TENSORS)]


class ConvKeywords(WindowKeywords, PackingKeywords, MatmulKeywords):
    """The keywords of `conv2d` and its gradients. docs/convolution.md explains each."""


@dataclass(frozen=True)
class ConvOptions:
    """A user's constraints on a plan, parsed. The planner takes the rest from the device."""

    array: tuple[int, int] | None = None
    onchip_bytes: int | None = None
    l1_bytes: int | None = None
    l2_bytes: int | None = None
    l3_bytes: int | None = None
    double_buffered: tuple[str, ...] = OPERANDS
    objective: Objective = "balanced"
    tiling: Tiling | None = None
    stages: tuple[str, ...] = ()
    """Those that are built even if the problem does not use them."""
    specialize: bool = False
    engines: int | None = None
    activation_bytes: int | None = None
    """Of a network's stores, beside the on-chip budget."""
    has_equal_stores: bool = False
    """Set if the user named stages, since the build is then meant for other models too."""
    halves_epilogue: bool = False
    """The planner's own last resort, for an array that nearly fits."""

    def __post_init__(self) -> None:
        for side in self.array or ():
            whole("each side of the array", side, 1, MAX_ARRAY_SIDE)
        if self.engines is not None:
            whole("the number of engines", self.engines, 1)
        for level in _LEVELS:
            if (budget := getattr(self, f"{level}_bytes")) is not None:
                whole(f"the {level} budget in bytes", budget, 1, 2**48)
        if unknown := set(self.double_buffered) - set(OPERANDS):
            raise InputError(
                f"double buffering is for x, w and y, not {', '.join(sorted(unknown))}"
            )
        ordered = tuple(name for name in OPERANDS if name in self.double_buffered)
        object.__setattr__(self, "double_buffered", ordered)
        if self.stages and self.specialize:
            raise InputError("a specialized build has no spare stages; leave one of the two out")
        if self.objective not in ("balanced", "cycles", "bytes"):
            raise InputError(f"the objective is balanced, cycles or bytes, not {self.objective!r}")


def conv_options(keywords: Mapping[str, object]) -> ConvOptions:
    """The constraints that `PlanKeywords` state. Any other keyword is refused."""
    given = checked(PlanKeywords, keywords, "a plan")
    levels = [level for level in _LEVELS if level in given]
    budgets: dict[str, Any] = {f"{name}_bytes": parse_size(given[name], name) for name in levels}
    return ConvOptions(
        array=parse_array(given["array"]) if "array" in given else None,
        double_buffered=_operands(given.get("double_buffer", True)),
        objective=given.get("objective", "balanced"),
        tiling=Tiling.parse(str(given["tiling"])) if "tiling" in given else None,
        stages=tuple(sorted(set(parse_names(given.get("stages", ()))))),
        specialize=bool(given.get("specialize")),
        engines=given.get("engines"),
        **budgets,
    )


def network_options(keywords: Mapping[str, object]) -> ConvOptions:
    """The constraints that `NetworkKeywords` state."""
    given = checked(NetworkKeywords, keywords, "a plan")
    options, size = conv_options(picked(PlanKeywords, given)), given.get("activations")
    if size is None:
        return options
    size_bytes = 0 if size in ("none", "0", 0) else parse_size(size, "activations")
    return replace(options, activation_bytes=size_bytes, has_equal_stores=bool(options.stages))


def spare_stages(asked: Collection[str], known: Collection[str]) -> tuple[str, ...]:
    """The stages that a user asks for, of those that a build can have."""
    if unknown := set(asked) - {*known, "all"}:
        choice = f"choose from {', '.join(known)}, or all" if known else "leave stages out"
        raise InputError(f"this build cannot have the stage {min(unknown)!r}; {choice}")
    return tuple(sorted(known if "all" in asked else asked))


def fixes_buffering(keywords: Mapping[str, object]) -> bool:
    """Whether the user chose the double buffering, so that tuning must keep it."""
    return keywords.get("double_buffer") is not None


def parse_array(array: str | Sequence[int]) -> tuple[int, int]:
    """The array's sides (P, V), from a pair or from the text "PxV"."""
    text = "x".join(map(str, array)) if isinstance(array, tuple | list) else str(array)
    if found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*]\s*(\d{1,9})\s*", text):
        return int(found[1]), int(found[2])
    raise InputError(f"the array is {array!r}; give output by input channels, such as 16x16")


def _operands(chosen: str | Sequence[str] | bool) -> tuple[str, ...]:
    if isinstance(chosen, bool) or chosen in ("all", "none"):
        return OPERANDS if chosen in (True, "all") else ()
    return parse_names(chosen)


def parse_names(chosen: str | Sequence[str]) -> tuple[str, ...]:
    listed = (
        chosen if isinstance(chosen, list | tuple | set | frozenset) else str(chosen).split(",")
    )
    return tuple(str(name).strip() for name in listed)
