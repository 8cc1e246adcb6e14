"""The cloud model's vertical grid and anelastic reference state, which follow the host column."""

from typing import NamedTuple

import numpy as np

from aquaplanet.cloud_model.state import HOST_HUMIDITY, HOST_TEMPERATURE, INTERFACE_PRESSURE, LEVELS
from aquaplanet.simd.kernels import kernel, subkernel
from aquaplanet.simd.lanes import LaneArray, as_lanes, exp, lane_zeros, log, where
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from hybridcam.constants import GAS_CONSTANT_DRY, GRAVITY, HEAT_CAPACITY_DRY

SPONGE_SHARE = 0.3  # of the domain's depth
SPONGE_TIME_TOP = 120.0  # s
SPONGE_TIME_BASE = 1800.0


class Column(NamedTuple):
    """Face k is the top of layer k. Face values are zero at the lid and the surface."""

    mass: LaneArray  # kg/m2
    thickness: LaneArray  # m
    sponge: LaneArray  # damping rate (1/s)
    face_density: LaneArray  # kg/m3
    face_volume: LaneArray  # its inverse
    face_inverse_spacing: LaneArray  # between layer centres (1/m)
    face_energy_step: LaneArray  # host's dry static energy over cp below the face, less that above (K)
    cells: tuple[bool, ...]  # one for each x: a tuple's length is known to the compiler, which then unrolls the loops


@subkernel
def hydrostatic_column(host: LaneArray, cells: tuple[bool, ...]) -> Column:
    mass, thickness, sponge, density, volume, inverse_spacing, energy_step = as_lanes(lane_zeros((7, LEVELS + 1)))
    column = Column(mass, thickness, sponge, density, volume, inverse_spacing, energy_step, cells)
    depth = as_lanes(lane_zeros((LEVELS,)))  # of a layer's centre below the top layer's
    for k in range(LEVELS):
        top, bottom = host[INTERFACE_PRESSURE, k], host[INTERFACE_PRESSURE, k + 1]
        virtual_temperature = host[HOST_TEMPERATURE, k] * (1 + VIRTUAL_FACTOR * host[HOST_HUMIDITY, k])
        column.mass[k] = (bottom - top) / GRAVITY
        column.thickness[k] = GAS_CONSTANT_DRY / GRAVITY * virtual_temperature * log(bottom / top)
    for k in range(1, LEVELS):
        spacing = 0.5 * (column.thickness[k - 1] + column.thickness[k])
        depth[k] = depth[k - 1] + spacing
        column.face_inverse_spacing[k] = 1 / spacing
        column.face_density[k] = 0.5 * (column.mass[k - 1] + column.mass[k]) / spacing
        column.face_volume[k] = 1 / column.face_density[k]
        lapse = host[HOST_TEMPERATURE, k] - host[HOST_TEMPERATURE, k - 1]
        column.face_energy_step[k] = lapse - GRAVITY / HEAT_CAPACITY_DRY * spacing
    for k in range(LEVELS):
        position = depth[k] / (SPONGE_SHARE * depth[LEVELS - 1])
        rate = exp(position * log(SPONGE_TIME_TOP / SPONGE_TIME_BASE)) / SPONGE_TIME_TOP
        column.sponge[k] = where(position < 1.1, rate, 0.0)  # the margin takes in the layer that holds the base
    return column


@kernel
def face_volumes(host_array: np.ndarray) -> np.ndarray:
    """The specific volume (m3/kg) on each face, which turns a mass flux into a speed."""
    volumes = lane_zeros((LEVELS + 1,))
    column, lanes = hydrostatic_column(as_lanes(host_array), (True,)), as_lanes(volumes)
    for k in range(LEVELS + 1):
        lanes[k] = column.face_volume[k]
    return volumes
