"""Planning an experiment as Slurm job arrays. Slurm itself is called only by the scripts written here."""

import math
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import STAGES, Task
from case_scripts.schedulers.scripts import chosen_image, sbatch_options, write_script
from case_scripts.site import Nodes, Site, wall_seconds
from hybridcam.errors import Refusal
from hybridcam.files import write_text
from hybridcam.formats import Format

FORMAT = Format("job-array")
USER_SCRIPTS = ("submit.sh", "status.sh", "cancel.sh")


@dataclass(frozen=True)
class Batch:
    """One job array: each element works through its own tasks on one node."""

    name: str
    stage: str
    cores: int  # of an element
    task_cores: int
    gpus: int
    elements: list[list[str]]
    format: int = FORMAT.version

    @classmethod
    def read(cls, experiment: Experiment, name: str) -> "Batch":
        path = experiment.folder / "slurm" / f"{name}.json"
        values = FORMAT.read(path)
        return cls(**values)


@dataclass(frozen=True)
class Element:
    """An array element of this experiment that is in the queue."""

    job: str
    index: int
    state: str
    stage: str
    tasks: list[str]


@dataclass(frozen=True)
class Queue:
    elements: Sequence[Element] = ()
    other_jobs: int = 0

    @classmethod
    def parse(cls, experiment: Experiment, text: str, prefix: str) -> "Queue":
        """Read the lines of `squeue --array --format='%F %K %T %j'`."""
        elements, others, batches = [], 0, {}
        for line in filter(str.strip, text.splitlines()):
            job, index, state, name = [*line.split(maxsplit=3), "", "", ""][:4]
            if not name.startswith(f"{prefix}-"):
                others += 1
                continue
            if name not in batches:
                batches[name] = Batch.read(experiment, name.removeprefix(f"{prefix}-"))
            elements.append(Element(job, int(index), state, batches[name].stage, batches[name].elements[int(index)]))
        return cls(elements, others)

    def task_states(self) -> dict[str, str]:
        return {key: element.state for element in self.elements for key in element.tasks}


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]
    batches: list[Batch]
    kept: list[Element]
    withdrawn: list[Element]  # pending, and would start before something that they need; submitted anew


def _nodes(site: Site, stage: str) -> Nodes:
    return site.gpu if stage == "training" and site.gpu else site.cpu


