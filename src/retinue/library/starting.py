"""Setting admitted work going, in this process or in one of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from retinue.engine import admission
from retinue.engine.engine import Engine
from retinue.engine.owners import Owner
from retinue.engine.specs import Draft
from retinue.errors import RetinueError
from retinue.programs.registry import start_program
from retinue.store.runs import Record
from retinue.tools.tool import Tool

Tree = Sequence[tuple[Record, Draft]]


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
def owning(engine: Engine, detach: bool) -> Iterator[Owner]:
    """Who is to own the work. A new owner that was handed nothing is removed again."""
    if engine.closed:
        raise RetinueError("this engine is closed; start work inside `async with retinue.open()`")
    if not detach:
        yield engine.owner
        return
    owner = Owner(engine.store.path.parent)
    try:
        yield owner
    finally:
        if not owner.handed_over:
            owner.close()


def launch(engine: Engine, owner: Owner, root: str, tree: Callable[[], Tree]) -> None:
    if owner is engine.owner:
        return start_program(admission.enliven(engine, tree()))
    from retinue.library.detached import hand_over

    hand_over(engine, owner, root)
