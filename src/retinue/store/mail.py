"""Messages between a task and whoever looks after it: steers one way, and questions the other."""

import time

import msgspec
from msgspec import Struct

from retinue.store.database import Database


class Letter(Struct, frozen=True, array_like=True):
    seq: int
    run: str
    text: str
    answer: str | None
    delivered: float | None

    @property
    def id(self) -> str:
        return f"q{self.seq}"


class Mail:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add_steer(self, root: str, run_id: str, key: str, text: str) -> None:
        self._add("steer", root, run_id, key, text)

    def steers(self, root: str, key: str) -> list[Letter]:
        return self._select("root = ? AND kind = 'steer' AND key = ?", root, key)

    def undelivered(self, run_id: str) -> list[Letter]:
        return self._select("run = ? AND kind = 'steer' AND delivered IS NULL", run_id)

    def undelivered_count(self, run_id: str) -> int:
        sql = "SELECT count(*) FROM mail WHERE run = ? AND kind = 'steer' AND delivered IS NULL"
        return int(self._db.query(sql, run_id)[0][0])

    def mark_delivered(self, letters: list[Letter]) -> None:
        self._db.for_each("UPDATE mail SET delivered = ? WHERE seq = ?", [(time.time(), each.seq) for each in letters])

    def forward(self, earlier: str, root: str, run_id: str) -> None:
        """What a run did not live to read goes to the one that continues its agent."""
        sql = "UPDATE mail SET root = ?, run = ? WHERE run = ? AND (kind = 'question' OR delivered IS NULL)"
        self._db.query(sql, root, run_id, earlier)

    def mark_told(self, question_ids: list[str]) -> None:
        sql = "UPDATE mail SET delivered = ? WHERE seq = ? AND delivered IS NULL"
        self._db.for_each(sql, [(time.time(), int(each[1:])) for each in question_ids])

    def ask(self, root: str, run_id: str, key: str, text: str) -> None:
        """Asking again under the same key, as a resumed task does, changes nothing."""
        self._add("question", root, run_id, key, text)

    def question(self, run_id: str, key: str, *, answered: bool = False) -> Letter | None:
        found = self._select("run = ? AND kind = 'question' AND key = ?", run_id, key)
        return next((each for each in found if each.answer is not None or not answered), None)

    def open_question(self, run_id: str) -> Letter | None:
        return next(iter(self._select("run = ? AND kind = 'question' AND answer IS NULL", run_id)), None)

    def is_asking(self, run_id: str) -> bool:
        """Whether a live task has an open question: this run, or any in its tree if it is a root."""
        sql = "SELECT 1 FROM mail JOIN runs ON id = run WHERE (mail.root = ?1 OR run = ?1) AND mail.kind = 'question'"
        return bool(self._db.query(f"{sql} AND answer IS NULL AND finished IS NULL LIMIT 1", run_id))

    def answer(self, run_id: str, text: str) -> None:
        self._db.query(
            "UPDATE mail SET answer = ? WHERE run = ? AND kind = 'question' AND answer IS NULL", text, run_id
        )

    def untold_questions(self, host: str) -> list[Letter]:
        return self._select(
            "kind = 'question' AND answer IS NULL AND delivered IS NULL"
            " AND EXISTS (SELECT 1 FROM runs WHERE id = run AND host = ? AND state != 'cancelled')",
            host,
        )

    def _add(self, kind: str, root: str, run_id: str, key: str, text: str) -> None:
        sql = "INSERT OR IGNORE INTO mail (kind, root, run, key, text, sent) VALUES (?, ?, ?, ?, ?, ?)"
        self._db.query(sql, kind, root, run_id, key, text, time.time())

    def _select(self, where: str, *values: str) -> list[Letter]:
        rows = self._db.query(f"SELECT seq, run, text, answer, delivered FROM mail WHERE {where} ORDER BY seq", *values)
        return msgspec.convert(rows, list[Letter])
