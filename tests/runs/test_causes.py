"""Why a run waits or has ended is data, so that no program need read its reason."""

import pytest
from lab import lines, replace, sh, until

from retinue import Cause, Limits
from retinue.testing import call


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        (Limits(max_turns=2), Cause.TURN_LIMIT),
        (Limits(max_tool_calls=1), Cause.TURN_LIMIT),
        (Limits(max_tokens=1), Cause.TOKEN_LIMIT),
    ],
)
async def test_a_limit(lab, limits, cause):
    result = await lab.run(sh("true"), sh("true"), sh("true"), limits=limits)
    assert result.cause is cause


async def test_a_budget_is_the_cause_for_a_skipped_task_its_dependent_and_the_run(lab):
    tasks = [lab.task("one"), lab.task("two"), lab.task("three", depends_on=["task-2"])]
    async with lab.open() as engine:
        result = await engine.run(tasks, token_budget=1)
    assert [task.cause for task in result.tasks] == [None, Cause.TOKEN_BUDGET, Cause.TOKEN_BUDGET]
    assert result.cause is Cause.TOKEN_BUDGET


async def test_a_conflict(lab):
    lab.commit({"a": lines()})
    async with lab.open() as engine:
        tasks = [lab.task(replace("a", "<1>", text), workspace="isolated") for text in ("one", "two")]
        result = await engine.run(tasks)
    assert [task.cause for task in result.tasks] == [None, Cause.CONFLICT]


async def test_a_question_is_the_cause_only_until_it_is_answered(lab):
    async with lab.open() as engine:
        batch = await engine.start(lab.task(call("ask_parent", question="Which?")))
        await until(lambda: batch.result().tasks[0].cause is Cause.QUESTION)
        await batch.answer("That one")
        result = await batch.wait()
    assert result.tasks[0].cause is None
