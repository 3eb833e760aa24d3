"""`task`, `hub`, `goal` and `todo`: each call is a member's method, and words for what came of it."""

from collections.abc import Awaitable, Callable, Sequence

from retinue import wording
from retinue.documents import convert
from retinue.errors import RetinueError
from retinue.messages import Message, Reply, ToolResult
from retinue.programs.team.member import MAIN, Member
from retinue.records.todos import is_ready
from retinue.runner.inbox import told
from retinue.store.mail import MailItem
from retinue.store.runs import Record
from retinue.texts import clip, fair_share, one_line
from retinue.tools.team import ARGUMENTS, Assignment, GoalCall, HubCall, TaskCall, TodoCall
from retinue.types import Json, State, Task, Todo

WAIT_SECONDS = 120.0
HISTORY_LINES, MOST_HISTORY_LINES, HISTORY_BYTES = 50, 200, 32 * 1024
_ROOM = 40_000
_MOST_LISTED = 100
_STOP_SECONDS = 30
_FOR_MAIL = "mail"


class TeamTools:
    def __init__(self, member: Member, just_heard: list[str] | None = None) -> None:
        self._me = member
        self._engine = member.engine
        self._just_heard = [] if just_heard is None else just_heard

    async def call(self, name: str, arguments: Json) -> str:
        asked: object = convert(arguments, ARGUMENTS[name])
        handler: Callable[[object], Awaitable[str]] = getattr(
            self, f"_{asked.op if isinstance(asked, HubCall) else name}"
        )
        return await handler(asked)

    async def _task(self, asked: TaskCall) -> str:
        if bool(asked.task) == bool(asked.tasks):
            raise RetinueError("give either `task` or `tasks`")
        jobs = asked.tasks or [
            Assignment(
                task=asked.task or "", name=asked.name, description=asked.description, todo_task_id=asked.todo_task_id
            )
        ]
        tasks = [
            Task(
                job.task,
                id=job.name or None,
                description=job.description,
                agent=job.agent or asked.agent or None,
                workspace=job.workspace or asked.workspace,
                todo=job.todo_task_id or None,
            )
            for job in jobs
        ]
        return _started(self._me.start(tasks))

    async def _send(self, asked: HubCall) -> str:
        if not asked.to or asked.message is None:
            raise RetinueError("send needs `to` and `message`")
        return f"Message {self._me.send(asked.to, asked.message)}."

    async def _inbox(self, asked: HubCall) -> str:
        return self.mail(self._me.letters(asked.sender), peek=bool(asked.peek)) or "No mail."

    async def _wait(self, asked: HubCall) -> str:
        me = self._me
        if asked.ids:
            return await self._wait_for_jobs(asked, me.jobs(asked.ids))
        if asked.sender not in (None, MAIN):
            me.find(asked.sender or "")
        if heard := [name for name in self._just_heard if asked.sender in (None, name)]:
            self._just_heard.clear()
            return (
                self.mail(me.letters(asked.sender)) or f"Mail from {heard[0]} came just before this turn; it is above."
            )
        watched = [
            job for job in me.jobs() if asked.sender in (None, job.member) and (job.unread or not job.state.settled)
        ]

        def ended() -> list[Record]:
            return [job for job in self._fresh(watched) if job.state.settled]

        patience = None if watched else WAIT_SECONDS
        letters: list[MailItem] = []

        def has_news() -> bool:
            letters[:] = me.letters(asked.sender)
            return bool(letters or ended())

        if not await self._until(has_news, asked, patience, _FOR_MAIL):
            return self._explain_timeout(asked)
        jobs = ended()
        return "\n\n".join(filter(None, [self.mail(letters), self._results(jobs) if jobs else ""]))

    async def _wait_for_jobs(self, asked: HubCall, jobs: list[Record]) -> str:
        me = self._me

        def is_needed() -> bool:
            """A job that has written and now waits for mail would wait for ever."""
            waiting = {
                job.member for job in self._fresh(jobs) if job.state is State.WAITING and job.reason == _FOR_MAIL
            }
            return bool(waiting) and any(letter.sender in waiting for letter in me.letters())

        def all_ended() -> bool:
            return all(job.state.settled for job in self._fresh(jobs))

        own = me.run is None or all(job.parent == me.run.id for job in jobs)
        in_time = await self._until(
            lambda: all_ended() or is_needed(), asked, None if own else WAIT_SECONDS, "jobs", anything=not own
        )
        mail = self.mail(me.letters()) if is_needed() else ""
        return "\n\n".join(
            filter(None, ["" if in_time else self._explain_timeout(asked), mail, self._results(self._fresh(jobs))])
        )

    async def _until(
        self,
        condition: Callable[[], object],
        asked: HubCall,
        patience: float | None,
        reason: str,
        anything: bool = False,
    ) -> bool:
        me, seconds = self._me, patience if asked.timeout_ms is None else asked.timeout_ms / 1000
        if condition():
            return True
        async with me.waiting(reason):
            return bool(
                await self._engine.changes.until(condition, seconds, None if anything or not me.run else me.mailbox)
            )

    def _explain_timeout(self, asked: HubCall) -> str:
        others = [each for each in self._me.roster() if each.member != self._me.name and not each.state.settled]
        waiting = [
            each.member or "" for each in others if each.state is State.WAITING and each.reason in (_FOR_MAIL, "jobs")
        ]
        if waiting:
            return (
                f"Timed out. {', '.join(waiting[:20])} is waiting too, perhaps for you. Send a message, or go on alone."
            )
        return f"Timed out. {'The others are still at work' if others else 'No other agent is at work'}."

    async def _list(self, asked: HubCall) -> str:
        roster = self._me.roster()
        shown = sorted(roster, key=lambda each: (each.state.settled, -each.created))[:_MOST_LISTED]
        lines = [f"{each.member} ({each.profile}) {_status(each)}: {one_line(each.title, 80)}" for each in shown]
        return "\n".join(
            ["<peer_roster>", MAIN, *lines, *["<truncated />"] * (len(roster) > len(shown)), "</peer_roster>"]
        )

    async def _read_history(self, asked: HubCall) -> str:
        if not asked.agent or asked.agent == MAIN:
            raise RetinueError("read_history needs `agent`, the name of a child; the conversation of Main is its own")
        count = min(max(asked.lines or HISTORY_LINES, 1), MOST_HISTORY_LINES)
        messages = self._engine.store.transcripts.latest(self._me.find(asked.agent).agent or "", count)
        lines = self._engine.viewer().text("\n".join(map(_retold, messages))).split("\n")[-count:]
        return "\n".join(lines).encode()[-HISTORY_BYTES:].decode(errors="ignore") or "It has not begun."

    async def _jobs(self, asked: HubCall) -> str:
        return self._results(self._me.jobs(asked.ids)[-_MOST_LISTED:]) or "No jobs."

    async def _cancel(self, asked: HubCall) -> str:
        if not (ids := asked.ids or [name for name in (asked.agent, asked.to) if name]):
            raise RetinueError("cancel needs `ids`")
        self._me.cancel(jobs := self._me.jobs(ids))
        await self._engine.changes.until(lambda: all(job.state.settled for job in self._fresh(jobs)), _STOP_SECONDS)
        return self._results(self._fresh(jobs))

    async def _goal(self, asked: GoalCall) -> str:
        return wording.goal(self._me.goal(asked.op, asked.objective))

    async def _todo(self, asked: TodoCall) -> str:
        me, graph = self._me, self._me.todos
        match asked.op, asked.id:
            case "add", _:
                if not asked.items:
                    raise RetinueError('add needs `items`, as in [{"title": "..."}]')
                new = graph.add([Todo(i.id or "", i.title, tuple(i.depends_on or ()), i.agent) for i in asked.items])
                return f"Added {', '.join(item.id for item in new)}."
            case "list", _:
                return list_todos(graph.items()) or "The todo graph is empty."
            case "run", _:
                return _started(me.run_todos())
            case "claim", _:
                item = graph.claim(asked.id or None, me.name, me.run.id if me.run else None)
                return f"Claimed {item.id}: {item.title}" if item else "No item is ready."
            case _, None:
                raise RetinueError(f"{asked.op} needs `id`")
            case "remove", str(todo_id):
                graph.remove(todo_id)
                return f"Removed {todo_id}."
        state = {"complete": "completed", "fail": "failed", "release": "pending"}[asked.op]
        graph.settle(asked.id or "", state, me.name, overrule=me.run is None)
        return f"{asked.id} is {state}."

    def _fresh(self, jobs: Sequence[Record]) -> list[Record]:
        return [job if job.state.settled else self._engine.store.runs.get(job.id) for job in jobs]

    def mail(self, letters: list[MailItem], *, peek: bool = False) -> str:
        """As many as fit, and always one. The rest stay in the mailbox."""
        room, shown = _ROOM, list[MailItem]()
        for letter in letters:
            if (room := room - len(letter.text.encode()) - 100) < 0 and shown:
                break
            shown.append(letter)
        if not peek:
            self._me.read(shown, [])
        return "\n\n".join([*map(told, shown), *[f"[{len(letters) - len(shown)} more unread]"] * (shown != letters)])

    def _results(self, jobs: Sequence[Record]) -> str:
        results = [self._me.result(job) for job in jobs]
        share = max(fair_share((len(wording.body(result)) for result in results), _ROOM), 200)
        self._me.read([], [job for job in jobs if job.state.settled])
        sections = []
        for job, result in zip(jobs, results, strict=True):
            head = f"## {job.member} ({wording.job_state(result)}), job {job.id}: {one_line(job.title, 70)}"
            todo = [f"todoTaskId: {todo}"] if job.agent and (todo := self._engine.job_of(job.id).todo) else []
            more = [f"[the whole answer: retinue show {job.id}]"] * (len(body := wording.body(result)) > share)
            sections.append("\n".join([head, *todo, *wording.facts(result), clip(body, share), *more]).rstrip())
        return "\n\n".join(sections)


def list_todos(items: dict[str, Todo]) -> str:
    return "\n".join(
        f"{item.id} [{'ready' if is_ready(item, items) else item.state}{f' by {item.owner}' * bool(item.owner)}]"
        + f" after {', '.join(item.depends_on)}" * bool(item.depends_on)
        + f": {one_line(item.title, 120)}"
        for item in items.values()
    )


def _started(jobs: list[Record]) -> str:
    return "\n".join(
        ["Started. Each result comes to you when it ends.", *(f"{job.member}: job {job.id}" for job in jobs)]
    )


def _status(record: Record) -> str:
    if record.state in (State.COMPLETED, State.PARTIAL):
        return "idle"
    return f"waiting for {record.reason}" if record.state is State.WAITING else record.state


def _retold(message: Message) -> str:
    if isinstance(message, Reply):
        return "\n".join(
            filter(
                None,
                [
                    message.text and f"assistant: {message.text}",
                    *(f"call: {one_line(c.summary, 200)}" for c in message.calls),
                ],
            )
        )
    return f"result: {one_line(message.text, 200)}" if isinstance(message, ToolResult) else f"user: {message.text}"
