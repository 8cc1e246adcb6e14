import ctypes

import pytest

from cam_mods import library
from tests.cam_mods.samples import CHECKED_FLAGS, WARNING_FLAGS


@pytest.fixture(scope="session")
def checked_library(tmp_path_factory):
    """The core with run-time checks. Any compiler warning is an error."""
    target = tmp_path_factory.mktemp("checked") / "libchecked.so"
    library.compile_fortran(library.LIBRARY_SOURCES, target, [*CHECKED_FLAGS, *WARNING_FLAGS, "-shared", "-fPIC"])
    return ctypes.CDLL(str(target))


@pytest.fixture(scope="module", params=["optimised", "checked"])
def both_builds(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "checked":
            checked = request.getfixturevalue("checked_library")
            patch.setattr(library, "_library", lambda: checked)
        yield
