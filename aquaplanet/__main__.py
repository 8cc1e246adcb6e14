"""The builtin host as a program: `python -m aquaplanet` runs the case in the current folder."""

import os
import signal
import sys
from pathlib import Path

import click

from hybridcam.constants import ONE_THREAD
from hybridcam.errors import Refusal

_REFUSED, _FAILED = 2, 1


def _run(folder: Path, stop_after: int | None, replay: bool) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        signal.signal(number, lambda received, frame: signals.append(received))

    from filelock import FileLock, Timeout

    from aquaplanet.plan import read_plan
    from aquaplanet.ranks import Ranks, communicator

    world = communicator()
    ranks = Ranks(world)
    if world.rank:
        ranks.serve()
        return
    try:
        with FileLock(folder / ".atm.lock", timeout=0):
            plan = read_plan(folder, ranks.size, replay)
            from aquaplanet.run import Run, has_crashed

            if has_crashed(plan):
                print("this run has crashed; status.json says where")
                return
            run, total = Run(plan, ranks), plan.settings.steps
            run.finish(total if stop_after is None else min(run.step + stop_after, total), lambda: bool(signals))
    except Timeout:
        raise Refusal(f"another run is at work in {folder.resolve()}") from None
    finally:
        ranks.dismiss()


@click.command()
@click.option("--check", is_flag=True, help="Check the namelist, initial file and networks, and write nothing.")
@click.option("--stop-after", type=click.IntRange(0), metavar="STEPS", help="Stop after this many more steps.")
@click.option("--export", type=Path, metavar="FILE", help="Only write the checkpoint's state as an initial file.")
@click.option("--replay", is_flag=True, hidden=True)
def main(check: bool, stop_after: int | None, export: Path | None, replay: bool) -> None:
    """Run or resume the case that ./atm_in describes."""
    if check + (stop_after is not None) + (export is not None) > 1:
        raise click.UsageError("Give only one of --check, --stop-after and --export.")
    # Before NumPy loads: runs share a machine one to a core, and BLAS threads would change the rounding.
    os.environ.update(ONE_THREAD)
    try:
        if check or export:
            from aquaplanet.plan import read_plan

            plan = read_plan(Path())
            if export:
                plan.export_state(export)
        else:
            _run(Path(), stop_after, replay)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(_REFUSED)
    except OSError as error:
        print(f"{error}; once that is mended, the run resumes from its last checkpoint", file=sys.stderr)
        sys.exit(_FAILED)


if __name__ == "__main__":
    main(prog_name="python -m aquaplanet")
