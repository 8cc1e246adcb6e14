"""Equatorial waves in daily rain (day, lat, lon), on latitudes that mirror each other about the equator."""

from dataclasses import dataclass

import numpy as np

from hybridcam.constants import EARTH_RADIUS, EARTH_ROTATION, GRAVITY, SECONDS_PER_DAY

LATITUDE = 15
LONGITUDES = 32  # of a thinned tape, which then still holds the wavenumbers that are shown
WINDOW, OVERLAP = 96, 65  # days, after Wheeler and Kiladis (1999)
DEPTHS = (12, 25, 50)  # m
KELVIN_SPEEDS, KELVIN_PERIODS = (5, 50), (2.5, 20)  # m/s; days
_LARGEST_WAVENUMBER = 15
_TURN = 2 * np.pi * EARTH_RADIUS / SECONDS_PER_DAY  # m/s of wavenumber one at one cycle a day


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Variance in each cell (frequency, wavenumber). Positive wavenumbers move east."""

    frequency: np.ndarray  # cycles a day
    wavenumber: np.ndarray
    symmetric: np.ndarray
    antisymmetric: np.ndarray
    windows: int

    @property
    def background(self) -> np.ndarray:
        """The mean of the two parts, smoothed until no wave is left in it."""
        return _smoothed(_smoothed((self.symmetric + self.antisymmetric) / 2, 0, 10), 1, 20)

    def over_background(self, part: np.ndarray) -> np.ndarray:
        return np.asarray(_smoothed(part, 0, 2) / np.maximum(self.background, np.finfo(float).tiny))


def _smoothed(values: np.ndarray, axis: int, passes: int) -> np.ndarray:
    """By a 1-2-1 filter that keeps the sum."""
    values = np.moveaxis(values, axis, 0)
    for _ in range(passes):
        padded = np.concatenate([values[:1], values, values[-1:]])
        values = (padded[:-2] + 2 * values + padded[2:]) / 4
    return np.moveaxis(values, 0, axis)


def _part(rain: np.ndarray, sign: int) -> np.ndarray:
    """The symmetric (1) or antisymmetric (-1) part's zonal waves, without their mean and trend in time."""
    waves = np.fft.rfft((rain + sign * rain[:, ::-1]) / 2, norm="forward")
    waves = waves[..., : min(_LARGEST_WAVENUMBER, (rain.shape[2] - 1) // 2) + 1].astype(complex)
    time = np.arange(len(rain)) - (len(rain) - 1) / 2
    return np.asarray(
        waves - waves.mean(axis=0) - np.multiply.outer(time, np.tensordot(time / (time @ time), waves, 1))
    )


def wheeler_kiladis(rain: np.ndarray) -> Spectrum:
    """From at least WINDOW days. The last window ends with the record."""
    ramp = np.sin(np.pi / 2 * (np.arange(WINDOW // 10) + 0.5) / (WINDOW // 10)) ** 2
    taper = np.concatenate([ramp, np.ones(WINDOW - 2 * ramp.size), ramp[::-1]])[:, None, None]
    starts = range(len(rain) - WINDOW, -1, OVERLAP - WINDOW)
    f, parts = np.arange(1, WINDOW // 2), []
    for sign in 1, -1:
        windows = (np.fft.fft(taper * _part(rain[i : i + WINDOW], sign), axis=0, norm="forward") for i in starts)
        power = 2 * np.mean([(np.abs(window) ** 2).mean(axis=1) for window in windows], axis=0) / (taper**2).mean()
        # exp(i (k x - omega t)) moves east, so those waves lie at the transform's negative frequencies.
        parts.append(np.hstack([power[f, :0:-1], power[-f]]))
    largest = parts[0].shape[1] // 2
    return Spectrum(f / WINDOW, np.arange(-largest, largest + 1), parts[0], parts[1], len(starts))


def kelvin_band(rain: np.ndarray) -> np.ndarray:
    """For each day: the symmetric variance in the Kelvin band, its excess over the westward mirror image of that band,
    and this excess weighted by phase speed. By Parseval's theorem, their time means are the sums over the spectrum.
    """
    spectrum = np.fft.fft(_part(rain, 1)[..., 1:], axis=0)
    frequency = -np.fft.fftfreq(len(rain))[:, None, None]
    speed = _TURN * np.abs(frequency) / np.arange(1, spectrum.shape[2] + 1)
    inside = (KELVIN_SPEEDS[0] <= speed) & (speed <= KELVIN_SPEEDS[1])
    inside &= (1 / KELVIN_PERIODS[1] <= np.abs(frequency)) & (np.abs(frequency) <= 1 / KELVIN_PERIODS[0])

    def variance(direction: int, weight: np.ndarray | float = 1) -> np.ndarray:
        filtered = np.fft.ifft(spectrum * inside * (direction * frequency > 0) * np.sqrt(weight), axis=0)
        return np.asarray(2 * (np.abs(filtered) ** 2).mean(axis=1).sum(axis=1))

    east = variance(1)
    return np.stack([east, east - variance(-1), variance(1, speed) - variance(-1, speed)], axis=1)


def dispersion(wavenumber: np.ndarray, depth: float, mode: int) -> np.ndarray:
    """Matsuno's frequencies (branch, wavenumber) in cycles a day. `mode` is -1 for the Kelvin wave.

    omega^2 / c^2 - k^2 - k beta / omega = (2 n + 1) beta / c. Only positive frequencies are waves.
    """
    c, beta, k = np.sqrt(GRAVITY * depth), 2 * EARTH_ROTATION / EARTH_RADIUS, wavenumber / EARTH_RADIUS
    if mode == -1:
        omega = np.array([c * k])
    elif mode == 0:
        omega = np.array([c * k / 2 + np.sqrt((c * k / 2) ** 2 + beta * c)])
    else:
        cubics = ([1, 0, -((c * x) ** 2) - (2 * mode + 1) * beta * c, -x * beta * c**2] for x in k)
        omega = np.array([np.sort(np.roots(cubic).real)[1:] for cubic in cubics]).T
    return np.asarray(np.where(omega > 0, omega, np.nan) * SECONDS_PER_DAY / (2 * np.pi))
