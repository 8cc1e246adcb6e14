import f90nml
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyval

from cam_mods.layout import (
    choose_layout,
    compute_features,
    gather_outputs,
    parse_layout,
    read_features_file,
    scatter_outputs,
    standard_layout,
)
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from tests.cam_mods.samples import GRID, columns, input_slice

pytestmark = pytest.mark.usefixtures("both_builds")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
LAYOUT = standard_layout("standard175", GRID, "lagged", relative_humidity="unbounded")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "features.nml"

    def read(text):
        path.write_bytes(text.encode())
        return read_features_file(path)

    return read


def relative_humidity(state):
    """ClimScale's definition, branch by branch."""
    t = state["T"].astype(float)
    d = t - 273.16
    a = [6.11239921, 0.443987641, 1.42986287e-2, 2.64847430e-4, 3.02950461e-6, 2.06739458e-8, 6.40689451e-11]
    b = [6.11147274, 0.503160820, 1.88439774e-2, 4.20895665e-4, 6.15021634e-6, 6.02588177e-8, 3.85852041e-10]
    liquid = polyval(np.maximum(d, -80), [*a, -9.52447341e-14, -9.76195544e-16])
    cold = polyval(np.maximum(d, -100), [0.00763685, 1.51069e-4, 7.48215e-7])
    ice = np.select([t > 273.15, t > 185], [liquid, polyval(d, [*b, 1.46898966e-12, 2.52751365e-15])], cold)
    share = np.clip((t - 253.16) / 20, 0, 1)
    pressure = 1e5 * GRID.hyam[:, None] + GRID.hybm[:, None] * state["PS"]
    return 461 * pressure * state["Q"] / (287 * 100 * (share * liquid + (1 - share) * ice))


def test_relative_humidity_at_every_temperature():
    state = columns(1000)
    state["T"] = np.linspace(150, 330, 30000, dtype="f4").reshape(30, 1000)
    features = compute_features(parse_layout("Q:rh", "DT", GRID), state)
    np.testing.assert_allclose(features.T, relative_humidity(state), rtol=2e-7)


def test_air_saturated_at_20_degrees_has_a_humidity_of_one():
    state = {"T": [[293.15]], "Q": [[0.622 * 2339 / 9e4]], "PS": [1e5]}
    layout = parse_layout("RH", "DT", VerticalGrid((0, 0), (0.8, 1)))
    assert compute_features(layout, state).item() == pytest.approx(1, abs=0.003)


def test_the_order_of_the_standard_vectors():
    s = columns(131)
    rh, scalars = relative_humidity(s), [s["PS"], s["SOLIN"], s["SHFLX"], s["LHFLX"]]
    extra = [s["V"], s["O3VMR"], s["COSZRS"]]
    expected = {
        "sh": [s["T"], s["Q"], *scalars],
        "rh": [s["T"], rh, *scalars],
        "ev": [s["T"], rh, *scalars, *extra],
        "pt": [s["T"], rh, s["DT_PREV"], s["DQ_PREV"], *scalars],
        "standard175": [s["T"], rh[5:], s["DT_PREV"], s["DQ_PREV"][5:], *scalars, *extra],
    }
    for name, parts in expected.items():
        layout = standard_layout(name, GRID, relative_humidity="unbounded")
        np.testing.assert_allclose(compute_features(layout, s), np.vstack(parts).T, rtol=2e-7)


@pytest.mark.parametrize("nlev", [26, 40])
def test_ranges_written_for_30_levels_are_refused_on_others(nlev):
    grid = VerticalGrid(np.zeros(nlev + 1), np.linspace(0, 1, nlev + 1))
    for lists in ("standard175", None, None), (None, "T:1-12 T:30 RH:14-30 PS", None), ("sh", None, "DQ:6-30"):
        with pytest.raises(Refusal, match=f"written for 30 levels, but there are {nlev}"):
            choose_layout(*lists, grid, "current", "bounded")
    assert standard_layout("rh", grid).n_inputs == 2 * nlev + 4
    assert choose_layout(None, f"T:1-{nlev} RH:6-20", None, grid, "current", "bounded")[1].n_inputs == nlev + 15


