"""The packaged coefficients against RRTMG, on columns that they were not fitted to, and the fit itself."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cam_mods.layout import parse_layout, with_known
from cam_mods.radiation.coefficients import read_tables
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from tools.radiation_fit.columns import history_columns, random_columns
from tools.radiation_fit.commands import commands
from tools.radiation_fit.first_guess import longwave_guess, shortwave_guess
from tools.radiation_fit.scores import FLUX_NAMES, errors, olr_change, perturbations, rrtmg_results, scheme_results

pytest.importorskip("climt")


def assert_accurate(found):
    assert max(found["clear"], found["cloudy"]) < 0.4
    assert max(found[name] for name in FLUX_NAMES) < 4
    # Air relaxes in about ten days on the top three levels, and several times more slowly below them.
    assert found["bias on levels 1-3"] < 0.1
    assert found["bias below"] < 0.025


@pytest.mark.parametrize(("warming", "vary_gases"), [(-4, False), (0, False), (4, False), (8, False), (None, True)])
def test_random_columns(warming, vary_gases):
    assert_accurate(errors(random_columns(24, seed=11, warming=warming, vary_gases=vary_gases)))


@pytest.mark.parametrize("climate", ["control", "plus4k"])
def test_spcam3_columns(spcam3_data, climate):
    path = spcam3_data / "history" / f"{climate}.cam2.h1.0000-01-17-00000.nc"
    assert_accurate(errors(history_columns(path, 24, seed=11)))


@pytest.mark.parametrize("co2", [0.5, 1, 4])
@pytest.mark.parametrize("warming", [-8, 0, 12])
def test_the_known_clear_sky_is_within_a_tenth_of_a_kelvin_a_day_and_a_watt(warming, co2):
    columns = random_columns(8, seed=13, warming=warming)
    none, amounts = 0 * columns.humidity, columns.gas_amounts * np.array([co2, 1, 1, 1, 1])[:, None]
    columns = replace(columns, cloud_liquid=none, cloud_ice=none, gas_amounts=amounts)
    given = {"T": columns.temperature, "Q": columns.humidity, "PS": columns.interface_pressure[-1]}
    given |= {"O3VMR": columns.ozone, "TS": columns.surface_temperature, "CO2VMR": amounts[0]}
    given |= {"SOLIN": columns.insolation, "COSZRS": columns.cos_zenith}
    known = with_known(parse_layout("T", "DT", CAM_LEVELS, parts="clear_sky"), given)
    heating, fluxes = rrtmg_results(columns)
    assert np.sqrt(np.mean((86400 * known["DT_KNOWN"] - heating.sum(0)) ** 2)) < 0.1
    for name, flux in zip(FLUX_NAMES, fluxes, strict=True):
        assert np.sqrt(np.mean((known[f"{name}_KNOWN"] - flux) ** 2)) < 1


def test_response_to_warming_and_carbon_dioxide():
    columns = random_columns(12, seed=12, warming=0)
    changes = dict(perturbations(columns))
    for name in ("+4 K", "CO2 x 0.5", "CO2 x 2", "CO2 x 4"):
        ours, theirs = olr_change(columns, changes[name])
        assert abs(theirs) > 2
        assert ours == pytest.approx(theirs, rel=0.1), name


def test_the_stratosphere_settles_where_rrtmg_holds_it():
    """With the dynamical heating that balances RRTMG, the top eight levels should not move."""
    start = random_columns(4, seed=13, warming=0)
    start = replace(start, insolation=start.insolation / 2)
    balance = rrtmg_results(start)[0].sum(0)
    columns = replace(start, temperature=start.temperature.copy())
    for _ in range(150):
        columns.temperature[:8] += 2 * (scheme_results(columns)[0].sum(0) - balance)[:8]  # two days
    shift = (columns.temperature - start.temperature)[:8]
    assert np.abs(shift.mean(1)).max() < 0.5
    assert np.sqrt(np.mean(shift**2)) < 1.5


def test_rrtmg_reads_a_low_cloud_alike_under_a_trace_of_ice():
    clear = random_columns(1, seed=14)
    liquid, ice = np.zeros((2, *clear.temperature.shape))
    liquid[25], ice[14] = 5e-5, 1e-12
    alone, covered = (rrtmg_results(replace(clear, cloud_liquid=liquid, cloud_ice=ice * on))[0] for on in (0, 1))
    np.testing.assert_allclose(covered, alone, atol=0.01)


def test_a_short_fit_improves_on_the_first_guess_and_overwrites_nothing(tmp_path):
    arguments = ["fit", str(tmp_path / "new.json"), "--blocks", "16", "--iterations", "8"]
    assert CliRunner().invoke(commands, arguments).exit_code == 0
    columns = random_columns(8, seed=15)
    before = errors(columns, (longwave_guess(), shortwave_guess()))
    after = errors(columns, read_tables(tmp_path / "new.json"))
    for name in ("longwave", "shortwave", *FLUX_NAMES):
        assert after[name] < before[name] / 2, name
    assert isinstance(CliRunner().invoke(commands, arguments).exception, Refusal)
