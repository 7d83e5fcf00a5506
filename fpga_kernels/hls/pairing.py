"""Make two products of very narrow integers with one multiplier, as our RTL does.

    a * (high * 2ⁿ + low) = a*high * 2ⁿ + a*low         where a*low fits n bits

No tool finds this by itself, and the estimate of DSP blocks counts on it.
"""

from fpga_kernels.core.numbers import signed
from fpga_kernels.dataflow import operators
from fpga_kernels.dataflow.values import Value, concat


def paired(value: Value) -> Value:
    """The same value. Where lanes can share multipliers, the two halves of the word do."""
    is_product = value.op in ("mul", "product") and not value.number.is_float
    if not (is_product and operators.multipliers(value) and operators.is_paired(value)):
        return value
    shared, lanes = (value.args[at].to(number) for at, number in operators.factors(value))
    shared, half = shared[0], value.lanes // 2
    single = shared.times(lanes[0]).number
    both = signed(single.bits + lanes.number.bits + 1)
    product = shared.times((lanes[half : 2 * half].to(both) << single.bits) + lanes[:half].to(both))
    low = product.to(single)
    # A negative low product has borrowed from the high one.
    high = ((product - low.to(product.number)) >> single.bits).to(single)
    odd = [shared.times(lanes[-1])] if value.lanes % 2 else []
    return concat([low, high, *odd]).to(value.number)
