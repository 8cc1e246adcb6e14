"""The terms of the primitive equations that are known at the start of a step.

    dv/dt = -f k x v - grad(Phi) - R Tv grad(ln p)        Phi(k) = Phi_s + sum over layers below of R Tv dp / p
    dT/dt = R Tv omega / (cp p)                           omega(k) = v . grad(p) - sum over layers above of div(v dp)
    d(ln ps)/dt = -sum of div(v) dp / ps                  following the column's mean wind, the sum of v dB

A layer counts half in its own sums. These are CAM's vertical differences, which conserve energy. Each tendency F is
split into the linear part L of implicit.py and the rest, N. A step from the departure D to the arrival A is

    (X - implicit L)(t + dt) at A = (X + explicit F + implicit (N - N(t - dt))) at D + implicit N at A,

where the durations `implicit` and `explicit` add up to dt.
"""

import numpy as np

from aquaplanet.dynamics.implicit import COMPRESSION, REFERENCE_MIDPOINTS, REFERENCE_TEMPERATURE, REFERENCE_THICKNESS
from aquaplanet.dynamics.slots import SLOTS, SURFACE, aligned_zeros, block_start, blocks, load, store
from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.dynamics.transforms import Transform
from aquaplanet.grid import HYAI, HYAM, HYBI, HYBM, LEVELS, Grid
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.simd.lanes import Lanes
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from hybridcam.constants import EARTH_ROTATION, GAS_CONSTANT_DRY, HEAT_CAPACITY_DRY, REFERENCE_PRESSURE

BASE_TEMPERATURE = 256.0  # K; transforms and sums act on departures from it, which float32 holds more precisely

# The terms that one step hands to the next: the wind (u, v, d eta/dt), N for (u, v, T), and a potential whose gradient
# is the rest of N for the wind. The surface slots hold the mean wind, and N for ln ps.
U, V, ETA_RATE, NONLINEAR_U, NONLINEAR_V, NONLINEAR_T, POTENTIAL = range(7)
WIND, NONLINEAR = slice(U, NONLINEAR_U), slice(NONLINEAR_U, POTENTIAL)
TERMS = 7

_THERMAL = 2  # after U and V in the departing fields: T, with ln ps in the surface slot
_PRESSURE, _LOG_PRESSURE, _GEOPOTENTIAL, _OUTFLOW = range(4)  # at the surface; the last is the column's mass divergence
# Derived fields: -L for T, and the gradient of the departing potential, with that of ln ps in the surface slot.
_DIVERGENCE, _LINEAR, _EASTWARD, _NORTHWARD = range(4)
_WHOLE, _REST = range(2)  # sums of the geopotential, and of its nonlinear part

THICKNESS_A = (np.diff(HYAI) * REFERENCE_PRESSURE).astype(np.float32)
THICKNESS_B = np.diff(HYBI).astype(np.float32)
_MIDPOINT_A = (HYAM * REFERENCE_PRESSURE).astype(np.float32)
_MIDPOINT_B = HYBM.astype(np.float32)
_ETA_THICKNESS = np.diff(HYAI + HYBI).astype(np.float32)
_REFERENCE_DEPTH = (REFERENCE_THICKNESS / REFERENCE_MIDPOINTS).astype(np.float32)
_COMPRESSION = COMPRESSION.astype(np.float32)


