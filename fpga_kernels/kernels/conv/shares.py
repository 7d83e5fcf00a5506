"""Share one convolution among engines: by images, rows, columns or output channels."""

from math import prod

from fpga_kernels.core.sizes import ceil_div, round_up
from fpga_kernels.kernels.conv.engine import Engine
from fpga_kernels.kernels.conv.geometry import Geometry
from fpga_kernels.kernels.conv.launch_tiles import LaunchTiles
from fpga_kernels.kernels.conv.tiling import Tile
from fpga_kernels.planning.device import Target


def largest_share(
    geometry: Geometry, engine: Engine, value_bytes: float, target: Target
) -> Geometry:
    """One engine's part, by the cut whose array and whose memory would finish soonest."""
    if engine.engines == 1:
        return geometry
    whole = Tile(*geometry.extents)
    extents = {name: ceil_div(size, engine.engines) for name, size in whole._asdict().items()}
    extents["cout"] = min(whole.cout, round_up(extents["cout"], engine.p))
    tiles = (whole._replace(**{name: n}) for name, n in extents.items() if name != "cin")
    shares = [
        LaunchTiles(geometry, tile, geometry.w_shape[:2]).first.kind.geometry for tile in tiles
    ]

    def cycles(share: Geometry) -> float:
        steps = share.groups * ceil_div(share.group_cout, engine.p) * share.terms / engine.v
        moved = sum(map(prod, (share.x_shape, share.w_shape, share.y_shape))) * value_bytes
        times = steps * max(prod(share.y_shape[:3]), engine.v), moved / target.bandwidth_bytes
        return max(times) + min(times) / 16

    return min(shares, key=cycles)
