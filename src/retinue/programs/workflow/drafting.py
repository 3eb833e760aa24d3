"""From a script to a run that can be admitted, or to a change in one that is resumed."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.documents import read_text
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.programs.workflow.sandbox import open_sandbox
from retinue.programs.workflow.saved import read_saved, saved_workflows
from retinue.runs import control
from retinue.specs.options import BatchOptions
from retinue.specs.runs import Budget, Draft, ProgramSpec
from retinue.texts import one_line, well_formed

MAX_SCRIPT_CHARS = 2**20


class WorkflowOptions(Struct, frozen=True):
    """A workflow's options, which are stored with it."""

    source: str
    # None for a script that was given as text.
    path: str | None
    args: Any
    replay_failures: bool


async def read_options(
    engine: Engine,
    script: str | os.PathLike[str] | None,
    source: str | None,
    args: Any,
    replay_failures: bool,
    terms: BatchOptions,
    resume: str | None,
) -> WorkflowOptions:
    """Find the script, and check its syntax. A resumed run keeps what it is not given afresh."""
    engine.config  # noqa: B018 (a broken one is refused before anything starts)
    path = None
    if script is not None and source is not None:
        raise RetinueError("give a script's text or its path, not both")
    if script is not None:
        path, source = _read(engine, os.fspath(script), terms)
    if resume is not None:
        if (earlier := engine.find(resume)).kind != "workflow":
            raise RetinueError(f"{earlier.id} is not a workflow; use `retinue resume {earlier.id}`")
        if terms.permissions != BatchOptions().permissions:
            control.check_permissions(engine, earlier, terms.permissions)
        before = msgspec.convert(engine.program_of(earlier.id).options, WorkflowOptions)
        path, source = (before.path, before.source) if source is None else (path, source)
        args = before.args if args is None else args
    if not (source and source.strip()):
        raise RetinueError("the script is empty; give its text, its path or a saved workflow's name")
    if len(source) > MAX_SCRIPT_CHARS:
        raise RetinueError("the script is larger than 1 MB; pass its data as args")
    try:
        args = msgspec.json.decode(msgspec.json.encode(args))
    except (TypeError, ValueError) as error:
        raise RetinueError(f"args must be JSON data: {error}") from None
    source = well_formed(source).removeprefix("\ufeff").replace("\r\n", "\n")
    async with open_sandbox() as sandbox:
        if ended := (await sandbox.begin(source, None, 0, "0", check_only=True)).ended:
            raise RetinueError(f"{path or 'the script'}, {ended.error}")
    return WorkflowOptions(source, path, args, replay_failures)


def _read(engine: Engine, given: str, terms: BatchOptions) -> tuple[str, str]:
    paths = engine.paths
    path = Path(os.path.realpath(paths.project.cwd / os.path.expanduser(given.replace("\0", ""))))
    if "/" not in given and "." not in given and not path.is_file():
        path, source = read_saved(paths, given)
        return well_formed(str(path)), source
    if not path.match(f"{paths.run_folder('wf_*')}/*.js") and path not in saved_workflows(paths).values():
        terms.permissions.folder_of(path)
    return well_formed(str(path)), read_text(path)


def draft_workflow(engine: Engine, order: WorkflowOptions, terms: BatchOptions, budget: Budget) -> Draft:
    program = ProgramSpec(budget=budget, dynamic=True, max_concurrent=engine.overrides.get("max_concurrent"))
    name = Path(order.path).stem if order.path else one_line(engine.redactor.text(order.source[:5000]), 60)
    cwd = str(engine.paths.project.cwd)
    return Draft(
        kind="workflow", name="workflow", title=f"workflow: {name}", cwd=cwd, spec=revised(order, terms, program)
    )


def revised(order: WorkflowOptions, terms: BatchOptions, program: ProgramSpec) -> ProgramSpec:
    terms = replace(terms, together=True, adds_prompts=True, all_skills=True, any_model=True)
    return replace(program, terms=terms, options=msgspec.structs.asdict(order))
