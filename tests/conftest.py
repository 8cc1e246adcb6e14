import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def spcam3_data():
    """The folder of real SPCAM3 files; tests that need it skip without it."""
    folder = os.environ.get("HYBRIDCAM_TEST_DATA")
    if not folder:
        pytest.skip("HYBRIDCAM_TEST_DATA is not set")
    return Path(folder).resolve()
