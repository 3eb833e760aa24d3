"""Where a task works, what checks its work, and whether that lands."""

from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

from retinue.config.paths import Project
from retinue.errors import RetinueError
from retinue.prepare.tools import Grant
from retinue.profiles.profile import Profile
from retinue.specs.options import BatchOptions
from retinue.specs.runs import TaskSpec
from retinue.texts import well_formed
from retinue.types import Task, WorkspaceKind

if TYPE_CHECKING:
    from retinue.engine import Engine


class Placed(Struct, frozen=True):
    where: WorkspaceKind
    verify: str | None = None
    keep: bool = False


class Placement:
    def __init__(self, engine: "Engine", terms: BatchOptions, notes: list[str], *, is_remote: bool) -> None:
        self._engine = engine
        self._terms = terms
        self._notes = notes
        self._is_remote = is_remote
        self._lack_of_git = cache(self._find_lack_of_git)

    def choose(self, task: Task, profile: Profile, project: Project, tools: Grant, earlier: TaskSpec | None) -> Placed:
        """`earlier` is the job that it follows up. It may take over that job's work, so it keeps its safeguards."""
        terms, earlier = self._terms, earlier if earlier and earlier.root == str(project.root) else None
        where = self._where(task, profile, project, earlier)
        if terms.keep and where == "shared" and tools.writes:
            raise RetinueError(
                "keep leaves isolated work on a branch, but this task is shared; use the isolated workspace"
            )
        verify = self._verify(task, profile, project, tools, where, earlier)
        # A reader needs no copy, unless what it should read is on a branch.
        if not (tools.writes or verify or self._is_remote or (terms.keep and task.depends_on)):
            return Placed("shared", None, terms.keep)
        return Placed(where, verify, terms.keep or bool(earlier and earlier.keep and where == "isolated"))

    def _where(self, task: Task, profile: Profile, project: Project, earlier: TaskSpec | None) -> WorkspaceKind:
        asked = task.workspace or (earlier.workspace if earlier and earlier.workspace != "shared" else None)
        where = asked or profile.workspace or ("isolated" if self._terms.keep else "shared")
        if where != "isolated" or not (lack := self._lack_of_git(project)):
            return where
        if asked or self._terms.keep:
            raise RetinueError(
                f"isolated needs a Git repository, and {project.cwd} {lack}; run `git init`, or use scratch"
            )
        self._notes.append(
            f'"{profile.name}" prefers a private checkout, but {project.cwd} {lack}, so it works in place'
        )
        return "shared"

    def _verify(
        self,
        task: Task,
        profile: Profile,
        project: Project,
        tools: Grant,
        where: WorkspaceKind,
        earlier: TaskSpec | None,
    ) -> str | None:
        permissions, own = self._terms.permissions, task.verify
        if own and "bash" not in tools.coding and not permissions.any_command:
            raise RetinueError(
                "verify is a shell command, and this task has no shell; drop it, or use an agent with bash"
            )
        at_home = project.root == self._engine.paths.project.root
        usual = self._engine.config.verify if tools.writes and at_home and where != "scratch" else None
        usual = usual if profile.verify is None else profile.verify
        if own and usual and own != usual and not permissions.any_command:  # a model's check adds to the user's
            own = f"(\n{usual}\n) || exit\n{own}"
        # An empty command switches off the profile's and the project's.
        verify = own if own is not None else (earlier and tools.writes and earlier.verify) or usual
        return well_formed(verify) if verify and verify.strip() and permissions.ceiling != "read" else None

    def _find_lack_of_git(self, project: Project) -> str | None:
        if not (project.root / ".git").exists():
            return "is not in a Git repository"
        if self._terms.from_head:
            from retinue.workspace.git import has_commit

            return None if has_commit(project.root, self._engine.secrets.clean_env) else "has no commit yet"
        return None
