"""What a bundle cannot feel, and so must find as in training: the time step, and perhaps the gases and the sun."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from cam_mods.bundle import read_layout
from cam_mods.bundle_files import members
from cam_mods.radiation.gases import Gases
from hybridcam.climates import CONTROL, GASES, Forcing, forcing_in
from hybridcam.constants import STEP_SECONDS
from hybridcam.errors import Refusal

_ORBIT = ("obliq", "eccen", "mvelp", "perpetual_run", "perpetual_ymd")


def learned_forcings(bundle: Path) -> list[Forcing]:
    """Those of the runs that a bundle was trained on. What its provenance does not record is the control's."""
    path = bundle / "provenance.json"
    try:
        recorded = (json.loads(path.read_bytes()).get("data") or {}).get("forcing") if path.exists() else None
        return [CONTROL | forcing for forcing in recorded or [{}]]
    except (AttributeError, TypeError, ValueError):
        raise Refusal(f"{path} is damaged, so the forcing that the network learned is unknown") from None


def _same(first: Any, second: Any) -> bool:
    numbers = isinstance(first, float) and isinstance(second, int | float)
    return math.isclose(first, second, rel_tol=1e-6) if numbers else bool(first == second)


def _unlearned(forcing: Forcing, bundle: Path, keys: Collection[str]) -> str:
    """How the forcing differs in these keys from the nearest that the bundle learned; '' if it does not."""
    differences = (
        [
            f"{key}={forcing[key]}, but {bundle} learned {learned[key]}"
            for key in keys
            if not _same(forcing[key], learned[key])
        ]
        for learned in learned_forcings(bundle)
    )
    nearest = min(differences, key=len)
    return "; ".join(nearest)


def refuse_unfelt_settings(keys: Mapping[str, Any], bundles: Sequence[Path]) -> None:
    """Refuse the namelist keys of a hybrid run that its networks would take no notice of."""
    if keys["dtime"] != STEP_SECONDS:
        raise Refusal(f"dtime={keys['dtime']}, but a network gives the tendencies of a step of {STEP_SECONDS} s")
    if idle := sorted(key for key in keys if key.startswith("crm_")):
        raise Refusal(f"{idle[0]} is a setting of the cloud model, which a hybrid run does not have")
    forcing = CONTROL | forcing_in(keys)
    for bundle in members(bundles):
        if (layout := read_layout(bundle)) and "clear_sky" in layout.parts:
            if keys.get("nn_ignore_gases"):
                raise Refusal(f"nn_ignore_gases has no effect: {bundle} feels the gases through its clear sky")
            Gases.of(forcing)  # refuses amounts outside the fit
            continue
        if not keys.get("nn_ignore_gases") and (gases := _unlearned(forcing, bundle, GASES)):
            raise Refusal(
                f"{gases}. A network cannot feel the gases: give those that it learned, "
                "or run on purpose without their effect by nn_ignore_gases = .true."
            )
        if _unlearned(forcing, bundle, (*_ORBIT, "scon")):
            inputs = layout.variables if layout else ()
            unfelt = () if "SOLIN" in inputs else ("scon",) if "COSZRS" in inputs else (*_ORBIT, "scon")
            if sun := _unlearned(forcing, bundle, unfelt):
                raise Refusal(f"{sun}, and it has no input SOLIN through which to feel that")
