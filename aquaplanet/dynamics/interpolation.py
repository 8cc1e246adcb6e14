"""Interpolation of four fields at once to points displaced from the grid.

The fields are packed side by side, so that one load fetches all four at four longitudes. The packed array has a halo:
periodic in longitude, continued over the poles, and extrapolated linearly by one level at the top and the bottom.
The first two fields are the components of a vector, which change sign over a pole. The fourth is interpolated without
overshoots. The surface slot is interpolated in the horizontal only.
"""

import numpy as np

from aquaplanet.dynamics.slots import (
    SURFACE,
    aligned_zeros,
    block_start,
    blocks,
    interleave,
    interleave_quads,
    load,
    store,
)
from aquaplanet.grid import HYAM, HYBM, LEVELS, Grid
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.simd.lanes import WIDTH, Lanes, broadcast, clip, floor, maximum, minimum, where

MAX_LEVELS_CROSSED = 4
_PLANES = LEVELS + 5  # ghost, levels, ghost, surface, and two of zeros to complete the surface's stencil
_HALO_ROWS = 2
_HALO_COLUMNS = 4
_LANE = np.arange(WIDTH, dtype=np.float32)
_FIELD = _LANE % 4

type Four = tuple[Lanes, Lanes, Lanes, Lanes]


class Interpolator:
    """Offsets are (3, slot, latitude, longitude): eastward in grid lengths, northward in radians, downward in eta."""

    def __init__(self, grid: Grid, max_distance: float) -> None:
        latitudes = np.radians(grid.latitudes)
        reach = int(max_distance / np.diff(latitudes).min()) + 1
        round_the_globe = np.concatenate([-np.pi - latitudes[::-1], latitudes, np.pi - latitudes[::-1]])
        self._rows = _neighbours(round_the_globe, grid.nlat, reach, (-np.pi / 2, np.pi / 2))
        eta = HYAM + HYBM
        extended = np.pad(eta, MAX_LEVELS_CROSSED + 1, mode="reflect", reflect_type="odd")
        levels = _neighbours(extended, LEVELS, MAX_LEVELS_CROSSED, (eta[0], eta[-1]))
        self._levels = np.vstack([levels, levels[-1]])
        self._levels[SURFACE, -2:] = 0
        self._packed = aligned_zeros(_PLANES, grid.nlat + 2 * _HALO_ROWS, 4 * (grid.nlon + 2 * _HALO_COLUMNS))

    def set_fields(self, u: np.ndarray, v: np.ndarray, scalar: np.ndarray, tracer: np.ndarray) -> None:
        _pack(u, v, scalar, tracer, self._packed)

    def linear(self, offsets: np.ndarray, result: np.ndarray) -> None:
        """Fill result[:3] with the first three fields."""
        _linear(self._packed.reshape(-1), self._rows, self._levels, offsets, result)

    def cubic(self, offsets: np.ndarray, result: np.ndarray) -> None:
        """Fill result[:4]."""
        _cubic(self._packed.reshape(-1), self._rows, self._levels, offsets, result)


def _neighbours(nodes: np.ndarray, count: int, reach: int, bounds: tuple[float, float]) -> np.ndarray:
    """For each of the middle `count` nodes: the offsets of its neighbours, then the least and most offset allowed."""
    home = (len(nodes) - count) // 2 + np.arange(count)[:, None]
    near = nodes[home + np.arange(-reach - 1, reach + 2)]
    allowed = np.clip(near[:, [1, -2]], *bounds)
    return (np.hstack([near, allowed]) - nodes[home]).astype(np.float32)


@formula
def _plane(slot: int) -> int:
    return slot + 2 if slot == SURFACE else slot + 1


@kernel
def _pack(u: np.ndarray, v: np.ndarray, scalar: np.ndarray, tracer: np.ndarray, packed: np.ndarray) -> None:
    nlat, nlon = u.shape[1:]
    rows, length = packed.shape[1:]
    sign = where(load(_FIELD, (0,)) < 2, -1.0, 1.0)
    for k in range(SURFACE + 1):
        plane = _plane(k)
        for j in range(nlat):
            row = j + _HALO_ROWS
            for block in blocks(nlon):
                i = block_start(block, nlon)
                at = (k, j, i)
                last = load(tracer, at) if k < LEVELS else broadcast(0.0)
                dealt = interleave(load(u, at), load(v, at), load(scalar, at), last)
                for quarter in range(4):
                    store(packed, (plane, row, 4 * (i + _HALO_COLUMNS) + quarter * WIDTH), dealt[quarter])
            store(packed, (plane, row, 0), load(packed, (plane, row, 4 * nlon)))
            store(packed, (plane, row, length - WIDTH), load(packed, (plane, row, WIDTH)))
        for row in range(_HALO_ROWS):
            mirror = 2 * _HALO_ROWS - 1 - row
            for i in range(0, length, WIDTH):
                opposite = i + 2 * nlon if i < 2 * nlon else i - 2 * nlon
                store(packed, (plane, row, i), sign * load(packed, (plane, mirror, opposite)))
                store(packed, (plane, rows - 1 - row, i), sign * load(packed, (plane, rows - 1 - mirror, opposite)))
    for ghost, inward in ((0, 1), (LEVELS + 1, -1)):
        for row in range(rows):
            for i in range(0, length, WIDTH):
                edge, inner = load(packed, (ghost + inward, row, i)), load(packed, (ghost + 2 * inward, row, i))
                store(packed, (ghost, row, i), 2 * edge - inner)


