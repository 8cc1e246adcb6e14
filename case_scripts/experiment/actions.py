"""What each kind of task does. These run in worker processes, and load the heavy libraries only there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from case_scripts.case import Case, CaseStatus
from case_scripts.cases import runner
from case_scripts.cases.creation import USER_NL_HEADER, create, create_linked
from case_scripts.cases.manifest import FREE_KEYS
from case_scripts.cases.starts import place_initial
from case_scripts.experiment.case_settings import case_values, coupled_lines, spin_up_lines
from case_scripts.experiment.custom import feels_gases
from case_scripts.experiment.folders import Folders, Network
from case_scripts.experiment.tasks import Allowance, Outcome
from case_scripts.namelist import overrides_text, parse_overrides
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import write_text
from hybridcam.namelist import GROUP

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


def _with_free_keys(case: Case, lines: str) -> Case:
    """Keys that may change during a run follow experiment.toml."""
    old, wanted = case.overrides(), parse_overrides(lines, "experiment.toml")[GROUP]
    new = {key: value for key, value in old[GROUP].items() if key not in FREE_KEYS}
    new |= {key: value for key, value in wanted.items() if key in FREE_KEYS}
    if new != old[GROUP]:
        write_text(case.folder / "user_nl_cam", USER_NL_HEADER + overrides_text(old | {GROUP: new}))
    return case


@dataclass(frozen=True)
class History:
    """One tape of a run."""

    run: Path
    tape: str = "h1"

    def files(self) -> list[Path]:
        from nn_tools.history import history_paths

        return history_paths([self.run], self.tape)


@dataclass(frozen=True)
class Actions:
    folders: Folders

    def _linked_case(self, folder: Path, climate: str, steps: int, lines: str, network: Path | None = None) -> Case:
        if folder.exists():
            return _with_free_keys(Case.open(folder), lines)
        values = case_values(self.folders, climate, "nn" if network else "sp", steps)
        return create_linked(folder, values, lines, self.folders.initial(climate), [network] if network else [])

    def spin_up(self, climate: str, allowance: Allowance) -> Outcome:
        folders = self.folders
        source, target = folders.given_initial(climate), folders.initial(climate)
        if steps := folders.design.spin_up_steps(climate):
            folder, lines = folders.spin_up(climate), spin_up_lines(folders, climate)
            if not folder.exists():
                create(folder, case_values(folders, climate, "sp", steps), lines, source)
            case = _with_free_keys(Case.open(folder), lines)
            _run_reference(case, steps, allowance)
            source = case.last_initial_file()
        if source and target and not target.exists():
            place_initial(source, target, folders.design.shape)
        return Outcome()

    def reference(self, folder: Path, climate: str, steps: int, lines: str, allowance: Allowance) -> Outcome:
        _run_reference(self._linked_case(folder, climate, steps, lines), steps, allowance)
        return Outcome()

    def dataset(self, config: str, allowance: Allowance) -> Outcome:
        from nn_tools.samples import Window
        from nn_tools.training_set import TrainingSet, preprocess

        design, folder = self.folders.design, self.folders.dataset(config)
        if not folder.exists():
            own = design.custom.get(config)
            lists = (
                own.model_dump(include={"inputs", "outputs", "output_scaling", "parts", "warming"})
                if own
                else {"config": config}
            )
            runs = map(self.folders.reference, design.training_climates(config))
            preprocess(
                [path for run in runs for path in History(run).files()],
                folder,
                **lists,
                **design.data.model_dump(include={"longitudes", "relative_humidity", "divisor_floor"}),
                window=Window(*design.data.training),
                validation_window=Window(*design.data.validation),
                progress=lambda done, total: allowance.progress(done / total),
            )
        return Outcome(result=dict(TrainingSet(folder).samples))

    def train(self, config: str, number: int, allowance: Allowance) -> Outcome:
        from nn_tools.training import train_trial

        trial = train_trial(
            self.folders.dataset(config),
            self.folders.bundle(Network(config, number)),
            number,
            self.folders.design.training_of(config).of_one_trial(),
            threads=allowance.cores,
            progress=lambda done, total: allowance.progress(done / total),
        )
        result = {"hyperparameters": trial.provenance["hyperparameters"], "validation_mse": trial.validation_mse}
        return Outcome("done" if trial.state == "trained" else "crashed", result)

    def offline(self, network: Network, tests: dict[str, History], allowance: Allowance) -> Outcome:
        """A linear baseline is fitted first."""
        from nn_tools.baseline import fit_linear
        from nn_tools.offline import evaluate
        from nn_tools.samples import Window

        bundle = self.folders.bundle(network)
        if network.number is None and not bundle.exists():
            fit_linear(self.folders.dataset(network.config), bundle)
        if _diverged(bundle):
            return Outcome("skipped")
        result: dict[str, Any] = {}
        for climate, history in tests.items():
            [errors] = evaluate([bundle], history.files(), window=Window(*self.folders.design.data.test))
            result[climate] = {output: errors[output]["rmse"] for output in ("heating", "moistening")}
            for output in ("heating", "moistening"):
                by_level = errors[output]["r2_by_level"]
                result[climate][f"{output}_r2"] = [r2 and float(f"{r2:.4g}") for r2 in by_level]
            result[climate]["pressures"] = [round(pressure, 1) for pressure in errors["pressures"]]
        return Outcome(result=result)

    def coupled(self, climate: str, network: Network, allowance: Allowance) -> Outcome:
        from nn_tools.comparison import summarize_run
        from nn_tools.coupled import score_run

        folders, bundle = self.folders, self.folders.bundle(network)
        if _diverged(bundle):
            return Outcome("skipped")
        steps, folder = folders.design.coupled.steps, folders.coupled(climate, network)
        case = self._linked_case(
            folder, climate, steps, coupled_lines(folders, climate, feels_gases(folders, network)), bundle
        )
        status = _run_case(case, steps, allowance)
        result: dict[str, Any] = {"days_survived": status.steps_done / STEPS_PER_DAY, "crash": status.crash}
        twin = folders.twin(climate) if folders.design.reference.twin else None
        result["score"] = score_run(folder, folders.reference(climate), twin=twin).to_dict()
        result["summary"] = summarize_run(folder) if status.state == "completed" else None
        return Outcome("done" if status.state == "completed" else "crashed", result)


def _diverged(bundle: Path) -> bool:
    from cam_mods.bundle import read_provenance

    return read_provenance(bundle).get("state") == "diverged"
