"""The host as a member of its team."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from retinue import wording
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.library import starting
from retinue.programs.team.member import MAIN, Member, is_idle
from retinue.programs.team.tools import TeamTools
from retinue.runs.control import check_task_permissions
from retinue.specs.options import BatchOptions, Permissions
from retinue.specs.runs import Draft, ProgramSpec
from retinue.store.mail import MailItem
from retinue.store.runs import Record
from retinue.types import Cause, Json, Mail, State, Task

_LOG_SIZE = 200


class Main(Member):
    def __init__(
        self,
        engine: Engine,
        permissions: Callable[[], Permissions] = Permissions,
        *,
        detach: bool = False,
        host: str | None = None,
    ) -> None:
        """With `host`, it stands in for another host, whose agents are that host's to wake."""
        super().__init__(engine.team, host or engine.host.id, None)
        self._engine = engine
        self._permissions = permissions
        self._detach = detach
        # The roots that it has started.
        self.started: set[str] = set()

    @property
    def _options(self) -> BatchOptions:
        return BatchOptions(policy="team", permissions=self._permissions())

    async def call_tool(self, name: str, arguments: Json) -> str:
        """Make a call of `task`, `hub`, `goal` or `todo`, and give its result as a model reads it."""
        return self._redacted(await TeamTools(self).call(name, arguments))

    def take_mail(self) -> str:
        """Its unread mail, as a model reads it."""
        return self._redacted(TeamTools(self).mail(self.unread_mail()))

    def all_here(self) -> list["Main"]:
        """Main of each team in this project, whichever host's it is. The most recently active comes last."""
        hosts = self._store.runs.hosts_with_teams(self._engine.host.suffix)
        return [Main(self._engine, detach=True, host=host) for host in hosts or [self.host]]

    def standing_in_for(self, name: str) -> "Main":
        """Main of the team that has an agent of this name."""
        teams = self.all_here()
        return next((team for team in reversed(teams) if self._store.runs.member(team.host, name)), teams[-1])

    def inbox(self, *, peek: bool = False) -> list[Mail]:
        mail = self.unread_mail()
        if not peek:
            self.read(mail, [])
        return self._shown(mail)

    def log(self) -> list[Mail]:
        """The team's latest mail, read or not."""
        return self._shown(self._store.mail.latest(self.host, _LOG_SIZE))

    def announce_goal(self, name: str) -> str | None:
        """Mail an agent its goal, if it is at work or the goal is active. Gives what becomes of the message."""
        if name == self.name or not (goal := self.goal(of=name)):
            return None
        if goal.state != "active" and self.find(name).state.settled:
            return None
        return self.send(name, wording.goal(goal))

    async def restart(self) -> None:
        """Start the jobs that a crash kept from starting, and wake whoever has mail."""
        self._engine.supervisor.refresh()
        unstarted = (job for job in self.jobs() if job.state is State.INTERRUPTED and not job.started)
        for root in dict.fromkeys(job.root for job in unstarted):
            with suppress(RetinueError):  # it stays interrupted, and `resume` says why
                self._control.check_permissions(self._store.runs.get(root), self._permissions())
                await starting.resume_unasked(
                    self._engine, root, detach=self._detach, wanted=lambda run: not run.started
                )
        self._wake_all(self._with_mail(None))

    async def wake_for_outside_mail(self) -> None:
        """Keep waking the agents that a person writes to from another process, which must leave that to this one."""
        tried: set[str] = set()
        while True:
            idle = await self._engine.watcher.until(
                lambda: [each for each in self._with_mail(MAIN) if each.id not in tried], mailbox=self.host
            )
            tried.update(each.id for each in idle)
            self._wake_all(idle)

    def _with_mail(self, sender: str | None) -> list[Record]:
        runs = self._store.runs
        latest = (
            runs.get(runs.latest_on(mailbox) or "") for mailbox in self._store.mail.boxes_with_mail(self.host, sender)
        )
        return [record for record in latest if is_idle(record) and record.stop is not State.CANCELLED]

    def _wake_all(self, idle: Sequence[Record]) -> None:
        for record in idle:
            with suppress(RetinueError):  # the mail stays for its next run
                self._check_may_wake(record)
                self._wake(record)

    def _start(self, tasks: Sequence[Task]) -> list[Record]:
        return self._begin(self._engine.preparer.batch(tasks, self._options))

    def _check_may_wake(self, idle: Record) -> None:
        if self.host == self._engine.host.id:
            self._starter.parent_of(idle)
        check_task_permissions(idle, self._engine.reader.task_spec(idle.id), self._permissions())

    def _wake(self, idle: Record) -> None:
        if self.host != self._engine.host.id:
            raise RetinueError("its own host will do that, now or when it next starts")
        if parent := self._starter.parent_of(idle):
            self._starter.check_room_in(parent.root, 1)
            self._starter.wake_under(parent, idle)
            return
        child = self._starter.draft_waking(idle, idle.member or idle.name)
        spec = ProgramSpec(options=self._options)
        self._begin(Draft.of_program("batch", f"mail for {idle.member}", idle.cwd, spec, [child]))

    def _begin(self, draft: Draft) -> list[Record]:
        (root, _), *rest = starting.begin(self._engine, draft, detach=self._detach)
        self.started.add(root.id)
        return [record for record, _ in rest if record.parent == root.id]

    def waiting(self, cause: Cause) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def read(self, mail: Sequence[MailItem], jobs: Sequence[Record]) -> None:
        with self._store.transaction:
            self._store.mail.mark_delivered(mail)
            for job in jobs:
                if job.host == self.host and job.parent == job.root:
                    self._store.runs.mark_read(job.id)

    def _shown(self, mail: Sequence[MailItem]) -> list[Mail]:
        redact = self._engine.reader.redactor().text
        return [Mail(each.sender, each.recipient, redact(each.text), each.sent, each.delivered) for each in mail]

    def _redacted(self, text: str) -> str:
        return self._engine.reader.redactor().text(text)
