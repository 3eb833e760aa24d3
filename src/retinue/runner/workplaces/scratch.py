"""A task that works in a disposable copy."""

from contextlib import suppress
from pathlib import Path

from retinue.errors import WorkspaceError
from retinue.messages import ToolCall
from retinue.runner.workplaces import access as sites
from retinue.runner.workplaces.base import Rejection, Workplace
from retinue.runs.run import Run
from retinue.tools.scope import ToolScope
from retinue.tools.toolbox import READERS
from retinue.types import Outcome, State
from retinue.workspace.scratch import Scratch, surroundings


class ScratchWorkplace(Workplace):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._scratch = Scratch(Path(self.job.root), self.engine.secrets.clean_env, self.engine.paths.state, run.id)
        # A file tool names what it writes. Anything else may change files unseen.
        self._may_have_changed = False

    async def enter(self) -> ToolScope:
        if not self._scratch.exists:
            self.run.emit("request", "copying the project")
            try:
                await self.engine.blocking(self._scratch.make)
            except OSError as error:
                raise WorkspaceError(f"cannot copy the project: {error}") from None
        found = await self.engine.blocking(surroundings, Path(self.job.root), self.engine.secrets.clean_env)
        return sites.copy_site(self.run, self._scratch.path, *found)

    async def before_call(self, call: ToolCall) -> None:
        self._may_have_changed |= call.name not in (*READERS, "edit", "write")

    async def exit(self) -> None:
        may_have_changed, self._may_have_changed = self._may_have_changed, False
        if may_have_changed or self.run.children or self.job.agent_config.external:
            with suppress(OSError):  # the child may have made its own files unreadable
                self.run.add_files(await self.engine.blocking(self._scratch.changed_files))

    async def leave(self, outcome: Outcome | None, rejection: Rejection | None) -> None:
        state = outcome.state if outcome else self.run.stopped_as
        # A task that is resumed must find its files again.
        if self._scratch.exists and state not in (State.COMPLETED, State.CANCELLED) and not rejection:
            return
        if self._scratch.exists:
            self.run.update(landing="discarded")
        await self.engine.blocking(self._scratch.remove)
