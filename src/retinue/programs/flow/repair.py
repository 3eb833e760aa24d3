"""A blocked unit's one repair: the same agent goes on, in the same checkout."""

import msgspec
from msgspec.structs import replace

from retinue.config import routing
from retinue.config.settings import Pin
from retinue.environment import Environment
from retinue.errors import RetinueError
from retinue.messages import UserMessage
from retinue.open_calls import interrupted_results
from retinue.programs.flow.drafting import blocked_unit
from retinue.records.reader import RunReader
from retinue.runs.control import checked_text
from retinue.runs.recorder import RunRecorder
from retinue.runs.resume import ResumeOptions
from retinue.specs.runs import ProgramSpec, TaskSpec
from retinue.specs.units import FlowOptions
from retinue.store.runs import Record, encoded
from retinue.store.store import Store
from retinue.texts import Texts
from retinue.types import State

prompts = Texts("programs/prompts.md")


class FlowRepairs:
    def __init__(self, environment: Environment, store: Store, reader: RunReader, recorder: RunRecorder) -> None:
        self._environment = environment
        self._store = store
        self._reader = reader
        self._recorder = recorder

    def plan(self, flow: Record, guidance: str, model_class: str | None) -> ResumeOptions:
        """How to resume a flow so that its blocked unit is repaired."""
        guidance = checked_text(guidance)
        unit = self._blocked_unit(flow.id)

        def is_wanted(record: Record) -> bool:
            # A later unit that has failed is not tried again: it blocks the flow when its turn comes.
            return record.id == unit.id or record.state in (State.SKIPPED, State.INTERRUPTED)

        def revise(program: ProgramSpec) -> ProgramSpec:
            # Found again, within the transaction, in case someone else has repaired it meanwhile.
            return self._repair(self._blocked_unit(flow.id), program, guidance, model_class)

        return ResumeOptions(revise=revise, wanted=is_wanted)

    def _blocked_unit(self, flow_id: str) -> Record:
        flow = self._store.runs.get(flow_id)
        name = blocked_unit(self._store, flow)
        if name is None:
            raise RetinueError(f"the flow {flow.id} is {flow.state}, and has no blocked unit that can be repaired")
        return self._reader.find(f"{flow.id}/{name}")

    def _repair(self, unit: Record, program: ProgramSpec, guidance: str, model_class: str | None) -> ProgramSpec:
        self._tell(unit, prompts("flow_repair", reason=unit.reason, guidance=guidance))
        self._store.runs.set_spec(unit.id, self._rerouted(self._reader.task_spec(unit.id), model_class))
        options = msgspec.convert(program.arguments, FlowOptions)
        reviewers = dict(options.reviewers)
        if unit.name in reviewers:
            reviewers[unit.name] = self._rerouted(reviewers[unit.name], model_class)
        options = replace(options, reviewers=reviewers, repaired=(*options.repaired, unit.name))
        return replace(program, arguments=msgspec.to_builtins(options))

    def _tell(self, unit: Record, text: str) -> None:
        transcript = self._store.transcripts.of_agent(unit.id)
        if transcript and not interrupted_results(transcript):
            self._recorder.append(unit.id, unit.id, encoded(UserMessage(text, "renewal")))
        else:
            self._store.mail.add_steer(unit, "repair", text)

    def _rerouted(self, spec: TaskSpec, model_class: str | None) -> TaskSpec:
        config = self._environment.config
        if model_class is None or config.agents.get(spec.profile, Pin()).model:
            return spec
        route = routing.choose([model_class], config, self._environment.models.endpoint)
        agent_config = replace(spec.agent_config, models=(route.model,), thinking=route.thinking or config.thinking)
        return replace(spec, agent_config=agent_config)
