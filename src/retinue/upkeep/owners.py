"""Who owns a run. An owner holds a file lock, so its death is known at once, and its sleep is not taken for one."""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO


class Owner:
    def __init__(self, state: Path, name: str | None = None, inherited_lock: int | None = None) -> None:
        self.handed_over = False
        self.id = name or f"{os.getpid()}-{os.urandom(4).hex()}"
        self._path = _lock_path(state, self.id)
        self._path.parent.mkdir(exist_ok=True)
        self._lock: BinaryIO = self._path.open("wb") if inherited_lock is None else os.fdopen(inherited_lock, "wb")
        os.set_inheritable(self.fileno(), False)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def fileno(self) -> int:
        return self._lock.fileno()

    def let_go(self) -> None:
        """Leave the lock to the process that has inherited it."""
        self.handed_over = True
        self._lock.close()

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


def forget(state: Path, owner: str) -> None:
    """Remove a dead owner's lock file."""
    _lock_path(state, owner).unlink(missing_ok=True)


def _lock_path(state: Path, owner: str) -> Path:
    return state / "owners" / owner
