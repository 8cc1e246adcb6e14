"""What each kind of task does. These run in worker processes, and load the heavy libraries only there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from case_scripts.case import Case, CaseStatus
from case_scripts.cases import runner
from case_scripts.cases.creation import create, create_linked, place_initial
from case_scripts.experiment.case_settings import (
    case_values,
    coupled_overrides,
    reference_overrides,
    spin_up_lines,
)
from case_scripts.experiment.folders import Folders
from case_scripts.experiment.tasks import Allowance, Outcome
from hybridcam.constants import STEPS_PER_DAY, Climate
from hybridcam.errors import Refusal

LOCK_PATIENCE = 120  # seconds; the host of a killed attempt may still be writing its checkpoint


def _run_case(case: Case, steps: int, allowance: Allowance) -> CaseStatus:
    if case.settings.steps < steps and case.host.progress().crash is None:
        case = runner.extend(case, steps - case.settings.steps)
    status = runner.run(
        case, allowance.cores, watch=lambda done: allowance.progress(done / steps), patience=LOCK_PATIENCE
    )
    if status.state not in ("completed", "crashed"):
        raise Refusal(f"{case.folder} {status}")
    return status


def _run_reference(case: Case, steps: int, allowance: Allowance) -> None:
    status = _run_case(case, steps, allowance)
    if status.state == "crashed":
        raise Refusal(f"{case.folder}: the reference model {status}, so nothing can be built on it")


@dataclass(frozen=True)
class Actions:
    folders: Folders

    def _linked_case(self, folder: Path, climate: Climate, steps: int, overrides: str, network: Path | None) -> Case:
        if folder.exists():
            return Case.open(folder)
        values = case_values(self.folders, climate, "nn" if network else "sp", steps)
        return create_linked(folder, values, overrides, self.folders.initial(climate), [network] if network else [])

    def spin_up(self, climate: Climate, allowance: Allowance) -> Outcome:
        folders = self.folders
        source, target = folders.given_initial(climate), folders.initial(climate)
        if steps := folders.design.spin_up_steps(climate):
            folder = folders.folder / "spin_up" / climate
            if not folder.exists():
                create(folder, case_values(folders, climate, "sp", steps), spin_up_lines(folders.design), source)
            case = Case.open(folder)
            _run_reference(case, steps, allowance)
            source = case.last_initial_file()
        if source and target and not target.exists():
            place_initial(source, target, folders.design.shape)
        return Outcome()

    def reference(self, climate: Climate, allowance: Allowance) -> Outcome:
        folders, steps = self.folders, self.folders.design.reference.steps
        case = self._linked_case(folders.reference(climate), climate, steps, reference_overrides(folders.design), None)
        _run_reference(case, steps, allowance)
        return Outcome()

    def dataset(self, config: str, allowance: Allowance) -> Outcome:
        from nn_tools.samples import Window
        from nn_tools.training_set import TrainingSet, preprocess

        data, folder = self.folders.design.data, self.folders.dataset(config)
        if not folder.exists():
            own, climates = self.folders.design.custom.get(config), self.folders.design.training_climates(config)
            lists: dict[str, Any] = {"config": config}
            if own:
                lists = own.model_dump(include={"inputs", "outputs", "output_scaling"})
            preprocess(
                [path for climate in climates for path in self.folders.training_history(climate)],
                folder,
                **lists,
                relative_humidity="unbounded",
                divisor_floor=False,
                longitudes=data.longitudes,
                window=Window(*data.training),
                validation_window=Window(*data.validation),
                progress=lambda done, total: allowance.progress(done / total),
            )
        return Outcome(result=dict(TrainingSet(folder).samples))

    def train(self, config: str, number: int, allowance: Allowance) -> Outcome:
        from nn_tools.training import train_trial

        trial = train_trial(
            self.folders.dataset(config),
            self.folders.network(config, number),
            number,
            self.folders.design.training_of(config).of_one_trial(),
            threads=allowance.cores,
            progress=lambda done, total: allowance.progress(done / total),
        )
        result = {"hyperparameters": trial.provenance["hyperparameters"], "validation_mse": trial.validation_mse}
        return Outcome("done" if trial.state == "trained" else "crashed", result)

    def _offline_errors(self, bundle: Path) -> Outcome:
        from nn_tools.offline import evaluate
        from nn_tools.samples import Window

        result: dict[str, Any] = {}
        for climate in self.folders.climates:
            window = Window(*self.folders.design.data.test)
            [errors] = evaluate([bundle], self.folders.test_history(climate), window=window)
            result[climate] = {output: errors[output]["rmse"] for output in ("heating", "moistening")}
        return Outcome(result=result)

    def baseline(self, config: str, allowance: Allowance) -> Outcome:
        from nn_tools.baseline import fit_linear

        if not self.folders.baseline(config).exists():
            fit_linear(self.folders.dataset(config), self.folders.baseline(config))
        return self._offline_errors(self.folders.baseline(config))

    def offline(self, config: str, number: int, allowance: Allowance) -> Outcome:
        bundle = self.folders.network(config, number)
        return Outcome("skipped") if _diverged(bundle) else self._offline_errors(bundle)

    def coupled(self, climate: Climate, config: str, number: int, allowance: Allowance) -> Outcome:
        from nn_tools.coupled import score_run

        folders, bundle = self.folders, self.folders.network(config, number)
        if _diverged(bundle):
            return Outcome("skipped")
        steps = folders.design.coupled.steps
        folder = folders.coupled(climate, config, number)
        case = self._linked_case(folder, climate, steps, coupled_overrides(folders.design), bundle)
        status = _run_case(case, steps, allowance)
        result: dict[str, Any] = {"days_survived": status.steps_done / STEPS_PER_DAY, "crash": status.crash}
        result["score"] = score_run(folder, folders.reference(climate)).to_dict()
        return Outcome("done" if status.state == "completed" else "crashed", result)


def _diverged(bundle: Path) -> bool:
    from nn_tools.training import read_trial

    return read_trial(bundle).state == "diverged"
