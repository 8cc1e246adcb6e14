"""Which new cases get the cloud models' longer step."""

import pytest

from case_scripts.case import Case
from case_scripts.settings import CaseSettings


@pytest.mark.parametrize(
    ("lines", "step"),
    [
        ("", 30),
        ("crm_accel_factor = 1.0\ncrm_nx = 16", 30),
        ("crm_dt = 10", 10),
        ("crm_accel_factor = 0", None),  # the host's own 20 s, as in SPCAM3
        ("crm_dx = 1000", None),
    ],
)
def test_only_the_validated_settings_get_it(tmp_path, lines, step):
    (tmp_path / "user_nl_cam").write_text(lines)
    case = Case(tmp_path, CaseSettings(name="c", climate="control", physics="sp", grid="8x16", steps=48))
    assert case.generated_namelist()["camexp"].get("crm_dt") == step
