"""Keras files and FKB folders to bundles, and bundles back to Keras. Every result is checked against its source."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods.bundle import Bundle, Network, read_bundle, read_normalisation, read_provenance, write_bundle
from cam_mods.bundle_files import NORMALISATION_FILES
from cam_mods.layers import FKB_ACTIVATIONS, Dense
from cam_mods.layout import Entries, choose_layout, parse_parts, standard_layout
from cam_mods.plausibility import require_plausible
from hybridcam.configurations import ROBUST, STANDARD_CONFIGURATIONS
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant, sha256
from hybridcam.levels import CAM_LEVELS
from nn_tools.conversion.verification import Source, normalising, verify
from nn_tools.training_set import TrainingSet
from nn_tools.training_set.stored import DESCRIPTION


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
    relative_humidity: str | None = None,
    parts: Entries | None = None,
) -> Conversion:
    """Write the bundle `out` from a Keras file or an FKB folder.

    `normalization` is a training set, a bundle or any folder with the three normalisation files; by default, the
    folder of a Keras file. `config`, or `inputs` and `outputs`, say what the vectors mean. `activation` is for a file
    of weights alone. `relative_humidity` is the kind that a host is to give the network: by default the one that it is
    already described with, or else "unbounded". `parts` name the physics beside the network.
    """
    source, out = Path(source), Path(out)
    if not source.exists():
        raise Refusal(f"{source}: no such file or folder")
    require_vacant(out)
    if source.is_dir() or source.name == "model.txt":
        if normalization or activation is not None:
            raise Refusal(f"{source} is an FKB network, which has its own normalisation files and activations")
        source = source / "model.txt" if source.is_dir() else source
        bundle, answers, notes = _from_fkb(source.parent)
    else:
        bundle, answers, notes = _from_keras(source, normalization, activation)
    if relative_humidity and bundle.layout and bundle.layout.relative_humidity not in (None, relative_humidity):
        notes.append(f"it learned {bundle.layout.relative_humidity} relative humidity, and gets {relative_humidity}")
        bundle = replace(bundle, layout=bundle.layout.with_relative_humidity(relative_humidity))
    bundle = _described(bundle, source, config, inputs, outputs, solin_timing, relative_humidity, parts)
    if relative_humidity and not (bundle.layout and bundle.layout.relative_humidity == relative_humidity):
        raise Refusal(f"{source}: {relative_humidity} relative humidity needs RH among the inputs to apply to")
    if bundle.layout:
        require_plausible(bundle.layout, bundle.input_mean, bundle.output_scale, source)
    notes += _coupling_notes(bundle)
    origin = {"file": source.name, "sha256": sha256(source)}
    provenance: dict[str, Any] = {"kind": "converted", "config": _config_name(bundle), "source": origin, "notes": notes}
    if "data" in bundle.provenance:
        provenance["data"] = bundle.provenance["data"]
    if bundle.provenance.keys() - {"data"}:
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
    require_vacant(out, folder=False)
    contents = read_bundle(bundle)

    from nn_tools.conversion import framework
    from nn_tools.conversion.keras_files import load_model
    from nn_tools.conversion.keras_layers import to_keras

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
    from nn_tools.conversion import framework
    from nn_tools.conversion.keras_files import load_model
    from nn_tools.conversion.keras_layers import from_keras

    framework.start()
    model, notes = load_model(path, activation)
    try:
        layers = from_keras(model)
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from error
    n_inputs, n_outputs = model.input_shape[-1], model.output_shape[-1]
    if normalization is None and any((path.parent / name).exists() for name in NORMALISATION_FILES):
        normalization = path.parent
        notes.append(f"the normalisation files beside {path.name} were used")
    if normalization is None:
        notes.append("no normalisation was given, so the model gets inputs in SI units and must give outputs in them")
        bundle = Bundle(layers, np.zeros(n_inputs), np.ones(n_inputs), np.ones(n_outputs))
    elif (Path(normalization) / DESCRIPTION).is_file():
        data = TrainingSet(normalization)
        bundle = data.bundle(layers, {"data": data.origin})
        if (bundle.input_mean.size, bundle.output_scale.size) != (n_inputs, n_outputs):
            raise Refusal(
                f"{path} has {n_inputs} inputs and {n_outputs} outputs, "
                f"but {normalization} has {bundle.input_mean.size} and {bundle.output_scale.size}"
            )
    else:
        bundle = replace(read_normalisation(Path(normalization), str(path), n_inputs, n_outputs), layers=layers)
        if origin := read_provenance(normalization).get("data"):
            bundle = replace(bundle, provenance={"data": origin})
    return bundle, normalising(bundle, framework.on_cpu(model)), notes


def _described(
    bundle: Bundle,
    source: Path,
    config: str | None,
    inputs: Entries | None,
    outputs: Entries | None,
    timing: str | None,
    humidity: str | None,
    parts: Entries | None,
) -> Bundle:
    """The bundle with the layout that the user states. Networks from elsewhere have learned from SPCAM3's history."""
    known = bundle.layout
    if known and parts is None:
        parts = known.parts
    if known and parts is not None and ("clear_sky" in parse_parts(parts)) != ("clear_sky" in known.parts):
        raise Refusal(
            f"{source}: whether the clear sky is known was settled in training, so clear_sky cannot be changed"
        )
    if not config and inputs is None and outputs is None:
        if known:
            return replace(
                bundle, layout=replace(known, solin_timing=timing or known.solin_timing, parts=parse_parts(parts or ()))
            )
        if timing or parts is not None:
            what = "a timing of SOLIN" if timing else "a list of parts"
            raise Refusal(f"{source}: {what} needs a configuration or a list of inputs to apply to")
        return bundle
    if not config and inputs is None:
        raise Refusal(f"{source}: a list of outputs needs a configuration or a list of inputs with it")
    grid, usual_timing = (known.grid, known.solin_timing) if known else (CAM_LEVELS, "lagged")
    humidity = humidity or (known and known.relative_humidity) or "unbounded"
    _, layout = choose_layout(config, inputs, outputs, grid, timing or usual_timing, humidity, parts)
    if known:
        layout = replace(layout, spectra=known.spectra)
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
    humidity = layout.relative_humidity or "unbounded"
    for name in (*STANDARD_CONFIGURATIONS, ROBUST) if layout.grid.nlev == CAM_LEVELS.nlev else ():
        if layout == standard_layout(name, layout.grid, layout.solin_timing, relative_humidity=humidity):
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
