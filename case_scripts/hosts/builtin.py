"""The project's own aquaplanet as the host of a case."""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from case_scripts.hosts.base import Host, Launch, Progress
from hybridcam.constants import BLOCK_WIDTH, ONE_THREAD
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, Namelist
from hybridcam.tapes import PER_TAPE, TAPES

PROGRAM = [sys.executable, "-P", "-m", "aquaplanet"]
REFUSED = 2
LONG_CLOUD_STEP = 30  # s
_VALIDATED = {"crm_dx": 4000, "crm_accel_factor": 1}
HISTORY_LISTS = (*(f"fincl{tape + 1}" for tape in range(TAPES)), *PER_TAPE)


class BuiltinHost(Host):
    @property
    def checkpoint(self) -> Path:
        return self.run_folder / f"{self.settings.name}.cam2.r.npz"

    def namelist(self) -> Namelist:
        nlat, nlon = self.settings.shape
        bundles = [self.from_run_folder(path) for path in self.settings.networks]
        return {"camexp": {"nlat": nlat, "nlon": nlon, "physics": self.settings.physics, "nn_bundles": bundles or None}}

    def adapted(self, namelist: Namelist, overrides: Namelist) -> Namelist:
        """The default cloud models get a longer step. Others keep SPCAM3's, as only those were validated."""
        keys = namelist[GROUP]
        is_default = all(keys.get(key, value) == value for key, value in _VALIDATED.items())
        if self.settings.physics == "sp" and is_default:
            return namelist | {GROUP: keys | {"crm_dt": keys.get("crm_dt", LONG_CLOUD_STEP)}}
        return namelist

    def _without_atm_in(self, layered: Namelist) -> Namelist:
        """The checkpoint knows the tapes and the cloud models' step, which are all that the layers do not settle."""
        stored = self._checkpoint_header()["settings"]
        step = {"crm_dt": stored["crm_dt"]} if self.settings.physics == "sp" else {}
        return {GROUP: layered[GROUP] | step | {key: stored[key] or [""] for key in HISTORY_LISTS}}

    def _most_ranks(self) -> int:
        nlat, nlon = self.settings.shape
        return 1 if self.settings.physics == "nn" else math.ceil(nlat * nlon / BLOCK_WIDTH)

    def check_size(self) -> None:
        from hybridcam.grids import require_host_grid

        require_host_grid(*self.settings.shape)
        self.usable_ranks(self.settings.ranks)
        if self.settings.launcher and self._most_ranks() == 1:
            raise Refusal("a hybrid run on the builtin host is one process, and takes no launcher")

    def usable_ranks(self, asked: int | None) -> int:
        most = self._most_ranks()
        if asked and asked > most:
            run = "a hybrid run on the builtin host" if most == 1 else f"the {self.settings.grid} grid"
            raise Refusal(f"{run} has work for at most {most} rank{'s' * (most > 1)}, not {asked}")
        return asked or min(self.settings.ranks, most)

    def check(self, namelist: Namelist) -> None:
        if sources := sorted(path.name for path in (self.folder / "SourceMods").glob("[!.]*")):
            raise Refusal(
                f"SourceMods/ holds {', '.join(sources)}, but only the spcam3 host takes source modifications"
            )
        self._ask("check the case", "--check")

    def _export_checkpoint(self, target: Path) -> None:
        if not self.checkpoint.exists():
            raise Refusal(f"{self.checkpoint} is missing, and the run wrote no initial file at its end")
        self._ask("read the checkpoint", "--export", str(target.absolute()))

    def _ask(self, purpose: str, *options: str) -> None:
        result = subprocess.run([*PROGRAM, *options], cwd=self.run_folder, capture_output=True, text=True, check=False)
        if result.returncode == REFUSED:
            raise Refusal(result.stderr.strip())
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
            raise Refusal(f"the builtin host could not {purpose}: {cause}")

    def build(self) -> None:
        from cam_mods.library import build_library

        build_library()

    def launch(self, namelist: Namelist, stop_after: int | None) -> Launch:
        limit = ["--stop-after", str(stop_after)] if stop_after else []
        # A case runs on one node, so MPICH must not try to start its ranks through the batch system.
        return Launch([*PROGRAM, *limit], environment={**ONE_THREAD, "HYDRA_LAUNCHER": "fork", "HYDRA_RMK": "user"})

    def has_begun(self) -> bool:
        """A run that was killed at once may have written history before its status."""
        history = self.run_folder.glob(f"{self.settings.name}.cam2.h[0-9].*.nc")
        return super().has_begun() or (self.checkpoint.exists() and any(history))

    def progress(self) -> Progress:
        try:
            status = json.loads((self.run_folder / "status.json").read_bytes())
            # The last step counts only once the host has closed its history files.
            unfinished = status["state"] == "running" and status["steps_done"] == status["steps_total"]
            means = {name: float(value) for name, value in dict(status.get("global_means") or {}).items()}
            pace, crash = float(status.get("seconds_per_step") or 0), status["crash"] and dict(status["crash"])
            return Progress(int(status["steps_done"]) - unfinished, crash, pace or None, means or None)
        except (FileNotFoundError, KeyError, TypeError, ValueError):  # it is never forced to disk
            return Progress(self._checkpoint_header()["step"] if self.checkpoint.exists() else 0)

    def _checkpoint_header(self) -> dict[str, Any]:
        import numpy as np

        try:
            with np.load(self.checkpoint) as archive:
                return dict(json.loads(str(archive["header"])))
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
            raise Refusal(f"{self.checkpoint} is damaged, so the run cannot resume") from None
