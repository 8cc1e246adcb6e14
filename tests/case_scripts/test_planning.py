"""Packing the paper's study into job arrays, without Slurm."""

import shutil
from collections import Counter

import pytest

from case_scripts.experiment import job_arrays
from case_scripts.experiment.creation import initialise
from case_scripts.experiment.study import Experiment
from case_scripts.site import Site, read_site
from hybridcam.errors import Refusal
from tests.case_scripts.support import call, hybridcam

GPU = {"partition": "gpu", "cores_per_node": 32, "gpus_per_node": 4, "trials_per_gpu": 2}
CLUSTER = {"max_array_size": 15, "max_queued_jobs": 40, "cpu": {"cores_per_node": 128}, "gpu": GPU}


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper") / "paper"
    initialise(folder, "paper", {}, {}, {})
    return Experiment(folder)


def queue_of(planned, states):
    return job_arrays.Queue(
        [
            job_arrays.Element(str(job), index, states[batch.stage], batch.stage, tasks)
            for job, batch in enumerate(planned.batches)
            for index, tasks in enumerate(batch.elements)
            if batch.stage in states
        ]
    )


def test_paper_is_the_papers_design(paper):
    stages = Counter(task.stage for task in paper.tasks.values())
    assert (stages["training"], stages["coupled"], paper.design.coupled.steps) == (1320, 2648, 365 * 48)
    assert paper.design.shape == (64, 128)
    assert sum(task.disk_bytes for task in paper.tasks.values()) < 181e9


def test_every_task_is_planned_once_within_the_limits_on_whole_nodes(paper):
    planned = job_arrays.plan(paper, Site(**CLUSTER), job_arrays.Queue(other_jobs=5))
    batches = {batch.stage: batch for batch in planned.batches}
    assert sorted(key for batch in planned.batches for keys in batch.elements for key in keys) == sorted(paper.tasks)
    assert sum(len(batch.elements) for batch in planned.batches) == 35
    assert max(len(batch.elements) for batch in planned.batches) <= 15
    assert (batches["coupled"].cores, batches["coupled"].task_cores) == (128, 1)
    reference = batches["reference"]  # 64 ranks are worth having, so the two climates fill one node
    assert (reference.cores, reference.task_cores, len(reference.elements)) == (128, 64, 1)
    assert (batches["training"].gpus, batches["training"].task_cores) == (4, 4)
    loads = [sum(paper.tasks[key].core_seconds for key in keys) for keys in batches["coupled"].elements]
    assert max(loads) < 1.02 * min(loads)
    with pytest.raises(Refusal, match="max_queued_jobs"):
        job_arrays.plan(paper, Site(**CLUSTER), job_arrays.Queue(other_jobs=38))


def test_queued_work_is_not_doubled_and_waits_for_a_resubmitted_stage(paper):
    site = Site(**CLUSTER)
    first = job_arrays.plan(paper, site, job_arrays.Queue())
    states = {batch.stage: "PENDING" for batch in first.batches} | {"spin_up": "RUNNING"}
    assert job_arrays.plan(paper, site, queue_of(first, states)).batches == []

    del states["training"]
    again = job_arrays.plan(paper, site, queue_of(first, states))
    assert [batch.stage for batch in again.batches] == ["training", "offline", "coupled", "report"]
    assert {element.stage for element in again.withdrawn} == {"offline", "coupled", "report"}
    held = [key for element in again.kept for key in element.tasks] + [task.key for task in again.tasks]
    assert sorted(held) == sorted(paper.tasks)


def test_a_dry_run_writes_valid_scripts_with_the_sites_settings(paper, site_file, tmp_path, no_slurm):
    image = tmp_path / "my image.sif"
    image.touch()
    site_file.write_text(f'account = "abc"\nmodules = ["a b"]\nimage = "{image}"\n[gpu]\ngpus_per_node = 4\n')
    assert "5,301" in hybridcam("experiment", "submit", paper.folder, "--dry-run")
    script = (paper.folder / "slurm" / "dry-run" / "001-training.sh").read_text()
    for text in ("#SBATCH --account=abc\n", "#SBATCH --gres=gpu:4\n", "module load 'a b'", "--nv", f"'{image}'"):
        assert text in script
    for path in paper.folder.rglob("*.sh"):
        call(shutil.which("bash"), "-n", path)
    assert "no sbatch" in hybridcam("experiment", "submit", paper.folder, status=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('account = "a\\n#SBATCH --x"', "account"),
        ('[cpu]\npartiton = "a"', "cpu.partiton: unknown setting"),
        ('[cpu]\nwall_time = "00:04:00"', "stop_seconds"),
        ('binds = ["scratch"]', "absolute"),
        ("account = abc", "not valid TOML"),
    ],
)
def test_bad_site_files_are_refused(site_file, text, cause):
    site_file.write_text(text)
    with pytest.raises(Refusal, match=f"site.toml.*{cause}"):
        read_site()


def test_the_site_template_is_valid_with_every_line_in_use(site_file):
    site_file.unlink()
    hybridcam("site")
    lines = [line.removeprefix("# ") for line in site_file.read_text().splitlines() if "=" in line or "]" in line[-1:]]
    site_file.write_text("\n".join(lines))
    assert read_site().gpu.gpu_type == "a100"
