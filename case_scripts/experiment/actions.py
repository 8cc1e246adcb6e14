"""What each kind of task does. These run in worker processes, and load the heavy libraries only there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cam_mods.constants import STEPS_PER_DAY, Climate
from cam_mods.errors import Refusal
from case_scripts import case_runner
from case_scripts.case import Case, CaseStatus
from case_scripts.case_creation import create, create_linked, place_initial
from case_scripts.experiment.layout import Layout
from case_scripts.experiment.tasks import Allowance, Outcome

LOCK_PATIENCE = 120  # seconds; the host of a killed attempt may still be writing its checkpoint


def _run_case(case: Case, steps: int, allowance: Allowance) -> CaseStatus:
    if case.settings.steps < steps and case.host.progress().crash is None:
        case = case_runner.extend(case, steps - case.settings.steps)
    status = case_runner.run(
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
    layout: Layout

    def _linked_case(self, folder: Path, climate: Climate, steps: int, overrides: str, network: Path | None) -> Case:
        if folder.exists():
            return Case.open(folder)
        values = self.layout.case_values(climate, "nn" if network else "sp", steps)
        return create_linked(folder, values, overrides, self.layout.initial(climate), [network] if network else [])

    def spin_up(self, climate: Climate, allowance: Allowance) -> Outcome:
        layout = self.layout
        source, target = layout.given_initial(climate), layout.initial(climate)
        if steps := layout.spin_up_steps(climate):
            folder = layout.folder / "spin_up" / climate
            if not folder.exists():
                create(folder, layout.case_values(climate, "sp", steps), layout.spin_up_overrides(), source)
            case = Case.open(folder)
            _run_reference(case, steps, allowance)
            source = case.last_initial_file()
        if source and target and not target.exists():
            place_initial(source, target, layout.design.shape)
        return Outcome()

    def reference(self, climate: Climate, allowance: Allowance) -> Outcome:
        layout, steps = self.layout, self.layout.design.reference.steps
        case = self._linked_case(layout.reference(climate), climate, steps, layout.reference_overrides(), None)
        _run_reference(case, steps, allowance)
        return Outcome()

    def dataset(self, config: str, allowance: Allowance) -> Outcome:
        from nn_tools.samples import Window
        from nn_tools.training_set import TrainingSet, preprocess

        data, folder = self.layout.design.data, self.layout.dataset(config)
        if not folder.exists():
            own, climates = self.layout.design.custom.get(config), self.layout.design.training_climates(config)
            lists: dict[str, Any] = {"config": config}
            if own:
                lists = own.model_dump(include={"inputs", "outputs", "output_scaling"})
            preprocess(
                [path for climate in climates for path in self.layout.training_history(climate)],
                folder,
                **lists,
                longitudes=data.longitudes,
                window=Window(*data.training),
                validation_window=Window(*data.validation),
                progress=lambda done, total: allowance.progress(done / total),
            )
        return Outcome(result=dict(TrainingSet(folder).samples))

    def train(self, config: str, number: int, allowance: Allowance) -> Outcome:
        from nn_tools.training import train_trial

        trial = train_trial(
            self.layout.dataset(config),
            self.layout.network(config, number),
            number,
            self.layout.design.training_of(config).of_one_trial(),
            threads=allowance.cores,
            progress=lambda done, total: allowance.progress(done / total),
        )
        result = {"hyperparameters": trial.provenance["hyperparameters"], "validation_mse": trial.validation_mse}
        return Outcome("done" if trial.state == "trained" else "crashed", result)

    def _offline_errors(self, bundle: Path) -> Outcome:
        from nn_tools.offline import evaluate
        from nn_tools.samples import Window

        result: dict[str, Any] = {}
        for climate in self.layout.climates:
            window = Window(*self.layout.design.data.test)
            [errors] = evaluate([bundle], self.layout.test_history(climate), window=window)
            result[climate] = {output: errors[output]["rmse"] for output in ("heating", "moistening")}
        return Outcome(result=result)

    def baseline(self, config: str, allowance: Allowance) -> Outcome:
        from nn_tools.baseline import fit_linear

        if not self.layout.baseline(config).exists():
            fit_linear(self.layout.dataset(config), self.layout.baseline(config))
        return self._offline_errors(self.layout.baseline(config))

    def offline(self, config: str, number: int, allowance: Allowance) -> Outcome:
        bundle = self.layout.network(config, number)
        return Outcome("skipped") if _diverged(bundle) else self._offline_errors(bundle)

    def coupled(self, climate: Climate, config: str, number: int, allowance: Allowance) -> Outcome:
        from nn_tools.coupled import score_run

        layout, bundle = self.layout, self.layout.network(config, number)
        if _diverged(bundle):
            return Outcome("skipped")
        steps = layout.design.coupled.steps
        folder = layout.coupled(climate, config, number)
        case = self._linked_case(folder, climate, steps, layout.coupled_overrides(), bundle)
        status = _run_case(case, steps, allowance)
        result: dict[str, Any] = {"days_survived": status.steps_done / STEPS_PER_DAY, "crash": status.crash}
        result["score"] = score_run(folder, layout.reference(climate)).to_dict()
        return Outcome("done" if status.state == "completed" else "crashed", result)


def _diverged(bundle: Path) -> bool:
    from nn_tools.training import read_trial

    return read_trial(bundle).state == "diverged"
