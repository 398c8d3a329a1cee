"""The variants that can run a job."""

from collections.abc import Iterator

from sightd.backends.opencl.device import Device
from sightd.backends.opencl.job import Job, Product, Variant
from sightd.backends.opencl.tuning.estimates import bytes_of, estimated_seconds

_MAX_UNROLLED_WIDTH = 9
_MIN_WINOGRAD_CHANNELS = 16
_SPLITS = (1, 2, 4, 8, 16)
_MIN_SHARE_QUADS = 4


def _local(rows: int, quads: int, group_x: int, group_y: int, depth: int, slices: int = 1) -> Variant:
    return Variant("gemm_local", rows, quads, group_x, group_y, depth, slices)


# Until a layer is tuned it takes one of these few, so that a first start has few kernels to build.
DEFAULT_TILES = (
    _local(11, 2, 16, 8, 4),
    _local(7, 1, 16, 8, 8, 2),
    _local(4, 1, 16, 16, 4),
    _local(4, 1, 8, 4, 16, 8),
    _local(4, 1, 8, 8, 4),
    Variant("gemm", 4, 1, 16, 4, 4),
    Variant("direct", 4, 1, 16, 4),
    Variant("sliding", 2, 1, 16, 4),
    Variant("sliding", 1, 1, 16, 4),
)
OTHER_TILES = (
    _local(13, 1, 16, 4, 4, 2),
    _local(11, 2, 8, 8, 4),
    _local(11, 1, 16, 8, 4),
    _local(11, 1, 8, 16, 4),
    _local(8, 2, 8, 8, 4),
    _local(8, 1, 16, 2, 8, 4),
    _local(7, 1, 16, 8, 8),
    _local(6, 1, 16, 8, 8, 2),
    _local(4, 1, 32, 4, 8),
    _local(2, 1, 8, 4, 4, 2),
    *(Variant("gemm", rows, quads, 16, 4, 4) for rows, quads in ((1, 1), (2, 1), (8, 1), (2, 2), (4, 2), (8, 2))),
    *(Variant("direct", rows, quads, 16, 4) for rows, quads in ((2, 1), (8, 1), (2, 2), (4, 2))),
    Variant("sliding", 4, 1, 16, 4),
)
_GROUPS = ((4, 8), (4, 16), (8, 16), (16, 8), (32, 4), (16, 16), (64, 4))


def variants_for(job: Job, device: Device, *, default: bool = False) -> list[Variant]:
    """Returns the variants that fit a job, ordered by their estimated time."""
    tiles = [tile for tile in (DEFAULT_TILES if default else DEFAULT_TILES + OTHER_TILES) if _fits(tile, job, device)]
    if default and not device.has_fast_local:
        tiles = [tile for tile in tiles if tile.kernel != "gemm_local"]
    found = [variant for tile in tiles for variant in _methods(tile, job, device)]
    return sorted(found, key=lambda variant: estimated_seconds(job, variant, device))


def neighbours_of(variant: Variant) -> Iterator[Variant]:
    """Yields the variants that differ from this one in ways that the estimate ignores."""
    if variant.kernel != "gemm_local":
        yield from (variant._replace(group_x=x, group_y=y) for x, y in _GROUPS)
    if variant.winograd:
        yield from (variant._replace(lanes=lanes) for lanes in (1, 2, 4))


def _fits(tile: Variant, job: Job, device: Device) -> bool:
    window = job.op.window
    unrolls = window.kernel[1] <= _MAX_UNROLLED_WIDTH and window.stride[1] <= 2 and window.dilation[1] == 1
    if job.is_depthwise or tile.kernel == "sliding":
        return job.is_depthwise and tile.kernel == "sliding" and (unrolls or tile.rows == 1)
    if tile.kernel == "direct":
        return unrolls and job.groups == 1 and window.kernel[1] > 1
    return tile.kernel == "gemm" or (
        tile.group_items <= min(device.max_group, device.max_group_sides[0])
        and tile.local_bytes(job.value_bytes) <= device.local_bytes
    )


def _methods(tile: Variant, job: Job, device: Device) -> Iterator[Variant]:
    if tile.kernel in ("direct", "sliding"):
        yield tile
        return
    window, product = job.op.window, Product.of(job, 0)
    for splits in _SPLITS:
        shares_evenly = product.channel_quads % (splits * max(_MIN_SHARE_QUADS, tile.depth)) == 0
        if splits == 1 or shares_evenly:
            yield tile._replace(splits=splits)
    is_plain_3x3 = (window.kernel, window.stride, window.dilation, job.groups) == ((3, 3), (1, 1), (1, 1), 1)
    if is_plain_3x3 and min(product.channels, product.columns) >= _MIN_WINOGRAD_CHANNELS:
        for outputs in (2, 4):
            variant = tile._replace(winograd=outputs, lanes=4 // job.value_bytes)
            if max(bytes_of(job, variant)) <= device.max_buffer_bytes // 2:
                yield variant
