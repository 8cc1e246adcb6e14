"""The user's own SPCAM3 as the host of a case: a reference run, a hybrid run with our source modifications, or a
hybrid run with the network coupling of an unmodified executable."""

import hashlib
import mmap
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from case_scripts.hosts.base import Host, Launch, Progress
from case_scripts.hosts.spcam3_keys import OUR_FIELDS, for_spcam3
from case_scripts.hosts.spcam3_output import read_progress, restart_step
from case_scripts.namelist import merged, write_namelist
from hybridcam.departures import remove_departures
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, Namelist, as_list

# CAM's input files, and the names under which they are looked for in --input-data.
INPUT_FILES = {
    "absems_data": r"abs_ems.*\.nc",
    "aeroptics": r"aerosol_?optics.*\.nc",
    "bndtvaer": r"(no_aerosol|aerosolmass).*{grid}.*\.nc",
    "bndtvo": r"(ozone|pcmdio3).*\.nc",
}
INITIAL_FIELDS = "hyai hybi T U V Q PS PHIS SGH LANDM_COSLAT LANDFRAC TS TSICE TS1 TS2 TS3 TS4 SNOWHICE".split()  # noqa: SIM905
MAX_PATH = 256  # CAM cuts longer ones short
# CAM keeps whole fields on the stack.
WITH_LARGE_STACK = ["/bin/sh", "-c", 'ulimit -s "$(ulimit -H -s)"; exec "$0"']
# Text that only an executable of that kind holds.
SIGNATURES = {"modified": b"nn_bundles in atm_in", "upstream": b"keras_matrices"}
KINDS = {
    "reference": "no network coupling",
    "modified": "hybridcam's source modifications",
    "upstream": "upstream's network coupling (-DCLOUDBRAIN)",
}