def _shape(site: Site, tasks: Sequence[Task]) -> tuple[int, int]:
    """How many of a stage's tasks run at once on a node, and the cores of each."""
    nodes = _nodes(site, tasks[0].stage)
    if site.gpu and nodes is site.gpu:
        slots = site.gpu.gpus_per_node * site.gpu.trials_per_gpu
        return slots, max(1, nodes.cores_per_node // slots)
    cores = min(max(task.max_cores for task in tasks), nodes.cores_per_node)
    return nodes.cores_per_node // cores, cores


def _pack(site: Site, name: str, tasks: Sequence[Task], count: int) -> Batch:
    """Deal the tasks out to `count` elements, dearest first and back and forth, so that all end at about one time."""
    slots, task_cores = _shape(site, tasks)
    elements: list[list[str]] = [[] for _ in range(count)]
    for position, task in enumerate(sorted(tasks, key=lambda task: -task.core_seconds)):
        turn, place = divmod(position, count)
        elements[count - 1 - place if turn % 2 else place].append(task.key)
    gpus = site.gpu.gpus_per_node if site.gpu and _nodes(site, tasks[0].stage) is site.gpu else 0
    return Batch(name, tasks[0].stage, min(slots, max(map(len, elements))) * task_cores, task_cores, gpus, elements)


def _element_counts(site: Site, stages: dict[str, list[Task]], room: int) -> dict[str, int]:
    """As many full nodes as each stage has work for; then fewer for the largest stages, until all fit the queue."""
    if room < len(stages):
        raise Refusal(
            f"{len(stages)} stages need a job each, but max_queued_jobs = {site.max_queued_jobs} of the site file "
            f"leaves room for {max(room, 0)}; submit again when some of your jobs have ended"
        )
    counts = {}
    for stage, tasks in stages.items():
        slots, _ = _shape(site, tasks)
        # Short tasks follow one another in a slot, so that a job has about a tenth of its wall time to work for.
        mean_seconds = sum(task.core_seconds for task in tasks) / len(tasks)
        rounds = max(1, int(wall_seconds(_nodes(site, stage).wall_time) / 10 / mean_seconds))
        counts[stage] = min(math.ceil(len(tasks) / (slots * rounds)), site.max_array_size)
    while sum(counts.values()) > room:
        counts[max(counts, key=counts.__getitem__)] -= 1
    return counts


def plan(experiment: Experiment, site: Site, queue: Queue) -> Plan:
    """What to submit so that every missing task is in the queue once, after all that it needs."""
    missing = experiment.to_do()
    new: set[Task] = set()
    stages: dict[str, list[Task]] = {}
    kept, withdrawn = [], []
    for stage in STAGES:
        members = [task for task in missing if task.stage == stage]
        held_up = {task.key for task in members if not new.isdisjoint(task.needs)}
        covered: set[str] = set()
        for element in (element for element in queue.elements if element.stage == stage):
            if element.state == "PENDING" and held_up.intersection(element.tasks):
                withdrawn.append(element)
            else:
                kept.append(element)
                covered.update(set(element.tasks) - held_up)
        if tasks := [task for task in members if task.key not in covered]:
            stages[stage] = tasks
            new.update(tasks)
    counts = _element_counts(site, stages, site.max_queued_jobs - queue.other_jobs - len(kept)) if stages else {}
    earlier = (experiment.folder / "slurm").glob("[0-9]*.json")
    number = 1 + max((int(path.name.partition("-")[0]) for path in earlier), default=0)
    batches = [_pack(site, f"{number:03d}-{stage}", tasks, counts[stage]) for stage, tasks in stages.items()]
    return Plan([task for tasks in stages.values() for task in tasks], batches, kept, withdrawn)


def _write(
    experiment: Experiment, site: Site, path: Path, template: str, image: str | None = None, **values: object
) -> None:
    given = experiment.design.image and str(experiment.folders.path(experiment.design.image))
    binds = [str(path) for path in experiment.folders.outside_paths() if not path.is_relative_to(experiment.folder)]
    write_script(path, template, site, chosen_image(image or given, site), binds, ".", **values)


def write_user_scripts(experiment: Experiment, site: Site) -> None:
    for name in USER_SCRIPTS:
        _write(experiment, site, experiment.folder / name, name)


def _commands(site: Site, planned: Plan, folder: str) -> list[str]:
    """Lines for submit.sh to run, which has set $folder, $log_root and $prefix."""
    lines = [f"scancel --state=PENDING {element.job}_{element.index}" for element in reversed(planned.withdrawn)]
    for position, batch in enumerate(planned.batches):
        order = STAGES.index(batch.stage)
        before = sorted({element.job for element in planned.kept if STAGES.index(element.stage) < order})
        before += [f"${earlier.stage}" for earlier in planned.batches[:position]]
        throttle = f"%{site.max_running_jobs}" if site.max_running_jobs else ""
        options = [
            f'--job-name="$prefix-{batch.name}"',
            f"--array=0-{len(batch.elements) - 1}{throttle}",
            f'--output="$log_root/logs/{batch.stage}/slurm-%A_%a.log"',
            *([f'--dependency="afterany:{":".join(before)}"'] if before else []),
        ]
        script = shlex.quote(f"{folder}/{batch.name}.sh")
        tasks = sum(map(len, batch.elements))
        lines += [
            f'{batch.stage}=$(sbatch --parsable {" ".join(options)} {script} "$folder" | cut -d";" -f1)',
            f'echo "{batch.stage}: job ${batch.stage}, {tasks} task(s) in {len(batch.elements)} element(s)"',
        ]
    return lines


def write_plan(experiment: Experiment, site: Site, planned: Plan, dry_run: bool) -> list[str]:
    """Write the batch scripts and plan.sh, into slurm/dry-run/ for a dry run. Returns the commands of plan.sh."""
    name = "slurm/dry-run" if dry_run else "slurm"
    folder = experiment.folder / name
    if dry_run and folder.exists():
        shutil.rmtree(folder)
    for batch in planned.batches:
        (experiment.folder / "logs" / batch.stage).mkdir(parents=True, exist_ok=True)
        FORMAT.write(folder / f"{batch.name}.json", asdict(batch))
        _write(
            experiment,
            site,
            folder / f"{batch.name}.sh",
            "stage.sh",
            site.gpu.image if site.gpu and batch.gpus else None,
            batch=batch.name,
            gpu=bool(batch.gpus),
            options=sbatch_options(site, _nodes(site, batch.stage), batch.cores),
        )
    commands = _commands(site, planned, name)
    write_text(folder / "plan.sh", "".join(f"{line}\n" for line in commands))
    return commands
