"""The owner's side of a remote task's files. They are only commits in the snapshot store, and never a checkout."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.remote.protocol import Catchup, Delta, Fetch, Files, GitObjects
from retinue.runs.run import Run
from retinue.workspace import packs
from retinue.workspace.work import Isolation

# Through Temporal: the most, and the most if there is a Git remote to use instead.
MOST_BYTES = 32 * 2**20
SMALL_BYTES = 2**20
BASES = "refs/retinue/bases"
_SMUDGED = "a worker cannot change files that need a Git filter, such as LFS"


class RemoteFiles:
    """An agent's jobs share it, as they would share its checkout."""

    def __init__(self, run: Run, isolation: Isolation, do: Callable[..., Awaitable[Any]]) -> None:
        self._engine = run.engine
        self._isolation = isolation
        self._source = isolation.project.source
        self._do = do
        self._lock = asyncio.Lock()
        self._identity = run.root.sharing(f"identity of {run.job.root}", lambda: cache(self._identify))
        # What no tree can carry is only in one shift's checkout, so no other shift can put it right.
        self._obstacles = {"": list(isolation.work.obstacles)}
        self._files: tuple[object, Files] | None = None

    @staticmethod
    def of(run: Run) -> "RemoteFiles":
        holder = next(each for each in run.lineage if not each.job.borrows)
        assert holder.home
        return holder.home

    async def files(self) -> Files:
        """Git is asked only if the work has changed."""
        if self._files and self._files[0] is self._isolation.work:
            return self._files[1]
        async with self._lock:
            return await self._engine.blocking(self._now)

    def _now(self) -> Files:
        work = self._isolation.work
        assert work.start
        commit = self._isolation.unresolved_commit() if work.unresolved else work.start.tree
        self._files = work, self.files_of(work.start.head, commit)
        return self._files[1]

    def files_of(self, head: str, commit: str) -> Files:
        return Files(head, self._source.git.line("rev-parse", f"{commit}^{{tree}}"))

    async def identity(self) -> tuple[str, str, dict[str, str], str]:
        """The repository's name in caches, where its history is cut off, who commits, and the user's last commit."""
        return await self._engine.blocking(self._identity)

    def _identify(self) -> tuple[str, str, dict[str, str], str]:
        source, shallow = self._source, ""
        first = source.git.line("rev-list", "--max-parents=0", self._isolation.project.prepared()[0]).split()[-1]
        with suppress(FileNotFoundError):
            shallow = (source.common_dir / "shallow").read_text()
        user = {name[5:].upper(): value for name, value in source.settings if name in ("user.name", "user.email")}
        author = {f"GIT_{role}_{field}": value for role in ("AUTHOR", "COMMITTER") for field, value in user.items()}
        return f"{first}/{Path(source.root).name or 'root'}", shallow, author, source.head() or source.empty_tree()

    def objects(self, asked: Fetch) -> GitObjects:
        git, remote = self._source.git, self._engine.config.temporal.remote
        wanted, haves = [asked.files.head, asked.files.tree], packs.known(git, asked.haves)
        size = packs.size(git, wanted, haves)
        if remote and size > SMALL_BYTES and (head := self._source.head()) and head not in haves:
            git.raw("push", "-q", "--no-verify", "--no-follow-tags", "--", remote, f"{head}:{BASES}/{head}")
            return GitObjects(pushed=head)
        if size > MOST_BYTES:
            cure = "commit or ignore the large files" if remote else "name a Git remote as `remote` under [temporal]"
            raise WorkspaceError(
                f"a worker needs {size >> 20} MB, and {MOST_BYTES >> 20} can go through Temporal; {cure}"
            )
        return GitObjects(packs.pack(git, wanted, haves))

    async def exchange(self, lease: str, since: Files, delta: Delta | None) -> Catchup:
        """Take a worker's changes, and give it everyone else's."""
        if delta is None and await self.files() == since:
            return Catchup()
        async with self._lock:
            catchup: Catchup = await self._do(self._exchange, lease, since, delta)
            return catchup

    def _exchange(self, lease: str, since: Files, delta: Delta | None) -> Catchup:
        git, now, theirs, conflicts = self._source.git, self._now(), since, list[str]()
        if delta:
            packs.unpack(git, delta.pack, strict=True)
            theirs = Files(delta.capture.head or since.head, delta.capture.tree)
            tree = theirs.tree
            if now.tree not in (since.tree, tree):
                tree, conflicts = self._source.merge(since.tree, now.tree, tree)
            if not conflicts:
                head = now.head if theirs.head == since.head else theirs.head
                self._obstacles[lease] = [f"{each} on a worker" for each in delta.capture.obstacles]
                obstacles = list(dict.fromkeys(each for left in self._obstacles.values() for each in left))
                obstacles = [each for each in obstacles if not each.startswith(_SMUDGED)] + self._smudged(tree)
                self._isolation.take(replace(delta.capture, tree=tree, head=head, obstacles=obstacles, strays=[]))
                now = self._now()
        if now == theirs:
            return Catchup()
        return Catchup(now, packs.pack(git, [now.head, now.tree], [theirs.head, theirs.tree]), conflicts)

    def _smudged(self, tree: str) -> list[str]:
        """A worker sees such a file only as Git stores it, so its edit would replace the real content."""
        assert self._isolation.work.start
        paths = self._source.smudged(self._isolation.work.start.base, tree)
        return [f"{_SMUDGED}: {', '.join(paths[:20])}"] if paths else []
