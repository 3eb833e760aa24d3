"""From a script to a run that can be admitted, or to a change in one that is resumed."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.documents import read_text
from retinue.engine import control
from retinue.engine.engine import Engine
from retinue.engine.specs import Budget, Draft, Program
from retinue.engine.terms import Terms
from retinue.errors import RetinueError
from retinue.programs.workflow.sandbox import open_sandbox
from retinue.programs.workflow.saved import read_saved, saved_workflows
from retinue.texts import one_line, well_formed

MAX_SCRIPT_CHARS = 2**20


class Order(Struct, frozen=True):
    """A workflow's options, which are stored with it."""

    source: str
    # None for a script that was given as text.
    path: str | None
    args: Any
    replay_failures: bool


async def read_order(
    engine: Engine,
    script: str | os.PathLike[str] | None,
    source: str | None,
    args: Any,
    replay_failures: bool,
    terms: Terms,
    resume: str | None,
) -> Order:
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
        if terms.rights != Terms().rights:
            control.check_rights(engine, earlier, terms.rights)
        before = msgspec.convert(engine.program_of(earlier.id).options, Order)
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
    return Order(source, path, args, replay_failures)


def _read(engine: Engine, given: str, terms: Terms) -> tuple[str, str]:
    places = engine.places
    path = Path(os.path.realpath(places.project.cwd / os.path.expanduser(given.replace("\0", ""))))
    if "/" not in given and "." not in given and not path.is_file():
        path, source = read_saved(places, given)
        return well_formed(str(path)), source
    if not path.match(f"{places.run_folder('wf_*')}/*.js") and path not in saved_workflows(places).values():
        terms.rights.folder_of(path)
    return well_formed(str(path)), read_text(path)


def draft_workflow(engine: Engine, order: Order, terms: Terms, budget: Budget) -> Draft:
    program = Program(budget=budget, dynamic=True, max_concurrent=engine.overrides.get("max_concurrent"))
    name = Path(order.path).stem if order.path else one_line(engine.redactor.text(order.source[:5000]), 60)
    cwd = str(engine.places.project.cwd)
    return Draft(
        kind="workflow", name="workflow", title=f"workflow: {name}", cwd=cwd, spec=revised(order, terms, program)
    )


def revised(order: Order, terms: Terms, program: Program) -> Program:
    terms = replace(terms, together=True, adds_prompts=True, all_skills=True, any_model=True)
    return replace(program, terms=terms, options=msgspec.structs.asdict(order))
