"""Stopping, pausing and steering any run. Each is a write to the store, which the run's owner then heeds."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.errors import RetinueError
from retinue.specs.options import Permissions
from retinue.specs.runs import TaskSpec
from retinue.store.runs import Record
from retinue.texts import one_line, well_formed
from retinue.tools.toolbox import CEILINGS
from retinue.types import Receipt, State

if TYPE_CHECKING:
    from retinue.engine import Engine

MAX_MESSAGE_CHARS = 1_000_000


def request_stop(engine: "Engine", record: Record, state: State) -> None:
    with engine.store.transaction:
        engine.store.runs.request_stop([each.id for each in engine.store.runs.subtree(record)], state)
    engine.apply_requests()


def give_up(engine: "Engine", record: Record, reason: str = "cancelled on request") -> None:
    """An interrupted run has no owner, so anyone may cancel it."""
    with engine.store.transaction:
        engine.store.runs.give_up([each.id for each in engine.store.runs.subtree(record)], record.root, reason)


def set_paused(engine: "Engine", record: Record, paused: bool) -> bool:
    """Returns whether that changed anything."""
    runs = engine.store.runs
    with engine.store.transaction:
        changed = runs.set_paused([each.id for each in runs.subtree(record)], paused)
        if changed and not paused:
            runs.set_paused([record.root, record.parent or record.root], False)
    engine.apply_requests()
    return changed


def steer(engine: "Engine", record: Record, text: str, key: str | None, everyone: bool) -> Receipt:
    """Put a message in the mailbox of a task, for its next turn. `key` makes it safe to send again."""
    text, key, store = checked_text(text), well_formed(key or f"steer:{os.urandom(6).hex()}"), engine.store
    with store.transaction:
        agents = [each for each in store.runs.subtree(record) if each.agent]
        if earlier := store.mail.steers(record.root, key):
            first = store.runs.get(earlier[0].run)
            if earlier[0].text != text or not {each.run for each in earlier} <= {each.id for each in agents}:
                was, now = (one_line(engine.redactor.text(each), 60) for each in (earlier[0].text, text))
                raise RetinueError(
                    f'the key "{key}" already sent "{was}" to {first.name}, and cannot also send "{now}" to '
                    f"{record.name}; use a new key"
                )
            if first.state.settled and not any(each.delivered for each in earlier):
                return Receipt("not-applied", key, f"{first.name} settled before it could read this")
            return Receipt("duplicate", key, f"already sent to {first.name}")
        targets = _listeners(engine, agents, everyone)
        if not targets:
            settled = store.runs.get(record.id).state.settled
            return Receipt("not-applied", key, "it has settled" if settled else "its agent has finished")
        for target in targets:
            check_room(engine, target.agent or "", target.name)
            store.mail.add_steer(target, key, text)
    for target in targets:
        engine.changes.notify(target.agent)
    names = ", ".join(target.name for target in targets)
    if any(target.state is State.RUNNING for target in targets):
        return Receipt("steered", key, f"{names} will read it after the turn that is under way")
    return Receipt("activated", key, f"{names} will read it before taking another turn")


def _listeners(engine: "Engine", agents: list[Record], everyone: bool) -> list[Record]:
    """The one task that is at work, or all of its attempts."""
    listening = [each for each in agents if each.listening and not each.state.settled and not each.stop]
    if everyone:
        return listening
    above = {each.id for each in listening}
    listening = [each for each in listening if each.parent not in above]  # an agent's own jobs are its business
    targets = [each for each in listening if each.started] or listening
    tasks = list(dict.fromkeys(each.id if each.parent == each.root else each.parent or "" for each in targets))
    if len(tasks) > 1:
        names = ", ".join(engine.store.runs.get(task).name for task in tasks[:20])
        raise RetinueError(f"several tasks are at work: {names}; name one of them")
    return [each for each in listening if {each.id, each.parent} & {*tasks}]


def answer(engine: "Engine", record: Record, text: str, question_id: str | None) -> str:
    """Release the task that has asked a question. Gives its name. An interrupted one reads it when it is resumed."""
    text, store = checked_text(text), engine.store
    with store.transaction:
        agents = (each for each in store.runs.subtree(record) if each.agent and each.state is not State.CANCELLED)
        questions = ((each, store.mail.open_question(each.id)) for each in agents)
        asking = [each for each, question in questions if question and question_id in (None, question.id)]
        if not asking:
            named = f" with the id {question_id}" if question_id else ""
            raise RetinueError(f"{record.id} has no open question{named}; to tell it something, steer it")
        if len(asking) > 1:
            names = ", ".join(each.name if each.parent == each.root else each.id for each in asking[:20])
            raise RetinueError(f"several tasks have asked a question: {names}; name one of them")
        store.mail.answer(asking[0].id, text)
    engine.changes.notify(asking[0].agent)
    return asking[0].name


def check_room(engine: "Engine", mailbox: str, name: str) -> None:
    if engine.store.mail.undelivered_count(mailbox) >= (size := engine.config.team.mailbox):
        raise RetinueError(f"the mailbox of {name} is full, with {size:,} unread messages; wait until it has read them")


def checked_text(text: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise RetinueError("the message is empty; say what the agent should know")
    if len(text) > MAX_MESSAGE_CHARS:
        raise RetinueError(f"the message is longer than {MAX_MESSAGE_CHARS:,} characters; put the material in a file")
    return well_formed(text)


def check_permissions(engine: "Engine", record: Record, permissions: Permissions) -> None:
    """To resume, direct or land a run is to use its rights, so the caller must have them too."""
    if (program := engine.program_of(record.root)).dynamic and program.terms.permissions != permissions:
        raise RetinueError(f"{record.id} was started with other rights than yours, so you can only read or stop it")
    for each in engine.store.runs.subtree(record):
        if each.agent:
            check_task_permissions(record, engine.job_of(each.id), permissions)


def check_task_permissions(record: Record, job: TaskSpec, permissions: Permissions) -> None:
    permissions.folder_of(Path(job.root))
    if not all(
        map(
            permissions.allows,
            [*job.agent_config.tools, *(CEILINGS[job.permissions.ceiling] if job.permissions else ())],
        )
    ) or (job.writes and permissions.ceiling == "read"):
        raise RetinueError(
            f"{record.id} has tools above the {permissions.ceiling} ceiling, so you can only read or stop it"
        )
