"""The tasks of an experiment, in the order of its stages."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cam_mods.constants import Climate
from case_scripts.experiment.actions import Actions
from case_scripts.experiment.estimates import Cost, Estimates
from case_scripts.experiment.layout import Layout, network_name
from case_scripts.experiment.tasks import STAGES, Allowance, Outcome, Records, Task
from case_scripts.manifest import sha256
from case_scripts.namelist import parse_overrides

COLUMNS_PER_RANK = 128  # the fewest that are worth a rank of their own


def _costing(cost: Cost) -> dict[str, Any]:
    return {"core_seconds": cost[0], "disk_bytes": cost[1]}


class Experiment:
    def __init__(self, folder: Path) -> None:
        self.layout = Layout.open(folder)
        self.folder = self.layout.folder
        self.design = self.layout.design
        self.records = Records(self.folder)
        self._actions = Actions(self.layout)
        self._estimates = Estimates(self.layout)

    def _inside(self, *paths: Path | None) -> tuple[str, ...]:
        return tuple(str(path.relative_to(self.folder)) for path in paths if path)

    def _case_recipe(self, climate: Climate, overrides: str, source: str) -> list[Any]:
        """Parsed, so that a comment or another spelling of a value redoes nothing."""
        keys = parse_overrides(overrides, f"{self.folder / 'experiment.toml'}: {source}.namelist")
        return [self.design.host, self.design.grid, climate, keys]

    def _model_tasks(self, climate: Climate) -> tuple[Task, Task]:
        """The climate's initial state, and its reference run."""
        layout, reference = self.layout, self.design.reference
        # Only the user knows whether an SPCAM3 executable was built with MPI.
        useful = max(1, self._estimates.columns // COLUMNS_PER_RANK) if self.design.host == "builtin" else 1
        ranks = reference.ranks or useful
        given, steps = layout.given_initial(climate), layout.spin_up_steps(climate)
        spun = steps and [steps, self._case_recipe(climate, layout.spin_up_overrides(), "reference")]
        start = Task(
            "spin_up",
            climate,
            partial(self._actions.spin_up, climate),
            self._inside(layout.initial(climate), self.folder / "spin_up" / climate if steps else None),
            [self.design.grid, given and sha256(given), spun],
            max_cores=ranks if steps else 1,
            **_costing(self._estimates.reference(steps, training_tape=False) if steps else (1, 0)),
        )
        if climate in reference.existing:
            files = [(path.name, path.stat().st_size) for path in layout.training_history(climate)]
            return start, Task("reference", climate, lambda _: Outcome(), (), files, (start,))
        return start, Task(
            "reference",
            climate,
            partial(self._actions.reference, climate),
            self._inside(layout.reference(climate)),
            self._case_recipe(climate, layout.reference_overrides(), "reference"),
            (start,),
            (reference.steps,),
            max_cores=ranks,
            **_costing(self._estimates.reference(reference.steps, training_tape=True)),
        )

    def _configuration_tasks(self, config: str, references: dict[Climate, Task]) -> list[Task]:
        layout, design, actions, estimates = self.layout, self.design, self._actions, self._estimates
        data, both = design.data, tuple(references.values())
        own = design.custom.get(config)
        vectors = [layout.custom_entries(config), own.output_scaling] if own else config
        dataset = Task(
            "datasets",
            config,
            partial(actions.dataset, config),
            self._inside(layout.dataset(config)),
            [vectors, data.training, data.validation, data.longitudes],
            tuple(references[climate] for climate in design.training_climates(config)),
            **_costing(estimates.dataset(config)),
        )
        baseline = Task(
            "offline",
            f"{config}-linear",
            partial(actions.baseline, config),
            self._inside(layout.baseline(config)),
            data.test,
            (dataset, *both),
            core_seconds=dataset.core_seconds + estimates.offline(0)[0],
        )
        tasks = [dataset, baseline]
        settings = design.training_of(config).model_dump(mode="json", exclude={"networks"})
        recipes = {climate: self._case_recipe(climate, layout.coupled_overrides(), "coupled") for climate in references}
        members = design.training_of(config).members
        for number, size in enumerate(estimates.weights(config)):
            name = network_name(config, number)
            training = Task(
                "training",
                name,
                partial(actions.train, config, number),
                self._inside(layout.network(config, number)),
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
                    self._inside(layout.coupled(climate, config, number)),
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
        models = {climate: self._model_tasks(climate) for climate in self.layout.climates}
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

    def write_report(self, allowance: Allowance) -> Outcome:
        from case_scripts.experiment.results import gather
        from nn_tools.report import write_report

        partial_results = any(task.stage != "report" for task in self.missing())
        write_report(gather(self), self.folder)
        return Outcome("waiting" if partial_results else "done")
