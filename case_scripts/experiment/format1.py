"""Taking over the task records of format 1, which hold a fingerprint of their settings and nothing of their inputs.

The fingerprints are computed here as that format did. A record that matches gets the digests of its inputs as they are.
"""

import math
from contextlib import suppress
from typing import Any

from case_scripts.cases import manifest
from case_scripts.experiment.climates import forcing_of
from case_scripts.experiment.custom import custom_entries
from case_scripts.experiment.folders import Folders, Network
from case_scripts.experiment.records import FORMAT, Records
from case_scripts.experiment.tasks import FINISHED, Task, short_digest
from hybridcam.climates import CONTROL, forcing_in, named_forcing
from hybridcam.constants import CLIMATES, STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import sha256
from hybridcam.locks import is_locked
from hybridcam.namelist import GROUP, read_groups

_TRAINING_FIELDS = "NNTBSP NNQBSP NNVBSP NNPSBSP NNSHFBSP NNLHFBSP NNTASP NNQASP SOLIN COSZRS O3VMR"
# These were always in the fingerprint; the others only where they were used.
_SETTINGS = (
    "seed epochs batch_size patience samples_per_epoch validation_samples max_operations schedule loss output_layer"
)
_SPACE = "hidden_layers width batch_norm dropout optimizer leaky_slope learning_rate"


