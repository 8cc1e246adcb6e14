"""A study's report: one self-contained HTML page, with its figures as SVG and its numbers as CSV and netCDF."""

import base64
import math
import re
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style

from hybridcam.configurations import LINEAR
from hybridcam.files import published
from nn_tools.report import drawing, ensemble_figures, paper_figures, statistics, zonal_figures
from nn_tools.report.cards import scorecards
from nn_tools.report.tables import write_tables
from nn_tools.report.zonal import ZonalMeans, read_zonal_means
from nn_tools.results import Study


def write_report(study: Study, folder: Path) -> Path:
    """Write report.html into `folder`, and its figures and numbers into results/ there, replacing an earlier report."""
    folder = Path(folder)
    means = read_zonal_means(study)
    figures = {}
    earlier = dict.fromkeys(path.stem for path in folder.glob("results/hyperparameters*.svg"))
    drawn = _draw(study, means)
    for name, svg in (drawn | {name: None for name in earlier if name not in drawn}).items():
        path = folder / "results" / f"{name}.svg"
        if svg is None:
            path.unlink(missing_ok=True)
            continue
        with published(path) as scratch:
            scratch.write_bytes(svg)
        figures[name] = base64.b64encode(svg).decode()
    cards = scorecards(study)
    files = write_tables(study, means, cards, folder / "results")
    contents = _contents(study, means) | {"figures": figures, "files": files, "scorecards": cards}
    page = templates().get_template("report.html.j2").render(contents)
    with published(folder / "report.html") as scratch:
        scratch.write_text(page, encoding="utf-8")
    return folder / "report.html"


def _search_figure(configuration: str) -> str:
    return "hyperparameters_" + re.sub(r"\W", "_", configuration)


def _draw(study: Study, means: ZonalMeans) -> dict[str, bytes | None]:
    """The figures in the page's order."""
    with matplotlib.style.context(["default", drawing.STYLE]):
        figures = {
            "offline_errors": paper_figures.offline_errors(study),
            "coupled_errors": paper_figures.coupled_histograms(study),
            "both_climates": paper_figures.climate_against_climate(study),
            "survival": ensemble_figures.survival_curves(study),
            "zonal_biases": zonal_figures.biases(means),
            "warming_response": zonal_figures.warming_response(means),
            "offline_against_coupled": ensemble_figures.offline_against_coupled(study),
            "offline_r2": ensemble_figures.r2_by_level(study),
        }
        figures |= {_search_figure(name): ensemble_figures.hyperparameters(study, name) for name in study.searched}
        return {name: drawing.as_svg(figure) if figure else None for name, figure in figures.items()}


def _contents(study: Study, means: ZonalMeans) -> dict[str, Any]:
    trained = {name: sum(n.state == "trained" for n in study.networks_of(name)) for name in study.searched}
    runs = [run for network in study.networks for run in network.coupled.values()]
    skill = {}
    for climate in study.climates:
        errors = statistics.offline_errors(study.networks, climate, "heating")
        linear = [statistics.baseline_error(study, n.configuration, climate, "heating") for n in study.networks]
        tested = [error < bar for error, bar in zip(errors, linear, strict=True) if not math.isnan(error + bar)]
        skill[climate] = sum(tested), len(tested)
    scores = {climate: score for climate in study.climates if (score := statistics.floor_score(study, climate))}
    described: dict[str, list[str]] = {}
    for climate, score in scores.items():
        described.setdefault(" ".join(score.method()), []).append(drawing.climate_name(climate))
    return {
        "study": study,
        "statistics": statistics,
        "climates": {name: drawing.climate_name(name) for name in study.climates},
        "search_figures": {name: _search_figure(name) for name in study.searched},
        "crashes": statistics.crash_causes(study),
        "best": study.best_of([network for network in study.networks if network.configuration != LINEAR]),
        "tendencies": drawing.TENDENCIES,
        "states": drawing.STATES,
        "unfinished": statistics.unfinished(study),
        "trained": list(trained.values()) or [0],
        "diverged": sum(network.state == "diverged" for network in study.networks),
        "days": max((run.days_planned for run in runs), default=0),
        "survival": {c: [statistics.survival(study, name, c) for name in study.configurations] for c in study.climates},
        "better_than_linear": skill,
        "scores": scores,
        "described": described,
        "problems": means.problems,
    }


def _figures(value: float | None, scale: float = 1) -> str:
    """Three significant figures, or a dash."""
    shown = scale * statistics.number(value)
    if math.isnan(shown):
        return "\N{EN DASH}"
    return f"{shown:,.0f}" if 99.95 <= abs(shown) < 1e5 else f"{shown:#.3g}"


def _percent(share: float) -> str:
    if math.isnan(share):
        return "\N{EN DASH}"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _days(days: float) -> str:
    return "\N{EN DASH}" if math.isnan(days) else f"{round(days, 2 if days < 10 else 1):g}"


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figures=_figures,
        percent=_percent,
        days=_days,
        count="{:,}".format,
        climate=drawing.climate_name,
        configuration=drawing.configuration_name,
    )
    return environment