@formula
def _bracket(table: np.ndarray, home: int, offset: Lanes) -> tuple[Lanes, Four]:
    """The first of the four nodes round a point, counted from `home`, and the point's offset from each of them."""
    count = table.shape[1] - 2
    offset = clip(offset, table[home, count], table[home, count + 1])
    first = broadcast(-(count // 2))
    a, b = broadcast(table[home, 0]), broadcast(table[home, 1])
    c, d = broadcast(table[home, 2]), broadcast(table[home, 3])
    for n in range(4, count):
        passed = offset >= c
        first = where(passed, first + 1, first)
        a, b, c, d = where(passed, b, a), where(passed, c, b), where(passed, d, c), where(passed, table[home, n], d)
    return first, (offset - a, offset - b, offset - c, offset - d)


@formula
def _strides(offsets: np.ndarray) -> tuple[int, int]:
    """From one row and from one plane of the packed array to the next."""
    row = 4 * (offsets.shape[3] + 2 * _HALO_COLUMNS)
    return row, row * (offsets.shape[2] + 2 * _HALO_ROWS)


@formula
def _stencil(
    rows: np.ndarray, levels: np.ndarray, offsets: np.ndarray, k: int, j: int, i: int
) -> tuple[Lanes, Lanes, Four, Four]:
    """The packed cell at the first corner of the 4 x 4 x 4 stencil, and where the point lies along each axis."""
    nlon = offsets.shape[3]
    row, plane = _strides(offsets)
    eastward = load(offsets, (0, k, j, i))
    whole = floor(eastward)
    column = whole + (load(_LANE, (0,)) + i)
    column = where(column < 0, column + nlon, where(column >= nlon, column - nlon, column))
    first_row, y = _bracket(rows, j, load(offsets, (1, k, j, i)))
    first_level, z = _bracket(levels, k, load(offsets, (2, k, j, i)))
    corner = (first_level + _plane(k)) * (plane // 4) + (first_row + (j + _HALO_ROWS)) * (row // 4)
    corner += column + (_HALO_COLUMNS - 1)
    # Whatever the offsets, and a NaN fails both comparisons, the whole stencil lies inside the array.
    inside = (corner >= 0) & (corner <= ((_PLANES - 3) * plane - 3 * row - WIDTH) // 4)
    return where(inside, corner, 0.0), eastward - whole, y, z


@formula
def _fraction(offsets: Four) -> Lanes:
    return offsets[1] / (offsets[1] - offsets[2])


@formula
def _lagrange(offsets: Four) -> Four:
    """Weights of the cubic through four nodes, from the point's offset from each."""
    a, b, c, d = offsets
    ab, ac, ad, bc, bd, cd = a - b, a - c, a - d, b - c, b - d, c - d
    scale = -1 / (ab * ac * ad * bc * bd * cd)
    left, right = a * b * scale, c * d * scale
    return (
        b * right * (bc * bd * cd),
        -a * right * (ac * ad * cd),
        d * left * (ab * ad * bd),
        -c * left * (ab * ac * bc),
    )


@formula
def _weighted(weights: Four, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return weights[0] * a + weights[3] * d + weights[2] * c + weights[1] * b


@formula
def _bounded(weights: Four, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    """Interpolate packed values, and keep the tracer between its two nearest."""
    value = _weighted(weights, a, b, c, d)
    return where(load(_FIELD, (0,)) == 3, clip(value, minimum(b, c), maximum(b, c)), value)


@formula
def _monotone_slope(before: Lanes, after: Lanes, width_before: Lanes, width_after: Lanes) -> Lanes:
    """The parabola's slope between two secants, limited to three times either, which keeps a cubic monotone."""
    slope = (before * width_after + after * width_before) / (width_before + width_after)
    return clip(slope, 3 * minimum(maximum(before, after), 0.0), 3 * maximum(minimum(before, after), 0.0))


@formula
def _hermite(offsets: Four, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    """A monotone cubic with a continuous slope, so that waves do not pump vapour through the tropopause."""
    upper, width, lower = offsets[0] - offsets[1], offsets[1] - offsets[2], offsets[2] - offsets[3]
    secant, t = (c - b) / width, _fraction(offsets)
    start = _monotone_slope((b - a) / upper, secant, upper, width) - secant
    end = _monotone_slope(secant, (d - c) / lower, width, lower) - secant
    return b + offsets[1] * (secant + (1 - t) * (start * (1 - t) - end * t))


@formula
def _deal_cells(cells: np.ndarray, block: int) -> None:
    """First half of transposing cells[block], from 16 values of each cell to 16 cells of each value."""
    for n in range(0, WIDTH, 4):
        a, b = load(cells, (block, n, 0)), load(cells, (block, n + 1, 0))
        dealt = interleave(a, b, load(cells, (block, n + 2, 0)), load(cells, (block, n + 3, 0)))
        for quad in range(4):
            store(cells, (block, n + quad, 0), dealt[quad])


@formula
def _fields(cells: np.ndarray, block: int, quad: int) -> Four:
    """Second half: the four fields that lay in the given quad of each cell."""
    a, b = load(cells, (block, quad, 0)), load(cells, (block, quad + 4, 0))
    return interleave_quads(a, b, load(cells, (block, quad + 8, 0)), load(cells, (block, quad + 12, 0)))


@kernel
def _linear(packed: np.ndarray, rows: np.ndarray, levels: np.ndarray, offsets: np.ndarray, result: np.ndarray) -> None:
    nlat, nlon = offsets.shape[2:]
    row, plane = _strides(offsets)
    points = np.empty((len(blocks(nlon)), 4, WIDTH), np.float32)
    cells = np.empty((len(points), WIDTH, WIDTH), np.float32)
    for k in range(SURFACE + 1):
        for j in range(nlat):
            for block in blocks(nlon):
                corner, x, y, z = _stencil(rows, levels, offsets, k, j, block_start(block, nlon))
                point = (corner, x, _fraction(y), _fraction(z))
                for n in range(4):
                    store(points, (block, n, 0), point[n])
            for block in blocks(nlon):
                for lane in range(WIDTH):
                    at = 4 * np.int64(points[block, 0, lane]) + row + plane
                    north, down = points[block, 2, lane], points[block, 3, lane]
                    upper, lower = load(packed, (at,)), load(packed, (at + plane,))
                    upper += north * (load(packed, (at + row,)) - upper)
                    lower += north * (load(packed, (at + plane + row,)) - lower)
                    store(cells, (block, lane, 0), upper + down * (lower - upper))
            for block in blocks(nlon):
                _deal_cells(cells, block)
                west, east, x = _fields(cells, block, 1), _fields(cells, block, 2), load(points, (block, 1, 0))
                for n in range(3):
                    store(result, (n, k, j, block_start(block, nlon)), west[n] + x * (east[n] - west[n]))


@formula
def _along_meridian(packed: np.ndarray, at: int, row: int, weights: Four) -> Lanes:
    a, b = load(packed, (at,)), load(packed, (at + row,))
    return _bounded(weights, a, b, load(packed, (at + 2 * row,)), load(packed, (at + 3 * row,)))


@formula
def _one_lane(points: np.ndarray, block: int, n: int, lane: int) -> Four:
    return points[block, n, lane], points[block, n + 1, lane], points[block, n + 2, lane], points[block, n + 3, lane]


@kernel
def _cubic(packed: np.ndarray, rows: np.ndarray, levels: np.ndarray, offsets: np.ndarray, result: np.ndarray) -> None:
    nlat, nlon = offsets.shape[2:]
    row, plane = _strides(offsets)
    points = np.empty((len(blocks(nlon)), 13, WIDTH), np.float32)  # zonal and meridional weights, heights, corner
    cells = np.empty((len(points), WIDTH, WIDTH), np.float32)
    for k in range(SURFACE + 1):
        for j in range(nlat):
            for block in blocks(nlon):
                corner, x, y, z = _stencil(rows, levels, offsets, k, j, block_start(block, nlon))
                zonal, meridional = _lagrange((x + 1, x, x - 1, x - 2)), _lagrange(y)
                for n in range(4):
                    store(points, (block, n, 0), zonal[n])
                    store(points, (block, 4 + n, 0), meridional[n])
                    store(points, (block, 8 + n, 0), z[n])
                store(points, (block, 12, 0), corner)
            for block in blocks(nlon):
                for lane in range(WIDTH):
                    at, weights = 4 * np.int64(points[block, 12, lane]), _one_lane(points, block, 4, lane)
                    a, b, c, d = interleave_quads(
                        _along_meridian(packed, at, row, weights),
                        _along_meridian(packed, at + plane, row, weights),
                        _along_meridian(packed, at + 2 * plane, row, weights),
                        _along_meridian(packed, at + 3 * plane, row, weights),
                    )
                    store(cells, (block, lane, 0), _bounded(_one_lane(points, block, 0, lane), a, b, c, d))
            for block in blocks(nlon):
                _deal_cells(cells, block)
                top, upper = _fields(cells, block, 0), _fields(cells, block, 1)
                lower, bottom = _fields(cells, block, 2), _fields(cells, block, 3)
                z = (
                    load(points, (block, 8, 0)),
                    load(points, (block, 9, 0)),
                    load(points, (block, 10, 0)),
                    load(points, (block, 11, 0)),
                )
                i, vertical = block_start(block, nlon), _lagrange(z)
                for n in range(3):
                    store(result, (n, k, j, i), _weighted(vertical, top[n], upper[n], lower[n], bottom[n]))
                store(result, (3, k, j, i), maximum(_hermite(z, top[3], upper[3], lower[3], bottom[3]), 0.0))
