"""Keras files and FKB folders to bundles, and bundles back to Keras. Every result is checked against its source."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cam_mods.bundle import Bundle, Network, read_bundle, read_layout, write_bundle
from cam_mods.errors import Refusal
from cam_mods.files import published
from cam_mods.layers import FKB_ACTIVATIONS, Dense, Layer
from cam_mods.layout import STANDARD_LAYOUTS, standard_layout
from cam_mods.levels import CAM_LEVELS
from nn_tools.training_set import DESCRIPTION, Entries, TrainingSet, choose_layout, require_vacant
from nn_tools.verification import Source, normalising, verify

_NORMALISATION_FILES = ("inp_sub.txt", "inp_div.txt", "out_scale.txt")


@dataclass(frozen=True)
class Conversion:
    """`largest_error` is between the source and the compiled core, as a share of an output's largest value."""

    folder: Path
    largest_error: float
    notes: list[str]


def convert(
    source: Path,
    out: Path,
    *,
    config: str | None = None,
    inputs: Entries | None = None,
    outputs: Entries | None = None,
    normalization: Path | None = None,
    activation: str | None = None,
    solin_timing: str | None = None,
) -> Conversion:
    """Write the bundle `out` from a Keras file or an FKB folder.

    `normalization` is a training set, a bundle or any folder with the three normalisation files; by default, the
    folder of a Keras file. `config`, or `inputs` and `outputs`, say what the vectors mean. `activation` is for a file
    of weights alone.
    """
    source, out = Path(source), Path(out)
    if not source.exists():
        raise Refusal(f"{source}: no such file or folder")
    require_vacant(out)
    if source.is_dir() or source.name == "model.txt":
        if normalization or activation:
            raise Refusal(f"{source} is an FKB network, which has its own normalisation files and activations")
        source = source / "model.txt" if source.is_dir() else source
        bundle, answers, notes = _from_fkb(source.parent)
    else:
        bundle, answers, notes = _from_keras(source, normalization, activation)
    bundle = _described(bundle, source, config, inputs, outputs, solin_timing)
    notes += _coupling_notes(bundle)
    with source.open("rb") as file:
        origin = {"file": source.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    provenance = {"kind": "converted", "config": _config_name(bundle), "source": origin, "notes": notes}
    if bundle.provenance:
        provenance["source_provenance"] = bundle.provenance
    with published(out) as folder:
        try:
            write_bundle(folder, replace(bundle, provenance=provenance))
        except Refusal as error:
            raise Refusal(f"{source}: {str(error).replace(str(folder), str(out))}") from error
        return Conversion(out, verify(folder, bundle, answers, str(source)), notes)


def export_keras(bundle: Path, out: Path) -> Conversion:
    """Write a bundle's network as a .keras or .h5 file, which maps normalised inputs to scaled outputs."""
    bundle, out = Path(bundle), Path(out)
    if out.suffix not in (".keras", ".h5") or out.name.endswith(".weights.h5"):
        raise Refusal(f"{out}: the name of a whole Keras model ends in .keras or .h5")
    if out.exists():
        raise Refusal(f"{out} already exists; remove it or choose another name")
    contents = read_bundle(bundle)

    from nn_tools import framework
    from nn_tools.keras_files import load_model
    from nn_tools.keras_layers import to_keras

    framework.start()
    try:
        model = to_keras(contents.layers)
    except Refusal as error:
        raise Refusal(f"{bundle}: {error}") from error
    with published(out) as file:
        model.save(file)
        largest = verify(bundle, contents, normalising(contents, framework.on_cpu(load_model(file)[0])), str(out))
    return Conversion(
        out, largest, [f"the model takes normalised inputs and gives scaled outputs, as defined in {bundle}"]
    )


def _from_fkb(folder: Path) -> tuple[Bundle, Source, list[str]]:
    bundle = read_bundle(folder)
    network = Network(folder)
    return bundle, lambda inputs: network.predict(inputs) * bundle.output_scale, []


def _from_keras(path: Path, normalization: Path | None, activation: str | None) -> tuple[Bundle, Source, list[str]]:
    from nn_tools import framework
    from nn_tools.keras_files import load_model
    from nn_tools.keras_layers import from_keras

    framework.start()
    model, notes = load_model(path, activation)
    try:
        layers = from_keras(model)
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from error
    n_inputs, n_outputs = model.input_shape[-1], model.output_shape[-1]
    if normalization is None and any((path.parent / name).exists() for name in _NORMALISATION_FILES):
        normalization = path.parent
        notes.append(f"the normalisation files beside {path.name} were used")
    if normalization is None:
        notes.append("no normalisation was given, so the model gets inputs in SI units and must give outputs in them")
        bundle = Bundle(layers, np.zeros(n_inputs), np.ones(n_inputs), np.ones(n_outputs))
    else:
        bundle = _normalised(layers, Path(normalization))
    if (bundle.input_mean.size, bundle.input_scale.size, bundle.output_scale.size) != (n_inputs, n_inputs, n_outputs):
        raise Refusal(
            f"{path} has {n_inputs} inputs and {n_outputs} outputs, "
            f"but inp_sub, inp_div and out_scale in {normalization} "
            f"have {bundle.input_mean.size}, {bundle.input_scale.size} and {bundle.output_scale.size} values"
        )
    return bundle, normalising(bundle, framework.on_cpu(model)), notes


def _normalised(layers: Sequence[Layer], folder: Path) -> Bundle:
    """The layers with the normalisation in `folder`, and with its layout if it has one."""
    if (folder / DESCRIPTION).is_file():
        return TrainingSet(folder).bundle(layers, {})
    mean, scale, output_scale = (_numbers(folder / name) for name in _NORMALISATION_FILES)
    ranged = (folder / "inp_min.txt").is_file()
    input_range = (_numbers(folder / "inp_min.txt"), _numbers(folder / "inp_max.txt")) if ranged else None
    return Bundle(layers, mean, scale, output_scale, read_layout(folder), input_range)


def _numbers(path: Path) -> np.ndarray:
    """A vector, either one number to a line or all on one line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        with warnings.catch_warnings(action="ignore"):  # An empty file is refused by its length.
            values = np.loadtxt(lines, ndmin=2)
    except (OSError, ValueError) as error:
        raise Refusal(f"{path} cannot be read as a list of numbers ({error})") from error
    return values.ravel()


def _described(
    bundle: Bundle,
    source: Path,
    config: str | None,
    inputs: Entries | None,
    outputs: Entries | None,
    timing: str | None,
) -> Bundle:
    """The bundle with the layout that the user states. Networks from elsewhere have learned from SPCAM3's history."""
    known = bundle.layout
    if not (config or inputs or outputs):
        if timing and not known:
            raise Refusal(f"{source}: a timing of SOLIN needs a configuration or a list of inputs to apply to")
        return replace(bundle, layout=replace(known, solin_timing=timing)) if known and timing else bundle
    if not config and not inputs:
        raise Refusal(f"{source}: a list of outputs needs a configuration or a list of inputs with it")
    grid, usual_timing = (known.grid, known.solin_timing) if known else (CAM_LEVELS, "lagged")
    _, layout = choose_layout(config, inputs, outputs, grid, timing or usual_timing)
    if known and (known.inputs, known.outputs) != (layout.inputs, layout.outputs):
        described = " ".join(map(str, known.inputs)) + " to " + " ".join(map(str, known.outputs))
        raise Refusal(f"{source} or its normalisation is already described as {described}, which is not what was given")
    if (layout.n_inputs, layout.n_outputs) != (bundle.input_mean.size, bundle.output_scale.size):
        raise Refusal(
            f"{source} has {bundle.input_mean.size} inputs and {bundle.output_scale.size} outputs, "
            f"but the description given has {layout.n_inputs} and {layout.n_outputs}"
        )
    return replace(bundle, layout=layout)


def _config_name(bundle: Bundle) -> str | None:
    layout = bundle.layout
    if layout is None:
        return None
    for name in STANDARD_LAYOUTS if layout.grid.nlev == CAM_LEVELS.nlev else ():
        if layout == standard_layout(name, layout.grid, layout.solin_timing):
            return name
    return "custom"


def _coupling_notes(bundle: Bundle) -> list[str]:
    notes = []
    activations = {layer.activation for layer in bundle.layers if isinstance(layer, Dense)}
    if foreign := sorted(activations - set(FKB_ACTIVATIONS)):
        notes.append(f"this bundle needs hybridcam's coupler: stock FKB takes {' and '.join(foreign)} for a sigmoid")
    if bundle.layout is None:
        notes.append("the inputs are not described, so the bundle can predict but not be coupled or evaluated")
    return notes
