"""From a task to a job: profile, model, tools and prompt are resolved, and mistakes found, before any request."""

import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.agent.protocol import EXTERNAL, AgentConfig, External, prompts
from retinue.config.paths import Project
from retinue.config.settings import DEFAULT_LIMITS, Pin
from retinue.documents import convert
from retinue.errors import RetinueError
from retinue.prepare.catalog import catalog_of, idle_pins
from retinue.prepare.follow_up import FollowUps
from retinue.prepare.model import ModelChoice
from retinue.prepare.placement import Placed, Placement
from retinue.prepare.prompt import Prompting
from retinue.prepare.remote import check_remote, queue_for
from retinue.prepare.tools import Grant, grant
from retinue.processes import confinement
from retinue.profiles.catalog import DEFAULT_PROFILE
from retinue.profiles.profile import Profile
from retinue.runner.workplaces.access import wants_confinement
from retinue.specs.options import BatchOptions, Permissions
from retinue.specs.runs import Draft, TaskSpec
from retinue.store.runs import encoded
from retinue.texts import one_line, well_formed
from retinue.tools import structured
from retinue.tools.asking import asking_tool
from retinue.tools.team import team_tool
from retinue.tools.tool import from_function
from retinue.types import Json, Limits, Task, Thinking, WorkspaceKind
from retinue.work_types import CheckoutConfig

if TYPE_CHECKING:
    from retinue.engine import Engine

MAX_PROMPT_CHARS = 4_000_000


class _Plain(Struct):
    """The fields of a `Task` that are plain data. Python does not check a caller's types, so this does."""

    prompt: str
    id: str | None
    description: str | None
    agent: str | None
    model: str | None
    thinking: Thinking | None
    system_prompt: str | None
    depends_on: tuple[str, ...]
    workspace: WorkspaceKind | None
    verify: str | None
    limits: Limits
    resume_from: str | None
    fork_from: str | None
    session_id: str | None
    model_class: str | None
    env: dict[str, str]
    todo: str | None


