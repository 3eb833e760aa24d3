"""What a flow is asked to do, and what it has come to."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from retinue.documents import blamed_on, convert, read_data
from retinue.errors import RetinueError
from retinue.specs.runs import TaskSpec
from retinue.tools.arguments import Text

MOST_UNITS = 8
_LONGEST_LIST = 10_000
ModelClass = Literal["fast", "balanced", "frontier", "fav"]


class Command(Struct, frozen=True, forbid_unknown_fields=True):
    command: Text
    args: list[str | int] = []

    @property
    def argv(self) -> list[str]:
        return [self.command, *map(str, self.args)]


class Unit(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    id: Text
    name: Text
    task: Text
    validation: Annotated[list[Command], Meta(min_length=1)]
    model_class: ModelClass | None = None
    # A criterion that commands cannot check. With one, a reviewer must reply PASS.
    review: Text | None = None


class Units(Struct, frozen=True, forbid_unknown_fields=True):
    units: Annotated[list[Unit], Meta(min_length=1, max_length=MOST_UNITS)]


class FlowOptions(Struct, frozen=True):
    """A flow's options, which are stored with it."""

    # By task.
    units: dict[str, Unit]
    reviewers: dict[str, TaskSpec]
    branch: str
    repaired: tuple[str, ...] = ()


class Verdict(Struct, frozen=True):
    outcome: Literal["completed", "blocked", "failed"]
    integrated: list[str]
    unit: str | None = None


def check_name(name: str) -> None:
    if len(name) >= 30 or any(character < " " or "\x7f" <= character <= "\x9f" for character in name):
        raise RetinueError(f"the name {name[:60]!r} must have fewer than 30 characters, and no control characters")


def read_units(path: Path) -> list[Unit]:
    data = read_data(path, _LONGEST_LIST)
    with blamed_on(path):
        if not isinstance(data, dict):
            raise RetinueError("a flow starts with `units:`, each with an `id`, a `name`, a `task` and `validation`")
        return convert(data, Units).units
