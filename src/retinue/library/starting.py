"""Setting admitted work going, in this process or in one of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.programs.registry import start_program
from retinue.runs import admission
from retinue.runs.admission import Tree
from retinue.runs.resume import reopen, stored
from retinue.specs.runs import Draft, ProgramSpec
from retinue.store.runs import Record
from retinue.tools.tool import Tool
from retinue.types import State
from retinue.upkeep.owners import Owner


class Hosted(Struct):
    """The parts of a batch that live in its caller's program."""

    functions: dict[str, Tool] = {}
    # By run.
    output_types: dict[str, Any] = {}

    @classmethod
    def of(cls, runs: Tree) -> "Hosted":
        functions = {name: tool for _, draft in runs for name, tool in draft.functions.items()}
        return cls(functions, {record.id: draft.output_type for record, draft in runs if draft.output_type})


@contextmanager
def _owning(engine: Engine, detach: bool) -> Iterator[Owner]:
    """Who is to own the work. A new owner that was handed nothing is removed again."""
    if engine.closed:
        raise RetinueError("this engine is closed; start work inside `async with retinue.open()`")
    if not detach:
        yield engine.owner
        return
    if engine.hooks:
        raise RetinueError("work under Python hooks cannot be detached; run it in this process, or use a command hook")
    owner = Owner(engine.store.path.parent)
    try:
        yield owner
    finally:
        if not owner.handed_over:
            owner.close()


def _agent_config(engine: Engine, owner: Owner, root: str, tree: Callable[[], Tree]) -> None:
    if owner is engine.owner:
        return start_program(admission.activate(engine, tree())[0])
    from retinue.library.detached import hand_over

    hand_over(engine, owner, root)


def begin(engine: Engine, draft: Draft, detach: bool) -> Tree:
    """Admit a root run, and start it."""
    if isinstance(program := draft.spec, ProgramSpec):
        draft = replace(draft, spec=replace(program, terms=replace(program.terms, on=engine.config.on)))
    with _owning(engine, detach) as owner:
        if detach and any(each.functions for top in draft.children for each in (top, *top.children)):
            raise RetinueError("a task with Python functions as tools cannot be detached; run it in this process")
        tree = admission.admit(engine, draft, owner.id)
        _agent_config(engine, owner, tree[0][0].id, lambda: tree)
    return tree


async def go_on(engine: Engine, target: Record, hosted: Hosted, detach: bool, **how: Any) -> None:
    """Reopen a settled run, and start it. `how` is for `reopen`."""
    await engine.changes.until(lambda: not engine.is_being_salvaged(target.root))
    with _owning(engine, detach) as owner:
        if reopen(engine, target, owner.id, {} if detach else hosted.functions, **how):
            _agent_config(
                engine, owner, target.root, lambda: stored(engine, target.root, hosted.functions, hosted.output_types)
            )


async def go_on_unasked(engine: Engine, root: str, *, detach: bool, wanted: Callable[[Record], bool]) -> None:
    """As `go_on`, when no person has asked for it. What a person interrupted or paused stays as it is."""
    tree = engine.store.runs.tree(root)
    held = {record.id for record in tree if record.state is State.INTERRUPTED and (record.stop or record.paused)}
    # A script chooses for itself which of its calls go on.
    if root in held or (held and engine.program_of(root).dynamic):
        return

    def may_go_on(record: Record) -> bool:
        return record.id not in held and wanted(record)

    if (
        any(record.state is State.INTERRUPTED and record.id != root and may_go_on(record) for record in tree)
        or not held
    ):
        await go_on(engine, tree[0], Hosted(), detach, wanted=may_go_on)
