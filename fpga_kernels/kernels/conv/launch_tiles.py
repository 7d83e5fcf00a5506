"""L3: cut a convolution into tiles whose arrays fit off-chip memory, one for each launch."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.tiling import Tile

MAX_LAUNCHES = 100_000
MAX_ITERATIONS = 2**30
"""DaCe counts a flat loop's iterations in int32."""


class TooManyLaunchesError(FitError):
    """Raised when a problem needs more than 100,000 launches."""


@dataclass(frozen=True)
class Kind:
    """What launches have in common if they cost the same. Those of one sum run in a row."""

    geometry: Geometry
    opens: bool
    closes: bool
    """Whether its sums are the first, and the last, that go into its outputs."""


@dataclass(frozen=True)
class LaunchTile:
    """A launch, and its ranges of NHWC and HWIO, whose last axis is split into (group, channel)."""

    kind: Kind
    x: tuple[range, ...]
    w: tuple[range, ...]
    y: tuple[range, ...]
    engine: int = 0


def _runs(size: int, extent: int) -> list[range]:
    return [range(first, min(first + extent, size)) for first in range(0, size, extent)]


def _sorts(
    axes: list[list[range]], look: Callable[..., Hashable]
) -> list[tuple[tuple[range, ...], int]]:
    """The first and the count of the combinations that look alike, and lie at the same ends."""
    found: dict[Hashable, list[tuple[range, ...]]] = {}
    for runs in product(*axes):
        ends = [(run == axis[0], run == axis[-1]) for run, axis in zip(runs, axes, strict=True)]
        found.setdefault((look(*runs), *ends), []).append(runs)
    return [(alike[0], len(alike)) for alike in found.values()]


@dataclass(frozen=True)
class LaunchTiles:
    """All tiles of a problem. `taps` is the part of the kernel that one launch takes."""

    geometry: Geometry
    tile: Tile
    taps: tuple[int, int]

    sums_pixels: bool = False
    """Whether the sums run over the pixels, as a weight gradient's do, and not over the filter."""
    engines: int = 1
    """Each takes a run of the tiles, with all that go into the same outputs."""

    @property
    def splits_sums(self) -> bool:
        return any(extent < size for size, extent in self._axes()[self._summed])

    @property
    def _summed(self) -> slice:
        return slice(3) if self.sums_pixels else slice(4, None)

    def __len__(self) -> int:
        return prod(ceil_div(size, extent) for size, extent in self._axes())

    def __iter__(self) -> Iterator[LaunchTile]:
        runs = [_runs(*axis) for axis in self._axes()]
        outputs, summands = prod(map(len, runs[:4])), prod(map(len, runs[4:]))
        for number, tile in enumerate(self._over(runs)):
            yield replace(tile, engine=number // summands * self.engines // outputs)

    @cached_property
    def samples(self) -> list[tuple[LaunchTile, int]]:
        """A tile of each kind on each engine, and how many like it that engine has."""
        if self.engines == 1:
            return list(self.kinds.values())
        counts = Counter((tile.kind, tile.engine) for tile in self)
        return [(replace(self.kinds[kind][0], engine=at), n) for (kind, at), n in counts.items()]

    @property
    def first(self) -> LaunchTile:
        return next(self._over([[range(min(axis))] for axis in self._axes()]))

    def _over(self, runs: list[list[range]]) -> Iterator[LaunchTile]:
        geometry, groups = self.geometry, range(self.geometry.groups)
        sizes = [size for size, _ in self._axes()]
        for chosen in product(*runs):
            n, h, w, k, ky, kx, c = chosen
            rows, x_rows = geometry.rows.part(h, ky)
            columns, x_columns = geometry.columns.part(w, kx)
            sums = list(zip(chosen, sizes, strict=True))[self._summed]
            kind = Kind(
                Geometry(
                    len(n), rows, columns, len(c) * len(groups), len(k) * len(groups), len(groups)
                ),
                opens=all(run.start == 0 for run, _ in sums),
                closes=all(run.stop == size for run, size in sums),
            )
            pixels = range(geometry.rows.size)[x_rows], range(geometry.columns.size)[x_columns]
            yield LaunchTile(
                kind, (n, *pixels, groups, c), (ky, kx, c, groups, k), (n, h, w, groups, k)
            )

    def check_count(self) -> None:
        if len(self) > MAX_LAUNCHES:
            raise TooManyLaunchesError(
                f"this takes {len(self):,} launches, over {MAX_LAUNCHES:,}; raise L3's budget"
            )

    @cached_property
    def kinds(self) -> dict[Kind, tuple[LaunchTile, int]]:
        """A tile of each kind, and how many there are of it. Few differ, even among thousands."""
        self.check_count()
        n, h, w, k, ky, kx, c = (_runs(*axis) for axis in self._axes())
        rows, columns = self.geometry.rows, self.geometry.columns
        sorts = [
            _sorts([n], len),
            _sorts([h, ky], lambda *runs: rows.part(*runs)[0]),
            _sorts([w, kx], lambda *runs: columns.part(*runs)[0]),
            _sorts([k], len),
            _sorts([c], len),
        ]
        found: dict[Kind, tuple[LaunchTile, int]] = {}
        for chosen in product(*sorts):
            (images,), (ys, kys), (xs, kxs), (outs,), (ins,) = (runs for runs, _ in chosen)
            (tile,) = self._over([[run] for run in (images, ys, xs, outs, kys, kxs, ins)])
            first, earlier = found.get(tile.kind, (tile, 0))
            found[tile.kind] = first, earlier + prod(count for _, count in chosen)
        return found

    def _axes(self) -> list[tuple[int, int]]:
        geometry, tile = self.geometry, self.tile
        sizes = *geometry.y_shape[:3], geometry.group_cout, *geometry.w_shape[:3]
        return list(zip(sizes, (*tile[:3], tile.cout, *self.taps, tile.cin), strict=True))


def refuse_endless(macs: int, multipliers: int) -> None:
    """Spare the search a problem that no tiling could finish. Winograd saves at most fourfold."""
    if (least := macs // (4 * multipliers * MAX_ITERATIONS)) > MAX_LAUNCHES:
        raise FitError(
            f"this takes at least {least:,} launches, over {MAX_LAUNCHES:,}; "
            "choose a smaller problem"
        )
