"""model.txt and the normalisation files, as programs and people write them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cam_mods.bundle import Network, read_bundle, write_bundle, write_normalisation
from cam_mods.layers import ACTIVATIONS, Dropout, format_model
from hybridcam.errors import Refusal
from tests.cam_mods.samples import batchnorm, dense, stack, unscaled

pytestmark = pytest.mark.usefixtures("both_builds")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

# Lines: 1 count, 2-7 description, 8 learning rate, 9-10 biases, 11-12 weights, 13-16 batch normalisation.
SMALL = """6
input 2
dense 3
leakyrelu 0.5
batchnormalization 0
dense 2
linear 0
0.001
0.5 0.5 0.5
7 8
1 2 3 4 5 6
1 0 0 0 1 -1
10 20 30
2 2 2
1 1 1
0.999 0.999 0.999
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.txt"

    def read(text, n_in=2, n_out=2):
        write_normalisation(path.parent, np.zeros(n_in), np.ones(n_in), np.ones(n_out))
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_bundle(path.parent).layers

    return read


def test_a_network_worked_by_hand(tmp_path):
    files = {"model": SMALL, "inp_sub": "1,1", "inp_div": "2\n4\n", "out_scale": "# scales\n10 ; 100"}
    for name, text in files.items():
        (tmp_path / f"{name}.txt").write_text(text)
    # Normalised (2, -1.5); dense (-0.5, 0.5, 1.5); leaky (-0.25, 0.5, 1.5); batch normalisation (7.5, 19, 31).
    np.testing.assert_allclose(Network(tmp_path).predict([[5, -5]]), [[1.45, -0.04]], rtol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("0.001\n", ""),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace("0.5 0.5 0.5", "3*0.5").replace("1 0 0 0 1", "1 3*0 1"),
        lambda text: text.replace("1 2 3 4", "1 2\n3\n 4"),
        lambda text: text.replace("dense 3", "dense" + " " * 95 + "3.00000000"),
        lambda text: text.replace("dense", "'dense'").replace("linear", '"Linear"'),
        lambda text: "# made by hand\n" + text.replace("7 8", "7 8  ! second layer\n\n"),
        lambda text: text.replace("10 20 30", "1+1 2.d1 +.3Q+002"),
    ],
)
def test_other_spellings_give_the_same_network(read, change):
    assert format_model(read(change(SMALL))) == format_model(read(SMALL))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("0.999 0.999 0.999\n", "0.999 0.999\n", 16, "ends after 2 of the 3 variances"),
        ("1 1 1\n0.999 0.999 0.999\n", "", 14, "ends after 0 of the 3 means"),
        (SMALL[SMALL.index("7 8") :], "", 9, "ends after 0 of the 2 biases of dense layer 2"),
        (SMALL[SMALL.index("0.001") :], "", 7, "holds no weights"),
        (SMALL[SMALL.index("dense 2") :], "", 5, "ends inside the description"),
        ("7 8", "7 8 9", 10, "surplus values after the 2 biases"),
        ("7 8", "7", 11, "too few from line 10"),
        ("0.999\n", "0.999\n1\n", 17, "surplus values after the last layer"),
        ("0.5 0.5 0.5", "0,5;0,5;0,5", 9, "surplus values"),
        ("3 4 5", "3 NaN 5", 11, "'NaN' in the weights of dense layer 1"),
        ("3 4 5", "3 -inf 5", 11, "not a finite"),
        ("3 4 5", "3 1e39 5", 11, "not a finite"),
        ("3 4 5", "3 1e 5", 11, "not a finite"),
        ("0.999\n", "-1\n", 16, "negative variance"),
        ("leakyrelu", "softmax", 4, "unknown layer or activation 'softmax'"),
        ("batchnormalization", "concatenate", 5, "unknown layer"),
        ("batchnormalization 0", "leakyrelu 0.3", 5, "does not follow a dense line"),
        ("leakyrelu 0.5", "dropout 0.5", 4, "where the activation"),
        ("6\ninput", "5\ninput", 6, "no activation line"),
        ("6\ninput", "7\ninput", 8, "fewer lines than line 1 says"),
        ("6\ninput", "2000000000\ninput", 1, "from 1 to 1000"),
        ("input 2", "dense 2", 2, "'input' must be the first"),
        ("dense 3", "dense 2.5", 3, "whole number"),
        ("dense 3", "dense 0", 3, "whole number"),
        ("dense 3", "dense 1e12", 3, "from 1 to 16384"),
        ("2\ndense 3", "16000\ndense 16000", 7, "limit of 50000000 weights"),
        ("2\ndense 3", "5000\ndense 5000", 8, "too short"),
    ],
)
def test_faults_are_refused_with_their_line(read, old, new, line, cause):
    with pytest.raises(Refusal, match=rf"model\.txt, line {line}: .*{re.escape(cause)}"):
        read(SMALL.replace(old, new))


