"""The host as a member of its team."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from msgspec.structs import replace

from retinue import wording
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.library.starting import begin, go_on_unasked
from retinue.programs.batch import draft_batch
from retinue.programs.team.member import MAIN, Member, is_idle
from retinue.programs.team.waking import check_room_in, draft_waking, parent_of, wake_under
from retinue.runs import control
from retinue.specs.options import TEAM, BatchOptions, Permissions
from retinue.specs.runs import Budget, Draft, ProgramSpec
from retinue.store.mail import MailItem
from retinue.store.runs import Record
from retinue.types import Mail, State, Task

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
        super().__init__(engine, host or engine.host.id, None)
        self._permissions = permissions
        self._detach = detach
        # The roots that it has started.
        self.started: set[str] = set()

    @property
    def _terms(self) -> BatchOptions:
        return replace(TEAM, permissions=self._permissions())

    def all_here(self) -> list["Main"]:
        """Main of each team in this project, whichever host's it is. The most recently active comes last."""
        hosts = self._store.runs.hosts_with_teams(self.engine.host.suffix)
        return [Main(self.engine, detach=True, host=host) for host in hosts or [self.host]]

    def standing_in_for(self, name: str) -> "Main":
        """Main of the team that has an agent of this name."""
        teams = self.all_here()
        return next((team for team in reversed(teams) if self._store.runs.member(team.host, name)), teams[-1])

    def inbox(self, *, peek: bool = False) -> list[Mail]:
        letters = self.letters()
        if not peek:
            self.read(letters, [])
        return self._shown(letters)

    def log(self) -> list[Mail]:
        """The team's latest mail, read or not."""
        return self._shown(self._store.mail.latest(self.host, _LOG_SIZE))

    def announce_goal(self, name: str) -> str | None:
        """Mail an agent its goal, if it is at work or the goal is active. Gives what becomes of the message."""
        if name == self.name or not (goal := self.goal(of=name)):
            return None
        return (
            self.send(name, wording.goal(goal)) if goal.state == "active" or not self.find(name).state.settled else None
        )

    async def restart(self) -> None:
        """Start the jobs that a crash kept from starting, and wake whoever has mail."""
        self.engine.recover()
        for root in dict.fromkeys(
            job.root for job in self.jobs() if job.state is State.INTERRUPTED and not job.started
        ):
            with suppress(RetinueError):  # it stays interrupted, and `resume` says why
                control.check_permissions(self.engine, self._store.runs.get(root), self._terms.permissions)
                await go_on_unasked(self.engine, root, detach=self._detach, wanted=lambda run: not run.started)
        self._wake_all(self._with_mail(None))

    async def wake_for_outside_mail(self) -> None:
        """A person may write from another process, which must leave the waking to this one."""
        tried: set[str] = set()
        while True:
            idle = await self.engine.changes.until(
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
        *_, draft = draft_batch(self.engine, tasks, self._terms, Budget())
        return self._begin(draft)

    def _check_may_wake(self, idle: Record) -> None:
        if self.host == self.engine.host.id:
            parent_of(self.engine, idle)
        control.check_task_permissions(idle, self.engine.job_of(idle.id), self._terms.permissions)

    def _wake(self, idle: Record) -> None:
        if self.host != self.engine.host.id:
            raise RetinueError("its own host will do that, now or when it next starts")
        if parent := parent_of(self.engine, idle):
            check_room_in(parent.root, 1)
            return wake_under(parent, idle)
        child, program = draft_waking(self.engine, idle, idle.member or idle.name), ProgramSpec(terms=self._terms)
        self._begin(
            Draft(
                kind="batch",
                name="batch",
                title=f"mail for {idle.member}",
                cwd=idle.cwd,
                spec=program,
                children=(child,),
            )
        )

    def _begin(self, draft: Draft) -> list[Record]:
        (root, _), *rest = begin(self.engine, draft, self._detach)
        self.started.add(root.id)
        return [record for record, _ in rest if record.parent == root.id]

    def waiting(self, reason: str) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def read(self, letters: Sequence[MailItem], jobs: Sequence[Record]) -> None:
        with self._store.transaction:
            self._store.mail.mark_delivered(letters)
            for job in jobs:
                if job.host == self.host and job.parent == job.root:
                    self._store.runs.mark_read(job.id)

    def _shown(self, letters: Sequence[MailItem]) -> list[Mail]:
        redact = self.engine.viewer().text
        return [Mail(each.sender, each.recipient, redact(each.text), each.sent, each.delivered) for each in letters]
