"""What an unmodified SPCAM3, built with its own network coupling, can run."""

from pathlib import Path

from cam_mods.bundle import read_bundle
from cam_mods.layers import FKB_ACTIVATIONS, Dense
from cam_mods.layout import parse_layout
from hybridcam.errors import Refusal

_LEVELS = 30
# The values of nn_in_out_vars, without the parts that all share, and the inputs that each stands for.
# H is the humidity that the executable was compiled for.
_VECTORS = {
    ("PS_SOLIN_SHF_LHF", ""): "T H {scalars}",
    ("TPHYSTND_PHQ_PS_SOLIN_SHF_LHF", ""): "T H DT_PREV DQ_PREV {scalars}",
    ("PS_SOLIN_SHF_LHF_VBP_O3VMR_COSZRS", ""): "T H {scalars} V O3VMR COSZRS",
    ("TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_VBP_O3VMR_COSZRS", ""): "T H DT_PREV DQ_PREV {scalars} V O3VMR COSZRS",
    ("PS_SOLIN_SHF_LHF_VBP_O3VMR_COSZRS", "_ABLATED"): "T H:6-30 {scalars} V O3VMR COSZRS",
    ("TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_VBP_O3VMR_COSZRS", "_ABLATED"): "{ablated} V O3VMR COSZRS",
    ("TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_O3VMR_COSZRS", "_ABLATED"): "{ablated} O3VMR COSZRS",
    ("TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_VBP_COSZRS", "_ABLATED"): "{ablated} V COSZRS",
    ("TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_VBP_O3VMR", "_ABLATED"): "{ablated} V O3VMR",
}
_SCALARS = "PS SOLIN SHFLX LHFLX"
_ABLATED = f"T H:6-30 DT_PREV DQ_PREV:6-30 {_SCALARS}"
_HUMIDITY = {"specific": "Q", "relative": "RH"}


def upstream_keys(path: Path, humidity: str) -> dict[str, str | int]:
    """The namelist keys for a bundle, given "specific" or "relative". Refuses one that would be misread."""
    bundle = read_bundle(path)
    layout = bundle.layout
    if layout is None:
        raise Refusal(f"{path}: no features.nml says what its inputs are; describe them with hybridcam convert")
    if layout.grid.nlev != _LEVELS:
        raise Refusal(f"{path} has {layout.grid.nlev} levels, but an unmodified SPCAM3 takes {_LEVELS}")
    for layer in bundle.layers:
        if isinstance(layer, Dense) and layer.activation not in FKB_ACTIVATIONS:
            raise Refusal(f"{path} uses {layer.activation}, which an unmodified SPCAM3 would take for a sigmoid")
        if isinstance(layer, Dense) and layer.activation == "leakyrelu" and layer.slope > 1:
            raise Refusal(f"{path} has a leaky slope above 1, which an unmodified SPCAM3 would misapply")
    if layout.parts:
        raise Refusal(f"{path} needs {', '.join(layout.parts)} beside its network, which an unmodified SPCAM3 lacks")
    if layout.relative_humidity == "bounded":
        raise Refusal(
            f"{path} takes relative humidity bounded in cold air, which an unmodified SPCAM3 does not compute; train on"
            " a set made with --relative-humidity upstream or unbounded"
        )

    for built_for, variable in _HUMIDITY.items():
        for (middle, suffix), template in _VECTORS.items():
            words = template.format(scalars=_SCALARS, ablated=_ABLATED).split()
            inputs = [variable + word[1:] if word[0] == "H" else word for word in words]
            outputs, kind = "DT DQ:6-30" if suffix else "DT DQ", layout.relative_humidity or "unbounded"
            if layout != parse_layout(inputs, outputs, layout.grid, layout.solin_timing, relative_humidity=kind):
                continue
            if built_for != humidity:
                raise Refusal(f"{path} takes {built_for} humidity, but the executable was built for {humidity}")
            name = f"in_TBP_QBP_{middle}_out_TPHYSTND_PHQ{suffix}"
            return {"nn_in_out_vars": name, "inputlength": layout.n_inputs, "outputlength": layout.n_outputs}
    raise Refusal(
        f"{path}: an unmodified SPCAM3 has no vector with the inputs {' '.join(map(str, layout.inputs))} and the"
        f" outputs {' '.join(map(str, layout.outputs))}; build it with hybridcam's source modifications"
    )