def _namelists(folders: Folders) -> dict[str, str]:
    design = folders.design
    nlon, lengths = design.shape[1], (design.reference.steps, design.coupled.steps)
    builtin, own = design.host == "builtin", design.reference.namelist.strip()
    strides = [nlon // 32 if nlon % 32 == 0 else 1, nlon // (design.data.longitudes or nlon)]
    interval = math.gcd(*lengths, 6) if min(lengths) < 2 * STEPS_PER_DAY else -24
    reference = f"nhtfrq(1) = {interval}\n" + f"hist_lon_stride = {strides[0]}, {strides[1]}\n" * builtin
    if builtin and design.data.test_all_columns and strides[1] > 1:
        first, last = (round(day * STEPS_PER_DAY) for day in design.data.test)
        reference += "fincl3 = " + ", ".join(f"'{name}:I'" for name in _TRAINING_FIELDS.split())
        reference += f"\nnhtfrq(3) = 1\nmfilt(3) = {last - first + 2}\n"
        reference += f"hist_first_step = 1, 1, {max(1, first - 1)}\nhist_last_step = 0, 0, {last}\n"
    interval = 0 if interval == -24 and lengths[1] >= 59 * STEPS_PER_DAY else interval
    coupled = f"nhtfrq(1) = {interval}\n" + f"hist_lon_stride = {strides[0]}\n" * builtin
    inithist = "ENDOFRUN" if builtin else "MONTHLY" if design.spin_up.days >= 31 else "DAILY"
    return {
        "spin_up": f"{own}\ninithist = '{inithist}'\nfincl2 = ''\n",
        "reference": f"{reference}{own}\n",
        "coupled": f"{coupled}{design.coupled.namelist.strip()}\n",
    }


def _fingerprints(folders: Folders) -> dict[str, str]:
    """By task. A task whose settings that format could not express has none."""
    design, data = folders.design, folders.design.data
    keys = {runs: read_groups(text, "experiment.toml") for runs, text in _namelists(folders).items()}
    marks: dict[str, str] = {}

    def mark(key: str, recipe: Any, *needs: str) -> None:
        if all(need in marks for need in needs):
            marks[key] = short_digest([recipe, [marks[need] for need in needs]])

    def had_its_forcing(climate: str, runs: str) -> bool:
        then = CONTROL | (named_forcing(climate) or {}) | forcing_in(keys[runs][GROUP])
        return then | {"sst_pattern": then["sst_pattern"].lower()} == CONTROL | forcing_of(design, climate)

    climates = [name for name in CLIMATES if name in design.climates and had_its_forcing(name, "reference")]
    for climate in climates:
        given, steps = folders.given_initial(climate), design.spin_up_steps(climate)
        spun = steps and [steps, [design.host, design.grid, climate, keys["spin_up"]]]
        mark(f"spin_up/{climate}", [design.grid, given and sha256(given), spun])
        recipe: Any = [design.host, design.grid, climate, keys["reference"]]
        if climate in design.reference.existing:
            run = folders.reference(climate)
            files = sorted([*run.glob("*.h1.*.nc"), *run.glob("run/*.h1.*.nc")])
            recipe = [(path.name, path.stat().st_size) for path in files]
        mark(f"reference/{climate}", recipe, f"spin_up/{climate}")

    both = [f"reference/{climate}" for climate in CLIMATES]
    same_features = (data.relative_humidity, data.divisor_floor) == ("unbounded", False)
    for config in design.trained_configurations if same_features else ():
        own = design.custom.get(config)
        vectors = [custom_entries(folders, config), own.output_scaling] if own else config
        learned = [f"reference/{climate}" for climate in design.training_climates(config)]
        mark(f"datasets/{config}", [vectors, data.training, data.validation, data.longitudes], *learned)
        mark(f"offline/{config}-linear", data.test, f"datasets/{config}", *both)
        training = design.training_of(config)
        settings = training.model_dump(mode="json", exclude={"networks", "precision"}, exclude_defaults=True)
        settings |= training.model_dump(mode="json", include={*_SETTINGS.split()})
        settings["space"] = settings.get("space", {}) | training.space.model_dump(
            mode="json", include={*_SPACE.split()}
        )
        for number in range(training.networks):
            name = Network(config, number).task_name
            mark(f"training/{name}", [number, settings], f"datasets/{config}")
            mark(f"offline/{name}", data.test, f"training/{name}", *both)
            for climate in (climate for climate in climates if had_its_forcing(climate, "coupled")):
                recipe = [design.host, design.grid, climate, keys["coupled"]]
                mark(f"coupled/{climate}-{name}", recipe, f"training/{name}", f"reference/{climate}")
    return marks


def _retrained(folders: Folders) -> set[str]:
    """The tasks that tested a network which has since been replaced, as far as the manifests of its runs tell."""
    keys = set()
    for network in folders.networks():
        for case in (folders.coupled(climate, network) for climate in folders.design.climates):
            with suppress(Refusal, OSError):
                files = manifest.FORMAT.read(case / "manifest.json")["sha256"]
                if any(name.endswith("model.txt") and sha256(case / name) != was for name, was in files.items()):
                    keys |= {f"offline/{network.task_name}", f"coupled/{case.parent.name}-{network.task_name}"}
    return keys


def adopt_records(folders: Folders, records: Records, tasks: dict[str, Task]) -> None:
    """`tasks` are in the order of their stages. A record that does not match stays, and may match later."""
    old = [task for key, task in tasks.items() if records.stored(key).get("settings", {}) is None]
    if not old:
        return
    marks = _fingerprints(folders)
    matching = [task for task in old if records.stored(task.key)["fingerprint"] == marks.get(task.key)]
    stale = _retrained(folders) if matching else set()
    for task in (task for task in matching if task.key not in stale):
        record = {
            key: value for key, value in records.stored(task.key).items() if key not in ("settings", "fingerprint")
        }
        steps, *reference_steps = record.pop("lengths") or [task.steps]
        if reference_steps not in ([], [folders.design.reference.steps]) and record["state"] in FINISHED:
            record |= {"state": "waiting", "result": {}}  # it was scored against a reference of another length
        record |= {"steps": steps, "has_ended": record["state"] in FINISHED}
        record = records.store(
            task, **record, inputs=records.digests(task.inputs), measures=records.digests(task.measures)
        )
        if not is_locked(records.log(task)):
            with suppress(OSError):  # a read-only experiment can still be shown
                FORMAT.write(records.path(task.key), record)
