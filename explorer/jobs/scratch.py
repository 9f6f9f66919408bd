"""A scratch folder that goes with its process, however that ends. Ray kills its workers, so they cannot tidy up."""

import subprocess
import sys
import tempfile

# It waits for the end of its input, which comes when the owner is gone. It forks, since Ray kills a worker's children.
_REMOVER = """
import os, shutil, sys
if hasattr(os, "fork") and os.fork():
    os._exit(0)
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
_removers: list[subprocess.Popen[bytes]] = []  # keeps their pipes open


def folder_for_this_process(prefix: str) -> str:
    folder = tempfile.mkdtemp(prefix=prefix)
    remover = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REMOVER, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    _removers.append(remover)
    return folder
