"""The tasks of one configuration: its training set, and the training and tests of each network."""

from functools import partial

from case_scripts.experiment.actions import Actions
from case_scripts.experiment.case_settings import deciding_settings
from case_scripts.experiment.custom import custom_entries, custom_layout
from case_scripts.experiment.design import Custom, Data
from case_scripts.experiment.digests import Digests
from case_scripts.experiment.estimates import Estimates
from case_scripts.experiment.folders import Folders, Network
from case_scripts.experiment.reference_tasks import ReferenceTasks
from case_scripts.experiment.tasks import Source, Task
from nn_tools.search import DEFAULT_SETTINGS

_NOT_LEARNED = {"test", "test_all_columns", "store_all_climates"}
_NOT_OF_SAMPLES = {"bundles", "climates", "training"}


class NetworkTasks:
    def __init__(self, folders: Folders, references: dict[str, ReferenceTasks]) -> None:
        self._folders, self._design, self._references = folders, folders.design, references
        self._actions, self._estimates, self._digests = Actions(folders), Estimates(folders), Digests(folders.folder)
        self._coupled_settings = {name: deciding_settings(self._design, name, "coupled") for name in references}

    def of(self, config: str) -> list[Task]:
        networks = [Network(config, number) for number in range(self._design.networks(config))]
        weights = self._estimates.weights(config)
        if self._design.bundles(config):
            return [task for pair in zip(networks, weights, strict=True) for task in self._tests(*pair, None)]

        dataset = self._dataset(config)
        samples = {"samples": Source(partial(self._digests.training_set, self._folders.dataset(config)), dataset)}
        tasks = [dataset, *self._baseline(Network(config, None), samples, dataset.core_seconds)]
        training = self._design.training_of(config)
        settings = training.model_dump(mode="json", exclude={"networks"})
        defaults = DEFAULT_SETTINGS.model_dump(mode="json")
        for number, (network, size) in enumerate(zip(networks, weights, strict=True)):
            trial = Task(
                "training",
                network.task_name,
                partial(self._actions.train, config, number),
                self._folders.inside(self._folders.bundle(network)),
                settings,
                defaults,
                samples,
                self._bundle(network, None),  # its result describes the network that is there
                **self._estimates.training(config, size),
            )
            tasks += [trial, *self._tests(network, training.members * size, trial)]
        return tasks

    def _dataset(self, config: str) -> Task:
        settings = self._design.data.model_dump(mode="json", exclude=_NOT_LEARNED)
        defaults = Data.model_construct().model_dump(mode="json") | Custom.model_construct().model_dump(mode="json")
        if own := self._design.custom.get(config):
            inputs, outputs = custom_entries(self._folders, config)
            settings |= own.model_dump(mode="json", exclude=_NOT_OF_SAMPLES) | {"inputs": inputs, "outputs": outputs}
            settings["parts"] = " ".join(custom_layout(self._folders, config).parts)
        climates = map(self._references.__getitem__, self._design.training_climates(config))
        return Task(
            "datasets",
            config,
            partial(self._actions.dataset, config),
            self._folders.inside(self._folders.dataset(config)),
            settings,
            defaults,
            {name: source for climate in climates for name, source in climate.learned.items()},
            **self._estimates.dataset(config),
        )

    def _bundle(self, network: Network, maker: Task | None) -> dict[str, Source]:
        return {"network": Source(partial(self._digests.network, self._folders.bundle(network)), maker)}

    def _offline(self, network: Network, inputs: dict[str, Source], weights: int) -> Task:
        return Task(
            "offline",
            network.task_name,
            partial(
                self._actions.offline, network, {name: each.test_history for name, each in self._references.items()}
            ),
            inputs=inputs,
            measures={name: each.test for name, each in self._references.items()},
            **self._estimates.offline(weights),
        )

    def _baseline(self, network: Network, samples: dict[str, Source], fitting_seconds: float) -> list[Task]:
        fit = self._offline(network, samples, 0)
        fit.outputs = self._folders.inside(self._folders.bundle(network))
        fit.core_seconds += fitting_seconds
        return [fit, *(self._coupled(network, self._bundle(network, fit), 0) if self._design.coupled.baselines else ())]

    def _tests(self, network: Network, weights: int, maker: Task | None) -> list[Task]:
        bundle = self._bundle(network, maker)
        return [self._offline(network, bundle, weights), *self._coupled(network, bundle, weights)]

    def _coupled(self, network: Network, bundle: dict[str, Source], weights: int) -> list[Task]:
        return [
            Task(
                "coupled",
                f"{climate}-{network.task_name}",
                partial(self._actions.coupled, climate, network),
                (f"coupled/{climate}/{network.task_name}",),
                self._coupled_settings[climate],
                inputs=bundle | reference.start,
                measures=reference.means,
                steps=self._design.coupled.steps,
                **self._estimates.coupled(weights),
            )
            for climate, reference in self._references.items()
        ]
