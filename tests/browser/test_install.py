"""The app as a user installs it, away from the checkout. Its dependencies are borrowed from this environment."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from driving import appears, button, chart, press, result
from support import workers

from explorer.paths import APP
from explorer.store import local

pytestmark = pytest.mark.skipif(not (APP / "pyproject.toml").exists(), reason="this is not a checkout")


def test_a_wheel_serves_the_app_launches_a_run_and_writes_a_report(serve, visit, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=APP, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == {"explorer"}

    venv.create(fresh := tmp_path / "fresh")
    paths = sysconfig.get_paths("venv", {"base": fresh, "platbase": fresh})
    install = [
        "--python",
        Path(paths["scripts"], Path(sys.executable).name),
        "install",
        "--no-deps",
        "--no-index",
        wheel,
    ]
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib") + os.linesep)

    server = serve(program=[Path(paths["scripts"], "unlearning-explorer"), "serve", "--port"])
    page = visit(server.url + "/sweeps?experiment=digits-rates")
    chart(page, "Forget-test accuracy")
    page.goto(server.url + "/run?epochs=1")
    press(button(page, "Launch"))
    appears(result(page))
    assert workers(os.environ["EXPLORER_HOME"])[0].cwd() == str(Path(paths["purelib"]).resolve())

    program = Path(paths["scripts"], "unlearning-explorer")
    subprocess.run([program, "export", *local.runs(), "--output", "report.html"], check=True)
    chart(visit((tmp_path / "report.html").as_uri()), "Accuracy on the forgotten class")
    assert Path(paths["purelib"], "explorer", "py.typed").exists()
