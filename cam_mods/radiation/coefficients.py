"""The fitted numbers of each spectral point, and the file that holds them.

A spectral point stands for all wavelengths, wherever they lie, at which the air and clouds behave alike: the
full-spectrum correlated-k method (Hogan 2010). Tables have one record per point.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from hybridcam.files import published
from hybridcam.formats import Format

FORMAT = Format("coefficient")
PACKAGED_FILE = Path(__file__).with_name("coefficients.json")
# As in hybrid_optics.F90: pressures in Pa, and the range of `warmth`, which is T/100 K - 2.5.
PRESSURE_KNOTS = (1e2, 6e2, 2.5e3, 8.8e3, 1.03e4, 2.2e4, 5e4, 1e5)
WARMTH_RANGE = (-1.0, 0.8)

# Absorption and scattering coefficients are in m2 per kg of what is named. See hybrid_optics.F90 for the formulae.
POINT = np.dtype(
    [
        ("dry", "f4", len(PRESSURE_KNOTS)),  # ln(absorption by air at SPCAM3's CO2) at the first knot, then its steps
        ("vapour", "f4", len(PRESSURE_KNOTS)),  # the same for water vapour
        ("ozone", "f4", 2),  # ln(absorption by ozone), and its slope in `height`
        ("co2_exponent", "f4", 3),  # the power of CO2 that `dry` follows, and its slopes in `height` and ln(CO2)
        ("dry_warming", "f4", 2),  # half the slope of ln(absorption) in `warmth`, and its slope in `height`
        ("vapour_warming", "f4", 2),
        ("continuum", "f4"),  # by vapour, at 296 K and a vapour pressure of 1000 Pa
        ("trace", "f4", 4),  # by air, through CH4, N2O, CFC-11 and CFC-12
        ("cloud_absorption", "f4", 3),  # droplets, small crystals, large crystals
        ("planck", "f4", 3),  # longwave: the root of the point's share of emission, a quadratic in `warmth`
        ("diffusivity", "f4"),  # longwave: relative change of the slant path from a dry to a moist column
        ("sunlight", "f4"),  # shortwave: the point's share of the insolation
        ("rayleigh", "f4"),  # shortwave: scattering by air
        ("cloud_scattering", "f4", 3),  # shortwave, delta-scaled
        ("cloud_asymmetry", "f4", 3),  # shortwave, delta-scaled
    ]
)


def emission_shares(table: np.ndarray, count: int) -> np.ndarray:
    """Each longwave point's share of black-body emission, (point, temperature), across the range of temperature."""
    return np.asarray(np.polynomial.polynomial.polyval(np.linspace(*WARMTH_RANGE, count), table["planck"].T) ** 2)


def shortest(values: np.ndarray) -> np.ndarray:
    """The numbers of fewest digits that give the same float32 values back."""
    return np.asarray(values, np.float32).astype(str).astype(float)


@cache
def read_tables(path: Path = PACKAGED_FILE) -> tuple[np.ndarray, np.ndarray]:
    """The longwave and shortwave tables."""
    stored = FORMAT.read(path)
    return table_from(stored["longwave"]), table_from(stored["shortwave"])


def table_from(points: list[dict]) -> np.ndarray:
    """A table from one dictionary per point; fields left out are zero."""
    table = np.zeros(len(points), POINT)
    for index, point in enumerate(points):
        for name, value in point.items():
            table[name][index] = value
    return table


def write_tables(path: Path, longwave: np.ndarray, shortwave: np.ndarray) -> None:
    """Write JSON with one line per point."""

    def line(point: np.void) -> str:
        values = {name: shortest(point[name]) for name in POINT.names or ()}
        return json.dumps({name: value.tolist() for name, value in values.items() if value.any()})

    first, second = (",\n".join(map(line, table)) for table in (longwave, shortwave))
    with published(path) as scratch:
        scratch.write_text(f'{{"format": {FORMAT.version},\n"longwave": [\n{first}],\n"shortwave": [\n{second}]}}\n')
