"""Five ways to compose roles in plain Python. Each takes the engine from `async with retinue.open() as engine`."""

import asyncio
import json
from dataclasses import dataclass

from retinue import Retinue, Task


async def single(engine: Retinue, question: str, role: str = "scout") -> str:
    result = await engine.roles.run(Task(question, agent=role))
    return result.check().output


async def bounded_parallel(engine: Retinue, questions: list[str]) -> list[str | None]:
    """`max_concurrent` bounds the children at work. One that fails gives None, and harms no other."""
    answers = await asyncio.gather(*(single(engine, question) for question in questions), return_exceptions=True)
    return [answer if isinstance(answer, str) else None for answer in answers]


async def chain(engine: Retinue, steps: list[tuple[str, str]]) -> str:
    """Each step is a role and a task. The first failure ends it."""
    answer = ""
    for role, task in steps:
        answer = await single(engine, task.replace("{previous}", answer), role)
    return answer


async def fan_in(engine: Retinue, questions: list[str]) -> str:
    """If one part fails, the group cancels the rest."""
    async with asyncio.TaskGroup() as group:
        parts = [group.create_task(single(engine, question)) for question in questions]
    reports = json.dumps([part.result() for part in parts])
    return await single(engine, f"Reconcile these reports into one answer: {reports}", "researcher")


@dataclass
class Verdict:
    approved: bool
    findings: list[str]


async def review_loop(engine: Retinue, change: str, rounds: int = 3) -> str | None:
    """An author and a reviewer share one checkout. Gives the branch that holds the approved work."""
    async with engine.roles.workspace("review loop") as workspace:
        request = change
        for number in range(1, rounds + 1):
            (await engine.roles.run(Task(request, cwd=workspace.path))).check()
            review = Task(
                f"Round {number} of review. The goal: {change}", agent="reviewer", cwd=workspace.path, schema=Verdict
            )
            verdict = (await engine.roles.run(review)).check().data
            if verdict.approved:
                break
            request = f"The goal: {change}\nA reviewer asks for: {'; '.join(verdict.findings)}"
        else:
            raise RuntimeError(f"not approved after {rounds} rounds; the work is kept on a branch")
    return workspace.outcome.branch
