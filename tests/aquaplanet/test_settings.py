import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aquaplanet.plan import read_plan
from aquaplanet.settings import Settings, read_settings
from aquaplanet.storage.tapes import tapes_of
from hybridcam.errors import Refusal


def read(folder, text, whole_folder=True):
    (folder / "atm_in").write_bytes(text.encode())
    return read_plan(folder).settings if whole_folder else read_settings(folder / "atm_in")


def test_defaults_are_the_papers(tmp_path):
    found = read(tmp_path, "&camexp\n/\n&clmexp\n/\n")
    assert (found.steps, found.dtime, found.perpetual_ymd, found.physics) == (17520, 1800, 1980110, "sp")
    assert [(tape.number, tape.interval) for tape in tapes_of(found)] == [(0, 0)]


def test_a_namelist_as_people_type_it(tmp_path):
    found = read(
        tmp_path,
        "\ufeff! my run\r\n\r\n&CAMEXP\r\n NElapse = -2, start_ymd=0301 ! March\r\n"
        "\tAQUA_UNIFORM_SST_DEGC=4, co2vmr=7.1d-4\r\n"
        " nhtfrq(2)=6, mfilt=2*5, fincl2=\"t:i\", 'Prect  ', ' ',\r\n inithist='endofrun', empty_htapes=T\r\n/\r\n",
    )
    assert (found.steps, found.start_ymd, found.aqua_uniform_sst_degc, found.co2vmr) == (96, 301, 4, 7.1e-4)
    assert found.inithist == "ENDOFRUN"
    (tape,) = tapes_of(found)
    assert (tape.number, tape.interval, tape.records_per_file) == (1, 6, 5)
    assert tape.statistics == {"T": "I", "PRECT": "A"}


def test_values_copied_from_a_page_keep_their_sign(tmp_path):
    found = read(tmp_path, "&camexp\nmfilt=3\naqua_uniform_sst_degC\xa0=\xa0\N{MINUS SIGN}4\n/")
    assert (found.aqua_uniform_sst_degc, found.mfilt[0]) == (-4, 3)


def test_a_tape_of_every_step_holds_instants():
    assert tapes_of(Settings(nhtfrq=1, empty_htapes=True, fincl1="T:A"))[0].statistics == {"T": "I"}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("nelaps=3", "unknown key nelaps; the nearest is nelapse"),
        ("aqua_uniform_sst=4", "the nearest is aqua_uniform_sst_degc"),
        ("crm_accel=2", "the nearest is crm_accel_factor"),
        ("bndtvo='ozone.nc'", "bndtvo is a key of SPCAM3"),
        ("fincl2='PRECIP'", "fincl2: unknown field 'PRECIP'; the nearest is PRECT"),
        ("fincl1='T:Z'", "must be A, I, X or M"),
        ("physics='nn', nn_bundles='x', fincl1='QRL'", "physics='nn' has no field QRL"),
        ("physics='nn'", "nn_bundles"),
        ("nn_bundles='x'", "nn_bundles"),
        ("nelapse=1.5", "nelapse=1.5"),
        ("nelapse=.true.", "nelapse=True"),
        ("nelapse=0", "nelapse=0"),
        ("aqua_uniform_sst_degC=4,5", "aqua_uniform_sst_degc=[4, 5]"),
        ("aqua_uniform_sst_degC=nan", "finite"),
        ("dtime=700", "dtime=700 must divide"),
        ("perpetual_ymd=229", "perpetual_ymd=229: it is not a date"),
        ("co2vmr=355", "co2vmr = 355 is outside"),
        ("iyear_ad=2000", "set obliq, eccen and mvelp"),
        ("mfilt=1,0", "mfilt=0"),
        ("mfilt=2, nelapse=-40, mfilt=3", "mfilt is given twice"),
        ("fincl1='U'\nfincl1='V'", "fincl1 is given twice"),
        ("fincl2='T','T:X'", "fincl2 has T:A and T:X"),
        ("fincl1='T', fexcl1='t'", "T is in both fincl1 and fexcl1"),
        ("fincl2='T:A', nhtfrq(2)=1", "T:A needs a longer nhtfrq"),
        ("avgflag_pertape='X', nhtfrq=1", "avgflag_pertape(1)=X needs a longer nhtfrq"),
        ("fincl2='T:I', avgflag_pertape(2)='X'", "every field of fincl2 names its own"),
        ("nhtfrq=-24,6", "nhtfrq(2)=6 is for tape h1, which is empty"),
        ("nelapse=-30, fincl1='T'", "tape h0 would never be written"),
        ("nelapse=-3, fincl3='T', hist_first_step(3)=97, hist_last_step(3)=143", "tape h2 would never be written"),
        ("nelapse=-364, inithist='YEARLY'", "would write nothing"),
        ("ncdata='x.nc', pertseed=3", "pertseed changes nothing"),
        ("perpetual_run=F, perpetual_ymd=321", "perpetual_ymd has no effect"),
        ("nn_ignore_gases=T", "needs physics='nn'"),
        ("nhtfrq=7*1", "only 6 tapes"),
        ("nhtfrq(999999999)=1", "at most 1000 values"),
        ("hist_first_step=5, hist_last_step=4", "hist_last_step(1)=4"),
        ("caseid='../other'", "caseid='../other': it begins file names"),
        ("caseid='open", "line 2: a quotation mark is not closed"),
        ("mfilt=4 // a note\nnelapse=2", "outside the &group"),
        ("mfilt=1e\nnelapse=2", "line 3: nelapse cannot be read"),
        ("/\n&camexp nelapse=2", "must hold one group"),
        ("/\n&clmexp finidat='x'", "must hold one group"),
        pytest.param("!" + "x" * 70000, "larger than", id="too large"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, capsys, entries, message):
    with pytest.raises(Refusal) as refusal:
        read(tmp_path, f"&camexp\n{entries}\n/\n")
    assert message in str(refusal.value)
    assert "atm_in" in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert capsys.readouterr().out == ""


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(Settings.model_fields)), st.text("019-.,'*:TA()=/& ", max_size=6))
def test_any_value_is_read_or_refused(tmp_path_factory, key, value):
    names_no_file = key not in ("ncdata", "nlat", "nlon")
    try:
        assert read(tmp_path_factory.getbasetemp(), f"&camexp\n{key}={value}\n/\n", names_no_file).steps > 0
    except Refusal as refusal:
        assert "atm_in" in str(refusal)
