"""Checking a flow whole, and freezing its roles, before anything starts."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from retinue.documents import blamed_on, checked
from retinue.engine import Engine
from retinue.errors import InUse, RetinueError
from retinue.prepare.policies import role_terms
from retinue.prepare.preparer import Preparation
from retinue.specs.names import Names
from retinue.specs.options import Permissions
from retinue.specs.runs import Draft, ProgramSpec, TaskSpec
from retinue.specs.units import FlowOptions, Unit, Units, Verdict, check_name
from retinue.store.runs import Record
from retinue.types import State, Task
from retinue.workspace.mainline import Mainline
from retinue.workspace.repository import Repository


async def draft_flow(
    engine: Engine, units: Sequence[Unit], permissions: Permissions, ignoring: Sequence[Path]
) -> Draft:
    units, terms, names = checked(Units(list(units))).units, role_terms(permissions), Names()
    if len({unit.id for unit in units}) < len(units):
        raise RetinueError("two units have the same id; give each its own")
    branch = await engine.blocking(_clean_branch, engine, ignoring)
    if active := active_flow(engine):
        state = "is blocked; continue it" if active.state.settled else "is still at work; wait for it"
        raise InUse(f"the flow {active.id} {state}, or end it with `retinue cancel {active.id}`")
    preparation, drafts, reviewers = Preparation(engine, terms), list[Draft](), dict[str, TaskSpec]()
    for unit in units:
        with blamed_on(unit.id):
            check_name(unit.name)
            task = Task(unit.task, description=unit.name, model_class=unit.model_class, verify="")
            work = replace(task, agent="implementer", workspace="isolated", verify=None)
            proposed = () if permissions.any_command else tuple(shlex.join(command.argv) for command in unit.validation)
            draft = preparation.draft(work, names.after(unit.id))
            drafts.append(replace(draft, spec=replace(draft.job, proposed=proposed)))
            if "bash" not in draft.job.agent_config.tools:
                raise RetinueError(
                    "the implementer has no shell, so it could not commit, and nothing could be validated"
                )
            if unit.review:
                reviewers[draft.name] = (
                    Preparation(engine, terms, draft.job).draft(replace(task, agent="reviewer"), "review").job
                )
    order = FlowOptions({draft.name: unit for draft, unit in zip(drafts, units, strict=True)}, reviewers, branch)
    return Draft(
        kind="flow",
        name="flow",
        title=f"flow: {', '.join(draft.title for draft in drafts)}",
        cwd=str(engine.paths.project.cwd),
        spec=ProgramSpec(
            terms=terms, options=msgspec.to_builtins(order), max_concurrent=engine.overrides.get("max_concurrent")
        ),
        children=tuple(drafts),
        notes=preparation.notes,
    )


def active_flow(engine: Engine) -> Record | None:
    """This host's flow that is at work, or blocked."""
    engine.recover()
    return next(
        (
            flow
            for flow in engine.store.runs.of_kind(engine.host.id, "flow")
            if not flow.state.settled or blocked_unit(engine, flow)
        ),
        None,
    )


def blocked_unit(engine: Engine, flow: Record) -> str | None:
    if flow.state is not State.FAILED or flow.stop or not (data := engine.store.runs.report(flow.id).data):
        return None
    verdict = msgspec.convert(data, Verdict)
    return verdict.unit if verdict.outcome == "blocked" else None


def _clean_branch(engine: Engine, ignoring: Sequence[Path]) -> str:
    root = engine.paths.project.root
    if not (root / ".git").exists():
        raise RetinueError(f"a flow needs a Git repository with a commit, and {root} is not one")
    with closing(Repository(root, engine.secrets.clean_env, engine.paths.state)) as source:
        (mainline := Mainline(source)).check_clean([*ignoring, engine.paths.state])
        return mainline.branch()
