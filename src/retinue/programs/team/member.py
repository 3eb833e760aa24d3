"""What any member of a team can do, be it the host or a child."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from retinue.engine import Engine
from retinue.errors import RetinueError, StoreError, unknown
from retinue.records.results import task_result
from retinue.records.todos import TodoGraph
from retinue.runs import control
from retinue.runs.run import Run
from retinue.specs.names import Names
from retinue.store.mail import MailItem
from retinue.store.runs import Record
from retinue.types import Goal, State, Task, TaskResult

MAIN = "Main"
MAX_GOAL_CHARS = 4000
_GOAL_MOVES = {
    "pause": (("active",), "paused"),
    "resume": (("paused",), "active"),
    "complete": (("active", "paused"), "completed"),
    "drop": (("active", "paused"), "dropped"),
}


class Member(ABC):
    def __init__(self, engine: Engine, host: str, run: Run | None) -> None:
        self.engine = engine
        self.host = host
        self.run = run
        self.name = (run and run.member) or MAIN
        self.mailbox = (run and run.agent) or host
        self.todos = TodoGraph(engine, host)
        self._store = engine.store

    @abstractmethod
    def _start(self, tasks: Sequence[Task]) -> list[Record]: ...

    @abstractmethod
    def _check_may_wake(self, idle: Record) -> None: ...

    @abstractmethod
    def _wake(self, idle: Record) -> None: ...

    @abstractmethod
    def waiting(self, reason: str) -> AbstractAsyncContextManager[None]: ...

    @abstractmethod
    def read(self, letters: Sequence[MailItem], jobs: Sequence[Record]) -> None:
        """Count these as delivered."""

    def start(self, tasks: Sequence[Task]) -> list[Record]:
        """Start jobs. A task's id is its agent's name, and one without gets a name that nobody has."""
        members = self._store.runs.members(self.host)
        given = [task.id for task in tasks if task.id is not None]
        busy = {MAIN, *(each.member for each in members if not each.state.settled)}
        if taken := busy.intersection(given):
            raise RetinueError(f'"{taken.pop()}" is at work already; send it mail, or choose another name')
        names = Names([*given, *(each.member or "" for each in members)])
        return self._start([replace(task, id=task.id or names.after(task.agent or "task")) for task in tasks])

    def run_todos(self) -> list[Record]:
        """Start a job for each pending item that can get its turn."""
        if not (items := self.todos.runnable()):
            raise RetinueError("no pending item is ready, or waits only for other pending ones")
        return self.start([Task(t.title, id=t.id, agent=t.agent, depends_on=t.depends_on, todo=t.id) for t in items])

    def roster(self) -> list[Record]:
        self.engine.recover()
        return self._store.runs.members(self.host)

    def find(self, name: str) -> Record:
        """The latest run of the agent with this name. One in the caller's own tree comes first."""
        runs = self._store.runs
        found = (self.run and runs.member_in(self.run.root.id, name)) or runs.member(self.host, name)
        if not found:
            raise unknown("agent", name, [MAIN, *(each.member or "" for each in self.roster())])
        return runs.get(runs.latest_on(found.agent or "") or found.id) if found.state.settled else found

    def send(self, to: str, text: str) -> str:
        """The message is stored before anything else is done. Gives what becomes of it."""
        text, run = control.checked_text(text), self.run
        if to == self.name:
            raise RetinueError(f"you are {to}; send it to someone else")
        with self._store.transaction:
            target = None if to == MAIN else self.find(to)
            mailbox = (target and target.agent) or self.host
            if target and State.CANCELLED in (target.state, target.stop):
                raise RetinueError(f"{to} was cancelled; start a new job")
            if target and is_idle(target):
                self._check_may_wake(target)
            control.check_room(self.engine, mailbox, to)
            origin = (run.root.id, run.id) if run else ("", "")
            self._store.mail.add_mail(*origin, mailbox, self.name, to, os.urandom(8).hex(), text)
        self.engine.changes.notify(mailbox)
        if target and is_idle(target):
            try:
                self._wake(target)
            except StoreError:
                raise
            except RetinueError as error:
                return f"stored for {to}, who could not be woken: {error}"
            return f"sent to {to}, who was idle and is being woken"
        return f"stored for {to}, who reads it when resumed" if target and target.state.settled else f"sent to {to}"

    def letters(self, sender: str | None = None) -> list[MailItem]:
        return [
            each
            for each in self._store.mail.undelivered(self.mailbox)
            if sender in (None, each.sender) or not each.sender
        ]

    def jobs(self, ids: Sequence[str] | None = None) -> list[Record]:
        """The jobs that this member started, or those of the team that are named."""
        if not ids and self.run and not (self.run.children or self.run.job.follows):
            return []
        if not ids:
            return self._store.runs.jobs_of(self.host, self.run.agent if self.run else None)
        runs = self._store.runs
        return [
            (runs.look_up(each) if each.startswith("r_") else None) or self.find(each) for each in dict.fromkeys(ids)
        ]

    def result(self, job: Record) -> TaskResult:
        return task_result(self._store, job, self.engine.viewer())

    def cancel(self, jobs: Sequence[Record]) -> None:
        for job in jobs:
            if self.run and not self._is_below(job):
                raise RetinueError(f"{job.name} is not one of your jobs; ask whoever started it")
        for job in jobs:
            if job.state is State.INTERRUPTED:
                control.give_up(self.engine, job)
            control.request_stop(self.engine, job, State.CANCELLED)

    def _is_below(self, job: Record) -> bool:
        while job.parent:
            if (job := self._store.runs.get(job.parent)).agent == self.mailbox:
                return True
        return False

    def goal(self, op: str = "show", objective: str | None = None, *, of: str | None = None) -> Goal | None:
        """Show or change this member's goal, or that `of` another."""
        plans, mailbox = self._store.plans, self.mailbox if of in (None, self.name) else self.find(of or "").agent or ""
        with self._store.transaction:
            goal = plans.goal(mailbox)
            if op == "create":
                if not (objective and objective.strip() and len(objective) <= MAX_GOAL_CHARS):
                    raise RetinueError(f"create needs an `objective` of at most {MAX_GOAL_CHARS:,} characters")
                if goal and goal.state in ("active", "paused"):
                    raise RetinueError(f"a goal is already {goal.state}; complete it or drop it first")
                plans.set_goal(mailbox, goal := Goal(control.checked_text(objective), "active"))
            elif op != "show":
                if op not in _GOAL_MOVES:
                    raise unknown("operation", op, ["create", "show", *_GOAL_MOVES])
                if not goal or goal.state not in _GOAL_MOVES[op][0]:
                    raise RetinueError(f"cannot {op} " + (f"a goal that is {goal.state}" if goal else "without a goal"))
                plans.set_goal(mailbox, goal := replace(goal, state=_GOAL_MOVES[op][1]))
        return goal


def is_idle(record: Record) -> bool:
    """One that was interrupted or skipped is not idle: it goes on only when it is resumed."""
    return record.state in (State.COMPLETED, State.PARTIAL, State.FAILED)
