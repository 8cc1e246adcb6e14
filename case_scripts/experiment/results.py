"""From the task records to what the report shows."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from case_scripts.experiment.climates import forcing_of
from case_scripts.experiment.custom import custom_entries, custom_layout
from case_scripts.experiment.design import Design
from case_scripts.experiment.folders import Folders, Network
from case_scripts.experiment.tasks import FINISHED, STAGES
from hybridcam.configurations import LINEAR
from hybridcam.formats import Record, changes
from nn_tools.results import CoupledRun, CoupledScore, NetworkResult, OfflineError, Study

TRIAL_STATES = {"done": "trained", "crashed": "diverged", "failed": "failed"}
RUN_STATES = {"done": "completed", "waiting": "created"}
_ROBUST = "hybridcam's own recommendation, not the paper's"


def _offline(record: Record) -> dict[str, OfflineError]:
    """An error too large for a number is recorded as null."""
    return {
        climate: OfflineError(**errors | {output: math.inf for output, value in errors.items() if value is None})
        for climate, errors in record["result"].items()
    }


def _run(folders: Folders, record: Record, climate: str, network: Network) -> CoupledRun:
    result = record["result"]
    return CoupledRun(
        RUN_STATES.get(record["state"]) or record["state"],
        result.get("days_survived", 0),
        folders.design.coupled.days,
        CoupledScore.from_dict(result["score"]) if result else None,
        folders.coupled(climate, network) if result else None,
        result.get("crash"),
        result.get("summary"),
    )


def _network(folders: Folders, records: dict[str, Record], network: Network) -> NetworkResult:
    name, is_linear = network.task_name, network.number is None
    made = records[f"offline/{name}"] if is_linear else records.get(f"training/{name}", {"state": "done", "result": {}})
    state = TRIAL_STATES.get(made["state"], "pending")
    result = NetworkResult(folders.label(network), LINEAR if is_linear else network.config, state)
    if state not in ("trained", "diverged"):  # its tests, if any, are of a network that is no longer there
        return result
    runs = {climate: records[f"coupled/{climate}-{name}"] for climate in folders.design.climates}
    return replace(
        result,
        hyperparameters=made["result"].get("hyperparameters", {}),
        validation_loss=made["result"].get("validation_mse"),
        offline=_offline(records[f"offline/{name}"]),
        coupled={
            climate: _run(folders, run, climate, network) for climate, run in runs.items() if run["state"] != "skipped"
        },
    )


def _in_words(value: Any) -> str:
    if isinstance(value, list | tuple):
        words = list(dict.fromkeys(map(_in_words, value)))
        return (" to " if all(type(item) in (int, float) for item in value) else " or ").join(words)
    return (
        ("on" if value else "off")
        if isinstance(value, bool)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )


def _settings_in_words(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key.removeprefix('space.').replace('_', ' ')} {_in_words(value)}" for key, value in settings.items()
    )


def _description(folders: Folders, config: str) -> str:
    design = folders.design
    if given := design.bundles(config):
        return f"{len(given)} finished bundle{'s' * (len(given) > 1)} of the user's, trained elsewhere"
    inputs, outputs = map(" ".join, custom_entries(folders, config))
    parts = [f"Inputs {inputs}", f"outputs {outputs}", f"trained on {' and '.join(design.training_climates(config))}"]
    if physics := custom_layout(folders, config).parts:
        parts.append(f"beside the network {', '.join(physics).replace('_', ' ')}")
    if warming := design.custom[config].warming:
        parts.append("samples copied by theory into climates from {:+g} to {:+g} K".format(*warming))
    if own := changes(design.training.model_dump(), design.training_of(config).model_dump(), {}):
        parts.append(_settings_in_words({key: new for key, (_, new) in own.items()}))
    return f"{_ROBUST}. " * (config == "robust") + "; ".join(parts)


def _in_each_climate(days: float) -> str:
    return f"{days:g} {'day' if days == 1 else 'days'} in each climate"


def _facts(design: Design, records: dict[str, Record]) -> dict[str, str]:
    facts = (
        {"Spin-up": _in_each_climate(design.spin_up.days)}
        if design.spin_up.days and not design.reference.existing
        else {}
    )
    facts["Reference runs"] = _in_each_climate(design.reference.days)
    for runs in ("reference", "coupled"):
        if lines := getattr(design, runs).namelist.strip().splitlines():
            facts[f"{runs.capitalize()} namelist"] = "; ".join(lines)
    for name in ("training", "validation", "test"):
        facts[f"{name.capitalize()} period"] = "days {:g} to {:g}".format(*getattr(design.data, name))
    for config in design.trained_configurations[:1]:
        if samples := records[f"datasets/{config}"]["result"]:
            facts["Samples"] = f"{samples['train']:,} for training, {samples['validation']:,} for validation"
        facts["Relative humidity"] = design.data.relative_humidity
        facts["Training"] = _settings_in_words(design.training.model_dump(exclude={"space"}, exclude_defaults=True))
        facts["Search space"] = _settings_in_words(design.training.space.model_dump())
    return facts | {"Coupled runs": _in_each_climate(design.coupled.days)}


def gather(folders: Folders, records: dict[str, Record]) -> Study:
    """`records` are those of every task before the report, by key."""
    design, trained = folders.design, folders.design.trained_configurations
    totals = Counter(key.partition("/")[0] for key in records)
    unfinished = Counter(key.partition("/")[0] for key, record in records.items() if record["state"] not in FINISHED)
    baselines = [Network(config, None) for config in trained]
    return Study(
        title=design.title,
        host=design.host,
        grid=design.grid,
        networks=[
            _network(folders, records, each) for each in folders.networks() + baselines * design.coupled.baselines
        ],
        baselines={each.config: _offline(records[f"offline/{each.task_name}"]) for each in baselines},
        references={
            climate: folders.reference(climate)
            for climate in design.climates
            if records[f"reference/{climate}"]["state"] == "done"
        },
        facts=_facts(design, records),
        missing=[
            f"{unfinished[stage]} of the {totals[stage]} tasks of the {stage} stage have not finished."
            for stage in STAGES[: STAGES.index("training")]  # the report counts the later ones itself
            if unfinished[stage]
        ],
        trained_warm=[config for config in trained if design.training_climates(config) != ["control"]],
        climates=design.climates,
        forcings={
            climate: ", ".join(f"{key} = {_in_words(value)}" for key, value in forcing_of(design, climate).items())
            for climate in design.climates
        },
        descriptions={
            config: _description(folders, config) for config in design.configurations if config in design.custom
        },
        output_scalings={config: design.custom[config].output_scaling for config in trained if config in design.custom},
    )
