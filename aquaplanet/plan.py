"""Reading and checking a run folder. This is all of `--check`: it writes nothing there and loads no kernel."""

import glob
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aquaplanet.dynamics.state import STATE_NAMES, Atmosphere
from aquaplanet.forcing import Sea
from aquaplanet.grid import Grid
from aquaplanet.idle_settings import refuse_idle_settings
from aquaplanet.physics import REGIONS
from aquaplanet.physics.region import Region
from aquaplanet.settings import Settings, read_settings
from aquaplanet.storage.cam_file import CamFormat, run_attributes
from aquaplanet.storage.checkpoint import Checkpoint, identity
from aquaplanet.storage.initial import read_initial
from aquaplanet.storage.tapes import TapeSettings, tapes_of
from hybridcam.errors import Refusal
from hybridcam.files import require_vacant

_DEFAULT_LATITUDES = 64


@dataclass(frozen=True)
class Plan:
    folder: Path
    settings: Settings
    grid: Grid
    sea: Sea
    region: Region
    tapes: list[TapeSettings]
    checkpoint: Checkpoint
    resume_step: int | None  # None for a new run
    atmosphere: Atmosphere | None  # None for the analytic start

    def attributes(self) -> dict[str, Any]:
        return run_attributes(self.settings, self.region, self.checkpoint.identity["bndtvs"])

    def export_state(self, target: Path) -> None:
        """Write the checkpoint's atmosphere as an initial file."""
        if self.resume_step is None:
            raise Refusal(f"{self.checkpoint.path.resolve()} is missing, so the run has left no state")
        require_vacant(target, folder=False)
        state = {name: getattr(self.atmosphere, key) for name, key in STATE_NAMES.items()}
        layout = CamFormat(self.settings, self.grid, self.attributes(), dict.fromkeys(state, "I"))
        layout.create(target, state, self.resume_step, self.resume_step)


def read_plan(folder: Path, ranks: int = 1, replay: bool = False) -> Plan:
    """A `replay` starts again what has run before, whatever idle settings that had."""
    settings = read_settings(folder / "atm_in")
    try:
        tapes = tapes_of(settings)
    except Refusal as refusal:
        raise Refusal(f"{folder / 'atm_in'}: {refusal}") from None
    region = REGIONS[settings.physics](settings, folder)
    for tape in tapes:
        if lacking := sorted(region.lacking & tape.statistics.keys()):
            raise Refusal(f"{folder / 'atm_in'}: fincl{tape.number + 1}: the bundle does not give {', '.join(lacking)}")
    checkpoint = Checkpoint(folder / f"{settings.caseid}.cam2.r.npz", identity(settings, folder))

    step, atmosphere = None, None
    history = min(folder.glob(f"{glob.escape(settings.caseid)}.cam2.h[0-9].*.nc"), default=None)
    if checkpoint.path.exists() and (history or checkpoint.header()["step"]):  # or else the run has done nothing yet
        checkpoint = replace(checkpoint, bounds=checkpoint.header()["bounds"])
        step, groups = checkpoint.read(only="atmosphere")
        atmosphere = Atmosphere(**groups["atmosphere"])
        if step > settings.steps:
            raise Refusal(f"nelapse={settings.nelapse} ends the run at step {settings.steps}, but it has done {step}")
    elif history:
        raise Refusal(f"a new run would overwrite {history}, and there is no {checkpoint.path.name} to resume from")
    else:
        if not replay:
            refuse_idle_settings(folder / "atm_in", settings, ranks)
        atmosphere = read_initial(folder / settings.ncdata) if settings.ncdata else None
    grid = _grid(settings, atmosphere)
    for tape in tapes:
        if grid.nlon % tape.longitude_stride:
            raise Refusal(
                f"{folder / 'atm_in'}: hist_lon_stride({tape.number + 1})={tape.longitude_stride} "
                f"must divide nlon={grid.nlon}, so that the longitudes stay evenly spaced"
            )
    return Plan(folder, settings, grid, Sea(grid, settings, folder), region, tapes, checkpoint, step, atmosphere)


def _grid(settings: Settings, atmosphere: Atmosphere | None) -> Grid:
    if atmosphere is None:
        nlat = settings.nlat
        if nlat is None:
            nlat = _DEFAULT_LATITUDES if settings.nlon is None else settings.nlon // 2
        return Grid(nlat, 2 * nlat if settings.nlon is None else settings.nlon)
    nlat, nlon = atmosphere.surface_pressure.shape
    if settings.nlat not in (None, nlat) or settings.nlon not in (None, nlon):
        raise Refusal(
            f"{settings.ncdata} is on the {nlat}x{nlon} grid, not the one that nlat and nlon ask for; "
            "convert it with `hybridcam regrid`"
        )
    return Grid(nlat, nlon)
