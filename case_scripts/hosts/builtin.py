"""The project's own aquaplanet as the host of a case."""

import json
import math
import subprocess
import sys
from pathlib import Path

from case_scripts.hosts.base import Host, Launch, Progress
from hybridcam.constants import BLOCK_WIDTH, ONE_THREAD
from hybridcam.errors import Refusal
from hybridcam.namelist import Namelist

PROGRAM = [sys.executable, "-P", "-m", "aquaplanet"]
REFUSED = 2


class BuiltinHost(Host):
    @property
    def checkpoint(self) -> Path:
        return self.run_folder / f"{self.settings.name}.cam2.r.npz"

    def namelist(self) -> Namelist:
        nlat, nlon = self.settings.shape
        bundles = [self.from_run_folder(path) for path in self.settings.networks]
        return {"camexp": {"nlat": nlat, "nlon": nlon, "physics": self.settings.physics, "nn_bundles": bundles or None}}

    def check(self, namelist: Namelist) -> None:
        if sources := sorted(path.name for path in (self.folder / "SourceMods").glob("[!.]*")):
            raise Refusal(
                f"SourceMods/ holds {', '.join(sources)}, but only the spcam3 host takes source modifications"
            )
        nlat, nlon = self.settings.shape
        most = math.ceil(nlat * nlon / BLOCK_WIDTH)
        if self.settings.ranks > most:
            raise Refusal(f"the {nlat}x{nlon} grid has work for at most {most} ranks, not {self.settings.ranks}")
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

    def progress(self) -> Progress:
        try:
            status = json.loads((self.run_folder / "status.json").read_text())
        except FileNotFoundError:
            return Progress()
        # The last step counts only once the host has closed its history files.
        unfinished = status["state"] == "running" and status["steps_done"] == status["steps_total"]
        return Progress(status["steps_done"] - unfinished, status["crash"])
