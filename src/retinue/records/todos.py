"""A team's todo graph. Every change is one transaction, so an item is never claimed twice."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from retinue.errors import RetinueError, unknown
from retinue.specs.ordering import task_order
from retinue.specs.runs import TaskSpec
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.texts import one_line
from retinue.types import Todo

MAX_ITEMS = 2000


class TodoGraph:
    def __init__(self, store: Store, host: str) -> None:
        self._store = store
        self._plans = store.plans
        self._host = host

    def items(self) -> dict[str, Todo]:
        return self._plans.todos(self._host)

    def add(self, new: Sequence[Todo]) -> list[Todo]:
        """Add items. One whose id is empty gets one."""
        new = [
            Todo(each.id or f"task-{os.urandom(3).hex()}", each.title, tuple(each.depends_on), each.agent)
            for each in new
        ]
        with self._store.transaction:
            items = self.items()
            if len(items) + len(new) > MAX_ITEMS:
                raise RetinueError(f"the todo graph holds at most {MAX_ITEMS:,} items; remove some")
            for each in new:
                if each.id in items or not (each.id.isprintable() and len(each.id) <= 80 and "/" not in each.id):
                    raise RetinueError(
                        f'the id "{each.id}" is taken, or is not up to 80 printable characters without /'
                    )
                items[each.id] = each
            task_order({name: each.depends_on for name, each in items.items()})
            self._plans.add_todos(self._host, new)
        return new

    def claim(self, todo_id: str | None, owner: str, run_id: str | None) -> Todo | None:
        """Claim that item, or the first that is ready. It is released if its run ends without settling it."""
        with self._store.transaction:
            items = self.items()
            if todo_id is None:
                todo_id = next((name for name, each in items.items() if is_ready(each, items)), None)
                if todo_id is None:
                    return None
            self._check_ready(todo_id, items, ())
            self._plans.set_todo(self._host, todo_id, "claimed", owner, run_id)
        return replace(items[todo_id], state="claimed", owner=owner)

    def assign(self, jobs: Sequence[tuple[Record, TaskSpec]]) -> None:
        """Give each job its item, within their admission. An item may wait for one whose job its own depends on."""
        items = self.items()
        todo_of = {record.name: job.todo for record, job in jobs}
        for record, job in jobs:
            assert job.todo
            self._check_ready(job.todo, items, [todo_of.get(need) for need in job.depends_on])
            items[job.todo] = replace(items[job.todo], state="claimed", owner=record.member)
            self._plans.set_todo(self._host, job.todo, "claimed", record.member or record.name, record.id, settles=True)

    def settle(self, todo_id: str, state: str, by: str, *, overrule: bool) -> None:
        with self._store.transaction:
            item = _find(todo_id, self.items())
            if item.state == "claimed" and item.owner != by and not overrule:
                raise RetinueError(f"{todo_id} is claimed by {item.owner}, and only they or Main can settle it")
            self._plans.set_todo(self._host, todo_id, state, by, None)

    def remove(self, todo_id: str) -> None:
        with self._store.transaction:
            items = self.items()
            item = _find(todo_id, items)
            if item.state == "claimed":
                raise RetinueError(f"{todo_id} is claimed by {item.owner}; release it first")
            if dependents := [name for name, each in items.items() if todo_id in each.depends_on]:
                raise RetinueError(f"{', '.join(dependents[:20])} depends on {todo_id}; remove that first")
            self._plans.remove_todo(self._host, todo_id)

    def runnable(self) -> list[Todo]:
        """The pending items that wait only for each other, each with just those dependencies."""
        items = self.items()
        found: dict[str, Todo] = {}
        for todo_id in task_order({name: each.depends_on for name, each in items.items()}):
            item = items[todo_id]
            needs = tuple(need for need in item.depends_on if items[need].state != "completed")
            if item.state == "pending" and all(need in found for need in needs):
                found[item.id] = replace(item, depends_on=needs)
        return list(found.values())

    def _check_ready(self, todo_id: str, items: dict[str, Todo], awaited: Sequence[str | None]) -> None:
        item = _find(todo_id, items)
        if item.state != "pending":
            raise RetinueError(f"{todo_id} is {item.state} (by {item.owner}); take another, or release it")
        if needs := [need for need in item.depends_on if items[need].state != "completed" and need not in awaited]:
            raise RetinueError(f"{todo_id} is not ready: it waits for {', '.join(needs[:20])}")


def is_ready(item: Todo, items: dict[str, Todo]) -> bool:
    return item.state == "pending" and all(items[need].state == "completed" for need in item.depends_on)


def _find(todo_id: str, items: dict[str, Todo]) -> Todo:
    if todo_id not in items:
        raise unknown("todo item", todo_id, items)
    return items[todo_id]


def list_todos(items: dict[str, Todo]) -> str:
    """The items as text, one on each line."""
    lines = []
    for item in items.values():
        state = "ready" if is_ready(item, items) else item.state
        owner = f" by {item.owner}" if item.owner else ""
        needs = f" after {', '.join(item.depends_on)}" if item.depends_on else ""
        lines.append(f"{item.id} [{state}{owner}]{needs}: {one_line(item.title, 120)}")
    return "\n".join(lines)