class ExplicitTerms:
    def __init__(
        self, grid: Grid, transform: Transform, explicit: float, implicit: float, surface_geopotential: np.ndarray
    ) -> None:
        self._transform = transform
        self._durations = explicit, implicit
        self._surface_geopotential = surface_geopotential
        self._coriolis = (2 * EARTH_ROTATION * grid.sin_latitudes).astype(np.float32)
        self._spectra = transform.spectrum(), transform.spectrum()
        self._derived = aligned_zeros(4, SLOTS, grid.nlat, grid.nlon)
        self.omega = aligned_zeros(*grid.shape)  # Pa/s
        self.extrapolated_wind = aligned_zeros(3, SLOTS, grid.nlat, grid.nlon)
        self.departing = aligned_zeros(3, SLOTS, grid.nlat, grid.nlon)  # the bracket at D, for u, v and (T, ln ps)

    def evaluate(self, atmosphere: Atmosphere, previous: np.ndarray, now: np.ndarray) -> None:
        """Fill `now` and this object's arrays. On a first step `previous` is `now` itself."""
        explicit, implicit = self._durations
        temperature, humidity, pressure = atmosphere.temperature, atmosphere.humidity, atmosphere.surface_pressure
        divergence, linear, eastward, northward = self._derived
        first, second = self._spectra

        now[U, :LEVELS], now[V, :LEVELS] = atmosphere.u, atmosphere.v
        now[:ETA_RATE, SURFACE] = (THICKNESS_B @ now[:ETA_RATE, :LEVELS].reshape(2, LEVELS, -1)).reshape(
            2, *pressure.shape
        )
        self._transform.curl_and_divergence(now[U], now[V], first, second)
        self._transform.synthesise(second, divergence)

        log_pressure = np.log1p((pressure - REFERENCE_PRESSURE) / REFERENCE_PRESSURE)
        surface = np.stack([pressure, log_pressure, self._surface_geopotential, np.zeros_like(pressure)])
        _hydrostatics(temperature, humidity, surface, explicit, implicit, previous, now, linear)
        linear[SURFACE] = log_pressure
        self._transform.analyse(linear, first)
        self._transform.gradient(first, eastward, northward)

        columns = divergence.reshape(SLOTS, -1)
        np.matmul(_COMPRESSION, columns, out=linear.reshape(SLOTS, -1))
        sum_a, sum_b = (np.stack([THICKNESS_A, THICKNESS_B]) @ columns[:LEVELS]).reshape(2, *pressure.shape)
        expansion = sum_a / pressure + sum_b
        advection = now[U, SURFACE] * eastward[SURFACE] + now[V, SURFACE] * northward[SURFACE]
        surface[_OUTFLOW] = pressure * (expansion + advection)
        _tendencies(
            (temperature, humidity, surface, self._derived, self._coriolis),
            (explicit, implicit),
            (previous, now),
            (self.departing, self.extrapolated_wind, self.omega),
        )
        now[NONLINEAR_T, SURFACE] = linear[SURFACE] - expansion
        trend = now[NONLINEAR_T, SURFACE] - previous[NONLINEAR_T, SURFACE]
        self.departing[_THERMAL, SURFACE] = log_pressure - explicit * expansion + implicit * trend
        self.departing[:_THERMAL, SURFACE] = 0
        self.extrapolated_wind[:, SURFACE] = 2 * now[WIND, SURFACE] - previous[WIND, SURFACE]


@formula
def layer_thickness(k: int, surface_pressure: Lanes) -> Lanes:
    return THICKNESS_A[k] + THICKNESS_B[k] * surface_pressure


@kernel
def _hydrostatics(
    temperature: np.ndarray,
    humidity: np.ndarray,
    surface: np.ndarray,
    explicit: float,
    implicit: float,
    previous: np.ndarray,
    now: np.ndarray,
    departing: np.ndarray,
) -> None:
    """Sum the geopotential and its nonlinear part upward, each less a constant for every level.

    `departing` gets the potential whose gradient the wind loses at the departure.
    """
    nlat, nlon = temperature.shape[1:]
    sums = np.empty((2, 2, nlat, nlon), np.float32)  # at the interfaces above and below, in turn
    for j in range(nlat):
        for i in range(nlon):
            sums[LEVELS % 2, _WHOLE, j, i] = surface[_GEOPOTENTIAL, j, i]
            sums[LEVELS % 2, _REST, j, i] = (
                surface[_GEOPOTENTIAL, j, i] - GAS_CONSTANT_DRY * REFERENCE_TEMPERATURE * surface[_LOG_PRESSURE, j, i]
            )
    for k in range(LEVELS - 1, -1, -1):
        above, below = k % 2, (k + 1) % 2
        for j in range(nlat):
            for block in blocks(nlon):
                i = block_start(block, nlon)
                ps, t = load(surface, (_PRESSURE, j, i)), load(temperature, (k, j, i))
                depth = layer_thickness(k, ps) / (_MIDPOINT_A[k] + _MIDPOINT_B[k] * ps)
                excess = t * (depth - _REFERENCE_DEPTH[k] + VIRTUAL_FACTOR * load(humidity, (k, j, i)) * depth)
                half_rest = (GAS_CONSTANT_DRY / 2) * excess
                half = half_rest + (GAS_CONSTANT_DRY / 2) * (t - BASE_TEMPERATURE) * _REFERENCE_DEPTH[k]
                whole, rest = load(sums, (below, _WHOLE, j, i)) + half, load(sums, (below, _REST, j, i)) + half_rest
                store(sums, (above, _WHOLE, j, i), whole + half)
                store(sums, (above, _REST, j, i), rest + half_rest)
                store(now, (POTENTIAL, k, j, i), rest)
                store(departing, (k, j, i), explicit * whole + implicit * (rest - load(previous, (POTENTIAL, k, j, i))))


