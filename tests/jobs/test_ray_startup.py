"""How Ray is started, seen by a stand-in for it. No Ray runs here."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from explorer.errors import UserError
from explorer.jobs import ray_startup
from explorer.paths import home

# What a process that Ray starts would find, by the calls that Ray, Hugging Face and Python itself make.
CHILD = """
import json, os, site
from huggingface_hub import constants
from explorer.paths import home
print(json.dumps([os.path.expanduser("~/ray_bootstrap_config.yaml"), constants.HF_HUB_CACHE, constants.HF_TOKEN_PATH,
                  site.getuserbase(), str(home())]))
"""


def found_by_a_child():
    return json.loads(subprocess.run([sys.executable, "-c", CHILD], capture_output=True, check=True).stdout)


@pytest.mark.parametrize("starts", [True, False])
def test_a_local_head_finds_its_config_in_a_scratch_home_and_all_else_where_it_was(monkeypatch, starts):
    seen = {}

    def init(address, **options):
        seen["config"], *seen["rest"] = found_by_a_child()
        if not starts:
            raise ConnectionError

    def shutdown():
        seen["at the end"] = Path(seen["config"]).read_text()

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init, shutdown=shutdown))
    before, (real_config, *rest) = dict(os.environ), found_by_a_child()
    with suppress(UserError), ray_startup.connected("local"):
        assert starts and dict(os.environ) == before
    assert (seen["at the end"], seen["rest"], dict(os.environ)) == ("{}", rest, before)
    assert seen["config"] != real_config and not Path(seen["config"]).parent.exists()


def test_the_default_store_does_not_follow_the_scratch_home(monkeypatch, tmp_path):
    monkeypatch.delenv("EXPLORER_HOME")
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("HOME", str(real := tmp_path / "real"))
    seen = []
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=lambda *_, **__: seen.append(home()), shutdown=list))
    with ray_startup.connected("local"):
        assert seen == [home()] and not (real / "ray_bootstrap_config.yaml").exists()
