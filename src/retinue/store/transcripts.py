"""Agents' transcripts, which only grow."""

import time

import msgspec

from retinue.messages import Message
from retinue.store.database import Database

_decode = msgspec.json.Decoder(Message).decode


class Transcripts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def append(self, agent: str, run_id: str, body: str) -> None:
        sql = "INSERT INTO messages (agent, run, at, body) VALUES (?, ?, ?, ?)"
        self._db.query(sql, agent, run_id, time.time(), body)

    def of_agent(self, agent: str) -> list[Message]:
        return [
            _decode(body) for (body,) in self._db.query("SELECT body FROM messages WHERE agent = ? ORDER BY seq", agent)
        ]

    def has_begun(self, agent: str, run_id: str) -> bool:
        return bool(self._db.query("SELECT 1 FROM messages WHERE agent = ? AND run = ? LIMIT 1", agent, run_id))
