"""What can be known of this machine without torch: who it is, its GPUs, and the file system under a folder."""

import hashlib
import os
import platform
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

HOST_NAME = "EXPLORER_HOST_NAME"  # the environment variable that hands it on
_NETWORK = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "wekafs"}
_NETWORK |= {"afs", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.sshfs"}
# With any of these, a lock that one host holds is unseen by the others.
_PRIVATE_LOCKS = {"nolock", "nolocks", "locallocks", "localflock", "noflock", "nobrl", "afs", "fuse.sshfs"}
_PRIVATE_LOCKS |= {f"local_lock={which}" for which in ("all", "flock", "posix")}


def host_name() -> str:
    """Return this host's name. A worker has that of the process which started it, as a Mac's changes with its Wi-Fi."""
    return os.environ.get(HOST_NAME) or platform.node()


def host_id() -> str:
    """Name this host and the cards that this process may see. A cluster's scheduler calls every job's first card 0."""
    where = host_name(), os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("SLURM_JOB_ID")
    return hashlib.sha256(repr(where).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Card:
    name: str
    driver: str


@cache
def nvidia_cards() -> list[Card]:
    """Return the cards that the driver lists, even if torch cannot use them; none if the user has hidden them."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1", "NoDevFiles"):
        with suppress(OSError, subprocess.SubprocessError):
            query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
            listed = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout
            return [Card(*line.rsplit(", ", 1)) for line in listed.splitlines() if ", " in line]
    return []


def has_gpu() -> bool:
    return bool(nvidia_cards()) or (platform.system(), platform.machine()) == ("Darwin", "arm64")


@dataclass(frozen=True)
class FileSystem:
    kind: str
    options: frozenset[str]

    @property
    def networked(self) -> bool:
        return self.kind in _NETWORK or "remote" in self.options

    @property
    def private_locks(self) -> str | None:
        """What keeps other hosts from seeing this one's locks, if anything does."""
        return min(_PRIVATE_LOCKS & {self.kind, *self.options}, default=None) if self.networked else None


@cache
def file_system(folder: Path) -> FileSystem:
    real = folder.resolve()
    if real.drive.startswith("\\\\"):
        return FileSystem("smb3", frozenset())
    above = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    # Of two mounts at one point, such as autofs and the share that it has mounted, the later is on top.
    mount = max(reversed(above), key=lambda mount: len(mount.mountpoint), default=None)
    return FileSystem(mount.fstype, frozenset(mount.opts.split(","))) if mount else FileSystem("unknown", frozenset())
