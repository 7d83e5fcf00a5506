"""One launch of a network. It is an ordinary plan too, which can be compiled and run alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product, starmap
from math import prod
from typing import TypeVar

import numpy as np

from fpga_kernels.core.expressions import Max, Min
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands, Outputs
from fpga_kernels.dataflow.kernel import symbol_values
from fpga_kernels.kernels.conv.direct import layouts
from fpga_kernels.kernels.conv.direct.engine import DirectEngine
from fpga_kernels.kernels.conv.direct.schedule import Schedule
from fpga_kernels.kernels.conv.direct.symbols import Input, Kept, Symbols, symbols
from fpga_kernels.kernels.conv.direct.views import Pitches, Views
from fpga_kernels.kernels.conv.plan import side_inputs
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.conv.tiling import Tiling
from fpga_kernels.kernels.network.halving import Halved
from fpga_kernels.kernels.network.keeping import Keeping
from fpga_kernels.kernels.network.lanewise import Lanewise
from fpga_kernels.kernels.network.layout import Placed
from fpga_kernels.kernels.network.phases import Blocks
from fpga_kernels.planning.cost import cost_of
from fpga_kernels.planning.plan import Buffer, Cost, Design, Launch, Layout, Plan, Region
from fpga_kernels.planning.resident import Stored

Place = TypeVar("Place", Input, Pitches)
_AS_IT_LIES = Layout(np.asarray, (), np.ravel)


@dataclass(frozen=True)
class LayerPlan(Plan):
    """`schedule` and `views` are as the engine runs it, and `problem` as the network means it."""

    problem: Conv
    engine: DirectEngine
    tiling: Tiling
    placed: Placed = field(repr=False)
    schedule: Schedule = field(repr=False)
    views: Views = field(repr=False)
    blocks: Blocks | None = None
    """The form in which the engine is given the layer, if that is not its own."""
    keeping: Keeping = field(default_factory=Keeping)
    """With several turns, `schedule` and `views` are those of the first."""

    @property
    def designs(self) -> Sequence[Design]:
        return (self.engine,)

    @property
    def multipliers(self) -> int:
        return self.engine.p * self.engine.v

    @cached_property
    def cost(self) -> Cost:
        problem, multipliers = self.problem, self.multipliers
        keeps_any = self.keeping.x or self.keeping.side or self.keeping.y
        moving = 0 if keeps_any else problem.floor_bytes / self.target.bandwidth_bytes
        roofline = max(problem.macs / multipliers, moving)
        kept = self.kept_scalars(0)
        launches = [(replace(launch, scalars=kept), 1) for launch in self.launches()]
        return cost_of(launches, self.target, roofline, multipliers)

    @property
    def waiting_cycles(self) -> int:
        """Those beyond its arithmetic, as far as the ports of its images account for them."""
        words = self.schedule.array_words
        moving = max(words.x, words.y) * self.engine.beats(self.engine.y_word)
        idle = self.cost.predicted_cycles - self.problem.macs // (
            self.multipliers * self.engine.engines
        )
        return int(min(moving, max(0, idle)))

    def lines(self) -> dict[str, str]:
        engine, tiling = self.engine, self.tiling
        return {
            "array": f"{engine.p}×{engine.v}"
            + (", columns folded" if tiling.folded else "")
            + (", in blocks" if self.blocks else ""),
            **self._keeping_line(),
            "tiles": "batch x height x width x cin x cout, with channels in whole planes",
            "L1": str(tiling.l1),
            "L2": f"{tiling.l2}, {tiling.resident} resident",
        }

    def _keeping_line(self) -> dict[str, str]:
        names = [name for name in ("x", "side", "y") if getattr(self.keeping, name)]
        turns = f", in {self.keeping.turns} turns" * (self.keeping.turns > 1)
        return {"on chip": " and ".join(names) + turns} if names else {}

    def symbols(self) -> Symbols:
        problem, padding = self.problem, self.problem.x_zero_point
        if isinstance(problem, Lanewise) and (number := problem.x_number).is_float:
            padding = int(np.array(problem.fill, number.dtype).view(f"int{number.bits}"))
        window = problem.window if isinstance(problem, Halved) else 0
        values = symbols(self.schedule, padding, self.views, window)
        if isinstance(problem, Lanewise):
            values = values._replace(takes_max=problem.takes_max, repeats=problem.repeats)
        return values

    @cached_property
    def scalars(self) -> dict[str, int | float]:
        """Of one turn alone, with every tensor off the chip."""
        return self._scalars(self.symbols())

    def kept_scalars(self, turn: int, *, traced: bool = False) -> dict[str, int | float]:
        """Of a turn in its network. A trace has a copy of each kept image written off the chip."""
        if not (most := self.engine.store_words):
            return self.scalars
        s, (x_store, side_store, y_store, *_) = self.symbols(), self.keeping

        def cut(at: Place, is_kept: int) -> Place:
            return type(at)(*(Min(Max(pitch, 0), most) * bool(is_kept) for pitch in at))

        def moved(at: Place, name: str) -> Place:
            words = turn * self._turn_words(name)
            return at._replace(origin=at.origin + words, size=at.size + words)

        places = cut(s.x, x_store), cut(s.side, side_store), cut(s.y, y_store)
        kept = Kept(x_store, side_store, y_store, int(traced or not y_store), *places)
        s = s._replace(x=moved(s.x, "x"), side=moved(s.side, "side"), y=moved(s.y, "y"))
        return self._scalars(s._replace(kept=kept))

    def all_scalars(self) -> Iterator[dict[str, int | float]]:
        """Of each way in which it may be launched."""
        yield self.scalars
        for turn, traced in product(range(self.keeping.turns), (False, True)):
            yield self.kept_scalars(turn, traced=traced)

    def _scalars(self, values: Symbols) -> dict[str, int | float]:
        switches = self.engine.switches(side_names(self.problem))
        return {**symbol_values(values), **switches, **self.problem.epilogue.settings}

    def _turn_words(self, name: str) -> int:
        """How far one turn's images lie from the next one's, in words of P lanes."""
        if name == "x" and self.tiling.folded:
            return int(self.schedule.array_words.x) * self.engine.x_word.lanes // self.engine.p
        view = self.placed.view(name)
        return view.room.root.words * view.pixels[0] // self.keeping.turns

    def launch(self, engine: int = 0, turn: int = 0) -> Launch:
        images = self.images()

        def buffer(name: str, *, per_channel: bool = False) -> Buffer:
            if name not in images:
                return Buffer(Region(name), _AS_IT_LIES)
            size = images[name].size_bytes // self.problem.x_number.dtype.itemsize
            step = self._turn_words(name) * self.engine.p
            start = engine * size + turn * step
            own = range(start, start + size - (self.keeping.turns - 1) * step)
            return Buffer(Region(name, (own,)), _AS_IT_LIES)

        sides = side_names(self.problem)
        inputs = {"x": buffer("x"), **side_inputs(self.engine, sides, buffer)}
        inputs["w"] = None if self.schedule.geometry.is_lanewise else buffer("w")
        inputs["table"] = buffer("table") if "table" in sides else None
        return Launch(self.engine, self.scalars, inputs, {"y": buffer("y")}, engine)

    def launches(self) -> Iterator[Launch]:
        return starmap(self.launch, product(range(self.engine.engines), range(self.keeping.turns)))

    def tensors(self, operands: Operands) -> dict[str, Array]:
        dtype, images = self.problem.x_number.dtype, self.images()
        given = {**operands, "y": np.zeros((), dtype)}
        packed = {name: stored.packed(given[name]).view(dtype) for name, stored in images.items()}
        return packed | self.vectors(operands) | self.weights(operands)

    def outputs(self, tensors: Operands) -> Outputs:
        return Outputs(self.images()["y"].unpacked(tensors["y"].view(np.uint8)))

    def images(self) -> dict[str, Stored]:
        """Where x, y and any side tensor lie, each in a buffer that is named after it."""
        placed, word_bytes, later = self.placed, self.engine.y_word.bytes, self.keeping.turns - 1
        sides = (side.name for side in self.problem.sides if not side.per_channel)
        views = {"x": (placed.x, self.views.x), "y": (placed.y, self.views.y)}
        views |= {name: (placed.side, self.views.side) for name in sides if placed.side}
        found = {
            name: self.stored(
                name, (at.size + later * self._turn_words(name)) * word_bytes, view.places
            )
            for name, (view, at) in views.items()
        }
        if self.tiling.folded:
            size_bytes = int(self.schedule.array_words.x) * self.engine.x_word.bytes
            folded = self.stored("x", (1 + later) * size_bytes, self._folded_places)
            found["x"] = replace(folded, fill=self.problem.x_zero_point)
        return found

    def stored(self, name: str, size_bytes: int, find_places: Callable[[], Array]) -> Stored:
        """An image of the whole batch, given the bytes and the places of one engine's share."""
        number, engines = self.problem.x_number, self.engine.engines

        def places() -> Array:
            share, size = find_places(), size_bytes // number.dtype.itemsize
            shares = np.concatenate([share + engine * size for engine in range(engines)])
            return shares[: self.problem.geometry.batch] if engines > 1 else shares

        return Stored(name, name, number, size_bytes, places, engines=engines)

    def vectors(self, operands: Operands) -> dict[str, Array]:
        """The vectors of channels and the table, as the engine reads them."""
        geometry, problem, found = self.schedule.geometry, self.problem, {}
        operands = problem.constants if isinstance(problem, Lanewise) else operands
        for name in (side.name for side in problem.sides if side.per_channel):
            found[name] = np.full(geometry.cout, operands[name][0])
            if not geometry.is_lanewise:
                found[name][self.placed.y.slots] = operands[name]
        if table := table_of(problem):
            found["table"] = np.frombuffer(table, problem.x_number.dtype)
        return found

    def weights(self, operands: Operands) -> dict[str, Array]:
        """Each weight in the row of its input's slot, and in the column of its output's.

        A lanewise layer has weights too, of 1, if its channels must change their slots.
        """
        s, placed, geometry = self.schedule, self.placed, self.problem.geometry
        if s.geometry.is_lanewise:
            return {}
        dtype = self.engine.w_number.dtype
        w = np.ones(geometry.w_shape, dtype) if geometry.is_lanewise else operands["w"]
        zeros = self.vectors(operands).get("w_zero_point")
        by_group = None if zeros is None else zeros.reshape(s.geometry.groups, -1)
        absent = layouts.absent_weights(s, dtype, by_group)
        full = layouts.blank_weights(s, absent)
        if self.blocks:
            taps = self.blocks.taps(np.arange(prod(w.shape[:3])).reshape(w.shape[:3]))
            rows, columns, lanes = (at[:, None] for at in np.nonzero(taps >= 0))
            own = w.reshape(-1, geometry.cout)[taps[taps >= 0]]
            full[rows, columns, lanes, 0, placed.y.slots] = layouts.present(own)
            return {"w": layouts.in_order(s, full, absent)}
        group, lane = np.divmod(placed.y.slots, placed.grouping.cout)
        inputs = placed.x.slots.reshape(geometry.groups, -1).T
        slots = np.repeat(inputs, geometry.group_cout, axis=1)
        full[:, :, slots - group * placed.grouping.cin, group, lane] = layouts.present(w)
        return {"w": layouts.in_order(s, full, absent)}

    def _folded_places(self) -> Array:
        shape = self.placed.x.pixels[0], *self.problem.geometry.x_shape[1:]
        numbers = np.arange(prod(shape)).reshape(shape)
        numbers = self.blocks.image(numbers) if self.blocks else numbers
        order = layouts.pack_x(self.schedule, -1, numbers[..., None, :]).ravel()
        return np.argsort(order)[-prod(shape) :].reshape(shape)


def table_of(problem: Conv) -> bytes:
    return getattr(problem.epilogue, "table", b"")


def side_names(problem: Conv) -> frozenset[str]:
    """What a launch reads beside x and w."""
    table = ["table"] if table_of(problem) else []
    return frozenset([*(side.name for side in problem.sides), *table])
