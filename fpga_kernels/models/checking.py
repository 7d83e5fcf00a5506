"""Hold a run against the graph as it is written, which the host runs node by node.

A fused group's first node is given the room that rounding needs. Every node after it is
elementwise, so running it on both ends of that interval gives the next one. A quantized value
may thus move only where it lies near a tie.
"""

from copy import deepcopy
from dataclasses import replace
from math import prod, sqrt
from typing import Any

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import Array
from fpga_kernels.models.derived import Derived
from fpga_kernels.models.forms import form_of, operand_names
from fpga_kernels.models.fusion import Step
from fpga_kernels.models.graph import (
    ACTIVATIONS,
    KERNEL_OPERATORS,
    NBITS,
    RANDOM,
    Node,
    quantized_names,
)
from fpga_kernels.models.host import Host, Values, widened
from fpga_kernels.models.integers import BIAS_ERROR_STEPS

_ROUNDINGS = 8  # Of one elementwise node, there and in the engine, with room to spare.


@np.errstate(all="ignore")
def departure(host: Host, step: Step, tensors: Values, slack: float) -> str | None:
    """How a step's output differs from its nodes', or None if rounding and `slack` explain it."""
    try:
        wanted, low, high = _interval(host, step, tensors)
    except InputError as error:
        return f"it has no reference, since {error}"
    if slack:
        low, high = low - slack, high + slack
    return _difference(step.output, tensors[step.output], wanted, low, high)


@np.errstate(all="ignore")
def pooled_departure(host: Host, step: Step, tensors: Values, name: str, got: Array) -> str | None:
    """The same for a later tensor, which never falls where the step's output rises."""

    def following(output: Array) -> Array:
        known = {key: tensors[key] for key in host.graph.initializers if key in tensors}
        return np.asarray(Derived(host, known | {step.output: output})[name])

    try:
        wanted, low, high = _interval(host, step, tensors)
        is_open, dtype = np.isnan(low), tensors[step.output].dtype
        ends = np.where(is_open, wanted, low), np.where(is_open, wanted, high)
        if dtype.kind == "f":
            ends = np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high)
        wanted, low, high = (following(each.astype(dtype)) for each in (wanted, *ends))
    except InputError as error:
        return f"it has no reference, since {error}"
    return _difference(name, got, wanted, np.where(np.isposinf(high), np.nan, low), high)


def mismatch(name: str, got: Array, wanted: Array) -> str | None:
    """Like `departure`, for a tensor that leaves nothing to rounding."""
    return _difference(name, got, wanted, wanted, wanted)


def before_table(host: Host, step: Step, tensors: Values, got: Array, table: Array) -> Array:
    """What a step gave, going by what its table made of that: a right value, if one explains it."""
    wanted, *ends = _interval(host, step, tensors)
    low, high = (np.where(np.isnan(end), wanted, end).astype(int) for end in ends)
    codes, any_code = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)
    any_code[table.view(np.uint8)] = codes
    found = any_code[got.view(np.uint8)].view(wanted.dtype)
    for offset in range((high - low).max() + 1):
        candidate = np.minimum(low + offset, high).astype(wanted.dtype)
        found = np.where(table[candidate.view(np.uint8)] == got, candidate, found)
    return found


@np.errstate(all="ignore")
def _difference(name: str, got: Array, wanted: Array, low: Array, high: Array) -> str | None:
    if got.shape != wanted.shape:
        return f"its shape is {got.shape}, not {wanted.shape}"
    values = got
    if "float" in got.dtype.name:
        low, high = low.astype(got.dtype), high.astype(got.dtype)
    elif got.dtype != wanted.dtype:
        return f"its type is {got.dtype}, not {wanted.dtype}"
    else:
        values = _numbers(got)
    wrong = ~((low <= values) & (values <= high) | np.isnan(low))
    if not wrong.any():
        return None
    errors = np.where(wrong, abs(got.astype(float) - wanted.astype(float)), -1)
    at = tuple(map(int, np.unravel_index(errors.argmax(), got.shape)))
    return (
        f"it differs in {wrong.sum():,} of {got.size:,} elements; the worst is "
        f"{name}{list(at)}: {float(got[at]):.8g}, not {float(wanted[at]):.8g}"
    )


@np.errstate(all="ignore")
def distances(host: Host, tensors: Values) -> dict[str, float | None]:
    """Each output's largest difference from that of a run wholly on the host, if it has one."""
    graph = host.graph
    theirs = {name: values for name, values in tensors.items() if name not in graph.producers}
    try:
        for node in graph.nodes:
            if node.op.startswith(RANDOM) and node.op != "Dropout":
                theirs |= {name: tensors[name] for name in node.outputs}
            else:
                theirs |= host.run(node, theirs)
    except InputError:
        return dict.fromkeys(graph.outputs)
    return {name: _distance(tensors[name], theirs[name]) for name in graph.outputs}


def _distance(ours: object, theirs: object) -> float | None:
    if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
        return None
    if ours.shape != theirs.shape or ours.dtype.kind in "OU":
        return None
    a, b = ours.astype(complex), theirs.astype(complex)
    differences = abs(a - b)[(a != b) & ~(np.isnan(a) & np.isnan(b))]
    return float(differences.max(initial=0))