@pytest.mark.parametrize("widths", [[3, 4, 2], [1, 1]])
def test_a_file_of_ours_that_is_cut_inside_its_last_number_is_refused(tmp_path, widths):
    bundle = unscaled(stack(widths))
    write_bundle(tmp_path, replace(bundle, input_range=(bundle.input_mean - 1, bundle.input_mean + 1)))
    for path in tmp_path.glob("*.txt"):
        whole = path.read_text()
        for lost in range(2, 16):
            path.write_text(whole[:-lost])
            with pytest.raises(Refusal, match=path.name):
                read_bundle(tmp_path)
        path.write_text(whole[:-1])
        assert format_model(read_bundle(tmp_path).layers) == format_model(bundle.layers)


@pytest.mark.parametrize(
    "text",
    ["1.5e-03 2.5e-03 2", "0.123456789012 0.123456789012 2", "1.23456789e-05 1e-05 2", "1.00000000e+00 " * 2 + "2\n"],
)
def test_a_short_last_number_is_otherwise_whole(tmp_path, text):
    write_bundle(tmp_path, unscaled(stack([3, 2])))
    (tmp_path / "inp_div.txt").write_text(text)
    assert read_bundle(tmp_path).input_scale[2] == 2


def test_files_that_are_not_text_are_refused(read, tmp_path):
    with pytest.raises(Refusal, match="not plain text"):
        read(SMALL.encode("utf-16"))
    with pytest.raises(Refusal, match="ends after 0"):
        read("")
    with pytest.raises(Refusal, match="no such file"):
        read_bundle(tmp_path)
    with (tmp_path / "model.txt").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(Refusal, match="limit of 1 GB"):
        read_bundle(tmp_path)


@st.composite
def networks(draw):
    random = np.random.default_rng(draw(st.integers(0, 99)))
    width, layers = draw(st.integers(1, 4)), []
    for kind in draw(
        st.permutations(["dense", *draw(st.lists(st.sampled_from(["dense", "norm", "drop"]), max_size=5))])
    ):
        if kind == "dense":
            layers.append(dense(random, width, width := draw(st.integers(1, 4)), draw(st.sampled_from(ACTIVATIONS)), 2))
        else:
            layers.append(batchnorm(random, width) if kind == "norm" else Dropout(0.25))
    return layers


@seeded
@given(
    networks(),
    st.sampled_from(["\t", " ", ",", ", ", ";", " \t "]),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n", ",\n"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.booleans(),
)
def test_any_network_survives_any_style(read, layers, separator, line_end, case, has_rate):
    text = format_model(layers)
    styled = text if has_rate else text.replace("\n0.001\n", "\n")
    sizes = unscaled(layers).input_mean.size, unscaled(layers).output_scale.size
    assert format_model(read(case(styled).replace("\t", separator).replace("\n", line_end), *sizes)) == text


@seeded
@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=6),
    st.sampled_from(["{:.8e}", "{:.18E}", "{!r}", "{:+.60f}", "{:030.10e}"]),
    st.sampled_from("edDq"),
)
def test_numbers_are_read_exactly(read, values, style, letter):
    row = " ".join(style.format(value).replace("e", letter) for value in values)
    (layer,) = read(f"3\ninput 1\ndense {len(values)}\nlinear 0\n0\n{row}\n{row}\n", 1, len(values))
    assert layer.bias.tolist() == values


@seeded
@given(st.data())
def test_a_value_too_few_or_too_many_is_always_noticed(read, data):
    text = format_model(stack([3, 4, 2, 2]))
    number = data.draw(st.sampled_from(list(re.finditer(r"-?\d\.\d{8}e...", text))))
    replacement = data.draw(st.sampled_from(["", f"{number[0]} {number[0]}"]))
    with pytest.raises(Refusal, match=r"line \d+"):
        read(text[: number.start()] + replacement + text[number.end() :], 3, 2)


@settings(seeded, max_examples=300)
@given(st.integers(0, len(SMALL)), st.integers(0, 8), st.text("0123456789*.eE+-, \n\r#'dé", max_size=8))
def test_damage_gives_a_network_or_a_refusal(read, position, removed, inserted):
    try:
        layers = read(SMALL[:position] + inserted + SMALL[position + removed :])
    except Refusal as error:
        assert re.search(r"model\.txt, line \d+: ", str(error))
    else:
        assert format_model(read(format_model(layers))) == format_model(layers)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("inp_sub.txt", "1 2", "ends after 2 of the 3 values for the inputs"),
        ("inp_div.txt", "1 0 1", "value 2 is zero"),
        ("out_scale.txt", "1\n2\n3\n", "line 3: surplus"),
        ("out_scale.txt", "1,2,3", "line 1: surplus"),
        ("inp_max.txt", "1 nan 1", "'nan'"),
        ("provenance.json", "{", "Expecting"),
    ],
)
def test_the_other_files_are_checked(tmp_path, name, text, cause):
    write_bundle(tmp_path, replace(unscaled(stack([3, 2])), input_range=(-np.ones(3), np.ones(3))))
    (tmp_path / name).write_text(text)
    with pytest.raises(Refusal, match=f"{name}.*{cause}"):
        read_bundle(tmp_path)
