"""The state that a new case starts from: a file, the end of another case, or the shipped one nearest its climate."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from case_scripts.case import Case
from case_scripts.cases.manifest import namelist_of
from case_scripts.namelist import TEMPLATES, parse_overrides
from hybridcam.climates import CONTROL, SST_OFFSET, named_forcing
from hybridcam.errors import Refusal
from hybridcam.files import published
from hybridcam.namelist import GROUP

SHIPPED = {0.0: TEMPLATES / "initial" / "control.nc", 4.0: TEMPLATES / "initial" / "plus4k.nc"}  # by SST offset
LARGEST_SHIFT = 8.0  # K of sea surface; the warming profile of 4 K says little about more


def _nearest(sst_offset: float) -> float:
    return min(SHIPPED, key=lambda shipped: abs(shipped - sst_offset))


def nearest_shipped(sst_offset: float) -> Path:
    return SHIPPED[_nearest(sst_offset)]


def write_shipped_start(sst_offset: float, target: Path) -> str:
    """Write the nearest shipped state, carried towards a sea that is `sst_offset` K warmer. Returns what it is.

    Per kelvin, each level's temperature and log humidity change as their global means do between the shipped states.
    """
    import netCDF4
    import numpy as np

    from nn_tools.regrid import cap_supersaturation

    source = nearest_shipped(sst_offset)
    shift = max(-LARGEST_SHIFT, min(sst_offset - _nearest(sst_offset), LARGEST_SHIFT))
    with published(target) as scratch:
        shutil.copyfile(source, scratch)
        if not shift:
            return f"the shipped {source.stem} state"
        means = []
        for path in SHIPPED.values():
            with netCDF4.Dataset(path) as state:
                means.append([state[name][0].mean(axis=-1, dtype=float) @ state["gw"][:] / 2 for name in "TQ"])
        (cool, dry), (warm, moist) = np.array(means)[..., None, None]
        share = shift / (max(SHIPPED) - min(SHIPPED))
        with netCDF4.Dataset(scratch, "a") as state:
            state["T"][0] += share * (warm - cool)
            state["Q"][0] *= (moist / dry) ** share
            state.aqua_uniform_sst_degC += shift
        cap_supersaturation(scratch)
    return f"the shipped {source.stem} state, {'warmed' if shift > 0 else 'cooled'} for a sea {shift:+g} K from its own"


def write_final_state(source: Case, target: Path) -> None:
    """Write the state in which a completed case ended, as an initial file."""
    status = source.status()
    if status.state != "completed":
        raise Refusal(f"{source.folder} is no start, because its run is not complete: {status}")
    source.host.write_final_state(namelist_of(source)[GROUP], target)


def place_initial(source: Path, target: Path, shape: tuple[int, int]) -> None:
    """Copy an initial file, so that a clone or a branch starts from the same bits, or regrid one of another grid."""
    from nn_tools.regrid import file_grid, regrid_file

    with published(target) as scratch:
        if file_grid(source) == shape:
            shutil.copyfile(source, scratch)
        else:
            regrid_file(source, scratch, *shape, initial=True)


@dataclass(frozen=True)
class Start:
    path: Path | None
    description: str
    overrides: str = ""  # lines for user_nl_cam


@contextmanager
def chosen_start(initial: Path | None, host: str, climate: str, overrides: str) -> Iterator[Start]:
    """What --initial means for a case with these --set lines. A file that is made lasts as long as the block."""
    keys = CONTROL | (named_forcing(climate) or {}) | parse_overrides(overrides, "--set")[GROUP]
    with tempfile.TemporaryDirectory() as temporary:
        made = Path(temporary) / "initial.nc"
        if initial and initial.is_dir():
            source = Case.open(initial)
            write_final_state(source, made)
            continues = not (keys["perpetual_run"] or keys.keys() & {"start_ymd", "start_tod"})
            start = Start(made, f"the end of {initial}", continued_calendar(source) * continues)
        elif initial or host != "builtin":
            start = Start(initial, str(initial))
        else:
            offset = keys[SST_OFFSET]  # the host refuses one that is no number
            start = Start(made, write_shipped_start(offset if isinstance(offset, int | float) else 0, made))
        try:
            yield start
        except Refusal as error:
            raise Refusal(str(error).replace(str(made), start.description)) from error


def continued_calendar(source: Case) -> str:
    """A branch with seasons begins on the date on which its source ended."""
    from hybridcam.clock import Clock, date_number, second_of_day

    end = Clock.of(namelist_of(source)[GROUP]).date(source.settings.steps)
    return f"start_ymd = {date_number(end)}\nstart_tod = {second_of_day(end)}\n"
