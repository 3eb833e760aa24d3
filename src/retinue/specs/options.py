"""What a caller sets for all of its tasks, and for whatever they start."""

from pathlib import Path

from msgspec import Struct, field

from retinue.config.paths import Project
from retinue.errors import RetinueError
from retinue.tools.toolbox import CEILINGS
from retinue.types import AtLimit, Ceiling, Limits, WorkspaceKind


class Permissions(Struct, frozen=True, omit_defaults=True):
    """The most that a caller may ask for. A person has every right; a model has those that its host gives it."""

    ceiling: Ceiling = "exec"
    # Real paths that tasks must work within. With none, they may work anywhere.
    folders: tuple[str, ...] = ()
    # Whether it may give a command, such as `verify`, to a task that has no shell.
    any_command: bool = True

    def allows(self, tool: str) -> bool:
        return tool in CEILINGS[self.ceiling]

    def folder_of(self, path: Path) -> Path:
        """The outermost allowed folder that holds `path`."""
        holding = [folder for folder in self.folders or ["/"] if path.is_relative_to(folder)]
        if not holding:
            raise RetinueError(
                f"{path} is outside the folders that tasks may use ({', '.join(self.folders)}); work inside one, "
                "or ask the user to add it to allowed_dirs"
            )
        return Path(min(holding, key=len))

    def narrowed(self, project: Project) -> Project:
        """A repository may reach further up than the folder that was allowed."""
        folder = self.folder_of(project.cwd)
        return project if project.root.is_relative_to(folder) else Project(project.cwd, folder)


class BatchOptions(Struct, frozen=True, omit_defaults=True, kw_only=True):
    brief: str | None = None
    # For tasks that name none.
    workspace: WorkspaceKind | None = None
    # Leave isolated work on a branch, and not in the tree.
    keep: bool = False
    # Offer `ask_parent`: someone may be there to answer.
    questions: bool = False
    # Hold the write claim alone, and not with the engine's other runs.
    own_claim: bool = False
    # Shared writers run at once, and do not take turns.
    together: bool = False
    # Each task follows the one before, whose result replaces `{previous}` in its prompt.
    chain: bool = False
    # A task's system prompt is added to its profile's, and does not replace it.
    adds_prompts: bool = False
    # Every skill is listed, and not only the profile's.
    all_skills: bool = False
    # An unknown model gives way to the default, with a note.
    any_model: bool = False
    # A task whose model fails goes on with a fallback. Otherwise a fallback can only be chosen before it starts.
    switches_models: bool = True
    # For tasks and profiles that name no model. Unless it is a configured alias, it means the default model.
    model_class: str | None = None
    # Each task is prepared afresh once it has a slot, from the profiles and skills as they are by then.
    late: bool = False
    # Isolated tasks start from HEAD, and their work stays on a branch.
    from_head: bool = False
    # Comes first in every system prompt.
    frame: str | None = None
    # For what the task, its profile and the configuration leave unset.
    limits: Limits = Limits()
    at_limit: AtLimit = "wrap_up"
    # True gives every agent the team's tools, and False lets none delegate. Otherwise profiles decide.
    team: bool | None = None
    permissions: Permissions = field(name="rights", default=Permissions())
    # Where its agents run, so that those started after a resume run there too.
    on: str | None = None


TEAM = BatchOptions(team=True, together=True, at_limit="stop")
