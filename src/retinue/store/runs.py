"""The tree of runs."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from retinue.errors import RetinueError
from retinue.store.database import Database
from retinue.types import Landing, State, Usage, Work


class Record(Struct, frozen=True, array_like=True):
    """A row of `runs`. `name` is a task's id within its parent."""

    id: str
    parent: str | None
    root: str
    kind: str
    name: str
    title: str
    cwd: str
    agent: str | None
    profile: str | None
    model: str | None
    owner: str
    claim: str | None
    holder: str | None
    state: State
    reason: str | None
    created: float
    started: float | None = None
    finished: float | None = None
    turns: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = 0.0

    @property
    def usage(self) -> Usage:
        return Usage() + Usage(self.input, self.output, self.cache_read, self.cache_write, self.cost)


class Report(Struct, frozen=True, omit_defaults=True):
    """What a run has to show, so far or in the end."""

    output: str = ""
    data: Any = None
    files: tuple[str, ...] = ()
    landing: Landing | None = None
    notes: tuple[str, ...] = ()
    work: Work | None = None
    patch: str | None = None
    repairs: int = 0


_COLUMNS = ", ".join(Record.__struct_fields__)
_MOST_CANDIDATES = 10


class Runs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, records: Sequence[Record], specs: Sequence[Struct]) -> None:
        places = ", ".join("?" * len(Record.__struct_fields__))
        with self._db:
            self._db.for_each(f"INSERT INTO runs ({_COLUMNS}) VALUES ({places})", map(msgspec.structs.astuple, records))
            rows = ((record.id, encoded(spec)) for record, spec in zip(records, specs, strict=True))
            self._db.for_each("INSERT INTO specs VALUES (?, ?)", rows)

    def set_state(self, run_id: str, state: State, reason: str | None) -> None:
        now = time.time()
        started, finished = now if state is State.RUNNING else None, now if state.settled else None
        sql = "UPDATE runs SET state = ?, reason = ?, started = coalesce(started, ?), finished = ? WHERE id = ?"
        self._db.query(sql, state, reason, started, finished, run_id)

    def set_report(self, run_id: str, report: Report) -> None:
        self._db.query("INSERT OR REPLACE INTO reports VALUES (?, ?)", run_id, encoded(report))

    def set_model(self, run_id: str, model: str) -> None:
        self._db.query("UPDATE runs SET model = ? WHERE id = ?", model, run_id)

    def charge(self, lineage: Sequence[str], usage: Usage, turns: int) -> None:
        """Count usage against a run and its ancestors."""
        self._db.for_each(
            "UPDATE runs SET turns = turns + ?, input = input + ?, output = output + ?, cache_read = cache_read + ?,"
            " cache_write = cache_write + ?, cost = cost + ? WHERE id = ?",
            [(turns, *msgspec.structs.astuple(usage), run_id) for run_id in lineage],
        )

    def find(self, given: str) -> Record:
        """The run whose id is, or starts with, `given`."""
        prefix = given if "_" in given else f"r_{given}"
        found = (
            self._select("id >= ?1 AND id < ?1 || 'z' ORDER BY id LIMIT ?2", prefix, _MOST_CANDIDATES) if given else []
        )
        if len(found) == 1:
            return found[0]
        problem = f'several runs start with "{given}"' if found else f'no run has the id "{given}"'
        candidates = found or self.roots(_MOST_CANDIDATES)
        listed = "".join(f"\n  {run.id}  {run.state}  {run.title}" for run in candidates)
        raise RetinueError(f"{problem}; " + (f"use one of:{listed}" if listed else "nothing has been run yet"))

    def get(self, run_id: str) -> Record:
        return self._select("id = ?", run_id)[0]

    def look_up(self, run_id: str) -> Record | None:
        return next(iter(self._select("id = ?", run_id)), None)

    def roots(self, limit: int) -> list[Record]:
        return self._select("parent IS NULL ORDER BY seq DESC LIMIT ?", limit)

    def children(self, run_id: str) -> list[Record]:
        return self._select("parent = ? ORDER BY seq", run_id)

    def live_on(self, agent: str) -> list[Record]:
        return self._select("agent = ? AND +finished IS NULL", agent)

    def spec(self, run_id: str) -> str:
        return str(self._db.query("SELECT body FROM specs WHERE run = ?", run_id)[0][0])

    def report(self, run_id: str) -> Report:
        rows = self._db.query("SELECT body FROM reports WHERE run = ?", run_id)
        return msgspec.json.decode(rows[0][0], type=Report) if rows else Report()

    def live_owners(self) -> list[str]:
        return [owner for (owner,) in self._db.query("SELECT DISTINCT owner FROM runs WHERE finished IS NULL")]

    def interrupt_all_of(self, owner: str, reason: str) -> None:
        sql = "UPDATE runs SET state = ?, reason = ?, finished = ? WHERE owner = ? AND finished IS NULL"
        self._db.query(sql, State.INTERRUPTED, reason, time.time(), owner)

    def _select(self, where: str, *values: Any) -> list[Record]:
        return msgspec.convert(self._db.query(f"SELECT {_COLUMNS} FROM runs WHERE {where}", *values), list[Record])


def encoded(value: object) -> str:
    """JSON as text, so that SQLite's JSON functions work on it."""
    return msgspec.json.encode(value).decode()
