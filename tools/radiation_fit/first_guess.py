"""Where the fit starts: a ladder of absorption strengths for each gas, with rough shares of the spectrum."""

import numpy as np

from cam_mods.radiation.coefficients import PRESSURE_KNOTS, table_from

NONE = 1e-9  # m2/kg


def _lines(strength: float, exponent: float) -> list[float]:
    """Knot values for absorption of `strength` at 500 hPa that grows as pressure to the power `exponent`."""
    return [np.log(strength * (PRESSURE_KNOTS[0] / 5e4) ** exponent), *(exponent * np.diff(np.log(PRESSURE_KNOTS)))]


def _gases(dry: float, vapour: float, ozone: float, continuum: float, trace: float) -> dict:
    return {
        "dry": _lines(dry, 0.7 if dry < 0.02 else 0.3),
        "vapour": _lines(vapour, 0.8 if vapour < 50 else 0.4),
        "ozone": [np.log(ozone), 0],
        "co2_exponent": [0.9, 0, 0],
        "continuum": continuum,
        "trace": [trace, trace, trace / 5, trace / 3],
    }


def longwave_guess() -> np.ndarray:
    # share at 250 K, its growth with warmth, then absorption by air, vapour, ozone and the continuum
    ladder = [
        (0.120, 0.50, 5e-7, 5e-4, 0.5, 0.008),  # the window
        (0.110, 0.35, 2e-6, 3e-3, 0.5, 0.015),
        (0.020, 0.55, 2e-6, 1e-3, 60.0, 0.008),  # ozone
        (0.015, 0.55, 2e-6, 1e-3, 500.0, 0.008),
        (0.120, 0.10, 5e-6, 0.03, 0.5, 0.04),  # water vapour
        (0.100, -0.1, 5e-6, 0.25, 0.5, 0.1),
        (0.100, -0.2, 5e-6, 1.5, 0.5, 0.15),
        (0.100, -0.4, 5e-6, 12.0, 0.5, 0.2),
        (0.050, -0.5, 5e-6, 70.0, 0.5, 0.2),
        (0.022, -0.5, 5e-6, 500.0, 0.5, 0.2),
        (0.005, -0.5, 5e-6, 8000.0, 0.5, 0.2),
        (0.070, 0.05, 1e-4, 0.02, 3.0, 0.03),  # carbon dioxide
        (0.080, 0.00, 1.5e-3, 0.04, 3.0, 0.04),
        (0.060, 0.00, 0.012, 0.04, 3.0, 0.04),
        (0.023, 0.00, 0.1, 0.04, 3.0, 0.04),
        (0.005, 0.00, 1.5, 0.04, 3.0, 0.04),
    ]
    return table_from(
        [
            _gases(dry, vapour, ozone, continuum, 1e-6)
            | {"planck": np.sqrt(share) * np.array([1, growth, 0]), "cloud_absorption": [90, 75, 110]}
            for share, growth, dry, vapour, ozone, continuum in ladder
        ]
    )


def shortwave_guess() -> np.ndarray:
    # share, Rayleigh scattering, then absorption by air, vapour, ozone and droplets
    ladder = [
        (0.006, 2e-4, NONE, 1e-5, 3e4, 1e-3),  # ultraviolet
        (0.012, 1.2e-4, NONE, 1e-5, 1500.0, 1e-3),
        (0.460, 1.5e-5, 1e-7, 1e-4, 4.0, 1e-3),  # visible
        (0.230, 2e-6, 3e-7, 6e-4, 0.3, 0.01),  # near infrared, where droplets absorb little
        (0.070, 1e-6, 2e-6, 0.01, 0.1, 0.04),
        (0.040, 5e-7, 2e-6, 0.08, 0.1, 0.1),
        (0.070, 2e-7, 2e-6, 1e-3, 0.1, 1.0),  # and where they absorb more
        (0.040, 1e-7, 1e-5, 4e-3, 0.1, 4.0),
        (0.030, 2e-7, 2e-6, 0.6, 0.1, 1.0),
        (0.020, 1e-7, 2e-6, 6.0, 0.1, 8.0),
        (0.006, 1e-7, 2e-6, 150.0, 0.1, 30.0),
        (0.016, 5e-7, 4e-4, 0.01, 0.1, 2.0),  # carbon dioxide and oxygen
    ]
    return table_from(
        [
            _gases(dry, vapour, ozone, 1e-3 * vapour**0.5, NONE)
            | {
                "sunlight": share,
                "rayleigh": rayleigh,
                "cloud_absorption": np.minimum(droplets * np.array([1, 2, 10]), 90),
                "cloud_scattering": [42, 70, 65],
                "cloud_asymmetry": [0.46, 0.44, 0.46],
            }
            for share, rayleigh, dry, vapour, ozone, droplets in ladder
        ]
    )
