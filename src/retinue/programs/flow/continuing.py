"""A blocked unit's one repair: the same agent goes on, in the same checkout."""

import msgspec
from msgspec.structs import replace

from retinue.agent.history import interrupted_results
from retinue.agent.protocol import prompts
from retinue.config import routing
from retinue.config.settings import Pin
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.messages import UserMessage
from retinue.programs.flow.drafting import active_flow, blocked_unit
from retinue.runs import control
from retinue.specs.runs import ProgramSpec, TaskSpec
from retinue.specs.units import FlowOptions
from retinue.store.runs import Record, encoded
from retinue.types import State


class Continuation:
    def __init__(self, engine: Engine, run: str | None, guidance: str, model_class: str | None) -> None:
        self._engine = engine
        self._guidance = control.checked_text(guidance)
        self._model_class = model_class
        if (flow := active_flow(engine) if run is None else engine.find(run)) is None or flow.kind != "flow":
            raise RetinueError("there is no blocked flow to continue")
        self.flow = flow
        self._unit = self._blocked()

    def _blocked(self) -> Record:
        flow = self._engine.store.runs.get(self.flow.id)
        if (name := blocked_unit(self._engine, flow)) is None:
            raise RetinueError(f"the flow {flow.id} is {flow.state}, and has no blocked unit that can be repaired")
        return self._engine.find(f"{flow.id}/{name}")

    def wants(self, record: Record) -> bool:
        """A later unit that has failed is not tried again: it blocks the flow when its turn comes."""
        return record.id == self._unit.id or record.state in (State.SKIPPED, State.INTERRUPTED)

    def revise(self, program: ProgramSpec) -> ProgramSpec:
        engine, unit, order = self._engine, self._blocked(), msgspec.convert(program.options, FlowOptions)
        text = prompts("flow_repair", reason=unit.reason, guidance=self._guidance)
        last = engine.store.transcripts.of_agent(unit.id)
        if last and not interrupted_results(last):
            engine.append(unit.id, unit.id, encoded(UserMessage(text, "renewal")))
        else:
            engine.store.mail.add_steer(unit, "repair", text)
        engine.store.runs.set_spec(unit.id, self._rerouted(engine.job_of(unit.id)))
        reviewers = {name: self._rerouted(job) if name == unit.name else job for name, job in order.reviewers.items()}
        order = replace(order, reviewers=reviewers, repaired=(*order.repaired, unit.name))
        return replace(program, options=msgspec.to_builtins(order))

    def _rerouted(self, job: TaskSpec) -> TaskSpec:
        config = self._engine.config
        if self._model_class is None or config.agents.get(job.profile, Pin()).model:
            return job
        route = routing.choose([self._model_class], config, self._engine.models.endpoint)
        return replace(
            job,
            agent_config=replace(job.agent_config, models=(route.model,), thinking=route.thinking or config.thinking),
        )
