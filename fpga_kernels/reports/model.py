"""What planning or running a model gives: its layers, where each node is, and the totals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from fpga_kernels.core.problem import Problem
from fpga_kernels.core.signature import Measurement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.resident import Resident, Step
from fpga_kernels.planning.resources import Resources, largest
from fpga_kernels.planning.traffic import launch_gap_cycles
from fpga_kernels.planning.transfers import host_bytes
from fpga_kernels.reports.figures import (
    chip_figures,
    finite,
    plan_figures,
    target_figures,
    time_figures,
)
from fpga_kernels.reports.result import Result

_SUMMED = ("macs", "floor_bytes", "roofline_cycles", "predicted_bytes")


@dataclass(frozen=True, eq=False)
class Layer:
    """One call of a kernel. A node that takes several, such as some pools, is several layers."""

    name: str
    """The name of its first node."""
    op: str
    fused: tuple[str, ...]
    """The operators that follow it in the same call."""
    plan: Plan
    result: Result | None = None
    step: Step | None = field(default=None, repr=False)
    """Its launch, if it is resident. Otherwise the host packs, sends and fetches its tensors."""
    keeps_weights: bool = False
    """Without a `step`: whether its weights stay on the device all the same, as a GEMV's do."""

    @property
    def is_resident(self) -> bool:
        return self.step is not None or self.keeps_weights

    @property
    def problem(self) -> Problem:
        return self.plan.problem

    @property
    def counted(self) -> Measurement | None:
        """The measurement of its run, if that counted cycles."""
        return self.result.measurement if self.result and self.result.measurement.cycles else None

    @property
    def cycles(self) -> int:
        return (self.counted and self.counted.cycles) or self.plan.cost.predicted_cycles

    @property
    def offchip_bytes(self) -> int:
        return (self.counted and self.counted.offchip_bytes) or self.plan.cost.predicted_bytes

    @property
    def launches(self) -> int:
        """Of the first engine."""
        return sum(launch.engine == 0 for launch in self.plan.launches())

    @property
    def host_bytes(self) -> int:
        return 0 if self.step else host_bytes(self.plan.launches(), self.problem.weights)

    def to_dict(self) -> dict[str, Any]:
        figures = self.result.to_dict() if self.result else plan_figures(self.plan)
        utilization = figures["macs"] / figures["multipliers"] / self.cycles
        own = {"name": self.name, "op": self.op, "fused": list(self.fused)}
        where = {"resident": self.is_resident, "host_bytes": self.host_bytes}
        return own | figures | {"utilization": utilization} | where


def summed(layers: Sequence[Layer]) -> dict[str, Any]:
    """The totals of layers that run in turn. Cycles and bytes are predicted unless `counted`."""
    figures = [plan_figures(layer.plan) for layer in layers]
    gaps = sum(launch_gap_cycles(layer.plan.target) for layer in layers[1:])
    return {
        **{key: sum(each[key] for each in figures) for key in _SUMMED},
        "host_bytes": sum(layer.host_bytes for layer in layers),
        "multipliers": max((each["multipliers"] for each in figures), default=0),
        "predicted_cycles": gaps + sum(each["predicted_cycles"] for each in figures),
        "cycles": gaps + sum(layer.cycles for layer in layers),
        "offchip_bytes": sum(layer.offchip_bytes for layer in layers),
        "counted": bool(layers) and all(layer.counted for layer in layers),
    }


@dataclass(frozen=True)
class Placement:
    """Where a node runs."""

    name: str
    op: str
    on: Literal["fpga", "host"]
    layer: str | None = None
    """The layer that does its work, on the FPGA."""
    reason: str | None = None
    """Why it is on the host."""
    note: str | None = None


@dataclass(frozen=True)
class Comparison:
    """A run beside the graph as it is written, in onnxruntime."""

    distances: Mapping[str, float | None]
    """Each output's largest difference. None if it is no array of numbers, or differs in shape."""
    departs: str | None = None
    """The first layer whose output is not what its nodes give on the same inputs."""
    detail: str = ""


