import f90nml
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from case_scripts.case import Case
from case_scripts.namelist import later_lines_win, merged, namelist_text, override_line, parse_overrides, read_overrides
from case_scripts.settings import CaseSettings
from hybridcam.errors import Refusal
from hybridcam.namelist import as_list, repeats

seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)
EXPECTED = {"camexp": {"co2vmr": 7.1e-4, "fincl2": ["T:I", "Q:I"], "empty_htapes": False}}


@pytest.mark.parametrize(
    "data",
    [
        b"co2vmr = 7.1e-4\nfincl2 = 'T:I', 'Q:I'\nempty_htapes = .false.\n",
        b'\xef\xbb\xbf! a note\r\n\r\nCO2VMR=7.1D-4, ! it\'s doubled\r\n\tFINCL2 = "T:I",\r\n "Q:I"\r\nempty_htapes=F',
        b"# a note\n&CAMEXP co2vmr=.00071 fincl2='T:I' 'Q:I' empty_htapes=.FALSE. /\n",
        b"fincl2(2) = 'Q:I'\nfincl2(1) = 'T:I'\nco2vmr = 1\nco2vmr = 7.1e-4\nempty_htapes = .false.",
        "co2vmr\xa0=\xa07.1e\N{MINUS SIGN}4\nfincl2 =\u2009'T:I', 'Q:I' ! 4°\n\xa0\nempty_htapes = F".encode(),
    ],
)
def test_overrides_are_read_however_they_are_typed(tmp_path, data):
    (tmp_path / "user_nl_cam").write_bytes(data)
    assert read_overrides(tmp_path / "user_nl_cam") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("co2vmr 7e-4", "line 1: expected key = value"),
        ("mfilt = 1\nco2vmr: 7e-4", "line 2: expected key = value"),
        ("bndtvo = /data/ozone.nc\nmfilt = 1", "put quotes around"),
        ("ctitle = 'open", "not closed"),
        ("&camexp mfilt = 1 /\nco2vmr = 1", "outside"),
        ("&camexp mfilt = 1", "closing /"),
        ("mfilt = 999999999*1", "at most 1000"),
        ("mfilt(999999999) = 1", "at most 1000"),
        ("mfilt = 1\nobliq = \N{EN DASH}4", "line 2: .*en dash"),
        ("ctitle = \N{LEFT SINGLE QUOTATION MARK}a", "left single quotation mark"),
        ("obliq = $4", "dollar sign"),
        ("&camexp obliq = 1e\nmfilt = 2 /", "line 2: mfilt cannot be read"),
        ("co2vmr =", "needs a value"),
        ("NELAPSE = -3", "--days"),
    ],
)
def test_bad_overrides_are_refused_with_the_cause(text, cause):
    with pytest.raises(Refusal, match=f"user_nl_cam.*{cause}"):
        parse_overrides(text, "user_nl_cam")


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("fincl2=T:I,Q:I", ["T:I", "Q:I"]),
        ("FINCL2='T', 'Q'", ["T", "Q"]),
        ("fincl1=T", "T"),
        ("nhtfrq=-24,1", [-24, 1]),
        ("nhtfrq=\N{MINUS SIGN}24", -24),
        ("perpetual_run=false", False),
        ("co2vmr = 7.1d-4", 7.1e-4),
        ("bndtvo=/data/o3 1950.nc", "/data/o3 1950.nc"),
    ],
)
def test_set_needs_no_fortran_quotes(setting, value):
    assert list(parse_overrides(override_line(setting), "--set")["camexp"].values()) == [value]


@seeded
@given(st.text(st.characters(min_codepoint=33, max_codepoint=126, exclude_characters='"'), min_size=1, max_size=200))
def test_text_reaches_the_host_as_text(text):
    written = namelist_text(parse_overrides(override_line(f'ctitle="{text}"'), "--set"))
    assert f90nml.reads(written).todict() == {"camexp": {"ctitle": text}}


@seeded
@given(st.lists(st.sampled_from([*"=,/&'\"!#()*:%\n ", "mfilt", "camexp", "1", "-2.5", ".true.", "end"]), max_size=14))
def test_any_text_is_read_or_refused(pieces):
    try:
        groups = parse_overrides("".join(pieces), "user_nl_cam")
    except Refusal as error:
        assert "user_nl_cam" in str(error)
    else:
        assert isinstance(namelist_text(merged([groups])), str)
        assert not repeats(later_lines_win("".join(pieces)), "user_nl_cam")


def test_quoted_text_is_kept_as_typed():
    text = "\N{MINUS SIGN}4\xa0K, x = $1"
    assert parse_overrides(f"ctitle = '{text}'", "user_nl_cam") == {"camexp": {"ctitle": text}}


def test_one_tape_is_changed_without_the_others(tmp_path):
    case = CaseSettings(name="c", climate="plus4k", physics="sp", grid="16x32", steps=5)
    overrides = parse_overrides("nhtfrq = 5\nmfilt(2) = 4", "user_nl_cam")
    (tmp_path / "user_nl_cam").write_text(namelist_text(overrides))
    keys = Case(tmp_path, case).generated_namelist()["camexp"]
    assert (keys["nhtfrq"], keys["mfilt"]) == ([5, 1], [1000, 4])
    assert (keys["aqua_uniform_sst_degc"], keys["nelapse"], keys["nlat"]) == (4, 5, 16)


@seeded
@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2), st.sampled_from(["\n", ", ", " ! a=1 /\n"])), max_size=4)
)
def test_a_repeat_is_a_setting_that_overrides_an_earlier_one(lines):
    text = "ctitle = 'mfilt = 9 /'\n" + "".join(f"MFILT({place}) = {value}{end}" for place, value, end in lines)
    last = {place: value for place, value, _ in lines}
    assert bool(repeats(text, "text")) == any(last[place] != value for place, value, _ in lines)
    settled = as_list(parse_overrides(later_lines_win(text), "text")["camexp"].get("mfilt"))
    assert {place: value for place, value in enumerate(settled, start=1) if value} == last


def test_a_later_list_of_fields_replaces_a_generated_one():
    text = later_lines_win("fincl2 = 'T', 'Q'\nhist_lon_stride = 1, 8\nfincl2 = '', hist_lon_stride = 4")
    assert parse_overrides(text, "text") == {"camexp": {"fincl2": "", "hist_lon_stride": [4, 8]}}
