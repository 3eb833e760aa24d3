"""What a team means to do: each member's goal, and their shared todo graph."""

from collections.abc import Sequence

import msgspec

from retinue.store.database import Database
from retinue.store.runs import encoded
from retinue.types import Goal, Todo


class Plans:
    def __init__(self, database: Database) -> None:
        self._db = database

    def goal(self, mailbox: str) -> Goal | None:
        rows = self._db.query("SELECT objective, state FROM goals WHERE box = ?", mailbox)
        return Goal(*rows[0]) if rows else None

    def set_goal(self, mailbox: str, goal: Goal) -> None:
        self._db.query("INSERT OR REPLACE INTO goals VALUES (?, ?, ?)", mailbox, goal.objective, goal.state)

    def todos(self, host: str) -> dict[str, Todo]:
        sql = "SELECT id, title, depends_on, agent, state, iif(state = 'pending', NULL, owner) FROM todos"
        rows = self._db.query(f"{sql} WHERE host = ? ORDER BY rowid", host)
        return {name: Todo(name, title, tuple(msgspec.json.decode(needs)), *rest) for name, title, needs, *rest in rows}

    def add_todos(self, host: str, todos: Sequence[Todo]) -> None:
        rows = [(host, todo.id, todo.title, encoded(todo.depends_on), todo.agent) for todo in todos]
        self._db.for_each(
            "INSERT INTO todos (host, id, title, depends_on, agent, state) VALUES (?, ?, ?, ?, ?, 'pending')", rows
        )

    def set_todo(
        self, host: str, todo_id: str, state: str, owner: str, run_id: str | None, *, settles: bool = False
    ) -> None:
        sql = "UPDATE todos SET state = ?, owner = ?, run = ?, settles = ? WHERE host = ? AND id = ?"
        self._db.query(sql, state, owner, run_id, settles, host, todo_id)

    def remove_todo(self, host: str, todo_id: str) -> None:
        self._db.query("DELETE FROM todos WHERE host = ? AND id = ?", host, todo_id)
