"""The history that a case asks for, and its size."""

import pytest

from case_scripts.case import Case
from case_scripts.cases import runner
from case_scripts.cases.disk import still_to_write
from case_scripts.settings import CaseSettings
from case_scripts.tapes import history_of
from hybridcam.errors import Refusal

HYBRID_MEANS = ["NNTBSP", "NNQBSP", "NNPSBSP", "PS", "U", "V", "PRECT", "LHFLX", "SHFLX", "NNQADD", "NNQLIM", "NNOOR"]
HYBRID_MEANS += ["NNBOUND:X"]


@pytest.fixture
def case_with(tmp_path):
    (tmp_path / "x").mkdir()

    def case_with(lines="", physics="nn", grid="64x128", days=365):
        (tmp_path / "user_nl_cam").write_text(lines)
        values = {"physics": physics, "grid": grid, "steps": round(48 * days), "networks": ["x"] * (physics == "nn")}
        return Case(tmp_path, CaseSettings(name="c", climate="control", **values))

    return case_with


def tapes(case):
    """Each tape's fields, nhtfrq and stride."""
    found = history_of(case.generated_namelist()["camexp"])
    return {
        tape: (list(getattr(found, f"fincl{tape + 1}")), found.nhtfrq[tape], found.hist_lon_stride[tape])
        for tape in range(6)
        if found.holds_fields(tape)
    }


def test_the_default_tapes_of_a_hybrid_run(case_with):
    assert tapes(case_with()) == {0: (HYBRID_MEANS, 0, 1), 4: (["PRECT"], -24, 1), 5: (["PRECT"], -3, 8)}
    assert [tape[2] for tape in tapes(case_with("hist_lon_stride = 8")).values()] == [8, 4, 32]
    assert tapes(case_with(days=58))[0][1] == -24
    assert tapes(case_with(days=0.0625)) == {0: ([name.removesuffix(":X") for name in HYBRID_MEANS], 1, 1)}


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        ("fincl1 = 'T', 'u:x'", [name for name in HYBRID_MEANS if name != "U"] + ["T", "u:x"]),
        ("fexcl1 = 'prect', 'V'", [name for name in HYBRID_MEANS if name not in ("PRECT", "V")]),
        ("empty_htapes = .true., fincl1 = 'T'", ["T"]),
    ],
)
def test_fincl1_adds_and_fexcl1_takes_away(case_with, lines, fields):
    assert tapes(case_with(lines))[0][0] == fields


def test_a_tape_that_the_user_names_is_the_users(case_with):
    found = tapes(case_with("fincl1 = '', fincl2 = 'T:I', fincl3 = 'Q', nhtfrq = 0, 6, fincl5 = '', fincl6 = 'U'"))
    assert found == {1: (["T:I"], 6, 1), 2: (["Q"], -24, 1), 5: (["U"], -24, 1)}
    assert 1 not in tapes(case_with("fincl2 = '', hist_lon_stride = 1, 8", "sp"))
    for lines, cause in ("nhtfrq = 0, 6", "h1, which is empty"), ("nhtfrq = 0", "h0 would never be written"):
        with pytest.raises(Refusal, match=cause):
            tapes(case_with(lines, days=30 if "never" in cause else 365))


@pytest.mark.parametrize(
    ("grid", "days", "lines", "gigabytes"),
    [
        ("64x128", 365, "", 13.6),
        ("64x128", 30, "", 9.0),
        ("16x32", 365, "", 6.8),
        ("64x128", 365, "hist_lon_stride = 1, 1", 109.1),
    ],
)
def test_a_long_training_tape_keeps_16_longitudes(case_with, grid, days, lines, gigabytes):
    assert still_to_write(case_with(lines, "sp", grid, days))["h1"] / 1e9 == pytest.approx(gigabytes, abs=0.1)


def test_the_size_shown_is_the_size_written(tmp_path, make_case):
    case = Case.open(
        make_case(tmp_path / "case", "--set", "fincl2=TAUX,OMEGA,NNLHFBSP", "--set", "nhtfrq(2)=6", steps=48)
    )
    expected = still_to_write(case)
    runner.run(case)
    written = {f"h{tape}": sum(path.stat().st_size for path in case.history(tape)) for tape in (0, 1, 4, 5)}
    assert expected.pop("restart") == pytest.approx(case.host.checkpoint.stat().st_size, rel=0.2)
    assert expected == pytest.approx(written, abs=8000)  # the headers
