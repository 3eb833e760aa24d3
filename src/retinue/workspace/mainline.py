"""The user's own branch: rebasing commits onto it, and moving it forward."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from retinue.errors import WorkspaceError
from retinue.workspace.git import Git
from retinue.workspace.repository import Repository


def has_commit(root: Path, env: Mapping[str, str]) -> bool:
    return not Git.at(root, env).attempt("rev-parse", "-q", "--verify", "HEAD^{commit}").returncode


class Mainline:
    def __init__(self, source: Repository) -> None:
        self._source = source
        # Unlike every other call of the engine's, these use the user's own index.
        self._git = source.git.using(GIT_INDEX_FILE=source.git_dir / "index")

    def branch(self) -> str:
        return self._git.line("symbolic-ref", "-q", "--short", "HEAD", ok=(0, 1)) or "a detached HEAD"

    def check_clean(self, apart_from: Sequence[Path]) -> None:
        source = self._source
        if source.head() is None:
            raise WorkspaceError(f"{source.root} has no commit yet; make one first")
        if operation := source.operation_under_way():
            raise WorkspaceError(f"a {operation} is under way in {source.root}; finish or abort it")
        entries = self._git.fields("status", "--porcelain", "-z", "-uall", "--no-renames")
        paths = [
            entry[3:] for entry in entries if not any((source.root / entry[3:]).is_relative_to(p) for p in apart_from)
        ]
        if paths:
            raise WorkspaceError(
                f"{source.root} has uncommitted changes ({', '.join(paths[:5])}); commit or stash them"
            )

    def contains(self, commit: str) -> bool:
        return not self._git.attempt("merge-base", "--is-ancestor", commit, "HEAD").returncode

    def rebase(self, base: str, tip: str, onto: str) -> str:
        """The commits from `base` to `tip`, made again on `onto`. One that would change nothing is dropped."""
        source, git = self._source, self._git
        if base == onto and not git.attempt("merge-base", "--is-ancestor", base, tip).returncode:
            return tip
        for commit in git.line("rev-list", "--reverse", "--first-parent", f"{base}..{tip}").split():
            tree, conflicts = source.merge(f"{commit}^", onto, commit)
            if conflicts:
                raise WorkspaceError(f"the rebase of {commit[:12]} met conflicts in {', '.join(conflicts[:20])}")
            if tree != source.resolve(f"{onto}^{{tree}}"):
                header, _, message = git.raw("cat-file", "commit", commit).partition(b"\n\n")
                kept = b"".join(re.findall(rb"(?m)^(?:author|committer|encoding) .*\n", header + b"\n"))
                body = f"tree {tree}\nparent {onto}\n".encode() + kept + b"\n" + message
                onto = git.line("hash-object", "-t", "commit", "-w", "--stdin", stdin=body)
        return onto

    def fast_forward(self, branch: str, base: str, tip: str) -> str | None:
        """Move `branch` from `base` to exactly `tip`. Gives what Git complained of, if it got there all the same."""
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
