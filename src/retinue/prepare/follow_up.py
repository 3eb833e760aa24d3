"""A task that goes on with an earlier conversation, or starts from a copy of one."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.errors import RetinueError
from retinue.host_services import PARENT
from retinue.messages import Message
from retinue.records.transcript_io import read_transcript
from retinue.specs.options import Permissions
from retinue.specs.runs import TaskSpec
from retinue.store.runs import Record
from retinue.types import Task

if TYPE_CHECKING:
    from retinue.engine import Engine


class FollowUps:
    def __init__(self, engine: "Engine", permissions: Permissions) -> None:
        self._engine = engine
        self._permissions = permissions
        self._read_transcript = cache(read_transcript)

    def resolve(self, task: Task) -> tuple[Task, Record | None, list[Message]]:
        """The task, the run that it follows, and the messages that a new agent starts with."""
        engine = self._engine
        if (source := self._source_of(task)) is None:
            return task, None, []
        if task.fork_from == PARENT:
            if engine.loan.conversation is None:
                raise RetinueError("this host cannot share its conversation; put what the agent needs in its prompt")
            return task, None, list(engine.loan.conversation)
        if source.lower().endswith(".jsonl"):
            path = Path(os.path.realpath(engine.paths.project.cwd / os.path.expanduser(source)))
            self._permissions.folder_of(path)
            return task, None, self._read_transcript(path)
        record = engine.find_agent_run(source)
        history = [] if task.fork_from is None else engine.store.transcripts.through(record.agent or "", record.id)
        return self._like(engine.job_of(record.id), task), record, history

    def _source_of(self, task: Task) -> str | None:
        if task.resume_from is not None and task.fork_from is not None:
            raise RetinueError("a task can continue a conversation or fork one, but not both")
        source = task.fork_from if task.resume_from is None else task.resume_from
        if task.session_id and (latest := self._engine.store.runs.latest_in(self._engine.host.id, task.session_id)):
            if source is not None:
                raise RetinueError(f'the session "{task.session_id}" already has a conversation; name another')
            return latest
        return source

    def _like(self, earlier: TaskSpec, task: Task) -> Task:
        """A follow-up is done by the same kind of agent in the same place, unless it says otherwise."""
        task = replace(task, cwd=task.cwd or earlier.cwd)
        if task.agent not in (None, earlier.profile):
            return task
        tools = [
            *filter(self._permissions.allows, earlier.agent_config.tools),
            *(earlier.mcp.wanted if earlier.mcp else ()),
        ]
        return replace(
            task,
            agent=earlier.profile,
            workspace=task.workspace or (None if task.cwd != earlier.cwd else earlier.workspace),
            model=task.model or earlier.agent_config.models[0],
            thinking=task.thinking or (None if task.model else earlier.agent_config.thinking),
            system_prompt=task.system_prompt or earlier.system_prompt,
            tools=tools if task.tools is None else task.tools,
        )
