import re
from pathlib import Path

from tests.case_scripts.support import BIN, call


def test_the_tutorials_commands_lead_to_a_score(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    output = call("bash", "-ec", f'PATH="$0:$PATH"\n{script}', BIN, cwd=tmp_path)
    assert "Days survived: 1 (completed)" in output
    assert 0 < float(re.search(r"^temperature, K +(\S+)", output, re.MULTILINE)[1]) < 3
