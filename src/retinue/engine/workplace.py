"""Where a task works. This is the user's own tree; the other kinds build on it."""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from retinue.engine import sites
from retinue.engine.run import Run
from retinue.errors import WorkspaceError
from retinue.texts import clip, well_formed
from retinue.tools.bash import run_command
from retinue.tools.site import Bench, Site
from retinue.types import Checked, CommandLine, Landing, Outcome, Start, State

if TYPE_CHECKING:
    from retinue.engine.engine import Engine
    from retinue.workspace.evidence import Watch

_FEEDBACK_CHARS = 20_000


class Setback(Struct, frozen=True):
    """Why finished work was not accepted."""

    reason: str
    landing: Landing
    # What to tell the agent, if it can repair this, and what its checkout should then hold.
    feedback: str | None = None
    start: Start | None = None


class Workplace:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.job = run.job
        self.engine = run.engine
        self._watching = False

    async def before_slot(self) -> None:
        """Whatever must be done before the task may queue."""

    async def enter(self) -> Site:
        """Make the place ready for the agent."""
        if self.job.launch.external and not self.job.writes:
            return sites.read_only_site(self.run)
        if not self.job.sandbox:
            return replace(sites.open_site(self.run), is_open=True)
        from retinue.workspace.scratch import git_folders

        folders = await self.engine.blocking(git_folders, Path(self.job.root), self.engine.secrets.clean_env)
        return sites.sandboxed_site(self.run, folders)

    async def before_shell(self) -> None:
        """Only a shell can change files unseen, so the tree is not scanned until one is used."""
        if self._watching:
            return
        self._watching = True
        if not Path(self.job.root, ".git").exists():
            return self.run.note("files: unknown (a shell was used outside Git)")
        try:
            await self.engine.blocking(watch_of(self.engine, self.run.id, self.job.root).open)
        except (WorkspaceError, OSError) as error:
            self.run.note(f"files: unknown ({error})")

    async def exit(self) -> None:
        """The agent has stopped, for whatever reason, and its processes have ended."""
        watching, self._watching = self._watching, False
        if watching and (watch := watch_of(self.engine, self.run.id, self.job.root)).is_open:
            try:
                self.add_files(await self.engine.blocking(watch.close))
            except (WorkspaceError, OSError) as error:
                self.run.note(f"files: unknown ({error})")

    async def deliver(self) -> Setback | None:
        """Check the finished work, and put it where it belongs."""
        return await self.verify(await self.enter()) if self.job.verify else None

    async def prepare_repair(self, setback: Setback) -> None:
        """Set things up for the agent, or for a person, to put the setback right."""

    async def leave(self, outcome: Outcome | None, setback: Setback | None) -> None:
        """The task is over. `outcome` is None if it was stopped, or if something was raised."""
        if self.job.claims:
            for other in self.engine.store.claims.alongside(self.run.id):
                self.run.note(f"{other} was writing to this tree at the same time, so some of these files may be its")

    def add_files(self, paths: Iterable[str]) -> None:
        if (files := {*self.run.report.files, *map(well_formed, paths)}) != {*self.run.report.files}:
            self.run.update(files=tuple(sorted(files)))

    async def verify(self, site: Site) -> Setback | None:
        assert self.job.verify
        failure = await self.command("verify", self.job.verify, site)
        return None if failure is None else self.rejection("verify", self.job.verify, failure)

    def rejection(self, what: str, command: str, output: str) -> Setback:
        from retinue.agent.protocol import prompts

        feedback = prompts("verify_failed", command=command, output=clip(output, _FEEDBACK_CHARS))
        return Setback(f"{what} failed: `{command}`\n{output[-1500:]}", "rejected", feedback)

    async def command(self, what: str, command: CommandLine, site: Site) -> str | None:
        """Run `verify` or `setup` just as the agent's own commands run. Returns the output if it fails."""
        self.run.enter(State.WAITING, f"{what}: {as_typed(command)}")
        async with self.engine.commands, aclosing(Bench(site, self.engine.secrets, self.engine.loan.tools)) as bench:
            result = await run_command(bench, command, self.job.verify_seconds)
        return result.text if result.error else None


def as_typed(command: CommandLine) -> str:
    return command if isinstance(command, str) else shlex.join(command)


async def run_checks(commands: Sequence[CommandLine], run: Callable[[CommandLine], Awaitable[str | None]]) -> Checked:
    """`run` gives the output of a command that fails."""
    for number, command in enumerate(commands):
        if (output := await run(command)) is not None:
            return Checked(None, number, output)
    return Checked()


def watch_of(engine: "Engine", run_id: str, root: str) -> "Watch":
    from retinue.workspace.evidence import Watch

    return Watch(Path(root), engine.secrets.clean_env, engine.places.state, engine.places.kept_folder(run_id) / "watch")
