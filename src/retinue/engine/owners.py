"""Who owns a run. An owner holds a file lock, so its death is known at once, and its sleep is not taken for one."""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO

from retinue.store.store import Store

_DIED = "the process that ran it ended"


class Owner:
    def __init__(self, state: Path) -> None:
        self.id = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._path = _lock_path(state, self.id)
        self._path.parent.mkdir(exist_ok=True)
        self._lock: BinaryIO = self._path.open("wb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._lock.close()


def is_alive(state: Path, owner: str) -> bool:
    try:
        with _lock_path(state, owner).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)  # shared, so that two who ask do not see each other
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def recover(state: Path, store: Store) -> None:
    """Mark the runs of dead owners as interrupted."""
    for owner in store.runs.live_owners():
        if not is_alive(state, owner):
            with store.transaction:
                store.chores.add_live_runs_of(owner)
                store.runs.interrupt_all_of(owner, _DIED)
            _lock_path(state, owner).unlink(missing_ok=True)


def _lock_path(state: Path, owner: str) -> Path:
    return state / "owners" / owner
