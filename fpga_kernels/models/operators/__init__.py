"""Each operator that can run on resident images, as a function that records it in a Trace.

One that cannot raises UnsupportedError, with the reason.
"""

from collections.abc import Callable
from contextlib import suppress

from fpga_kernels.models.fusion import Step
from fpga_kernels.models.graph import ACTIVATIONS, ELEMENTWISE, KERNEL_OPERATORS, Node
from fpga_kernels.models.lowering import UnsupportedError
from fpga_kernels.models.operators import arithmetic, channels, layers, pixels, pools, tables
from fpga_kernels.models.tracing import Trace

RECORDERS: dict[str, Callable[[Trace, Node], None]] = {
    **dict.fromkeys(["Add", "Sum", "Mul", "QLinearAdd", "QLinearMul"], arithmetic.binary),
    **dict.fromkeys(ACTIVATIONS, arithmetic.activation),
    **dict.fromkeys(pools.OPERATORS, pools.pool),
    **dict.fromkeys(["Concat", "QLinearConcat"], channels.concat),
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"], channels.reshape),
    **dict.fromkeys(["Resize", "Upsample"], pixels.resize),
    "Split": channels.split,
    "Slice": channels.take,
    "Transpose": channels.transpose,
    "Pad": pixels.pad,
}


def record(trace: Trace, step: Step) -> None:
    """Put a step on the device, with any further nodes that its operator takes in."""
    node = step.head
    if node.op in KERNEL_OPERATORS:
        return layers.record(trace, step)
    if node.kind in ELEMENTWISE:
        with suppress(UnsupportedError):
            return tables.tabulate(trace, node)
    if node.kind not in RECORDERS:
        raise UnsupportedError
    for name in (*node.reads, *filter(None, node.outputs)):
        if not trace.scope.tensor(name).size and name in (node.inputs[0], *node.outputs):
            raise UnsupportedError(f"{name!r} is empty")
    return RECORDERS[node.kind](trace, node)
