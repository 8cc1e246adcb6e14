"""An experiment's tasks in the order of its stages, and which of them are left."""

from functools import cached_property
from pathlib import Path

from case_scripts.experiment.folders import Folders
from case_scripts.experiment.format1 import adopt_records
from case_scripts.experiment.network_tasks import NetworkTasks
from case_scripts.experiment.records import Records
from case_scripts.experiment.reference_tasks import ReferenceTasks
from case_scripts.experiment.results import gather
from case_scripts.experiment.tasks import STAGES, Allowance, Outcome, Source, Task, short_digest
from hybridcam.errors import Refusal
from nn_tools.results import Study

REPORT = "report/report"


class Experiment:
    def __init__(self, folder: Path) -> None:
        self.folders = Folders.open(folder)
        self.folder = self.folders.folder
        self.design = self.folders.design
        self.records = Records(self.folder)

    @cached_property
    def tasks(self) -> dict[str, Task]:
        references = {name: ReferenceTasks(self.folders, self.records, name) for name in self.design.climates}
        networks = NetworkTasks(self.folders, references)
        found = [task for each in references.values() for task in each.tasks]
        found += [task for config in self.design.configurations for task in networks.of(config)]
        tasks = {task.key: task for task in sorted(found, key=lambda task: STAGES.index(task.stage))}
        adopt_records(self.folders, self.records, tasks)

        def results() -> str:
            return short_digest({task.key: self.records.stored(task.key).get("result") for task in found})

        tasks[REPORT] = report = Task(
            "report",
            "report",
            self.write_report,
            ("report.html",),
            {"title": self.design.title, "of": short_digest([task.fingerprint for task in found])},
            measures={"results": Source(results)},
            core_seconds=8,
            takes_partial_input=True,
        )
        report.needs = tuple(found)
        return tasks

    def missing(self) -> list[Task]:
        """The tasks that are not finished; with any of them, the report."""
        self.records.refresh()
        tasks = [task for task in self.tasks.values() if not self.records.is_finished(task)]
        return [*tasks, self.tasks[REPORT]] if tasks and self.tasks[REPORT] not in tasks else tasks

    def to_do(self) -> list[Task]:
        """The missing tasks, and the finished ones that must be compared with what those make."""
        chosen = set(self.missing())
        for task in self.tasks.values():
            if not chosen.isdisjoint(task.needs):
                chosen.add(task)
        return [task for task in self.tasks.values() if task in chosen]

    def at_stake(self) -> dict[Task, float]:
        """The core-seconds in each output that is outdated, or will be if what it was made from comes out otherwise."""
        records, remade, stakes = self.records, set(), {}
        for task in (task for task in self.to_do() if task.outputs and not task.takes_partial_input):
            rests_on_remade = any(source.maker in remade for source in task.inputs.values())
            outdated = rests_on_remade or not records.keeps_outputs(task)
            if outdated or not records.has_outputs(task):
                remade.add(task)
            if outdated and any((self.folder / name).exists() for name in task.outputs):
                stakes[task] = records.stored(task.key).get("core_seconds", task.core_seconds)
        return stakes

    def results(self) -> Study:
        return gather(self.folders, {key: self.records.read(task) for key, task in self.tasks.items() if key != REPORT})

    def best_bundle(self, config: str | None) -> Path:
        if config not in (None, *self.design.configurations):
            raise Refusal(
                f"{self.folder} has no configuration {config}; it has {', '.join(self.design.configurations)}"
            )
        bundles = {self.folders.label(network): self.folders.bundle(network) for network in self.folders.networks()}
        study = self.results()
        candidates = [each for each in study.networks if each.name in bundles and config in (None, each.configuration)]
        if (best := study.best_of(candidates)) is None:
            raise Refusal(f"{self.folder}: no such network has completed its run in the control climate")
        return bundles[best.name]

    def write_report(self, allowance: Allowance) -> Outcome:
        from nn_tools.report import write_report

        partial_results = any(task.key != REPORT for task in self.missing())
        write_report(self.results(), self.folder)
        return Outcome("waiting" if partial_results else "done")
