"""python -m aquaplanet.radiation.fitting fit|score"""

from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from cam_mods.radiation.coefficients import PACKAGED_FILE, read_tables, write_tables
from hybridcam.errors import Refusal
from hybridcam.files import require_vacant
from hybridcam.progress import ProgressBar
from tools.radiation_fit.columns import history_columns, random_columns
from tools.radiation_fit.first_guess import longwave_guess, shortwave_guess
from tools.radiation_fit.least_squares import Problem, fit
from tools.radiation_fit.scores import errors, olr_change, perturbations
from tools.radiation_fit.teacher import rrtmg_fluxes

FIT_SEED = 1
SCORE_SEED = 100
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def commands() -> None:
    """Fit the radiation scheme to RRTMG, or score it against RRTMG."""


@commands.command("fit")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--blocks", type=click.IntRange(1, 10_000), default=512, show_default=True, help="Blocks of 16 columns.")
@click.option("--iterations", type=click.IntRange(1), default=150, show_default=True)
def fit_command(out: Path, blocks: int, iterations: int) -> None:
    """Fit both tables to RRTMG on random columns, and write them to the new file OUT."""
    require_vacant(out, folder=False)
    columns = random_columns(blocks, FIT_SEED, vary_gases=True)
    guesses = {"longwave": longwave_guess(), "shortwave": shortwave_guess()}
    tables = {}
    for (spectrum, guess), truth in zip(guesses.items(), rrtmg_fluxes(columns), strict=True):
        with ProgressBar(spectrum) as progress:
            for done, (table, cost) in enumerate(fit(Problem(spectrum, guess, columns, truth), iterations), 1):
                tables[spectrum] = table
                progress.relabel(f"{spectrum}, cost {cost:.3g}")
                progress(done, iterations)
    write_tables(out, **tables)


@commands.command("score")
@click.argument("history", nargs=-1, type=EXISTING_FILE)
@click.option("--coefficients", type=EXISTING_FILE, default=PACKAGED_FILE, help="Instead of the packaged file.")
@click.option("--blocks", type=click.IntRange(1, 10_000), default=64, show_default=True, help="Blocks of 16 columns.")
def score_command(history: tuple[Path, ...], coefficients: Path, blocks: int) -> None:
    """Print errors (K/day and W/m2) on new random columns, and on columns of any CAM HISTORY files."""
    tables = read_tables(coefficients)
    samples = {
        f"{kelvin:+d} K": random_columns(blocks, SCORE_SEED + kelvin, warming=kelvin) for kelvin in (-4, 0, 4, 8)
    }
    samples["any gases"] = random_columns(blocks, SCORE_SEED + 1, vary_gases=True)
    samples |= {path.name: history_columns(path, blocks, SCORE_SEED) for path in history}
    for name, columns in samples.items():
        click.echo(f"{name}: " + ", ".join(f"{key} {value:.3f}" for key, value in errors(columns, tables).items()))
    for name, changed in perturbations(samples["+0 K"]):
        ours, theirs = olr_change(samples["+0 K"], changed, tables)
        click.echo(f"Change in FLNT for {name}: {ours:+.2f}, RRTMG {theirs:+.2f}")


def main() -> None:
    try:
        with threadpool_limits(1):
            commands()
    except Refusal as refusal:
        raise SystemExit(str(refusal)) from None
