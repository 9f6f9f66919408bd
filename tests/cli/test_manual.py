"""The commands of docs/usage.md, as they are written. Its Python example is in api/test_api.py."""

import re
import shlex

from support import NETS, command

from explorer.paths import APP
from explorer.store import local


def test_the_commands_run_in_their_order(tmp_path, worker):
    manual = (APP / "docs/usage.md").read_text("utf-8")
    sweep, table = re.findall(r"```toml\n(.*?)```", manual, re.S)
    (method,) = [block for block in re.findall(r"```python\n(.*?)```", manual, re.S) if "def push" in block]
    files = {"sweep.toml": sweep, "table.toml": table, "mine.py": method}
    for name, text in (files | {"nets.py": f"{NETS}\nNet = Viewing", "parts.py": "WIDTH = 2"}).items():
        (tmp_path / name).write_text(text)
    lines = [line for block in re.findall(r"```sh\n(.*?)```", manual, re.S) for line in block.splitlines()]
    for line in lines:
        done = command(*shlex.split(line.replace("RUN_ID", next(iter(local.runs()), "")))[1:], cwd=tmp_path)
        assert done.returncode == 0, (line, done.stderr)
    assert len(lines) == 18 and (tmp_path / "samples.csv").exists()
    assert "strength" in (tmp_path / "table.tex").read_text()
