"""A new run refuses settings that would have no effect. One that has begun keeps whatever it began with."""

from pathlib import Path

from aquaplanet.settings import MAX_NAMELIST_BYTES, Settings
from cam_mods.learned_forcing import refuse_unfelt_settings
from hybridcam.climates import refuse_idle_forcing
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, read_groups, refuse_repeats
from hybridcam.settings import read_settings_text


def refuse_idle_settings(path: Path, settings: Settings, ranks: int) -> None:
    text = read_settings_text(path, MAX_NAMELIST_BYTES)
    refuse_repeats(text, path)
    given = {key: value for key, value in read_groups(text, path)[GROUP].items() if value is not None}
    try:
        settings.refuse_conflicts(given, settings.clock(), settings.steps)
        refuse_idle_forcing(vars(settings))
        _check_start_and_end(settings)
        if settings.physics == "nn":
            if ranks > 1:
                raise Refusal(f"a hybrid run has work for one rank, not {ranks}")
            keys = {key: getattr(settings, key) for key in (*given, "dtime")}
            refuse_unfelt_settings(keys, [path.parent / name for name in settings.nn_bundles])
        elif settings.nn_ignore_gases:
            raise Refusal("nn_ignore_gases needs physics='nn'; a reference run feels its gases")
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None


def _check_start_and_end(settings: Settings) -> None:
    if settings.pertseed and settings.ncdata and not settings.pertlim:
        raise Refusal("pertseed changes nothing without pertlim; give that too, such as pertlim=1e-14")
    period = settings.inithist
    if period not in ("NONE", "ENDOFRUN") and not settings.clock().periods(period, 0, settings.steps):
        raise Refusal(f"inithist='{period}' would write nothing in {settings.steps} steps; 'ENDOFRUN' always does")
