"""A task that works in its parent's copy. The parent outlasts it, and delivers the work of both."""

from pathlib import Path

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.runner.workplaces.base import Workplace
from retinue.tools.scope import Access, ToolScope


class InheritedWorkplace(Workplace):
    async def enter(self) -> ToolScope:
        scope = self.run.parent.scope if self.run.parent else None
        if scope is None:
            raise WorkspaceError("it worked in its parent's copy, and that has ended")
        folder = str(self.run.folder)
        access: dict[str, Access] = dict.fromkeys(self.spec.readable, "read")
        access |= scope.access | {scope.folder: "read", folder: "write"}
        policy = replace(scope.policy, writable=(*scope.policy.writable, folder)) if scope.policy else None
        cwd = Path(scope.root, Path(self.spec.cwd).relative_to(self.spec.root))
        return replace(scope, cwd=str(cwd), folder=folder, access=access, policy=policy)

    async def exit(self) -> None:
        """Pass the files that its tools wrote to its parent, whose workplace sees for itself what a shell changed."""
        assert self.run.parent
        self.run.parent.add_files(self.run.report.files)
