"""Convolutions with stride 1, in fewer multiplications than they have terms."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from aotc.ir import Tensor, evaluate, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT32, Array
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group
from aotc.targets import toom_cook
from aotc.targets.catalog import Cpu
from aotc.targets.cpu.tiles import Tile, fastest_first, on_panels_of, spread_tiles, tile_function, tiles_for
from aotc.targets.images import ImageConv
from aotc.targets.kernel import Kernel, Launch, Weight
from aotc.targets.printer import Printer
from aotc.targets.products import InPlace
from aotc.targets.rendering import render_kernel, render_launch
from aotc.targets.toom_cook import Algorithm

_MOST_AMPLIFICATION = 24
_MOST_FOR_SHORT_FILTERS = 4  # wider patches would save them little, and round much more
_SHORT_SIGNAL = 512  # on less, what a short filter saves is not worth its rounding
_MOST_POINTS = 36
_MOST_STORED_BYTES = 4 << 20
# A patch goes the plain way if an output's rounding error could be this many times that of its plain sum.
_MOST_ERROR_RATIO = 200
_BLOCK_BYTES, _FEWEST_PATCHES, _STREAMING_PATCHES = 192 << 10, 24, 48
_PIECE = 64  # channels whose filters are transformed at once
_FILTER_CYCLES = 1.5  # to transform one vector of weights; in cache, as larger batches have them
_FAINTEST_TAP = 1e-4  # of a filter's mean energy
_BYTES_A_CYCLE = 8  # from memory


@dataclass(frozen=True)
class WinogradSchedule:
    y: Algorithm
    x: Algorithm
    tile: Tile
    most_patches: int  # in a block
    # Transformed weights are up to four times the size. Large ones are transformed as they are used, a
    # `piece` of the input channels at a time: the bundle stays small, and it beats reading them from memory.
    stores_points: bool
    piece: int


def schedules(cpu: Cpu, conv: Tensor) -> list[WinogradSchedule]:
    """The fastest first. Empty where the plain product is as fast, or the only one that applies."""
    assert isinstance(conv.op, prim.Conv)
    x, w = conv.inputs
    applies = (
        ImageConv.fits(conv) and conv.dtype == FLOAT32 and conv.op.groups == 1 and set(conv.op.strides) == {1}
    )
    if not applies or x.is_constant or not w.is_constant or sym.estimate(x.shape[-1]) * 4 < cpu.vector_bytes:
        return []
    image = ImageConv(conv)
    is_short = math.prod(image.window) <= 3
    if is_short and sym.estimate(image.height * image.width) < _SHORT_SIGNAL:
        return []
    most_amplification = _MOST_FOR_SHORT_FILTERS if is_short else _MOST_AMPLIFICATION
    candidates = [
        _schedule(cpu, image, y, x)
        for y, x in itertools.product(*map(toom_cook.algorithms, image.window))
        if 1 < y.points * x.points <= _MOST_POINTS and y.amplification * x.amplification <= most_amplification
    ]
    candidates.sort(key=lambda schedule: _cycles(image, schedule))
    direct = [*tiles_for(cpu, FLOAT32, FLOAT32, FLOAT32), *spread_tiles(cpu, image.channels)]
    depth = image.channels * math.prod(image.window)
    pixels = sym.estimate(image.images * image.height * image.width)
    plain = min(tile.cycles(pixels, depth, image.outputs) for tile in direct) + _wait(sym.estimate(w.nbytes))
    is_faster = candidates and _cycles(image, candidates[0]) < 0.9 * plain
    if not is_faster or not _has_even_taps(evaluate.constant_value(w)):
        return []
    blocked = [replace(each, most_patches=count) for each in candidates[:2] for count in (12, 24, 48, 96)]
    return list(dict.fromkeys([*candidates, *blocked]))


def borrowed(cpu: Cpu, schedule: WinogradSchedule) -> WinogradSchedule:
    """A wider target's schedule, with a tile of this one's that reads the same weights."""
    tiles = sorted(tiles_for(cpu, FLOAT32, FLOAT32, FLOAT32), key=lambda tile: -tile.rows * tile.vectors)
    tile = on_panels_of(schedule.tile, tiles)
    assert tile
    return replace(schedule, tile=tile)


def _has_even_taps(filters: Array) -> bool:
    """A patch spreads each pixel's rounding over its outputs, so none may ignore one, as if masked."""
    taps = filters.reshape(-1, *filters.shape[-2:])
    with np.errstate(all="ignore"):
        energy = np.einsum("tco,tco->to", taps, taps)
    return bool(np.isfinite(energy).all() and (energy >= energy.mean(0) * _FAINTEST_TAP).all())


