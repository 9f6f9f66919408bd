"""Connecting to Ray, and starting a head on this machine that asks nothing of any other."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from huggingface_hub import constants

from explorer.errors import UserError
from explorer.paths import home


def private_environment(scratch: Path) -> dict[str, str]:
    """Return the variables for a head whose home folder is `scratch`, which must last as long as the head does.

    Without ~/ray_bootstrap_config.yaml a head asks cloud metadata addresses where it is, even with usage statistics and
    the dashboard off.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(scratch),
        "USERPROFILE": str(scratch),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on the loopback address
        # What is found by way of the home folder stays where it is.
        "EXPLORER_HOME": str(home()),
        "HF_HOME": constants.HF_HOME,
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextmanager
def _environment_with(variables: dict[str, str]) -> Iterator[None]:
    """Set some variables within a block. Afterwards the environment is as it was, whatever Ray has added."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to Ray for the length of a block.

    Ray reads some of its variables as it is imported, so import it only inside this block.
    """
    with ExitStack() as stack:
        environment, local_only = {}, {}
        if address == "local":
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-home-", ignore_cleanup_errors=True))
            environment = private_environment(Path(scratch))
            local_only = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        with _environment_with(environment):
            try:
                import ray
            except ImportError as error:
                raise UserError('Ray is not installed. In the checkout, run: pip install ".[ray]"') from error
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False, **local_only)
            except (ValueError, RuntimeError, OSError) as error:
                raise UserError(f"Could not reach Ray at '{address}' ({error}). Check it with `ray status`.") from error
        yield