@kernel
def _tendencies(
    given: tuple[np.ndarray, ...],
    durations: tuple[float, float],
    terms: tuple[np.ndarray, np.ndarray],
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Sum the mass divergence downward and form the tendencies."""
    temperature, humidity, surface, derived, coriolis = given
    explicit, implicit = durations
    previous, now = terms
    departing, extrapolated, omega = results
    nlat, nlon = temperature.shape[1:]
    sums = np.zeros((2, nlat, nlon), np.float32)  # at the interfaces above and below, in turn
    for k in range(LEVELS):
        for j in range(nlat):
            for block in blocks(nlon):
                i = block_start(block, nlon)
                ps, t = load(surface, (_PRESSURE, j, i)), load(temperature, (k, j, i))
                u, v = load(now, (U, k, j, i)), load(now, (V, k, j, i))
                ps_east, ps_north = (
                    ps * load(derived, (_EASTWARD, SURFACE, j, i)),
                    ps * load(derived, (_NORTHWARD, SURFACE, j, i)),
                )
                thickness, ps_advection = layer_thickness(k, ps), u * ps_east + v * ps_north
                half = 0.5 * (load(derived, (_DIVERGENCE, k, j, i)) * thickness + THICKNESS_B[k] * ps_advection)
                outflow = load(sums, (k % 2, j, i)) + half
                store(sums, ((k + 1) % 2, j, i), outflow + half)
                sinking = _MIDPOINT_B[k] * ps_advection - outflow
                store(omega, (k, j, i), sinking)
                eta_rate = (_MIDPOINT_B[k] * load(surface, (_OUTFLOW, j, i)) - outflow) * _ETA_THICKNESS[k] / thickness
                store(now, (ETA_RATE, k, j, i), eta_rate)

                virtual = t * (1 + VIRTUAL_FACTOR * load(humidity, (k, j, i)))
                volume = GAS_CONSTANT_DRY * virtual / (_MIDPOINT_A[k] + _MIDPOINT_B[k] * ps)
                east, north = -volume * _MIDPOINT_B[k] * ps_east, -volume * _MIDPOINT_B[k] * ps_north
                warming = volume * sinking * (1 / HEAT_CAPACITY_DRY)
                wind = (u, v, eta_rate)
                nonlinear = (east, north, warming + load(derived, (_LINEAR, k, j, i)))
                advanced = (
                    u + (explicit * (east + coriolis[j] * v) - load(derived, (_EASTWARD, k, j, i))),
                    v + (explicit * (north - coriolis[j] * u) - load(derived, (_NORTHWARD, k, j, i))),
                    (t - BASE_TEMPERATURE) + explicit * warming,
                )
                for n in range(3):
                    store(extrapolated, (n, k, j, i), 2 * wind[n] - load(previous, (n, k, j, i)))
                    store(now, (NONLINEAR_U + n, k, j, i), nonlinear[n])
                    trend = nonlinear[n] - load(previous, (NONLINEAR_U + n, k, j, i))
                    store(departing, (n, k, j, i), advanced[n] + implicit * trend)
