import re
import runpy
from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs/api.md"


def test_the_example_in_the_manual(spcam3_data, tmp_path, monkeypatch):
    # The control's history stands in for a hybrid run that failed to warm.
    for case, pattern in {"control": "control*", "plus4k": "plus4k*", "hybrid": "control*17-*"}.items():
        (tmp_path / case).mkdir()
        for file in (spcam3_data / "history").glob(pattern):
            (tmp_path / case / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    Path("example.py").write_text(example)
    made = runpy.run_path("example.py")
    assert 4 < made["score"].zonal_temperature < 8
    assert 2e-5 < made["network_error"].heating < 6e-5
    assert f"{made['score'].temperature:.2f}" in made["page"].read_text()
