"""What a host that has a model and tools of its own lends to the engine. It may change between calls."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from retinue.messages import Message
from retinue.models.protocol import LentModels
from retinue.tools.scope import LentTools
from retinue.types import Thinking

# In place of a run's id: the host's own conversation.
PARENT = "parent"


class HostServices(Struct):
    models: LentModels | None = None
    # For when the configuration names no model.
    model: str | None = None
    thinking: Thinking | None = None
    # What the user wrote for the host's system prompt.
    prompt: str = ""
    skill_files: Sequence[Path] = ()
    # Runs the writes and commands of agents that nothing else confines, so that the user's guards see them.
    tools: LentTools | None = None
    conversation: Sequence[Message] | None = None