class Preparation:
    """Prepares the tasks of one call. What they share is worked out once, and is then the same for all of them."""

    def __init__(self, engine: "Engine", terms: BatchOptions, parent: TaskSpec | None = None) -> None:
        """`parent` is the job of the agent that is starting them, if one is."""
        self._terms = terms
        self._parent = parent
        self._engine = engine
        self._config = engine.config
        self._catalog = catalog_of(engine)
        self._notes = [*engine.config_notes, *idle_pins(self._config, self._catalog)]
        self._prompting = Prompting(self._catalog, engine.secrets, terms, engine.loan.prompt)
        self._queue = parent.queue if parent else queue_for(terms.on or self._config.on, self._config)
        self._models = ModelChoice(engine, terms, self._notes, is_remote=bool(self._queue))
        self._placement = Placement(engine, terms, self._notes, is_remote=bool(self._queue))
        self._follow_ups = FollowUps(engine, terms.permissions)
        self._done: dict[tuple[Any, ...], Any] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes + self._catalog.notes))

    def draft(self, task: Task, name: str) -> Draft:
        _check(task)
        terms, parent, config = self._terms, self._parent, self._config
        late = msgspec.to_builtins(task, enc_hook=os.fspath) if terms.late else None
        task, earlier, history = self._follow_ups.resolve(task)
        profile = self._once(self._profile, task.agent or DEFAULT_PROFILE)
        project = self._once(self._project, task.cwd)
        depth = parent.depth + 1 if parent else 1
        tools = grant(task, profile, terms, config, depth, lambda f: self._once(from_function, f, key=id(f)))
        self._notes += tools.notes
        self._engine.secrets.learn_variables(task.env)
        schema = (
            None if task.schema is None else self._once(structured.checked_schema, task.schema, key=repr(task.schema))
        )
        borrows = parent is not None and parent.workspace != "shared"
        if parent and borrows and task.workspace == "scratch" != parent.workspace:
            raise RetinueError(
                "your jobs work in your own copy, so their changes cannot be thrown away; leave out `workspace`"
            )
        if self._queue:
            check_remote(replace(task, workspace="isolated") if borrows else task, profile, tools)
            task = replace(task, workspace="isolated")
        followed = self._engine.job_of(earlier.id) if earlier else None
        placed = (
            Placed(parent.workspace, keep=terms.keep)
            if parent and borrows
            else self._placement.choose(task, profile, project, tools, followed)
        )
        workspace = placed.where
        from_head = terms.from_head and workspace == "isolated" and not borrows
        place = "borrowed" if borrows else "branch" if from_head else workspace
        can_read_skills = "read" in tools.coding and not self._queue
        system, readable = self._once(
            self._prompting.system, profile, task.system_prompt, project, can_read_skills, place
        )
        at_home = project.root == self._engine.paths.project.root
        job = TaskSpec(
            prompt=well_formed(task.prompt),
            agent_config=(agent_config := self._agent_config(task, profile, tools, system, schema)),
            needs_host=not (agent_config.external or self._queue)
            and any(self._engine.models.endpoint(m).lent for m in agent_config.models),
            needs_hooks=bool(self._engine.hooks),
            mcp=tools.mcp,
            profile=profile.name,
            cwd=str(project.cwd),
            root=str(project.root),
            readable=readable + ((str(self._engine.paths.run_folder(earlier.agent or "")),) if earlier else ()),
            functions=tuple(tools.functions),
            system_prompt=task.system_prompt,
            schema=schema,
            depends_on=tuple(dict.fromkeys(task.depends_on)),
            follows=earlier.id if earlier else None,
            workspace=workspace,
            checkout_config=config.workspace if workspace == "isolated" and at_home else CheckoutConfig(),
            sandbox=bool(config.sandbox) or profile.sandbox or bool(parent and parent.sandbox),
            keep=placed.keep or from_head,
            verify=placed.verify,
            proposed=(task.verify,) if task.verify and not terms.permissions.any_command else (),
            verify_seconds=config.verify_seconds,
            repairs=config.repairs,
            env=dict(task.env),
            from_head=from_head,
            late=late,
            team=tools.team,
            permissions=tools.ceiling and Permissions(tools.ceiling, (str(project.root),), any_command=False),
            todo=task.todo,
            depth=depth,
            is_offspring=parent is not None,
            borrows=borrows,
            queue=self._queue,
        )
        if job.starts_programs and not job.queue and wants_confinement(job, config):
            confinement.require_method()
        return Draft(
            kind="agent",
            name=name,
            title=one_line(self._engine.redactor.text(well_formed(task.description or task.prompt)[:5000]), 200),
            cwd=job.cwd,
            spec=job,
            agent=earlier.agent if earlier and task.fork_from is None else None,
            session=task.session_id,
            member=name if tools.team or parent or task.todo else None,
            history=tuple(map(encoded, history)),
            functions=tools.functions,
            output_type=None if isinstance(task.schema, dict) else task.schema,
        )

    def _agent_config(
        self, task: Task, profile: Profile, tools: Grant, system: str, schema: Json | None
    ) -> AgentConfig:
        terms, config = self._terms, self._config
        granted = [*(tool.spec for tool in tools.functions.values()), *map(team_tool, tools.team)]
        granted += [asking_tool().spec] if terms.questions and not profile.command else []
        granted += [] if schema is None else [structured.output_tool(schema).spec]
        external = self._external(task, profile) if profile.command else None
        if external:
            models, thinking = (f"{EXTERNAL}/{profile.name}",), None
        else:
            models, thinking = self._once(self._models.choose, task.model, task.model_class, task.thinking, profile)
        limits = task.limits.over(profile.limits).over(config.limits).over(terms.limits).over(DEFAULT_LIMITS)
        return AgentConfig(
            system=system
            if schema is None or external
            else f"{system}\n\n{prompts('deliver_with', tool=structured.NAME)}",
            models=models,
            thinking=thinking,
            tools=tools.coding,
            granted=tuple(granted),
            deliver_with=None if schema is None else structured.NAME,
            limits=limits.within(config.team.soft_budget) if terms.team else limits,
            at_limit=terms.at_limit,
            yields="yield" in tools.team,
            external=external,
        )

    def _external(self, task: Task, profile: Profile) -> External:
        program = profile.command[0]
        if find_spec("acp") is None:
            raise RetinueError(
                f'"{profile.name}" is an external agent; install Retinue with its extra, as `retinue[acp]`'
            )
        if not shutil.which(program, path=self._engine.env.get("PATH")):
            raise RetinueError(
                f'"{profile.name}" needs the program {program}, which is not on PATH. {profile.description}'
            )
        model = next((name for name in (task.model, *profile.models) if name and not name.startswith(EXTERNAL)), None)
        folders = tuple(str(self._engine.paths.configured(path)) for path in profile.state_dirs)
        return External(profile.command, model, folders, profile.pass_env, profile.barred, dict(profile.confined_env))

    def is_agent(self, name: str) -> bool:
        return (
            "/" not in name
            and name not in self._config.aliases
            and any(each.name == name for each in self._catalog.all())
        )

    def _once(self, work: Callable[..., Any], *arguments: Any, key: object = None) -> Any:
        if (key := (work, key or arguments)) not in self._done:
            self._done[key] = work(*arguments)
        return self._done[key]

    def _profile(self, name: str) -> Profile:
        profile = self._catalog.get(name)
        if not self._config.agents.get(name, Pin()).enabled:
            raise RetinueError(f'the agent "{name}" is switched off; set agents.{name}.enabled = true in config.toml')
        if profile.extensions:
            raise RetinueError(f"{profile.source} names Pi extensions, which cannot load here; remove `extensions`")
        self._notes += filter(None, [profile.warning])
        return profile

    def _project(self, cwd: Any) -> Project:
        here = self._engine.paths.project
        project = here if cwd is None else Project.at(here.cwd / os.path.expanduser(cwd))
        if well_formed(str(project.cwd)) != str(project.cwd):
            raise RetinueError(f"the path {project.cwd} is not valid UTF-8; rename the folder")
        return self._terms.permissions.narrowed(project)


def _check(task: Task) -> None:
    fields: Json = msgspec.structs.asdict(task)
    if isinstance(task.limits, Limits):
        fields["limits"] = msgspec.structs.asdict(task.limits)
    convert(fields, _Plain)
    if isinstance(task.tools, str):
        raise RetinueError(f'tools must be a list; write ["{task.tools}"]')
    if not task.prompt.strip():
        raise RetinueError("the prompt is empty; say what the agent should do")
    if len(task.prompt) > MAX_PROMPT_CHARS:
        raise RetinueError(f"the prompt is longer than {MAX_PROMPT_CHARS:,} characters; put the material in a file")
