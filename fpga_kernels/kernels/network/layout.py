"""Give each image of a network its place in memory, and turn the operations into launches.

An image lies as [N][plane][H][W] words of P lanes, and fills whole slices (`direct/views.py`). A
channel's slot is its plane × P + its lane. Slots need not be consecutive, which makes Concat and
Split free for any counts: the next convolution's weights are simply placed to match.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import gcd, lcm
from typing import NamedTuple

import numpy as np

from fpga_kernels.core.numbers import Array
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.direct.views import Pitches
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.problem import Conv
from fpga_kernels.kernels.network.halving import Halved
from fpga_kernels.kernels.network.lanewise import Lanewise
from fpga_kernels.kernels.network.operations import (
    WHOLE,
    Alias,
    Compute,
    Image,
    Join,
    Network,
    Operation,
    Window,
)


@dataclass(eq=False)
class Room:
    """The memory of an image, perhaps within that of a Join. Sizes are in words, for each of N."""

    words: int
    outer: Room | None = None
    offset: int = 0

    @property
    def root(self) -> Room:
        return self.outer.root if self.outer else self

    @property
    def start(self) -> int:
        return self.offset + self.outer.start if self.outer else 0


@dataclass(frozen=True, eq=False)
class View:
    """Some pixels and channels in a room, with the pitches of its planes and rows."""

    room: Room
    pixels: tuple[int, int, int]
    slots: Array
    lanes: int
    plane: int
    row: int
    offset: int = 0

    def window(self, window: Window) -> View:
        batch, height, width = self.pixels
        rows, columns = range(height)[window[0]], range(width)[window[1]]
        offset = self.offset + rows.start * self.row + columns.start
        pixels = batch, len(rows), len(columns)
        return replace(self, pixels=pixels, row=self.row * rows.step, offset=offset)

    def pitches(self, slots: int = 0) -> Pitches:
        """For a port that moves the planes of so many slots, or else those that it has."""
        (batch, height, width), image = self.pixels, self.room.root.words
        origin = self.room.start + self.offset
        planes = ceil_div(slots or int(self.slots.max()) + 1, self.lanes)
        last = (batch - 1) * image + (planes - 1) * self.plane + (height - 1) * self.row
        return Pitches(origin + last + width, origin, self.plane, image, self.row)

    def places(self) -> Array:
        """The index of each element of NHWC, among the lanes of its buffer."""
        at, (n, h, w) = self.pitches(), np.ix_(*map(np.arange, self.pixels))
        words = at.origin + n * at.image + h * at.row + w
        planes, lanes = np.divmod(self.slots, self.lanes)
        return words[..., None] * self.lanes + (planes * self.plane * self.lanes + lanes)


class Grouping(NamedTuple):
    """The groups in which the array takes a layer, and the slots of x and of y in each."""

    groups: int
    cin: int
    cout: int
    is_lanewise: bool = False


@dataclass(frozen=True, eq=False)
class Placed:
    """A launch with the places of its images. It writes the `window` of its operation's image."""

    operation: Operation
    segment: int
    problem: Conv
    grouping: Grouping
    x: View
    y: View
    side: View | None = None
    window: Window = WHOLE
    may_fold: bool = False
    """Whether it alone reads an image that the host sends, in whatever layout suits it."""
    pool: Compute | None = None
    """The operation after it that it does too. It then writes that one's image."""

    def view(self, name: str) -> View:
        """That of x, of y, or of any side tensor."""
        return {"x": self.x, "y": self.y}.get(name) or self.side or self.y

    def turn(self, turns: int) -> Placed:
        """The first of so many launches, each of which takes as many of the images."""

        def fewer(view: View) -> View:
            return replace(view, pixels=(view.pixels[0] // turns, *view.pixels[1:]))

        return replace(self, x=fewer(self.x), y=fewer(self.y), side=self.side and fewer(self.side))


class Layout:
    """The views of a network's images, and its launches, on an array of `p` by `v`.

    Each of the `engines` has an equal share of the batch, and a view is of one share.
    """

    def __init__(
        self, network: Network, p: int, v: int, pools: Mapping[Compute, Compute], engines: int
    ) -> None:
        self._lanes, self._slice_lanes, self._pools = p, max(p, v), pools
        self._engines = engines
        self.views: dict[Image, View] = {}
        self.launches: list[Placed] = []
        self._movable: set[Image] = set()
        readers = Counter(image for each in network.operations for image in each.reads)
        self._private = {each.image for each in network.sent if readers[each.image] == 1}
        for image in (*(each.image for each in network.sent), *network.constant):
            self.views[image] = self._new(image, np.arange(image.shape[3]))
        for self._segment, operations in enumerate(network.segments):
            for operation in operations:
                self.views[operation.y] = self._placed(operation)

    def _placed(self, operation: Operation) -> View:
        if isinstance(operation, Alias):
            return _aliased(self.views[operation.x], operation)
        self._movable.add(operation.y)
        if operation in self._pools.values():
            return self.views[operation.reads[0]]
        return self._join(operation) if isinstance(operation, Join) else self._compute(operation)

    def _new(self, image: Image, slots: Array, least_slots: int = 0) -> View:
        batch, height, width, _ = image.shape
        slices = ceil_div(max(int(slots.max()) + 1, least_slots), self._slice_lanes)
        room = Room(slices * self._slice_lanes // self._lanes * height * width)
        pixels = ceil_div(batch, self._engines), height, width
        return View(room, pixels, slots, self._lanes, height * width, width)

    def _compute(self, operation: Compute) -> View:
        x, side = self.views[operation.x], self.views[operation.side] if operation.side else None
        geometry = operation.parts[0].problem.geometry
        is_depthwise = geometry.groups == geometry.cin == geometry.cout
        slots = side.slots if side else x.slots if is_depthwise else np.arange(geometry.cout)
        grouping = _grouping(geometry, x.slots, slots, self._slice_lanes)
        pool = self._pools.get(operation)
        y = self._new((pool or operation).y, slots, grouping.groups * grouping.cout)
        is_dense = geometry.groups == 1 and not geometry.is_lanewise
        may_fold = is_dense and operation.x in self._private
        for part in operation.parts:
            views = x.window(part.x), y.window(part.y), side
            problem = Halved.of(part.problem, pool) if pool else part.problem
            self.launches.append(
                Placed(operation, self._segment, problem, grouping, *views, part.y, may_fold, pool)
            )
        return y

    def _join(self, operation: Join) -> View:
        room, slots = Room(0), []
        for image in operation.reads:
            part = self.views[image] if image in self._movable else self._copy(operation, image)
            self._movable.discard(image)
            part.room.outer, part.room.offset = room, room.words
            slots.append(part.slots + room.words // part.plane * self._lanes)
            room.words += part.room.words
        return replace(part, room=room, slots=np.concatenate(slots))

    def _copy(self, operation: Join, image: Image) -> View:
        x, problem = self.views[image], Lanewise.of_image(image.number, image.shape)
        y = self._new(image, x.slots)
        grouping = _grouping(problem.geometry, x.slots, x.slots, self._slice_lanes)
        self.launches.append(Placed(operation, self._segment, problem, grouping, x, y))
        return y


def _aliased(x: View, alias: Alias) -> View:
    (batch, _, _), (_, height, width, _) = x.pixels, alias.y.shape
    if height * width < x.pixels[1] * x.pixels[2]:  # Each pixel of each plane becomes a plane.
        planes, lanes = np.divmod(x.slots, x.lanes)
        words = np.arange(x.pixels[1] * x.pixels[2])[:, None] + planes * x.plane
        x = replace(x, slots=(words * x.lanes + lanes).ravel(), plane=1)
    slots = x.slots if alias.channels is None else x.slots[list(alias.channels)]
    skipped = int(slots.min()) // x.lanes
    offset, slots = x.offset + skipped * x.plane, slots - skipped * x.lanes
    return replace(x, pixels=(batch, height, width), slots=slots, row=width, offset=offset)


def _grouping(geometry: Geometry, x_slots: Array, y_slots: Array, lanes: int) -> Grouping:
    """The layer's groups, merged until they fill whole slices; or one, if the slots do not suit."""
    cin, cout = geometry.group_cin, geometry.group_cout
    merged = lcm(lanes // gcd(lanes, cin), lanes // gcd(lanes, cout))
    x_groups = (x_slots // (merged * cin)).reshape(geometry.groups, -1)
    y_groups = (y_slots // (merged * cout)).reshape(geometry.groups, -1)
    groups = int(y_groups.max()) + 1
    if geometry.is_lanewise and np.array_equal(x_slots, y_slots):
        return Grouping(groups, lanes, lanes, is_lanewise=True)
    if groups > 1 and (np.hstack([x_groups, y_groups]) == y_groups[:, :1]).all():
        return Grouping(groups, merged * cin, merged * cout)
    return Grouping(1, int(x_slots.max()) + 1, ceil_div(int(y_slots.max()) + 1, lanes) * lanes)
