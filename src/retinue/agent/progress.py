"""The course of one task: what it has spent, what the agent must be told, and whether it has ended.

All of it follows from the transcript, so a task that is resumed goes on exactly where it was.
"""

import math
from collections.abc import Sequence

from retinue.agent.protocol import AgentConfig, prompts
from retinue.messages import Message, Reply, Summary, ToolCall, ToolResult, UserMessage
from retinue.texts import one_line
from retinue.types import Outcome, State

WARN_AT = 0.8
# Turns in a row that may end without a usable answer.
MOST_MISSES = 5
_WHAT = {
    "max_turns": "turns",
    "max_tool_calls": "tool calls",
    "max_tokens": "tokens",
    "timeout_seconds": "time",
}


class TaskProgress:
    def __init__(self, agent_config: AgentConfig) -> None:
        self._limits = {name: limit for name in _WHAT if (limit := getattr(agent_config.limits, name)) is not None}
        self._deliver_with = agent_config.deliver_with
        self._at_limit = agent_config.at_limit
        self._yields = agent_config.yields
        self.said = ""
        self._begin()

    @classmethod
    def of(cls, agent_config: AgentConfig, transcript: Sequence[Message]) -> "TaskProgress":
        progress = cls(agent_config)
        for message in transcript:
            progress.add(message)
        return progress

    @property
    def is_spent(self) -> bool:
        """Whether it can get no further without a fresh allowance."""
        outcome = self.outcome()
        return self.on_last_turn if outcome is None else outcome.state is not State.COMPLETED

    def _begin(self) -> None:
        self._spent = dict.fromkeys(_WHAT, 0.0)
        self._warned: set[str] = set()
        self._reached: tuple[str, ...] = ()
        self._wrapped_up = False
        self._misses = 0
        self._complaint = ""
        # The reply that nothing has been said to yet, and the results of its calls.
        self._reply: Reply | None = None
        self._delivery: ToolResult | None = None
        # The start of an answer that was cut off at the output limit.
        self._begun = ""

    def add(self, message: Message) -> None:
        match message:
            case UserMessage(kind="task" | "renewal"):
                self.said = "" if message.kind == "task" else self.said
                self._begin()
            case UserMessage():
                self._reply = self._delivery = None
                self._warned.update(message.limits)
                self._reached = message.limits if message.kind == "last_turn" else self._reached
            case Reply():
                self._add_reply(message)
            case ToolResult(final=True):
                self._delivery = message
            case ToolResult(error=True):
                self._complaint = message.text
            case Summary():
                self._spent["max_tokens"] += message.usage.tokens

    def _add_reply(self, reply: Reply) -> None:
        self._reply, self._wrapped_up = reply, bool(self._reached)
        self._spent["max_turns"] += 1
        self._spent["max_tool_calls"] += sum(call.name != self._deliver_with for call in reply.calls)
        self._spent["max_tokens"] += reply.usage.tokens
        works = reply.stop == "end" and any(call.name != self._deliver_with for call in reply.calls)
        self._misses = 0 if works else self._misses + 1
        if reply.text.strip():
            self.said = self._begun + reply.text
        if reply.stop == "length" and not reply.calls:
            self._begun += reply.text

    @property
    def on_last_turn(self) -> bool:
        return bool(self._reached)

    @property
    def may_call(self) -> bool:
        return not self._reached or self._deliver_with is not None

    def refusal(self, reply: Reply, call: ToolCall) -> str | None:
        """Why a call of the latest reply must not run, if it must not."""
        if reply.stop != "end":
            return prompts("call_cut_off" if reply.stop == "length" else "call_after_end")
        if self._delivery:
            return prompts("call_after_end")
        if call.name == self._deliver_with or (self._yields and call.name == "yield"):
            return None
        if self._reached:
            return prompts("call_over_limit")
        if limit := self._limits.get("max_tool_calls"):
            later = sum(each.name != self._deliver_with for each in reply.calls[reply.calls.index(call) + 1 :])
            if self._spent["max_tool_calls"] - later > limit:
                return prompts("call_over_limit")
        return None

    def outcome(self) -> Outcome | None:
        """How the task ended, or None if it goes on."""
        outcome = self._outcome_of(self._reply) if self._reply else None
        if outcome is None and self._at_limit == "stop":
            reached = tuple(name for name, limit in self._limits.items() if self._spent[name] >= limit)
            return Outcome(State.PARTIAL, self._reason(reached), self.said) if reached else None
        return outcome

    def _reason(self, reached: tuple[str, ...]) -> str:
        names = ", ".join(f"{name} = {self._limits.get(name, math.nan):.12g}" for name in reached)
        return f"reached its limit on {_listed(reached)} ({names})"

    def _outcome_of(self, reply: Reply) -> Outcome | None:
        delivery = self._delivery
        if self._wrapped_up:
            answered = delivery is not None or not (reply.calls or self._correction(reply))
            state = State.COMPLETED if answered and self._at_limit == "hand_off" else State.PARTIAL
            return Outcome(state, self._reason(self._reached), self.said, delivery and delivery.data, final=True)
        if delivery and self._yields:
            return Outcome(State.COMPLETED, None, delivery.data, final=True)
        if delivery:
            return Outcome(State.COMPLETED, None, reply.text, delivery.data)
        if reply.stop == "refusal":
            return Outcome(State.FAILED, "the model declined the task", self.said)
        if not (reply.calls or self._correction(reply)):
            return Outcome(State.COMPLETED, None, self.said + f"\n\n{prompts('no_yield')}" * self._yields)
        if self._misses < MOST_MISSES:
            return None
        if reply.stop == "length":
            return Outcome(State.PARTIAL, "its replies kept reaching the output limit (max_output_tokens)", self.said)
        if self._deliver_with:
            detail = f": {one_line(self._complaint, 500)}" if reply.calls else ""
            return Outcome(State.FAILED, f"the model gave no valid {self._deliver_with}{detail}", self.said)
        return Outcome(State.FAILED, "the model's replies had no text", self.said)

    def notice(self, seconds: float) -> UserMessage | None:
        """What to tell the agent before its next turn."""
        if self._reached:
            return None
        spent = dict.fromkeys(_WHAT, -1.0) if self._at_limit == "stop" else self._spent | {"timeout_seconds": seconds}
        # The last turn counts as one of `max_turns`.
        reached = tuple(n for n, limit in self._limits.items() if spent[n] + (n == "max_turns") >= limit)
        if reached:
            section = "last_turn_structured" if self._deliver_with else self._at_limit
            return UserMessage(prompts(section, limits=_listed(reached), tool=self._deliver_with), "last_turn", reached)
        near = tuple(n for n, limit in self._limits.items() if spent[n] >= limit * WARN_AT and n not in self._warned)
        correction = self._reply and not self._reply.calls and self._correction(self._reply)
        texts = [prompts(correction, tool=self._deliver_with)] if correction else []
        texts += [prompts("warning", limits=_listed(near))] if near else []
        return UserMessage("\n\n".join(texts), "warning" if near else "correction", near) if texts else None

    def _correction(self, reply: Reply) -> str | None:
        """The prompt for a reply without calls that cannot stand as the answer."""
        if self._deliver_with:
            return "undelivered"
        if not reply.text.strip():
            return "blank"
        return "cut_off" if reply.stop == "length" else None


def _listed(names: tuple[str, ...]) -> str:
    return " and ".join(_WHAT[name] for name in names)
