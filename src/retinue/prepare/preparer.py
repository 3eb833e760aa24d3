"""The way into this package: from tasks to drafts. Nothing is stored or started here."""

from collections.abc import Callable, Sequence

from retinue.documents import checked
from retinue.environment import Environment
from retinue.errors import RetinueError
from retinue.prepare.batch import MAX_TASKS, draft_batch, draft_tasks, with_options
from retinue.prepare.follow_up import EarlierRuns, FollowUps
from retinue.prepare.task import Preparation
from retinue.specs.options import BatchOptions
from retinue.specs.runs import Budget, Draft, TaskSpec
from retinue.steps import in_steps
from retinue.types import Task


class Preparer:
    def __init__(self, environment: Environment, earlier_runs: Callable[[], EarlierRuns]) -> None:
        self._environment = environment
        self._earlier_runs = earlier_runs
        self._cwd = str(environment.paths.project.cwd)

    def begin(self, options: BatchOptions, parent: TaskSpec | None = None) -> Preparation:
        """Begin to prepare the tasks of one call. `parent` is the spec of the agent that makes it, if one does."""
        follow_ups = FollowUps(self._environment, self._earlier_runs, options.permissions)
        return Preparation(self._environment, follow_ups, options, parent)

    def batch(self, tasks: Sequence[Task], options: BatchOptions) -> Draft:
        """Check a whole batch that has no budget."""
        preparation = self._begin_batch(tasks, options)
        drafts = list(draft_tasks(preparation, with_options(tasks, preparation.options)))
        return draft_batch(preparation, drafts, Budget(), self._cwd)

    async def large_batch(self, tasks: Sequence[Task], options: BatchOptions, budget: Budget) -> Draft:
        """Check a whole batch of any size, and let other work go on meanwhile."""
        budget = checked(budget)
        if any(isinstance(task, Task) and task.schema is not None for task in tasks):
            await self._environment.preload("jsonschema")
        preparation = self._begin_batch(tasks, options)
        drafts = await in_steps(draft_tasks(preparation, with_options(tasks, preparation.options)))
        return draft_batch(preparation, drafts, budget, self._cwd)

    def _begin_batch(self, tasks: Sequence[Task], options: BatchOptions) -> Preparation:
        if not 0 < len(tasks) <= MAX_TASKS:
            raise RetinueError(f"a batch takes from 1 to {MAX_TASKS:,} tasks, not {len(tasks):,}")
        return self.begin(checked(options))
