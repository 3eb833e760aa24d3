"""The user's own branch: rebasing commits onto it, and moving it forward."""

from collections.abc import Sequence
from pathlib import Path

from retinue.errors import WorkspaceError
from retinue.workspace.repository import Repository


class Mainline:
    def __init__(self, source: Repository) -> None:
        self._source = source
        # Unlike the engine's other calls, these use the user's own index.
        self._git = source.users_git

    def branch(self) -> str:
        return self._source.branch() or "a detached HEAD"

    def check_clean(self, apart_from: Sequence[Path]) -> None:
        source = self._source
        if source.head() is None:
            raise WorkspaceError(f"{source.root} has no commit yet; make one first")
        source.check_no_operation()
        entries = self._git.fields("status", "--porcelain", "-z", "-uall", "--no-renames")
        changed = (entry[3:] for entry in entries)
        paths = [path for path in changed if not any(map((source.root / path).is_relative_to, apart_from))]
        if paths:
            raise WorkspaceError(
                f"{source.root} has uncommitted changes ({', '.join(paths[:5])}); commit or stash them"
            )

    def contains(self, commit: str) -> bool:
        return not self._source.git.attempt("merge-base", "--is-ancestor", commit, "HEAD").returncode

    def rebase(self, base: str, tip: str, onto: str) -> str:
        """The commits from `base` to `tip`, made again on `onto`. One that would change nothing is dropped."""
        source = self._source
        git = source.git
        if base == onto and not git.attempt("merge-base", "--is-ancestor", base, tip).returncode:
            return tip
        for commit in git.line("rev-list", "--reverse", "--first-parent", f"{base}..{tip}").split():
            tree, conflicts = source.merge(f"{commit}^", onto, commit)
            if conflicts:
                raise WorkspaceError(f"the rebase of {commit[:12]} met conflicts in {', '.join(conflicts[:20])}")
            if tree != source.resolve(f"{onto}^{{tree}}"):
                onto = source.recommit(commit, tree, [onto])
        return onto

    def fast_forward(self, branch: str, base: str, tip: str) -> str | None:
        """Move `branch` from `base` to exactly `tip`, which must have been published.

        Gives what Git complained of, if it got there all the same.
        """
        self._source.check_no_operation()
        if (now := self.branch()) != branch:
            raise WorkspaceError(f"the repository has moved from {branch} to {now}; switch back")
        if self._source.head() != base:
            raise MainlineMoved
        options = "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-squash", "-q"
        done = self._git.attempt("merge", *options, tip)
        complaint = " ".join(done.stderr.decode(errors="replace").split())[-600:] if done.returncode else None
        if self.contains(tip):
            return complaint
        if self._source.head() != base:
            raise MainlineMoved
        raise WorkspaceError(f"git merge --ff-only failed: {complaint}")


class MainlineMoved(Exception):
    """The user has committed since the rebase."""
