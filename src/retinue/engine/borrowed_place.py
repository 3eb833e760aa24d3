"""A task that works in its parent's copy. The parent outlasts it, and delivers the work of both."""

from pathlib import Path

from msgspec.structs import replace

from retinue.engine.workplace import Workplace
from retinue.errors import WorkspaceError
from retinue.tools.site import Access, Site


class BorrowedPlace(Workplace):
    async def enter(self) -> Site:
        if not (self.run.parent and self.run.parent.site):
            raise WorkspaceError("it worked in its parent's copy, and that has ended")
        site, folder = self.run.parent.site, str(self.run.folder)
        access: dict[str, Access] = dict.fromkeys(self.job.readable, "read")
        access |= site.access | {site.folder: "read", folder: "write"}
        policy = site.policy and replace(site.policy, writable=(*site.policy.writable, folder))
        cwd = Path(site.root, Path(self.job.cwd).relative_to(self.job.root))
        return replace(site, cwd=str(cwd), folder=folder, access=access, policy=policy)

    async def exit(self) -> None:
        """Its parent's place sees what a shell has changed."""
        assert self.run.parent
        self.run.parent.add_files(self.run.report.files)