def test_a_layout_of_the_users_own():
    layout = parse_layout("lhflx, q:29-30:RH;  v:7\tQ:30", ["DQ:2-3", "prect", "dt:30"], GRID)
    assert layout.input_labels() == ["LHFLX", "RH[29]", "RH[30]", "V[7]", "Q[30]"]
    assert layout.variables == ("T", "Q", "V", "PS", "LHFLX")
    assert (input_slice(layout, "V"), layout.output_slice("DT"), input_slice(layout, "T")) == (
        slice(3, 4),
        slice(3, 4),
        None,
    )

    s = columns(4)
    outputs = gather_outputs(layout, {"DT": s["T"], "DQ": s["Q"], "PRECT": s["PS"]})
    np.testing.assert_array_equal(outputs.T, [s["Q"][1], s["Q"][2], s["PS"], s["T"][29]])
    profiles = scatter_outputs(layout, outputs)
    np.testing.assert_array_equal(profiles["DQ"], s["Q"] * np.isin(range(30), [1, 2])[:, None])


@pytest.mark.parametrize(
    ("inputs", "outputs", "cause"),
    [
        ("T U", "DT", "input 2 has the unknown variable 'U'; choose from T Q"),
        ("DT", "DT", "input 1 has the unknown variable"),
        ("T", "T", "output 1 has the unknown variable"),
        ("T:20-31", "DT", "run from 1 to 30"),
        ("T:9-3", "DT", "levels 9 to 3"),
        ("T:0", "DT", "levels from 1"),
        ("PS:2", "DT", "run from 1 to 1"),
        ("T:rh", "DT", "that transform is for Q"),
        ("Q:log", "DT", "unknown transform 'log'"),
        ("T", "DT DT:5", "a second time"),
        ("", "DT", "input 1 is missing"),
        ("T'/", "DT", "is not VARIABLE"),
    ],
)
def test_bad_lists_are_refused(inputs, outputs, cause):
    with pytest.raises(Refusal, match=cause):
        parse_layout(inputs, outputs, GRID)


def test_columns_must_be_complete_and_agree():
    state = columns(5)
    with pytest.raises(Refusal, match=r"Q has shape \(5, 30\)"):
        compute_features(LAYOUT, state | {"Q": state["Q"].T})
    del state["V"]
    with pytest.raises(Refusal, match="lack V"):
        compute_features(LAYOUT, state)


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        lambda text: "\ufeff! edited\r\n\r\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").replace("  ", "\t").rstrip(),
        lambda text: text.replace("'T', 1, 30, 'none', 'K'", '"t"'),
        lambda text: str(f90nml.reads(text[: text.index("  input(1)")] + "/"))[:-1] + text[text.index("  input(1)") :],
    ],
)
def test_the_file_as_editors_save_it(read, change):
    assert read(change(LAYOUT.namelist())) == LAYOUT


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 2", "format_version = 3 novelty = 1", "format_version is 3"),
        ("format_version = 2", "", "format_version is missing"),
        ("solin_timing", "solar_timing", "solar_timing"),
        ("'lagged'", "'late'", "'current' or 'lagged'"),
        ("'rh', '1'", "'rh', '%'", "input 2 has units '%'"),
        ("input(3)", "input(13)", "input 3 is missing"),
        ("hybi =", "hybi = 0,", "hyai and hybi"),
        ("hyai = 0.001", "hyai = 0.901", "must rise"),
        ("p0 = 100000.0", "p0 = nan", "p0 must be"),
        ("\n/", "", "no complete group"),
        ("&features", "&camexp", "no complete group"),
    ],
)
def test_faults_in_the_file_are_refused(read, old, new, cause):
    with pytest.raises(Refusal, match=rf"features\.nml: .*{cause}"):
        read(LAYOUT.namelist().replace(old, new))
    assert read(LAYOUT.namelist()) == LAYOUT


@seeded
@given(st.permutations(["T", "Q", "RH", "V", "DQ_PREV"]), st.lists(st.integers(1, 30), min_size=2, max_size=10))
def test_any_selection_survives_its_file_and_its_text(read, names, levels):
    words = [f"{name}:{min(a, b)}-{max(a, b)}" for name, a, b in zip(names, levels[::2], levels[1::2], strict=False)]
    layout = parse_layout([*words, "PS"], "DQ DT", GRID)
    assert read(layout.namelist()) == layout == parse_layout([str(entry) for entry in layout.inputs], "DQ DT", GRID)
    assert compute_features(layout, columns(3)).shape == (3, layout.n_inputs)


@seeded
@given(st.integers(0, 900), st.integers(0, 8), st.text("019*.()-, =\n'/&T", max_size=6))
def test_damage_gives_a_layout_or_a_refusal(read, position, removed, inserted):
    text = LAYOUT.namelist()
    try:
        layout = read(text[:position] + inserted + text[position + removed :])
    except Refusal as error:
        assert "features.nml: " in str(error)
    else:
        assert compute_features(layout, columns(3)).shape == (3, layout.n_inputs)
