"""The body of a workflow: run the script, and tell it of each result in turn, until it ends."""

from typing import Any

import msgspec
from msgspec.structs import replace

from retinue.errors import RetinueError, StoreError
from retinue.programs.batch import summary
from retinue.programs.workflow.calls import AT_RETURN, BY_SCRIPT, Call, Calls
from retinue.programs.workflow.drafting import WorkflowOptions
from retinue.programs.workflow.replay_log import digest
from retinue.programs.workflow.sandbox import LOG_LINES, Ending, Step, open_sandbox
from retinue.records.results import chosen, current_children
from retinue.runs.run import Run
from retinue.types import Outcome, Script, State


async def run_workflow(workflow: Run) -> Outcome:
    order = msgspec.convert(workflow.program.options, WorkflowOptions)
    workflow.update(workflow=Script(order.path or _saved_copy(workflow, order), order.args), notes=(), data=None)
    workflow.enter(State.RUNNING)
    workflow.set_paused(workflow.paused)
    calls, failures = Calls(workflow, order.replay_failures), list[str]()
    try:
        ending = await _play(workflow, order, calls, failures)
    except StoreError:
        raise
    except RetinueError as error:
        ending = Ending(error=str(error))
    if ending.error is not None:
        calls.abandon("its script failed")
        return Outcome(State.FAILED, ending.error)
    if cut_short := calls.close():
        workflow.note(f"not finished when the script returned, and cancelled: {', '.join(cut_short[:20])}")
    for child in workflow.children:
        await child.wait()
    for failure in failures[:20]:
        workflow.note(f"a step in parallel() failed: {failure}")
    store = workflow.engine.store
    wanted = [c for c in current_children(store, store.runs.get(workflow.id)) if c.reason not in (BY_SCRIPT, AT_RETURN)]
    outcome = Outcome(State.FAILED, failures[0]) if failures else summary(wanted)
    return replace(outcome, data=ending.result)


async def _play(workflow: Run, order: WorkflowOptions, calls: Calls, failures: list[str]) -> Ending:
    now = workflow.engine.store.runs.get(workflow.id).created
    async with open_sandbox() as sandbox:
        step = await sandbox.begin(order.source, order.args, now, digest(workflow.id))
        while True:
            _show(workflow, step)
            failures += step.failures
            for request in step.requests:
                calls.take(request)
            if step.ended:
                return step.ended
            call = await calls.next_to_end()
            now = (call.record and call.record.finished) or now
            step = await sandbox.step(
                now, digest(workflow.id, call.key), call=call.request.call, **_news(workflow, call)
            )


def _news(workflow: Run, call: Call) -> dict[str, Any]:
    store = workflow.engine.store
    if (record := call.record) is None:
        return {"error": call.refusal, "state": State.CANCELLED if call.refusal == BY_SCRIPT else None}
    if record.state is not State.COMPLETED:
        return {"error": f"{record.name} is {record.state}: {record.reason}", "state": record.state}
    report = store.runs.report(chosen(store, record).id)
    return {"value": report.output if call.request.options.get("schema") is None else report.data}


def _show(workflow: Run, step: Step) -> None:
    script = workflow.report.workflow
    assert script
    if step.phase not in (None, script.phase):
        workflow.emit("phase", step.phase or "")
    for line in step.log:
        workflow.emit("log", line)
    if step.phase or step.meta is not None or step.log:
        meta, log = script.meta if step.meta is None else step.meta, (*script.log, *step.log)[-LOG_LINES:]
        workflow.update(workflow=replace(script, meta=meta, phase=step.phase or script.phase, log=log))


def _saved_copy(workflow: Run, order: WorkflowOptions) -> str:
    """A script that was given as text gets a file, so that it can be edited. Edits that are there already stay."""
    workflow.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (path := workflow.folder / f"script-{digest(order.source)[:8]}.js").exists():
        path.write_text(order.source, "utf-8")
    return str(path)
