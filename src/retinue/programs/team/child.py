"""A child as a member of its team."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.documents import convert
from retinue.errors import RetinueError
from retinue.messages import ToolCall, ToolResult
from retinue.prepare.preparer import Preparation
from retinue.programs.batch import draft_tasks, start_late
from retinue.programs.team import waking
from retinue.programs.team.member import MAIN, Member, is_idle
from retinue.programs.team.tools import TeamTools
from retinue.runner.link import AgentLink
from retinue.runs.admission import admit_children
from retinue.runs.run import Run
from retinue.specs.names import Names
from retinue.store.mail import MailItem
from retinue.store.runs import Record
from retinue.tools.team import YieldCall
from retinue.types import Task

_MOST_INTRODUCED = 32


class Child(Member):
    run: Run

    def __init__(self, session: AgentLink) -> None:
        super().__init__(session.run.engine, session.run.host, session.run)
        self._session = session
        self.run.cleanup.callback(self._wake_for_late_mail)

    async def call(self, call: ToolCall) -> ToolResult:
        if call.name == "yield":
            return ToolResult("Delivered.", final=True, data=convert(call.arguments, YieldCall).text)
        inbox = self._session.inbox
        if call.arguments.get("op") == "send":
            inbox.just_heard = []
        return ToolResult(await TeamTools(self, inbox.just_heard).call(call.name, call.arguments))

    def _start(self, tasks: Sequence[Task]) -> list[Record]:
        run, job = self.run, self.run.job
        if job.permissions is None:
            raise RetinueError("you cannot start agents; do the work yourself")
        waking.check_room_in(run.root, len(tasks))
        terms = replace(
            run.root.program.terms, permissions=job.permissions, questions=False, late=False, workspace=None
        )
        preparation = Preparation(self.engine, terms, job)
        drafts = list(draft_tasks(preparation, [replace(task, cwd=job.cwd) for task in tasks]))
        names = Names(child.name for child in run.children)
        renamed = {draft.name: names.after(draft.name) for draft in drafts}
        for number, draft in enumerate(drafts):
            spec = replace(draft.job, depends_on=tuple(renamed[need] for need in draft.job.depends_on))
            drafts[number] = replace(draft, name=renamed[draft.name], spec=spec)
        start_late(children := admit_children(run, drafts))
        for note in preparation.notes:
            run.root.note(note)
        return [self._store.runs.get(child.id) for child in children]

    def _check_may_wake(self, idle: Record) -> None:
        waking.check_may_wake(self.run, idle)

    def _wake(self, idle: Record) -> None:
        waking.wake_under(waking.parent_of(self.engine, idle) or self.run.root, idle)

    def waiting(self, reason: str) -> AbstractAsyncContextManager[None]:
        return self._session.slot.waiting(reason)

    def read(self, letters: Sequence[MailItem], jobs: Sequence[Record]) -> None:
        self._session.inbox.read(letters, [job for job in jobs if job.parent == self.run.id])

    def _wake_for_late_mail(self) -> None:
        """Mail that came during its last turn was acknowledged, so it must be read."""
        run = self.run
        if not run.root.takes_children or run.root.fault:
            return
        try:
            if is_idle(record := self._store.runs.get(run.id)) and any(each.kind == "mail" for each in self.letters()):
                self._check_may_wake(record)
                self._wake(record)
        except RetinueError as error:
            run.root.note(f"{self.name} has unread mail, and could not be woken: {error}")


def introduction(run: Run) -> str:
    members = [each for each in run.engine.store.runs.members(run.host) if each.member != run.member]
    members.sort(key=lambda each: each.root != run.root.id)
    roster = [MAIN, *(f"{each.member} ({each.profile})" for each in members[:_MOST_INTRODUCED])]
    roster += ["<truncated />"] * (len(members) > _MOST_INTRODUCED)
    return prompts(
        "member", name=run.member, parent=(run.parent and run.parent.member) or MAIN, roster="\n".join(roster)
    )
