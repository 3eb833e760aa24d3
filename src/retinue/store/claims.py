"""Write claims on working trees, and recoveries that must be finished even if their process dies."""

from collections.abc import Sequence

from retinue.store.database import Database


def _nested(first: str, second: str) -> str:
    """SQL for whether one of two real paths holds the other."""
    a = f"rtrim({first}, '/') || '/'"
    b = f"rtrim({second}, '/') || '/'"
    return f"(instr({a}, {b}) = 1 OR instr({b}, {a}) = 1)"


class Claims:
    """Write claims. Each is two columns of a run, so it lasts exactly until the run settles or is interrupted."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def rival(self, path: str, holder: str) -> str | None:
        """The root of a live run whose claim overlaps `path`, and has another holder."""
        rows = self._db.query(
            "SELECT root FROM runs WHERE claim IS NOT NULL AND finished IS NULL AND holder != ?2"
            f" AND {_nested('claim', '?1')} LIMIT 1",
            path,
            holder,
        )
        return rows[0][0] if rows else None

    def alongside(self, run_id: str) -> list[str]:
        """The writers of other batches that have been at work in this run's tree since it started."""
        rows = self._db.query(
            "SELECT other.root || '/' || other.name FROM runs AS own JOIN runs AS other"
            " WHERE own.id = ? AND other.claim IS NOT NULL AND (other.finished IS NULL OR other.finished > own.started)"
            " AND other.root != own.root AND other.started IS NOT NULL AND own.started IS NOT NULL"
            f" AND {_nested('own.claim', 'other.claim')} LIMIT 20",
            run_id,
        )
        return [name for (name,) in rows]


class PendingRecoveries:
    """The runs whose workspaces may differ from their reports, since Git and SQLite share no transaction."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, run_ids: Sequence[str], owner: str) -> None:
        self._db.for_each("INSERT OR IGNORE INTO chores VALUES (?, ?)", [(run_id, owner) for run_id in run_ids])

    def add_live_runs_of(self, owner: str) -> None:
        self._db.query(
            "INSERT OR IGNORE INTO chores SELECT id, owner FROM runs"
            " WHERE owner = ? AND finished IS NULL AND agent IS NOT NULL"
            " AND (started IS NOT NULL OR id IN (SELECT run FROM reports))",
            owner,
        )

    def all(self) -> list[tuple[str, str]]:
        return self._db.query("SELECT run, owner FROM chores")

    def take_over(self, run_id: str, dead_owner: str, owner: str) -> bool:
        sql = "UPDATE OR REPLACE chores SET owner = ? WHERE run = ? AND owner = ? RETURNING 1"
        return bool(self._db.query(sql, owner, run_id, dead_owner))

    def finish(self, run_ids: Sequence[str], owner: str) -> None:
        self._db.for_each("DELETE FROM chores WHERE run = ? AND owner = ?", [(run_id, owner) for run_id in run_ids])
