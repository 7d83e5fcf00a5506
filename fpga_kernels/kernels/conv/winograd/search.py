"""Choose what one launch computes, and the shape of its regions and sets of channels."""

from collections.abc import Collection, Iterator
from itertools import product

from fpga_kernels.core.errors import FitError
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.launch_tiles import LaunchTiles
from fpga_kernels.kernels.conv.tiling import Tile, extents
from fpga_kernels.kernels.conv.winograd import estimate
from fpga_kernels.kernels.conv.winograd.engine import WinogradEngine
from fpga_kernels.kernels.conv.winograd.problem import KERNEL
from fpga_kernels.kernels.conv.winograd.schedule import Schedule, Shape, whole_shape

SMALLEST = Shape(1, 1, 1, 1, 1)
_BAND = 1.5
"""Of extents within this ratio, only the one that wastes least is tried."""


def _units(engine: WinogradEngine) -> tuple[int, ...]:
    return 1, engine.tile, engine.tile, engine.v, engine.p


def tile_of(shape: Shape, geometry: Geometry, engine: WinogradEngine) -> Tile:
    """In pixels and channels."""
    extents = (count * unit for count, unit in zip(shape, _units(engine), strict=True))
    return Tile._make(map(min, extents, geometry.extents))


def shape_of(tile: Tile, geometry: Geometry, engine: WinogradEngine) -> Shape:
    return Shape._make(map(ceil_div, map(min, tile, geometry.extents), _units(engine)))


def launch_tiles(geometry: Geometry, tile: Tile, engine: WinogradEngine) -> LaunchTiles:
    return LaunchTiles(geometry, tile, (KERNEL, KERNEL), sums_pixels=engine.is_gradient)


def launch_tile(
    geometry: Geometry, engine: WinogradEngine, sides: Collection[str], l3_bytes: int
) -> Tile:
    """Halve the axis that adds the fewest bytes, until a launch fits off-chip memory."""

    def largest(shape: Shape) -> tuple[int, bool]:
        tile = tile_of(shape, geometry, engine)
        s = Schedule(inner_tile(geometry, tile), engine, SMALLEST)
        is_split = launch_tiles(geometry, tile, engine).splits_sums
        partial = 2 * s.y_words * engine.offchip_bytes(engine.sum_word) if is_split else 0
        return estimate.held_bytes(s, sides) + partial, not s.faults()

    def total_bytes(shape: Shape) -> int:
        return largest(shape)[0] * len(
            launch_tiles(geometry, tile_of(shape, geometry, engine), engine)
        )

    shape = whole_shape(geometry, engine)
    while True:
        held, is_short = largest(shape)
        if held <= l3_bytes and is_short:
            return tile_of(shape, geometry, engine)
        if shape == SMALLEST:
            raise FitError(
                f"the smallest launch needs {held:,} bytes off the chip, and L3's budget is "
                f"{l3_bytes:,}; raise it, or use a smaller array"
            )
        cuts = {axis: ceil_div(n, 2) for axis, n in shape._asdict().items() if n > 1}
        shape = min((shape._replace(**{axis: n}) for axis, n in cuts.items()), key=total_bytes)


def inner_tile(geometry: Geometry, tile: Tile) -> Geometry:
    """A launch that reads the most: away from the image's edges, no padding saves a read."""
    if tile == geometry.extents:
        return geometry
    height, width = (
        min(axis.size, extent + KERNEL - 1)
        for axis, extent in ((geometry.rows, tile.height), (geometry.columns, tile.width))
    )
    padding = 0, 0, tile.height + KERNEL - 1 - height, tile.width + KERNEL - 1 - width
    cin, cout, groups = tile.cin * geometry.groups, tile.cout * geometry.groups, geometry.groups
    return Geometry.of(height, width, cin, cout, padding=padding, groups=groups, batch=tile.batch)


def schedules(geometry: Geometry, engine: WinogradEngine) -> Iterator[Schedule]:
    """Those worth pricing that the engine can run."""
    whole = whole_shape(geometry, engine)
    images, rows, columns, words, blocks = (extents(size, _BAND) for size in whole)
    # A region takes whole rows before it takes several, and whole images likewise, but for
    # squarer ones that share more of their halo.
    regions = [(1, h, w) for h, w in product(rows, columns) if h <= 2 * w or w == max(columns)]
    regions += [(n, whole.rows, whole.columns) for n in images if n > 1]
    sets = [(c, k) for c, k in product(words, blocks) if c * k <= engine.filters]
    for region, channels in product(regions, sets):
        s = Schedule(geometry, engine, Shape(*region, *channels))
        if not s.faults():
            yield s
