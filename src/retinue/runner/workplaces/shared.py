"""A task that works in the user's own tree. All that it changes there is recorded, so that it can be undone."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.messages import ToolCall, ToolResult
from retinue.runner.audit import remember_landing
from retinue.runner.workplaces import access as sites
from retinue.runner.workplaces.base import Rejection, Workplace
from retinue.runs.run import Run
from retinue.steps import uninterrupted
from retinue.texts import well_formed
from retinue.tools.scope import ToolScope
from retinue.tools.servers import PREFIX
from retinue.tools.toolbox import runs_commands
from retinue.types import Outcome
from retinue.work_types import CommandLine
from retinue.workspace import commands

if TYPE_CHECKING:
    from retinue.workspace.authorship import Period
    from retinue.workspace.recording import Recording

T = TypeVar("T")
# What the user changes while the model thinks must be scanned before a command can wipe it. Commands that follow one
# another faster than this share a scan, unless they look destructive.
_NO_PAUSE_SECONDS = 0.015


class SharedWorkplace(Workplace):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._recording: Recording | None = None
        self._heartbeat: asyncio.Task[None] | None = None
        self._idle_since = 0.0
        # Another task has changed the tree since the last scan.
        self._is_stale = False
        # Something of the task's runs between its calls: an external agent, or what a command left behind.
        self._runs_unseen = False
        self._is_verified = False
        self._open_calls: dict[str, str | None] = {}

    async def enter(self) -> ToolScope:
        if self.job.agent_config.external and not self.job.writes:
            return sites.read_only_site(self.run)
        scope = sites.shared_site(self.run, await self._git_folders())
        scope = replace(scope, just_listed=self._just_listed)
        if self.job.writes and (first := self.engine.store.runs.look_up(self.run.agent or "")):
            scope = replace(scope, began=first.started)
        if self.job.agent_config.external:
            self._runs_unseen = True
            await self._begin_command("")
        return scope

    def _just_listed(self) -> list[str] | None:
        """The scan before a command spares the search for credentials a walk of the tree."""
        scan = self._recording.log.scan if self._recording and self.running and not self._runs_unseen else None
        return scan.others if scan and scan.heads else None

    async def _git_folders(self) -> list[Path]:
        """Those outside the tree: a linked worktree and a submodule commit to a folder elsewhere."""
        if not (self.job.has_shell and Path(self.job.root, ".git").is_file()):
            return []
        from retinue.workspace.scratch import git_folders

        return await self.engine.blocking(git_folders, Path(self.job.root), self.engine.secrets.clean_env)

    async def before_call(self, call: ToolCall) -> None:
        if self.job.agent_config.external or not self.job.writes:
            return
        if call.name in ("edit", "write") and call.name in self.job.agent_config.tools:
            if (path := self._in_tree(call.arguments.get("path"))) is not None:
                recording = await self._open()
                async with self._turn:
                    await warn_writers(self.run, [path])
                    await self._do(recording.begin_write, path, is_whole=call.name == "write")
                self._open_calls[call.id] = path
        elif self._may_change_anything(call):
            self._runs_unseen |= call.name == "process"
            await self._begin_command(str(call.arguments.get("command", "")))
            self._open_calls[call.id] = None

    def _may_change_anything(self, call: ToolCall) -> bool:
        if call.name.startswith(PREFIX):
            return self.job.mcp is not None and self.job.mcp.writes
        if call.name == "bash" and commands.only_reads(str(call.arguments.get("command", ""))):
            return False
        return call.name in self.job.agent_config.tools and runs_commands([call.name])

    async def after_call(self, result: ToolResult) -> None:
        if result.call_id not in self._open_calls or self._recording is None:
            return
        if (path := self._open_calls.pop(result.call_id)) is not None:
            async with self._turn:
                await self._do(self._recording.end_write)
                await tell_writers(self.run, [path])
        elif not self._open_calls:
            self._runs_unseen |= result.left_running
            await self._end_command()

    async def command(self, what: str, command: CommandLine, scope: ToolScope) -> str | None:
        await self._begin_command("", is_check=True)
        try:
            return await super().command(what, command, scope)
        finally:
            await uninterrupted(self._end_command(rescan=True))

    async def deliver(self) -> Rejection | None:
        rejection = await super().deliver()
        self._is_verified = rejection is None
        return rejection

    async def exit(self) -> None:
        self._runs_unseen = False
        self._open_calls.clear()
        if self.running:
            with suppress(WorkspaceError):  # the last look meets the same fault, and reports it
                await self._end_command()

    async def leave(self, outcome: Outcome | None, rejection: Rejection | None) -> None:
        if self._recording:
            await uninterrupted(self._conclude(self._recording))
        if self.job.claims:
            for other in self.engine.store.claims.alongside(self.run.id):
                self.run.note(f"{other} was writing to this tree at the same time, so some of these files may be its")

    @property
    def running(self) -> "Period | None":
        return self._recording.running if self._recording else None

    @property
    def _turn(self) -> asyncio.Lock:
        """A tree's writers record one at a time, so that each change goes to just one of them."""
        return self.engine.recording_turns[self.job.root]

    def _in_tree(self, given: object) -> str | None:
        """The file that a tool's `path` leads to, from the project's root, if it is in the project."""
        if not isinstance(given, str) or "\0" in given:
            return None
        real = Path(os.path.realpath(os.path.join(self.job.cwd, os.path.expanduser(given))))
        if not real.is_relative_to(self.job.root) or real.is_relative_to(self.engine.paths.state):
            return None
        path = real.relative_to(self.job.root)
        return None if ".git" in path.parts or real.is_dir() else str(path)

    async def _open(self) -> "Recording":
        if self._recording is None:
            await self.engine.salvaged()  # or a dead task's record would take in this one's changes
            await self.engine.preload("retinue.upkeep.recordings")
            from retinue.upkeep.recordings import recording_of

            recording, work = recording_of(self.engine, self.run.id, self.job.root), self.run.report.work
            await self._do(recording.start_over if work and work.undone else recording.load)
            recording.rivals = lambda: [period for place in _other_writers(self.run) if (period := place.running)]
            self._recording = recording
            self.engine.shared_writers.append(self)
        return self._recording

    async def _begin_command(self, command: str, *, is_check: bool = False) -> None:
        has_paused = time.monotonic() - self._idle_since > _NO_PAUSE_SECONDS
        recording = await self._open()
        async with self._turn:
            rescan = has_paused or is_check or self._is_stale or commands.may_destroy(command)
            rescan |= bool(_other_writers(self.run))
            self._is_stale = False
            await self._found(await self._do(recording.begin_command, command, rescan=rescan, is_check=is_check))
            await warn_writers(self.run, recording.listed)
        self._heartbeat = self._heartbeat or asyncio.create_task(self._beat(recording))
        if not (is_check or (recording.log.scan and recording.log.scan.heads) or recording.log.first_head):
            self.run.note("files: unknown (a shell was used outside Git, so `undo` covers only its file tools)")

    async def _beat(self, recording: "Recording") -> None:
        from retinue.workspace.recording import HEARTBEAT_SECONDS

        while recording.running:
            recording.beat()
            await asyncio.sleep(HEARTBEAT_SECONDS)
        self._heartbeat = None

    async def _end_command(self, *, rescan: bool = False) -> None:
        assert self._recording
        async with self._turn:
            rescan |= bool(_other_writers(self.run))
            changed = await self._do(self._recording.end_command, rescan=rescan, left_running=self._runs_unseen)
            await self._found(changed)
        self._idle_since = time.monotonic()

    async def _found(self, changed: list[str]) -> None:
        if changed:
            self.run.add_files(changed)
            await tell_writers(self.run, changed)

    async def notice(self, paths: Iterable[str]) -> None:
        """Another task has changed these files."""
        assert self._recording
        self._is_stale = True
        if self.running:
            await self._do(self._recording.notice, paths)

    async def make_way(self, paths: Iterable[str]) -> None:
        """Another task is about to change the tree, and perhaps these files."""
        assert self._recording
        if self._recording.log.commands:
            await self._found(await self._do(self._recording.make_way, paths))

    async def _conclude(self, recording: "Recording") -> None:
        from retinue.upkeep.recordings import with_recorded

        run, engine = self.run, self.engine
        if self._heartbeat:
            self._heartbeat.cancel()
        try:
            async with self._turn:
                engine.shared_writers.remove(self)
                await tell_writers(run, await self._do(recording.finish))
            with _as_fault_of_recording():
                report, notes = await with_recorded(engine, engine.store.runs.get(run.id), run.report, recording)
            work = report.work and replace(report.work, verified=self._is_verified)
            run.update(work=work, files=report.files, landing=None, patch=None, destructive=report.destructive)
            for note in notes:
                run.note(note)
                if run.parent is not run.root:  # a result shows no task's own jobs
                    run.root.note(f"{run.name} {note}")
            if work:
                remember_landing(run, await self._do(recording.as_left, recording.changed_files()))
            await self._do(recording.mark_reported)
        except WorkspaceError as error:
            run.note(f"{error}; the files that it replaced are in {recording.change.before}")
        finally:
            await engine.blocking(recording.close)

    async def _do(self, step: Callable[..., T], *args: Any, **options: Any) -> T:
        with _as_fault_of_recording():
            return await self.engine.blocking(lambda: step(*args, **options))


@contextmanager
def _as_fault_of_recording() -> Iterator[None]:
    try:
        yield
    except (WorkspaceError, OSError) as error:
        raise WorkspaceError(well_formed(f"its changes could not be recorded ({error})")) from None


def _other_writers(run: Run) -> list[SharedWorkplace]:
    return [place for place in run.engine.shared_writers if place.run is not run and place.job.root == run.job.root]


async def warn_writers(run: Run, paths: Sequence[str]) -> None:
    """Tell the tasks that are at work in the same tree that `run` is about to change it, or these files."""
    for place in _other_writers(run):
        with suppress(WorkspaceError):  # its own next step meets the same fault, and reports it
            await place.make_way(paths)


async def tell_writers(run: Run, paths: Sequence[str]) -> None:
    """Tell them that `run` has changed these files."""
    for place in _other_writers(run) if paths else ():
        with suppress(WorkspaceError):
            await place.notice(paths)
