"""What a person sees in Pi: the slash commands, the widget, and a result when it is collapsed."""

from retinue import wording
from retinue.errors import RetinueError, unknown
from retinue.library.api import Retinue
from retinue.surfaces.rendering import Hints, render
from retinue.texts import one_line
from retinue.types import Cause, RunResult, State

COMMANDS = {
    "agents": "List the agents that work can be handed to",
    "workflows": "List saved workflows and their runs",
    "retinue": "List runs, or: show, steer, answer, cancel, resume, diff, apply, undo RUN[/TASK] [TEXT]",
}
RESUME = "/retinue resume"
_VERBS = ("list", "show", "steer", "answer", "cancel", "resume", "diff", "apply", "undo")
_MOST_ROWS = 8
_MARKS = {State.COMPLETED: "✓", State.RUNNING: "●", State.WAITING: "◌", State.QUEUED: "·", State.PARTIAL: "~"}


async def command(engine: Retinue, name: str, text: str) -> str:
    if name == "agents":
        found, notes = engine.agents_and_notes()
        return "\n".join([*(f"{each.name}: {one_line(each.description, 100)}" for each in found), *notes])
    if name == "workflows":
        runs = [engine.get(run.id).peek() for run in engine.runs(20, own=True) if run.id.startswith("wf_")]
        return "\n".join([f"Saved: {', '.join(sorted(engine.workflows()))}", *map(_listed, runs)])
    verb, reference, message, *_ = [*(text.split(None, 2) or ["list"]), "", ""]
    if verb not in _VERBS:
        raise unknown("command", verb, _VERBS)
    if verb == "list":
        return "\n".join(map(_listed, engine.runs(20, own=True))) or "Nothing has been delegated in this conversation."
    if not reference:
        raise RetinueError(f"name a run, as in /retinue {verb} RUN; /retinue lists them")
    run = engine.get(reference)
    remarks: list[str] = []
    match verb:
        case "steer":
            receipt = await run.steer(message)
            return f"{receipt.status}: {receipt.detail}"
        case "answer":
            return f"Answered {await run.answer(message)}."
        case "cancel":
            if run.has_settled():
                await run.cancel()
            run.stop(State.CANCELLED)  # without reading the result, which the model is still to hear
            return f"Cancelling {run.id}."
        case "resume":
            await run.resume()
            return f"{run.id} goes on."
        case "diff":
            return (await run.diff(exact=False)).decode() or "There are no changes to show."
        case "apply":
            return wording.applied(await run.apply(say=remarks.append), remarks)
        case "undo":
            return wording.undone(await run.undo(say=remarks.append), remarks)
    return render(run.peek(), Hints(RESUME))


def _listed(run: RunResult) -> str:
    phase = f" [{run.workflow.phase}]" if run.workflow and run.workflow.phase else ""
    return f"{run.id} {run.state}{phase}, {wording.spending(run.usage)}: {one_line(run.title, 60)}"


def widget(engine: Retinue) -> list[str]:
    """A row for each agent at work, those that need someone first."""
    agents = engine.hosting.live_agents()
    agents.sort(key=lambda agent: (agent.cause is not Cause.QUESTION, agent.state is State.QUEUED))
    lines = []
    for agent in agents[:_MOST_ROWS]:
        doing = one_line(engine.monitor.activity(engine.monitor.get(agent.id)) or agent.state, 28)
        about = f"{one_line(agent.name, 16)} {one_line(agent.title, 28)}"
        lines.append(f"{_MARKS[agent.state]} {about} · {wording.tokens(agent.usage)} · {doing}")
    if len(agents) > _MOST_ROWS:
        lines.append(f"  and {len(agents) - _MOST_ROWS} more")
    return lines


def collapsed(engine: Retinue, text: str, run_id: str | None) -> str:
    if run_id is None:
        return "\n".join(one_line(line, 160) for line in text.split("\n", 5)[:5])
    run = engine.get(run_id).peek()
    lines = [
        f"{_MARKS.get(task.state, '✗')} {task.id}: {one_line(task.question or task.title, 70)}" for task in run.tasks
    ]
    if len(lines) > _MOST_ROWS:
        lines[_MOST_ROWS:] = ["  ..."]
    return "\n".join([wording.closing_line(run), *lines])
