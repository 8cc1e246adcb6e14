"""A diagnosis as one self-contained HTML page."""

import base64
from pathlib import Path

import matplotlib.style
import numpy as np

from hybridcam.files import published
from nn_tools.diagnosis import figures
from nn_tools.diagnosis.crash import Crash
from nn_tools.diagnosis.drift import Drift
from nn_tools.diagnosis.drift_figure import departures
from nn_tools.diagnosis.stability import Stability
from nn_tools.report import drawing, templates


def write_page(result: Stability | Crash | Drift, path: Path) -> None:
    with matplotlib.style.context(["default", drawing.STYLE]), np.errstate(all="ignore"):
        if isinstance(result, Crash):
            drawn = [figures.crash_place(result), figures.crash_approach(result), figures.crash_inputs(result)]
        elif isinstance(result, Drift):
            drawn = list(filter(None, [departures(result)]))
        else:
            drawn = [figures.response(result), figures.growth(result), figures.mode_shapes(result)]
        pictures = [base64.b64encode(drawing.as_svg(figure)).decode() for figure in drawn]
    template = templates().get_template("diagnosis.html.j2")
    page = template.render(result=result, kind=type(result).__name__, pictures=pictures)
    with published(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
