"""The executor that runs the loop in this process."""

from collections.abc import Sequence
from contextlib import aclosing

from msgspec.structs import replace

from retinue.agent.loop import Loop
from retinue.agent.protocol import Launch, Link
from retinue.messages import Message
from retinue.models.client import Models
from retinue.tools.secrets import Secrets
from retinue.tools.site import Bench, LentTools, Site
from retinue.tools.toolbox import Toolbox
from retinue.types import Outcome


class LocalExecutor:
    def __init__(self, models: Models, secrets: Secrets, lent: LentTools | None = None) -> None:
        self._lent = lent
        self._models = models
        self._secrets = secrets

    async def __call__(self, launch: Launch, site: Site, transcript: Sequence[Message], link: Link) -> Outcome:
        async with aclosing(Bench(site, self._secrets, self._lent)) as bench:
            launch = replace(launch, system=await bench.masker.mask_prompt(launch.system))
            toolbox = Toolbox(bench, launch.tools, launch.granted, link.call)
            with self._models.open(launch.models) as model:
                return await Loop(launch, model, toolbox, link).run(transcript)
