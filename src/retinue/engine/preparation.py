"""From a task to a job: profile, model, tools and prompt are resolved, and mistakes found, before any request."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.agent.protocol import Launch, prompts
from retinue.config import routing
from retinue.config.places import Project
from retinue.config.settings import Pin
from retinue.documents import convert
from retinue.engine.exchange import read_transcript
from retinue.engine.specs import Draft, Job
from retinue.engine.terms import Terms
from retinue.errors import RetinueError, unknown
from retinue.messages import Message
from retinue.profiles.catalog import DEFAULT_PROFILE, Skill
from retinue.profiles.instructions import project_instructions
from retinue.profiles.profile import Profile
from retinue.store.runs import Record, encoded
from retinue.texts import one_line, well_formed
from retinue.tools import structured
from retinue.tools.asking import asking_tool
from retinue.tools.tool import Tool, from_function
from retinue.tools.toolbox import CODING_TOOLS, can_write, canonical
from retinue.types import Furnishing, Json, Limits, Task, Thinking, Where

if TYPE_CHECKING:
    from retinue.engine.engine import Engine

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
    workspace: Where | None
    verify: str | None
    limits: Limits
    resume_from: str | None
    fork_from: str | None
    session_id: str | None


class Preparation:
    """Prepares the tasks of one call. What they share is worked out once, and is then the same for all of them."""

    def __init__(self, engine: "Engine", terms: Terms) -> None:
        self._terms = terms
        self._engine = engine
        self._config = engine.config
        self._catalog = engine.catalog()
        self._notes = list(engine.config_notes)
        self._notes += engine.idle_pins(self._catalog)
        self._done: dict[tuple[Any, ...], Any] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes + self._catalog.notes))

    def draft(self, task: Task, name: str) -> Draft:
        _check(task)
        task, earlier, history = self._continuing(task)
        profile = self._once(self._profile, task.agent or DEFAULT_PROFILE)
        project = self._once(self._project, task.cwd)
        tools, functions = self._tools(task, profile)
        granted = [tool.spec for tool in functions.values()]
        granted += [asking_tool().spec] if self._terms.questions else []
        schema = None
        if task.schema is not None:
            schema = self._once(structured.checked_schema, task.schema, key=repr(task.schema))
            granted.append(structured.output_tool(schema).spec)
        if task.verify and "bash" not in tools and not self._terms.rights.any_command:
            raise RetinueError(
                "verify is a shell command, and this task has no shell; drop it, or use an agent with bash"
            )
        workspace, verify = self._workspace(task, profile, project, can_write(tools))
        system, readable = self._once(self._system, profile, task.system_prompt, project, "read" in tools, workspace)
        at_home = project.root == self._engine.places.project.root
        models, thinking = self._once(self._models, task.model, task.thinking, profile)
        launch = Launch(
            system=system if schema is None else f"{system}\n\n{prompts('deliver_with', tool=structured.NAME)}",
            models=models,
            thinking=thinking,
            tools=tools,
            granted=tuple(granted),
            deliver_with=None if schema is None else structured.NAME,
            limits=task.limits.over(profile.limits).over(self._config.limits),
        )
        job = Job(
            prompt=well_formed(task.prompt),
            launch=launch,
            profile=profile.name,
            cwd=str(project.cwd),
            root=str(project.root),
            readable=readable + ((str(self._engine.places.run_folder(earlier.agent or "")),) if earlier else ()),
            functions=tuple(functions),
            system_prompt=task.system_prompt,
            schema=schema,
            depends_on=tuple(dict.fromkeys(task.depends_on)),
            follows=earlier.id if earlier else None,
            workspace=workspace,
            furnishing=self._config.workspace if workspace == "isolated" and at_home else Furnishing(),
            sandbox=self._config.sandbox,
            keep=self._terms.keep,
            verify=verify,
            verify_seconds=self._config.verify_seconds,
            repairs=self._config.repairs,
        )
        title = one_line(self._engine.redactor.text(well_formed(task.description or task.prompt)[:5000]), 200)
        output_type = None if isinstance(task.schema, dict) else task.schema
        return Draft(
            kind="agent",
            name=name,
            title=title,
            cwd=job.cwd,
            spec=job,
            agent=earlier.agent if earlier and task.fork_from is None else None,
            session=task.session_id,
            history=tuple(map(encoded, history)),
            functions=functions,
            output_type=output_type,
        )

    def _once(self, work: Callable[..., Any], *arguments: Any, key: object = None) -> Any:
        if (key := (work, key or arguments)) not in self._done:
            self._done[key] = work(*arguments)
        return self._done[key]

    def _continuing(self, task: Task) -> tuple[Task, Record | None, list[Message]]:
        """The task, the run that it follows, and the messages that a new agent starts with.

        A follow-up is done by the same kind of agent in the same place, unless it says otherwise.
        """
        engine = self._engine
        if task.resume_from is not None and task.fork_from is not None:
            raise RetinueError("a task can continue a conversation or fork one, but not both")
        source = task.fork_from if task.resume_from is None else task.resume_from
        if task.session_id and (latest := engine.store.runs.latest_in(engine.host.id, task.session_id)):
            if source is not None:
                raise RetinueError(f'the session "{task.session_id}" already has a conversation; name another')
            source = latest
        if source is None:
            return task, None, []
        if source.lower().endswith(".jsonl"):
            path = Path(os.path.realpath(engine.places.project.cwd / os.path.expanduser(source)))
            self._terms.rights.folder_of(path)
            return task, None, self._once(read_transcript, path)
        record = engine.find_agent_run(source)
        history = [] if task.fork_from is None else engine.store.transcripts.through(record.agent or "", record.id)
        earlier = self._engine.job_of(record.id)
        task = replace(task, cwd=task.cwd or earlier.cwd)
        if task.agent in (None, earlier.profile):
            task = replace(
                task,
                agent=earlier.profile,
                workspace=task.workspace or (None if task.cwd != earlier.cwd else earlier.workspace),
                model=task.model or earlier.launch.models[0],
                thinking=task.thinking or (None if task.model else earlier.launch.thinking),
                system_prompt=task.system_prompt or earlier.system_prompt,
                tools=[*filter(self._terms.rights.allows, earlier.launch.tools)] if task.tools is None else task.tools,
            )
        return task, record, history

    def _profile(self, name: str) -> Profile:
        profile = self._catalog.get(name)
        if not self._config.agents.get(name, Pin()).enabled:
            raise RetinueError(f'the agent "{name}" is switched off; set agents.{name}.enabled = true in config.toml')
        if profile.extensions:
            raise RetinueError(f"{profile.source} names Pi extensions, which cannot load here; remove `extensions`")
        self._notes += filter(None, [profile.warning])
        return profile

    def _project(self, cwd: Any) -> Project:
        here = self._engine.places.project
        project = here if cwd is None else Project.at(here.cwd / os.path.expanduser(cwd))
        if well_formed(str(project.cwd)) != str(project.cwd):
            raise RetinueError(f"the path {project.cwd} is not valid UTF-8; rename the folder")
        return self._terms.rights.narrowed(project)

    def _workspace(self, task: Task, profile: Profile, project: Project, writes: bool) -> tuple[Where, str | None]:
        """Where the task works, and the command that checks its work."""
        where = task.workspace or profile.workspace or ("isolated" if self._terms.keep else "shared")
        if where == "isolated" and not (project.root / ".git").exists():
            if task.workspace or self._terms.keep:
                raise RetinueError(
                    f"isolated needs a Git repository, and {project.cwd} is not in one; run `git init`, or use scratch"
                )
            self._notes.append(
                f'"{profile.name}" prefers a private checkout, but this is no Git repository, so it works in place'
            )
            where = "shared"
        if self._terms.keep and where == "shared" and writes:
            raise RetinueError(
                "keep leaves isolated work on a branch, but this task is shared; use the isolated workspace"
            )
        at_home = project.root == self._engine.places.project.root
        usual = self._config.verify if writes and at_home and where != "scratch" else None
        # An empty command switches off the profile's and the project's.
        verify = next((command for command in (task.verify, profile.verify) if command is not None), usual)
        verify = None if self._terms.rights.ceiling == "read" else verify
        # A reader needs no copy, unless what it should read is on a branch.
        needs_place = writes or verify or (self._terms.keep and task.depends_on)
        return where if needs_place else "shared", well_formed(verify) if verify and verify.strip() else None

    def _tools(self, task: Task, profile: Profile) -> tuple[tuple[str, ...], dict[str, Tool]]:
        rights = self._terms.rights
        if task.tools is None:
            tools = tuple(filter(rights.allows, profile.tools))
            if tools != profile.tools:
                self._notes.append(
                    f'"{profile.name}" runs without the tools that are above the {rights.ceiling} ceiling'
                )
            return tools, {}
        named, functions = set(), dict[str, Tool]()
        for each in task.tools:
            if not isinstance(each, str):
                tool = self._once(from_function, each, key=id(each))
                if tool.spec.name in (*functions, *CODING_TOOLS, structured.NAME, "ask_parent"):
                    raise RetinueError(f'a tool named "{tool.spec.name}" already exists; rename the function')
                functions[tool.spec.name] = tool
            elif not (name := canonical(each)):
                raise unknown("tool", each, CODING_TOOLS)
            elif not profile.allows(name):
                raise RetinueError(
                    f'"{name}" is above the {profile.ceiling} ceiling of "{profile.name}"; use another agent'
                )
            elif not rights.allows(name):
                raise RetinueError(f'"{name}" is above the {rights.ceiling} ceiling that was set for you; leave it out')
            else:
                named.add(name)
        return tuple(name for name in CODING_TOOLS if name in named), functions

    def _models(self, asked: str | None, thinking: Thinking | None, profile: Profile) -> tuple[Any, Thinking | None]:
        config, check = self._config, self._engine.models.endpoint
        pin = config.agents.get(profile.name, Pin())
        if asked and self._terms.any_model:
            asked = self._if_known(asked)
        if pin.model and asked:
            self._notes.append(f'"{profile.name}" is pinned to {pin.model} in config.toml, so {asked} is not used')
        route = routing.choose([chosen] if (chosen := pin.model or asked) else profile.models, config, check)
        self._notes += filter(None, [route.note])
        fallbacks = (routing.choose([name], config, check).model for name in config.fallback_models)
        level = pin.thinking or thinking or (chosen and route.thinking) or profile.thinking or route.thinking
        return tuple(dict.fromkeys([route.model, *fallbacks])), level or config.thinking

    def _if_known(self, model: str) -> str | None:
        for name in model, *routing.with_providers(model, self._config):
            with suppress(RetinueError):
                routing.choose([name], self._config, self._engine.models.endpoint)
                return name
        self._notes.append(f'no usable model is named "{model}", so the default is used')
        return None

    def _system(
        self, profile: Profile, own: str | None, project: Project, can_read: bool, where: Where
    ) -> tuple[str, tuple[str, ...]]:
        """The system prompt, with what the most agents share first, and the folders of its skills."""
        listed = self._skills(profile.skills if can_read else ())
        listed = self._catalog.all_skills() if can_read and self._terms.all_skills else listed
        loaded = self._skills(profile.loaded_skills + (() if can_read else profile.skills))
        parts = [prompts("identity"), profile.prompt if own is None or self._terms.adds_prompts else "", own or ""]
        parts += [prompts("loaded_skill", name=skill.name, path=skill.path, text=skill.text) for skill in loaded]
        if listed:
            parts.append(prompts("skills", skills="\n".join(f"- {s.name}: {s.description} ({s.path})" for s in listed)))
        try:
            for path, data in project_instructions(project.folders[::-1], project.root):
                text = self._engine.secrets.mask(data).decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
                parts.append(prompts("project_instructions", name=path.relative_to(project.root), text=text))
        except OSError as error:
            raise RetinueError(f"cannot read {error.filename}: {error.strerror}") from None
        parts.append(prompts(f"{where}_workspace", cwd=project.cwd))
        folders = tuple(str(skill.path.parent.resolve()) for skill in listed + loaded)
        return well_formed("\n\n".join(filter(None, parts))), folders

    def _skills(self, names: Sequence[str]) -> list[Skill]:
        return [skill for name in dict.fromkeys(names) if (skill := self._catalog.skill(name))]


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
