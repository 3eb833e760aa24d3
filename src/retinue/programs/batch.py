"""A batch: tasks that run in parallel, as far as their dependencies and their working tree allow."""

from collections import Counter
from collections.abc import Sequence

from retinue.runner.runner import TaskRunner
from retinue.runs.run import Run
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.types import Outcome, State

# A batch takes the first of these states that any of its tasks has.
_WORST_FIRST = (State.INTERRUPTED, State.FAILED, State.CANCELLED, State.PARTIAL, State.SKIPPED)


class BatchProgram:
    def __init__(self, store: Store, runner: TaskRunner) -> None:
        self._store = store
        self._runner = runner

    async def run(self, batch: Run) -> Outcome:
        batch.begin_program()
        self._runner.spawn(batch.children, is_late=False)
        for task in batch.children:
            await task.wait()
        return summary(self._store.runs.children(batch.id))


def summary(tasks: Sequence[Record]) -> Outcome:
    """The outcome of a program whose tasks have ended like these."""
    counts = Counter(task.state for task in tasks)
    worst = next((state for state in _WORST_FIRST if counts[state]), None)
    if worst is None:
        return Outcome(State.COMPLETED)
    first = next(task for task in tasks if task.state is worst)
    tally = ", ".join(f"{counts[state]} {state}" for state in (State.COMPLETED, *_WORST_FIRST) if counts[state])
    reason = first.reason if len(tasks) == 1 else f"{tally}; {first.name}: {first.reason}"
    return Outcome(State.PARTIAL if worst is State.SKIPPED else worst, reason, cause=first.cause)
