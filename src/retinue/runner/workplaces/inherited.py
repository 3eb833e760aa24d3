"""A task that works in its parent's copy. The parent outlasts it, and delivers the work of both."""

from pathlib import Path

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.runner.workplaces.base import Workplace
from retinue.tools.scope import Access, ToolScope


class InheritedWorkplace(Workplace):
    async def enter(self) -> ToolScope:
        if not (self.run.parent and self.run.parent.scope):
            raise WorkspaceError("it worked in its parent's copy, and that has ended")
        scope, folder = self.run.parent.scope, str(self.run.folder)
        access: dict[str, Access] = dict.fromkeys(self.job.readable, "read")
        access |= scope.access | {scope.folder: "read", folder: "write"}
        policy = scope.policy and replace(scope.policy, writable=(*scope.policy.writable, folder))
        cwd = Path(scope.root, Path(self.job.cwd).relative_to(self.job.root))
        return replace(scope, cwd=str(cwd), folder=folder, access=access, policy=policy)

    async def exit(self) -> None:
        """Its parent's place sees what a shell has changed."""
        assert self.run.parent
        self.run.parent.add_files(self.run.report.files)