@dataclass(frozen=True, eq=False)
class ModelResult:
    """A planned model, or with a `mode`, one that has run. Totals are of the FPGA's layers."""

    name: str
    target: Target
    input_shapes: Mapping[str, tuple[int, ...]]
    layers: Sequence[Layer] = field(repr=False)
    """In the order in which they run."""
    nodes: Sequence[Placement] = field(repr=False)
    """In the model's order."""
    residents: Sequence[Resident] = field(default=(), repr=False)
    graph: Any = field(default=None, repr=False)
    """The loaded model."""
    networks: Sequence[Any] = field(default=(), repr=False)
    """What each of `residents` computes, whatever the array."""
    mode: str | None = None
    outputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    tensors: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """All that the host had in the run."""
    build_seconds: float = 0.0
    compare: Callable[[], Comparison] | None = field(default=None, repr=False)

    @cached_property
    def comparison(self) -> Comparison:
        """The run beside onnxruntime's. It reads the caller's inputs: ask before changing them."""
        return self.compare() if self.compare else Comparison({})

    @property
    def designs(self) -> tuple[Design, ...]:
        """The builds that the model needs, each once."""
        return tuple(dict.fromkeys(design for each in self.layers for design in each.plan.designs))

    @property
    def batch(self) -> int:
        """The first axis of the first input that has several."""
        return next((shape[0] for shape in self.input_shapes.values() if len(shape) > 1), 1)

    @property
    def results(self) -> list[Result]:
        return [layer.result for layer in self.layers if layer.result]

    @property
    def unplanned(self) -> list[Placement]:
        """The FPGA's nodes that the totals lack, since only a run tells their shapes."""
        return [node for node in self.nodes if node.on == "fpga" and node.layer is None]

    @property
    def wrong_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.result and not layer.result.verify()]

    def verify(self) -> bool:
        """Whether it has run, and each layer agrees with NumPy and with the nodes it stands for."""
        return self.mode is not None and not self.wrong_layers and not self.comparison.departs

    @property
    def resources(self) -> Resources:
        """The most that any one build takes."""
        return largest([Resources(0, 0, 0), *(layer.plan.cost.resources for layer in self.layers)])

    def totals(self) -> dict[str, Any]:
        """The sums of the layers' figures, and the resources of the largest build."""
        found, clock_mhz = summed(self.layers), self.target.device.clock_mhz
        if not found.pop("counted"):
            del found["cycles"], found["offchip_bytes"]
        segments = [segment for resident in self.residents for segment in resident.segments]
        found["host_bytes"] += sum(segment.host_bytes for segment in segments)
        traffic = found["predicted_bytes"], found["predicted_cycles"]
        found |= chip_figures(self.target, self.resources, *traffic)
        found["engines"] = max((design.engines for design in self.designs), default=1)
        found["activation_bytes"] = max(
            (design.program.lasting_bytes for design in self.designs), default=0
        )
        found["clock_mhz"] = clock_mhz
        found |= time_figures(found["predicted_cycles"], found["macs"], self.target)
        found |= self._speed(found["predicted_seconds"], found["host_bytes"])
        found["launches"] = sum(layer.launches for layer in self.layers)
        if self.mode is None:
            return found
        return found | {
            "mode": self.mode,
            "build_ids": list(dict.fromkeys(result.build_id for result in self.results)),
            "build_seconds": self.build_seconds,
            "run_seconds": sum(result.measurement.run_seconds for result in self.results),
        }

    def _speed(self, device_seconds: float, crossing_bytes: int) -> dict[str, float]:
        transfer_seconds = crossing_bytes / self.target.device.host_bytes_per_second
        return {
            "batch": self.batch,
            "images_per_second": self.batch / device_seconds if device_seconds else 0.0,
            "transfer_seconds": transfer_seconds,
            "latency_seconds": device_seconds + transfer_seconds,
        }

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. It verifies the model."""
        verdict: dict[str, Any] = {}
        if self.mode is not None:
            error = max((result.verify().max_error for result in self.results), default=0.0)
            verdict = {"verified": self.verify(), "max_error": finite(error)}
            distances = self.comparison.distances.items()
            verdict["departs"] = self.comparison.departs
            verdict["distances"] = {name: far and finite(far) for name, far in distances}
        return {
            **verdict,
            "model": self.name,
            **target_figures(self.target),
            "input_shapes": {name: list(shape) for name, shape in self.input_shapes.items()},
            "builds": [design.name for design in self.designs],
            **self.totals(),
            "layers": [layer.to_dict() for layer in self.layers],
            "nodes": [asdict(node) for node in self.nodes],
        }
