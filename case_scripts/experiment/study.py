"""The tasks of an experiment, in the order of its stages."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

from case_scripts.experiment.actions import Actions
from case_scripts.experiment.case_settings import (
    coupled_overrides,
    reference_overrides,
    spin_up_lines,
)
from case_scripts.experiment.custom import custom_entries
from case_scripts.experiment.estimates import Cost, Estimates
from case_scripts.experiment.folders import Folders, network_name
from case_scripts.experiment.tasks import STAGES, Allowance, Outcome, Records, Task
from case_scripts.namelist import parse_overrides
from hybridcam.constants import Climate
from hybridcam.files import sha256
from nn_tools.results import Study

# Other training settings enter a recipe only where they leave their defaults, so a new one outdates nothing.
FIRST_SETTINGS = {
    "seed",
    "epochs",
    "batch_size",
    "patience",
    "samples_per_epoch",
    "validation_samples",
    "max_operations",
}
FIRST_SETTINGS |= {"schedule", "loss", "output_layer", "space"}
COLUMNS_PER_RANK = 128  # the fewest that are worth a rank of their own


def _costing(cost: Cost) -> dict[str, Any]:
    return {"core_seconds": cost[0], "disk_bytes": cost[1]}


class Experiment:
    def __init__(self, folder: Path) -> None:
        self.folders = Folders.open(folder)
        self.folder = self.folders.folder
        self.design = self.folders.design
        self.records = Records(self.folder)
        self._actions = Actions(self.folders)
        self._estimates = Estimates(self.folders)

    def _inside(self, *paths: Path | None) -> tuple[str, ...]:
        return tuple(str(path.relative_to(self.folder)) for path in paths if path)

    def _case_recipe(self, climate: Climate, overrides: str, source: str) -> list[Any]:
        """Parsed, so that a comment or another spelling of a value redoes nothing."""
        keys = parse_overrides(overrides, f"{self.folder / 'experiment.toml'}: {source}.namelist")
        return [self.design.host, self.design.grid, climate, keys]

    def _model_tasks(self, climate: Climate) -> tuple[Task, Task]:
        """The climate's initial state, and its reference run."""
        folders, reference = self.folders, self.design.reference
        # Only the user knows whether an SPCAM3 executable was built with MPI.
        useful = max(1, self._estimates.columns // COLUMNS_PER_RANK) if self.design.host == "builtin" else 1
        ranks = reference.ranks or useful
        given, steps = folders.given_initial(climate), folders.design.spin_up_steps(climate)
        spun = steps and [steps, self._case_recipe(climate, spin_up_lines(folders.design), "reference")]
        start = Task(
            "spin_up",
            climate,
            partial(self._actions.spin_up, climate),
            self._inside(folders.initial(climate), self.folder / "spin_up" / climate if steps else None),
            [self.design.grid, given and sha256(given), spun],
            max_cores=ranks if steps else 1,
            **_costing(self._estimates.reference(steps, training_tape=False) if steps else (1, 0)),
        )
        if climate in reference.existing:
            files = [(path.name, path.stat().st_size) for path in folders.training_history(climate)]
            return start, Task("reference", climate, lambda _: Outcome(), (), files, (start,))
        return start, Task(
            "reference",
            climate,
            partial(self._actions.reference, climate),
            self._inside(folders.reference(climate)),
            self._case_recipe(climate, reference_overrides(folders.design), "reference"),
            (start,),
            (reference.steps,),
            max_cores=ranks,
            **_costing(self._estimates.reference(reference.steps, training_tape=True)),
        )

    def _configuration_tasks(self, config: str, references: dict[Climate, Task]) -> list[Task]:
        folders, design, actions, estimates = self.folders, self.design, self._actions, self._estimates
        data, both = design.data, tuple(references.values())
        own = design.custom.get(config)
        vectors = [custom_entries(folders, config), own.output_scaling] if own else config
        dataset = Task(
            "datasets",
            config,
            partial(actions.dataset, config),
            self._inside(folders.dataset(config)),
            [vectors, data.training, data.validation, data.longitudes],
            tuple(references[climate] for climate in design.training_climates(config)),
            **_costing(estimates.dataset(config)),
        )
        baseline = Task(
            "offline",
            f"{config}-linear",
            partial(actions.baseline, config),
            self._inside(folders.baseline(config)),
            data.test,
            (dataset, *both),
            core_seconds=dataset.core_seconds + estimates.offline(0)[0],
        )
        tasks = [dataset, baseline]
        training_settings = design.training_of(config)
        settings = training_settings.model_dump(mode="json", include=FIRST_SETTINGS)
        settings |= training_settings.model_dump(
            mode="json", exclude={"networks", *FIRST_SETTINGS}, exclude_defaults=True
        )
        recipes = {
            climate: self._case_recipe(climate, coupled_overrides(folders.design), "coupled") for climate in references
        }
        members = design.training_of(config).members
        for number, size in enumerate(estimates.weights(config)):
            name = network_name(config, number)
            training = Task(
                "training",
                name,
                partial(actions.train, config, number),
                self._inside(folders.network(config, number)),
                [number, settings],
                (dataset,),
                **_costing(estimates.training(config, size)),
            )
            scoring = partial(actions.offline, config, number)
            offline = Task(
                "offline",
                name,
                scoring,
                (),
                data.test,
                (training, *both),
                **_costing(estimates.offline(members * size)),
            )
            tasks += [training, offline]
            tasks += [
                Task(
                    "coupled",
                    f"{climate}-{name}",
                    partial(actions.coupled, climate, config, number),
                    self._inside(folders.coupled(climate, config, number)),
                    recipes[climate],
                    (training, reference),
                    (design.coupled.steps, design.reference.steps),
                    **_costing(estimates.coupled(members * size)),
                )
                for climate, reference in references.items()
            ]
        return tasks

    @cached_property
    def tasks(self) -> dict[str, Task]:
        models = {climate: self._model_tasks(climate) for climate in self.folders.climates}
        references = {climate: pair[1] for climate, pair in models.items()}
        tasks = [task for pair in models.values() for task in pair]
        for config in self.design.configurations:
            tasks += self._configuration_tasks(config, references)
        report = Task(
            "report",
            "report",
            self.write_report,
            ("report.html",),
            [self.design.title, self.design.coupled.steps, self.design.reference.steps],
            tuple(tasks),
            core_seconds=8,
            takes_partial_input=True,
        )
        return {task.key: task for task in sorted([*tasks, report], key=lambda task: STAGES.index(task.stage))}

    def missing(self) -> list[Task]:
        """The tasks that are not finished; with any of them, the report."""
        tasks = [task for task in self.tasks.values() if not self.records.is_finished(task)]
        report = self.tasks["report/report"]
        return [*tasks, report] if tasks and report not in tasks else tasks

    def results(self) -> Study:
        from case_scripts.experiment.results import gather

        records = {key: self.records.read(task) for key, task in self.tasks.items() if task.stage != "report"}
        return gather(self.folders, records)

    def write_report(self, allowance: Allowance) -> Outcome:
        from nn_tools.report import write_report

        partial_results = any(task.stage != "report" for task in self.missing())
        write_report(self.results(), self.folder)
        return Outcome("waiting" if partial_results else "done")
