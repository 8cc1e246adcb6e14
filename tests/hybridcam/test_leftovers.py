import os
import subprocess
import sys

from hybridcam.files import require_vacant, write_text

WRITER = """
import sys, pathlib
from hybridcam.files import published
with published(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("whole")
    print(flush=True)
    sys.stdin.read()
"""


def half_way(target):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, target], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    writer.stdout.readline()
    return writer


def kill_half_way(target):
    with half_way(target) as writer:
        writer.kill()


def hidden(folder):
    return sorted(path.name for path in folder.glob(".partial-*/[!.]*"))


def test_a_killed_writers_folder_is_cleared_beside_a_live_one_and_a_users(tmp_path):
    with half_way(tmp_path / "live"):
        kill_half_way(tmp_path / "dead")
        write_text(tmp_path / ".partial-results" / "mine", "")
        assert hidden(tmp_path) == ["dead", "live", "mine"]
        write_text(tmp_path / "other", "")
        assert hidden(tmp_path) == ["live", "mine"]
    assert (tmp_path / "live").read_text() == "whole"


def test_a_lock_that_cannot_be_judged_waits_for_the_same_target(tmp_path):
    kill_half_way(tmp_path / "remote")
    (lock,) = tmp_path.glob(".partial-*/.writer-*")
    lock.rename(lock.with_name(".writer-another-node"))
    write_text(tmp_path / ".partial-unlocked" / "old", "")
    for name, left in ("other", ["old", "remote"]), ("old", ["old", "remote"]), ("remote", ["old"]):
        write_text(tmp_path / name, "")
        assert hidden(tmp_path) == left
    os.utime(tmp_path / ".partial-unlocked", (0, 0))
    write_text(tmp_path / "old", "")
    assert hidden(tmp_path) == []


def test_a_folder_that_holds_only_a_leftover_is_vacant(tmp_path):
    kill_half_way(tmp_path / "trial")
    require_vacant(tmp_path)
    assert not list(tmp_path.iterdir())