def _interval(host: Host, step: Step, tensors: Values) -> tuple[Array, Array, Array]:
    """The step's output as written, and its lowest and highest right values.

    Those are NaN where an infinity or a NaN went in, which the layer's own verdict covers.
    16-bit floats are widened, since the engine rounds to them only once.
    """
    given = {name: widened(tensors[name]) for name in step.reads}
    eps = float(step.head.op == NBITS and tensors[step.head.inputs[0]].itemsize == 2) * 2.0**-11
    for node in step.bypassed:
        ((name, values),) = host.run(node, given).items()
        given[name] = widened(values)
        eps = max(eps, 0.0 if values.itemsize > 2 else 2.0**-7)
    (wanted,) = host.run(_most_accurate(step.head), given).values()
    radius = _radius(host, step.head, given, wanted, eps)
    low, high = _spread(wanted, wanted, radius)
    is_open, through = ~np.isfinite(wanted + radius), step.head.outputs[0]
    is_layer = step.head.op in KERNEL_OPERATORS
    has_rounded_bias = bool(is_layer and step.bypassed and operand_names(step.head)[2])
    for node in step.nodes[1:]:
        if node.op == "BatchNormalization":  # Folding moves the mean past the product.
            mean = given[node.inputs[3]].reshape(-1, *[1] * (wanted.ndim - 2))
            low, high = _spread(low, high, _rounding(mean))
        if node.op == "QuantizeLinear" and has_rounded_bias:
            low, high = _spread(low, high, BIAS_ERROR_STEPS * given[node.inputs[1]].max())
            has_rounded_bias = False
        kink = [np.clip(0, low, high)] if node.op == "LeakyRelu" else []  # Its slope may be < 0.
        found = [
            host.run(node, given | {through: np.asarray(point, wanted.dtype)})[node.outputs[0]]
            for point in (wanted, low, high, *kink)
        ]
        wanted, points = widened(found[0]), np.stack([widened(_numbers(each)) for each in found])
        radius = 1 if node.kind == "QLinearAdd" else _rounding(wanted)
        low, high = _spread(points.min(axis=0), points.max(axis=0), radius)
        is_open, through = is_open | ~np.isfinite(points).all(axis=0), node.outputs[0]
    if is_open.any():
        return wanted, np.where(is_open, np.nan, low), high
    return wanted, low, high


def _most_accurate(head: Node) -> Node:
    """MatMulNBits may allow onnxruntime to round its data to 8 bits. The GEMV keeps more."""
    if not head.attributes.get("accuracy_level"):
        return head
    proto = deepcopy(head.proto)
    next(each for each in proto.attribute if each.name == "accuracy_level").i = 0
    return replace(head, proto=proto)


def _radius(host: Host, head: Node, given: Values, wanted: Array, operand_eps: float) -> Any:
    """How far two right computations of a step's first node may lie apart."""
    if wanted.dtype.kind != "f":
        return int(wanted.itemsize == 1)  # A requantized value may lie on a tie.
    if quantized_names(head):
        return _rounding(wanted)
    if head.op == NBITS:
        x, scales = (abs(given[head.inputs[at]]) for at in (0, 2))
        largest = scales.reshape(wanted.shape[-1], -1).max(axis=1) * 2 ** head.attributes.get(
            "bits", 4
        )
        sizes = x.sum(axis=-1, keepdims=True) * largest
        return _rounding(wanted) + sqrt(x.shape[-1]) * _rounding(sizes) + operand_eps * sizes
    if head.op not in KERNEL_OPERATORS:
        return _lanewise_radius(host, head, given, operand_eps)
    form = form_of(head, given)
    terms = given[head.inputs[1]].size // form.weights(given[head.inputs[1]]).shape[3]
    positive = replace(head, proto=deepcopy(head.proto))
    for attribute in positive.proto.attribute:
        if attribute.name in ("alpha", "beta"):
            attribute.f = abs(attribute.f)
    (sizes,) = host.run(positive, {k: np.asarray(abs(given[k])) for k in head.reads}).values()
    # The errors of a long sum mostly cancel, unless its terms are alike and so add up too.
    growth = (_ROUNDINGS + min(terms, 16 * sqrt(terms))) * sizes + terms / 2 * abs(wanted)
    limits = np.finfo(wanted.dtype)
    return limits.eps * growth + operand_eps * sizes + terms * limits.tiny


def _lanewise_radius(host: Host, head: Node, given: Values, operand_eps: float) -> Any:
    """The same for a pool, an Add, a Mul or an activation. A NaN makes it infinite."""
    data = head.inputs[: 2 if head.op in ("Add", "Sum", "Mul") else 1]
    sizes = {
        name: np.asarray(np.where(np.isnan(given[name]), np.inf, abs(given[name]))) for name in data
    }
    (size,) = (
        sizes.values() if head.op in ACTIVATIONS else host.run(head, {**given, **sizes}).values()
    )
    terms = prod(head.attributes.get("kernel_shape", [given[data[0]].size // size.size]))
    limits = np.finfo(size.dtype)
    return (limits.eps * (_ROUNDINGS + terms) + operand_eps) * size + limits.tiny


def _rounding(values: Array) -> Any:
    if values.dtype.kind != "f":
        return 0
    limits = np.finfo(values.dtype)
    return _ROUNDINGS * limits.eps * abs(values) + limits.tiny


def _spread(low: Array, high: Array, radius: Any) -> tuple[Array, Array]:
    """An interval widened by `radius`. Integers move by one at most, within their type."""
    if low.dtype.kind == "f":
        return np.asarray(low - radius), np.asarray(high + radius)
    limits = np.iinfo(low.dtype)
    down, up = (low > limits.min) & bool(radius), (high < limits.max) & bool(radius)
    return np.asarray(low - down), np.asarray(high + up)


def _numbers(values: Array) -> Array:
    """4-bit integers as int8, in which NumPy can compare them."""
    return values.astype(np.int8) if values.dtype.name.endswith("int4") else values