class Spcam3Host(Host):
    MOVABLE_KEYS = tuple(INPUT_FILES)

    @property
    def kind(self) -> str:
        if self.settings.physics == "sp":
            return "reference"
        return "upstream" if self.settings.spcam3.upstream_humidity else "modified"

    @property
    def executable(self) -> Path:
        return Path(self.settings.spcam3.cam_exe or self.folder.absolute() / "bld" / "cam")

    def namelist(self) -> Namelist:
        keys: dict[str, object] = {**self._find_inputs()}
        if self.kind == "reference":
            keys["mfilt"] = [10]  # CAM writes a restart file whenever the first tape fills a file
        if self.kind == "modified":
            bundles = [self.from_run_folder(path) for path in self.settings.networks]
            return {GROUP: keys, "hybridcam": {"nn_bundles": bundles}}
        if self.kind == "upstream":
            from cam_mods.upstream import upstream_keys

            keys |= upstream_keys(self.folder / self.settings.networks[0], str(self.settings.spcam3.upstream_humidity))
        return {GROUP: keys}

    def adapted(self, namelist: Namelist, overrides: Namelist) -> Namelist:
        from cam_mods.learned_forcing import refuse_unfelt_settings

        keys = namelist[GROUP]
        for name, group in overrides.items():
            if group and name != GROUP and (name != "clmexp" or keys["aqua_andkua"]):
                raise Refusal(f"user_nl_cam: the group &{name} would have no effect; put settings into &{GROUP}")
        if self.settings.networks:
            felt = {key: value for key, value in keys.items() if self.kind == "modified" or not key.startswith("crm_")}
            refuse_unfelt_settings(felt, [self.folder / bundle for bundle in self.settings.networks])
        given = overrides.get(GROUP, {})
        return namelist | {GROUP: for_spcam3(keys, given, self.kind, self.settings.steps, self.bundle_fields())}

    def check_size(self) -> None:
        from hybridcam.grids import MAX_LATITUDES

        nlat, nlon = self.settings.shape
        if nlat > MAX_LATITUDES or nlon > 2 * MAX_LATITUDES:
            raise Refusal(f"the grid {nlat}x{nlon} is larger than the limit of {MAX_LATITUDES}x{2 * MAX_LATITUDES}")
        if self.settings.ranks > nlat:
            raise Refusal(
                f"SPCAM3 gives each rank whole latitudes, so at most {nlat} have work, not {self.settings.ranks}"
            )
        if inner := [path for path in (self.folder / "SourceMods").glob("[!.]*") if path.is_dir()]:
            raise Refusal(f"{inner[0]} is a folder, but only the files directly in SourceMods/ are compiled")

    def _find_inputs(self) -> dict[str, str]:
        """The files of --input-data for which exactly one name fits."""
        folder = self.settings.spcam3.input_data
        files = list(Path(folder).iterdir()) if folder else []
        found = {}
        for key, pattern in INPUT_FILES.items():
            fits = [file for file in files if re.fullmatch(pattern.format(grid=self.settings.grid), file.name.lower())]
            if len(fits) == 1:
                found[key] = str(fits[0])
        return found

    def check(self, namelist: Namelist) -> None:
        options = self.settings.spcam3
        if bool(options.cam_exe) == bool(options.cam_build):
            raise Refusal("the spcam3 host needs either --cam-exe FILE or --cam-build SCRIPT")
        if options.upstream_humidity and len(self.settings.networks) != 1:
            raise Refusal("--upstream-humidity is for a hybrid run with exactly one --network")
        if options.cam_exe and self._user_sources():
            raise Refusal(f"{self.folder / 'SourceMods'} holds files, but a finished --cam-exe cannot take them")
        program = Path(options.cam_exe or options.cam_build or "")
        if not (program.is_file() and os.access(program, os.X_OK)):
            raise Refusal(f"{program} is not an executable file")
        if options.cam_exe:
            self._check_executable()
        for key, pattern in INPUT_FILES.items():
            self._check_input(key, pattern, namelist[GROUP].get(key))
        self._check_initial_state()

    def _check_input(self, key: str, pattern: str, path: object) -> None:
        if not path:
            raise Refusal(
                f"SPCAM3 needs {key}: --input-data must hold exactly one file whose name matches"
                f" {pattern.format(grid=self.settings.grid)}, or give --set {key}=FILE"
            )
        if not (self.run_folder / str(path)).is_file():
            raise Refusal(f"{key}: {path} does not exist (a relative path starts from the case's run/ folder)")
        if len(os.fsencode(str(path))) > MAX_PATH:
            raise Refusal(f"{key}: CAM takes paths of at most {MAX_PATH} characters, not {path}")

    def _check_executable(self) -> None:
        """Refuse a program of the wrong kind. A wrapper script is taken on trust."""
        with self.executable.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                return
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
                kind = next((kind for kind, text in SIGNATURES.items() if image.find(text, 0) >= 0), "reference")
        if kind != self.kind:
            hint = "; to use it, declare --upstream-humidity" if (kind, self.kind) == ("upstream", "modified") else ""
            raise Refusal(f"{self.executable} has {KINDS[kind]}, but this case needs one with {KINDS[self.kind]}{hint}")

    def _check_initial_state(self) -> None:
        import netCDF4

        from cam_mods.coupler import Coupler
        from hybridcam.levels import VerticalGrid

        if self.settings.initial is None:
            raise Refusal("the spcam3 host needs a CAM initial file: give --initial FILE")
        path = self.folder / self.settings.initial
        with netCDF4.Dataset(path) as initial:
            if missing := [name for name in INITIAL_FIELDS if name not in initial.variables]:
                raise Refusal(f"{path} lacks {', '.join(missing)}; give --initial a file that SPCAM3 or CAM wrote")
            grid = VerticalGrid(initial["hyai"][:], initial["hybi"][:])
        if self.settings.networks:
            Coupler([self.folder / bundle for bundle in self.settings.networks], grid)

    def _user_sources(self) -> list[Path]:
        return sorted(path for path in (self.folder / "SourceMods").glob("[!.]*") if path.is_file())

    def build(self) -> None:
        if self.settings.spcam3.cam_build:
            self._run_build_script(Path(self.settings.spcam3.cam_build))
            self._check_executable()
        if self.kind == "upstream":
            from cam_mods.bundle import read_bundle, write_bundle

            # Written afresh, because FKB reads fewer spellings of these files than the core does.
            shutil.rmtree(self.run_folder / "keras_matrices", ignore_errors=True)
            write_bundle(self.run_folder / "keras_matrices", read_bundle(self.folder / self.settings.networks[0]))

    def _run_build_script(self, script: Path) -> None:
        from cam_mods.library import CORE_SOURCES, SPCAM3_SOURCES

        ours = [*CORE_SOURCES, *SPCAM3_SOURCES] if self.kind == "modified" else []
        sources = {path.name: path.read_bytes() for path in [*ours, *self._user_sources()]}
        fingerprint = hashlib.sha256(repr((script.read_bytes(), sources, self.settings.grid)).encode()).hexdigest()
        folder = self.executable.parent
        stamp, staged, log = folder / "built_from", folder / "source_mods", folder / "build.log"
        if self.executable.exists() and stamp.exists() and stamp.read_text(errors="replace") == fingerprint:
            return

        stamp.unlink(missing_ok=True)
        self.executable.unlink(missing_ok=True)
        staged.mkdir(parents=True, exist_ok=True)
        for path in staged.iterdir():  # unchanged files keep their times, for make
            if sources.get(path.name) != path.read_bytes():
                path.unlink()
        for name in sources.keys() - {path.name for path in staged.iterdir()}:
            (staged / name).write_bytes(sources[name])

        # The user's compilers and MPI come before those of our own environment.
        search_path = sorted(os.get_exec_path(), key=lambda entry: Path(entry) == Path(sys.prefix) / "bin")
        environment = os.environ | {
            "PATH": os.pathsep.join(search_path),
            "HYBRIDCAM_SOURCE_MODS": str(staged),
            "HYBRIDCAM_CAM_EXE": str(self.executable),
            "HYBRIDCAM_GRID": self.settings.grid,
            "HYBRIDCAM_PHYSICS": self.settings.physics,
        }
        with log.open("wb") as output:
            status = subprocess.call(
                [script], cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if status:
            raise Refusal(f"{script} ended with status {status}; see {log}")
        if not os.access(self.executable, os.X_OK):
            raise Refusal(f"{script} left no executable at $HYBRIDCAM_CAM_EXE, which is {self.executable}; see {log}")
        stamp.write_text(fingerprint)

    def launch(self, namelist: Namelist, stop_after: int | None) -> Launch:
        start = restart_step(self.run_folder)
        changes: dict[str, object] = {}
        if self.kind == "upstream":
            if stop_after:
                raise Refusal("an unmodified SPCAM3 cannot restart a hybrid run, so it does not take --stop-after")
            start = 0
            for key, fields in namelist[GROUP].items():
                if key.startswith("fincl"):
                    changes[key] = [field for field in as_list(fields) if str(field).split(":")[0] not in OUR_FIELDS]
        if not start:
            remove_departures(self.run_folder)  # an earlier start may have had more ranks
        end = min(self.settings.steps, self.progress().steps_done + stop_after) if stop_after else self.settings.steps
        changes |= {"nsrest": 1 if start else 0, "nelapse": None, "nestep": end}
        stdin = self.run_folder / "atm_in.launch"
        write_namelist(stdin, merged([namelist, {GROUP: changes}]))
        command = [*WITH_LARGE_STACK, str(self.executable)]
        environment = {
            "OPENBLAS_NUM_THREADS": "1",
            "LOGNAME": os.environ.get("LOGNAME") or "hybridcam",  # CAM stops without it, and containers often lack it
        }
        return Launch(command, stdin, environment, always_mpi=self.settings.launcher is not None)

    def progress(self) -> Progress:
        return read_progress(self.run_folder, self.log, self.settings.steps)
