"""Draws docs/top.svg: `retinue top` over the demo's scenes, and a batch that is still at work."""

import asyncio
import re
from pathlib import Path

from retinue import Task
from retinue.cli.dashboard.app import Dashboard
from retinue.demo.scenes import SCENES, stage
from retinue.testing import call


async def main() -> None:
    async with stage() as (engine, model, project):
        for scene in SCENES[:3]:
            await (await scene(engine, model, project)).wait()
        reading, held = call("read", path="auth.py"), {"text": "", "gate": "never"}
        scripts = {
            "Add rate limiting to log_in": [reading, call("ask_parent", question="Per user, or per address?")],
            "Time the test suite": [call("grep", pattern="def test"), call("bash", command="sleep 60")],
            "Document the token format": [reading, held],
        }
        for prompt, steps in scripts.items():
            model.on(prompt, *steps)
        batch = await engine.start([Task(prompt, workspace="isolated") for prompt in scripts])
        await asyncio.sleep(3)
        async with (dashboard := Dashboard(engine)).run_test(size=(110, 30)) as pilot:
            await pilot.press("n")
            await pilot.pause(0.3)
            picture = dashboard.export_screenshot(title="retinue top")
        await batch.cancel()
    # It would load a font from the network.
    (Path(__file__).parents[1] / "docs/top.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.S))


asyncio.run(main())