def _schedule(cpu: Cpu, image: ImageConv, y: Algorithm, x: Algorithm) -> WinogradSchedule:
    tile, *_ = fastest_first(
        tiles_for(cpu, FLOAT32, FLOAT32, FLOAT32),
        sym.estimate(_patches(image, y, x)),
        image.channels,
        image.outputs,
    )
    point_bytes = y.points * x.points * image.channels * 4
    if point_bytes * image.outputs > _MOST_STORED_BYTES:
        piece = next(n for n in range(_PIECE, 0, -1) if image.channels % n == 0)
        return WinogradSchedule(y, x, tile, _STREAMING_PATCHES, stores_points=False, piece=piece)
    fitting = _BLOCK_BYTES // point_bytes // tile.rows * tile.rows
    return WinogradSchedule(
        y, x, tile, min(max(fitting, _FEWEST_PATCHES), 96), stores_points=True, piece=image.channels
    )


def _cycles(image: ImageConv, schedule: WinogradSchedule) -> float:
    y, x, tile = schedule.y, schedule.x, schedule.tile
    patches, points = sym.estimate(_patches(image, y, x)), y.points * x.points
    products = points * image.channels / schedule.piece * tile.cycles(patches, schedule.piece, image.outputs)
    transforms = patches * points * (4 * (image.channels + image.outputs) / tile.lanes + 6)
    weights = points * image.channels * image.outputs
    if schedule.stores_points:
        return products + transforms + _wait(weights * 4)
    blocks = -(-patches // schedule.most_patches)
    return (
        products
        + transforms
        + _FILTER_CYCLES * blocks * weights / tile.lanes
        + _wait(sym.estimate(image.w.nbytes))
    )


def _wait(nbytes: int) -> float:
    """Cycles lost to reading weights from memory. Half of the time hides behind the products."""
    return nbytes / _BYTES_A_CYCLE / 2


def _patch_grid(image: ImageConv, y: Algorithm, x: Algorithm) -> tuple[Dim, ...]:
    """With dilation, each phase has patches of its own."""
    axes = zip((image.height, image.width), (y, x), image.dilations, strict=True)
    return (
        image.images,
        *(sym.ceildiv(extent, a.width * dilation) * dilation for extent, a, dilation in axes),
    )


def _patches(image: ImageConv, y: Algorithm, x: Algorithm) -> Dim:
    return sym.product(_patch_grid(image, y, x))


def lower(group: Group, schedule: WinogradSchedule, is_banded: bool) -> Launch:
    [conv] = group.anchors
    image, source = ImageConv(conv, group.output), InPlace.of(group, conv.inputs[0])
    assert source
    y, x, tile = schedule.y, schedule.x, schedule.tile
    patches = _patches(image, y, x)
    number, *patch = indexing.unflatten(sym.index("patch", patches), _patch_grid(image, y, x))
    top, left = (
        sym.floordiv(i, d) * a.width * d + sym.mod(i, d)
        for i, a, d in zip(patch, (y, x), image.dilations, strict=True)
    )
    inside, index = image.input_index(0)
    valid, offset = source.locate(index)

    def filters() -> Array:
        return evaluate.constant_value(image.w).reshape(*image.window, image.channels, image.outputs)

    def transformed() -> Array:
        matrix = np.kron(y.filters, x.filters)
        points = (matrix @ filters().reshape(matrix.shape[1], -1)).astype(FLOAT32)
        return tile.panels(points.reshape(-1, image.outputs))

    def plain() -> Array:
        pieces = filters().reshape(y.taps * x.taps, -1, schedule.piece, image.outputs)
        return tile.panels(
            np.pad(pieces.swapaxes(0, 1), [(0, 0), (0, 0), (0, 1), (0, 0)]).reshape(-1, image.outputs)
        )

    return render_launch(
        "cpu/templates/winograd.c.j2",
        Printer(group),
        helpers=[tile_function(tile), _transforms(y, x, tile)],
        multiply_tile=tile_function(tile),
        transforms=_transforms(y, x, tile),
        schedule=schedule,
        is_banded=is_banded,
        y=y,
        x=x,
        tile=tile,
        image=image,
        patches=patches,
        origin={"image": number, "top": top, "left": left},
        source=source.source,
        valid=inside * valid,
        offset=offset,
        weights=Weight((image.w, tile.columns, y, x), transformed) if schedule.stores_points else None,
        plain_weights=Weight((image.w, tile.columns, schedule.piece), plain),
    )


@cache
def _transforms(y: Algorithm, x: Algorithm, tile: Tile) -> Kernel:
    return render_kernel(
        "cpu/templates/transforms.c.j2",
        y=y,
        x=x,
        tile=tile,
        unevenness=round((_MOST_ERROR_RATIO / (y.amplification * x.amplification)) ** 2),
        names=lambda pattern, count: [pattern % number for number in range(count)],
        evaluation_statements=toom_cook.evaluation_statements,
        output_statements=toom_cook.output_statements,
    )
