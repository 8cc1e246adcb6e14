import pytest

from tools.made_up_climate import REFERENCE, MadeUpClimate


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """References of two climates, and a hybrid in both whose rain does not respond and whose stratosphere is wet."""
    folder = tmp_path_factory.mktemp("climates")
    MadeUpClimate(seed=1).write(folder / "cold_truth", REFERENCE)
    MadeUpClimate(seed=2, warming=4, rain=3.6).write(folder / "warm_truth", REFERENCE)
    MadeUpClimate(seed=3).write(folder / "cold")
    MadeUpClimate(seed=4, warming=4, rain=3.45, water_aloft=3e-4, negative_beyond=55).write(folder / "warm")
    return folder
