"""From the task records to what the report shows."""

import math
from collections import Counter
from typing import Any

from case_scripts.experiment.custom import custom_entries
from case_scripts.experiment.folders import Folders, network_name
from case_scripts.experiment.tasks import FINISHED, STAGES
from nn_tools.results import CoupledRun, CoupledScore, NetworkResult, OfflineError, Study

TRIAL_STATES = {"done": "trained", "crashed": "diverged", "failed": "failed"}
RUN_STATES = {"done": "completed", "waiting": "created"}
Record = dict[str, Any]


def _offline(record: Record) -> dict[str, OfflineError]:
    """An error too large for a number is recorded as null."""
    return {
        climate: OfflineError(**{output: math.inf if value is None else value for output, value in errors.items()})
        for climate, errors in record["result"].items()
    }


def _network(folders: Folders, records: dict[str, Record], config: str, number: int) -> NetworkResult:
    name = network_name(config, number)
    trial, runs = records[f"training/{name}"], {}
    for climate in folders.climates:
        record = records[f"coupled/{climate}-{name}"]
        if record["state"] != "skipped":
            result = record["result"]
            runs[str(climate)] = CoupledRun(
                RUN_STATES.get(record["state"]) or record["state"],
                result.get("days_survived", 0),
                folders.design.coupled.days,
                CoupledScore.from_dict(result["score"]) if result else None,
                folders.coupled(climate, config, number) if result else None,
            )
    return NetworkResult(
        name,
        config,
        TRIAL_STATES.get(trial["state"], "pending"),
        trial["result"].get("hyperparameters", {}),
        trial["result"].get("validation_mse"),
        _offline(records[f"offline/{name}"]),
        runs,
    )


def _in_each_climate(days: float) -> str:
    return f"{days:g} {'day' if days == 1 else 'days'} in each climate"


def _facts(folders: Folders, records: dict[str, Record]) -> dict[str, str]:
    design = folders.design
    facts = {"Reference runs": _in_each_climate(design.reference.days)}
    if design.reference.namelist.strip():
        facts["Reference namelist"] = "; ".join(design.reference.namelist.strip().splitlines())
    for name in ("training", "validation", "test"):
        facts[f"{name.capitalize()} period"] = "days {:g} to {:g}".format(*getattr(design.data, name))
    if samples := records[f"datasets/{design.configurations[0]}"]["result"]:
        facts["Samples"] = f"{samples['train']:,} for training, {samples['validation']:,} for validation"
    facts["Epochs"] = f"at most {design.training.epochs}"
    for config in filter(design.custom.__contains__, design.configurations):
        inputs, outputs = map(" ".join, custom_entries(folders, config))
        parts = [
            f"inputs {inputs}",
            f"outputs {outputs}",
            f"trained on {' and '.join(design.training_climates(config))}",
        ]
        parts += [f"{key} = {value}" for key, value in design.custom[config].training.items()]
        facts[f"Configuration {config}"] = "; ".join(parts)
    facts["Coupled runs"] = _in_each_climate(design.coupled.days)
    return facts


def gather(folders: Folders, records: dict[str, Record]) -> Study:
    """`records` are those of every task before the report, by key."""
    design = folders.design
    totals = Counter(key.partition("/")[0] for key in records)
    unfinished = Counter(key.partition("/")[0] for key, record in records.items() if record["state"] not in FINISHED)
    return Study(
        title=design.title,
        host=design.host,
        grid=design.grid,
        networks=[
            _network(folders, records, config, number)
            for config in design.configurations
            for number in range(design.training_of(config).networks)
        ],
        baselines={config: _offline(records[f"offline/{config}-linear"]) for config in design.configurations},
        references={
            climate: folders.reference(climate)
            for climate in folders.climates
            if records[f"reference/{climate}"]["state"] == "done"
        },
        facts=_facts(folders, records),
        trained_warm=[config for config in design.configurations if "plus4k" in design.training_climates(config)],
        missing=[
            f"{unfinished[stage]} of the {totals[stage]} tasks of the {stage} stage have not finished."
            for stage in STAGES[: STAGES.index("training")]  # the report counts the later ones itself
            if unfinished[stage]
        ],
    )
