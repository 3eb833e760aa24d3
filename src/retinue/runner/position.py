"""A task's position among the others: what it waits for, and when it may write or land."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from msgspec import Struct

from retinue.prepare.policies import POLICIES
from retinue.runs.run import Run
from retinue.specs.ordering import task_order
from retinue.specs.runs import TaskSpec
from retinue.types import State

# A step that makes work count, such as its landing. It gives whether it did.
DecidingStep = Callable[[], Awaitable[bool]]
# Runs such a step, and gives its answer. Of a task's attempts, it lets only one through.
LandingGate = Callable[[DecidingStep], Awaitable[bool]]


class Position(Struct, frozen=True, kw_only=True):
    # The tasks that it depends on.
    needs: Sequence[Run] = ()
    # Set when every earlier writer to its tree has settled. With none, it need not wait.
    turn: asyncio.Event | None = None
    # It joined a tree that was already at work.
    is_late: bool = False
    # Held while it is verified and landed, so that no other landing makes that check stale.
    landing_lock: asyncio.Lock | None = None
    gate: LandingGate = lambda step: step()

    async def wait_for_turn(self) -> None:
        if self.turn:
            await self.turn.wait()

    @asynccontextmanager
    async def turn_to_land(self, task: Run) -> AsyncIterator[None]:
        if self.is_late or (self.turn and not self.turn.is_set()):
            task.enter(State.WAITING, "earlier tasks land first")
        await self.wait_for_turn()
        async with self.landing_lock or nullcontext():
            yield


def in_task_order(tasks: Sequence[Run]) -> Iterator[tuple[Run, Position]]:
    """Positions for the tasks that a batch starts with. The writers to each tree stand in one line."""
    named = {task.name: task for task in tasks}
    specs = {task.name: task.draft.task_spec for task in tasks}
    trees = _outermost({spec.root for spec in specs.values()})
    lines = {tree: _Line() for tree in trees.values()}
    for name in task_order({name: spec.depends_on for name, spec in specs.items()}):
        task = named[name]
        spec = specs[name]
        turn = lines[trees[spec.root]].join(task) if _waits_its_turn(task, spec) else None
        yield task, Position(needs=[named[need] for need in spec.depends_on], turn=turn)


def as_latecomers(tasks: Sequence[Run]) -> Iterator[tuple[Run, Position]]:
    """Positions for tasks that join a live tree. They see the files as they are by then, and land as they finish."""
    named = {task.name: task for task in tasks}
    for task in tasks:
        needs = [named[need] for need in task.draft.task_spec.depends_on if need in named]
        landing_lock = task.root.sharing("landing lock", asyncio.Lock) if task.agent else None
        yield task, Position(needs=needs, is_late=True, landing_lock=landing_lock)


def _waits_its_turn(task: Run, spec: TaskSpec) -> bool:
    if spec.claims_tree:
        return POLICIES[task.options.policy].writers_take_turns
    return spec.workspace == "isolated" and not spec.keep


def _outermost(roots: set[str]) -> dict[str, str]:
    """For each repository, the outermost of these that holds it."""
    return {
        root: next((str(above) for above in reversed(Path(root).parents) if str(above) in roots), root)
        for root in roots
    }


class _Line:
    """Tasks that each get their turn once all before them have settled."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Run, asyncio.Event]] = deque()

    def join(self, task: Run) -> asyncio.Event:
        turn = asyncio.Event()
        self._waiting.append((task, turn))
        task.cleanup.callback(self._advance)
        self._advance()
        return turn

    def _advance(self) -> None:
        while self._waiting:
            task, turn = self._waiting[0]
            turn.set()
            if not task.state.settled:
                return
            self._waiting.popleft()
