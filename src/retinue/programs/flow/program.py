"""The body of a flow. Its state is that of its units, so it is resumed like any batch."""

import asyncio
from contextlib import closing
from functools import partial

import msgspec

from retinue.programs.flow.integration import UnitWorkplace
from retinue.runner.runner import work_in
from retinue.runs.run import Run
from retinue.runs.slot import Slot
from retinue.specs.units import FlowOptions, Verdict
from retinue.types import Outcome, State


async def run_flow(flow: Run) -> Outcome:
    flow.update(data=None)
    flow.enter(State.RUNNING)
    flow.set_paused(flow.paused)
    order, all_ready, until = (
        msgspec.convert(flow.program.options, FlowOptions),
        asyncio.Event(),
        flow.engine.changes.until,
    )
    paths = [UnitWorkplace(unit, order, all_ready) for unit in flow.children]
    starting = [place for place in paths if not place.run.state.settled]
    for place in starting:
        place.run.start(partial(_run_unit, place))
    await until(lambda: all(place.is_ready or place.run.state.settled for place in starting))
    if unready := next((place for place in starting if not place.is_ready), None):
        unready.is_broken = True
        return await _halt(flow, order, unready)
    all_ready.set()
    await until(lambda: all(place.is_implemented or place.run.state.settled for place in starting))
    for place in paths:
        place.context.turn.set()
        await place.run.wait()
        if place.run.state is not State.COMPLETED:
            return await _halt(flow, order, place)
    return Outcome(State.COMPLETED, data=msgspec.to_builtins(Verdict("completed", _integrated(flow))))


async def _run_unit(place: UnitWorkplace, unit: Run) -> Outcome:
    with closing(Slot(unit)) as slot:
        return await work_in(place, place.context, slot)


async def _halt(flow: Run, order: FlowOptions, place: UnitWorkplace) -> Outcome:
    unit = place.run
    for other in flow.live_children:
        other.stop(State.SKIPPED, f"the flow stopped at {unit.name}")
    for other in flow.children:
        await other.wait()
    if unit.state in (State.INTERRUPTED, State.CANCELLED):
        return Outcome(unit.state, f"{unit.name} was {unit.state}")
    if unit.state is State.SKIPPED:  # it could not be reopened
        return Outcome(
            State.FAILED,
            f"{unit.name} was discarded",
            data=msgspec.to_builtins(Verdict("failed", _integrated(flow), unit.name)),
        )
    is_final = place.is_broken or unit.name in order.repaired
    verdict = Verdict("failed" if is_final else "blocked", _integrated(flow), unit.name)
    how = "is blocked" if not is_final else "failed" if place.is_broken else "is blocked again, after its one repair"
    return Outcome(State.FAILED, f"{unit.name} {how}: {unit.reason}", data=msgspec.to_builtins(verdict))


def _integrated(flow: Run) -> list[str]:
    return [unit.name for unit in flow.children if unit.state is State.COMPLETED]
