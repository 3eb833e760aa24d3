"""`retinue demo`."""

import click

from retinue.cli.terminal import say


@click.command()
def demo() -> None:
    """Watch agents work on a sample project. Needs no key and no network."""
    from retinue.processes.runtime import run_async

    raise SystemExit(run_async(_play))


async def _play() -> int:
    from retinue.cli.waiting import wait_and_show
    from retinue.demo.scenes import SCENES, stage, uncommitted_changes

    say("The model in this demo is scripted: its replies and token counts are canned, and nothing leaves this machine.")
    async with stage() as (engine, model, project):
        say(f"The engine, the tools and the store are real. They work on a sample project in {project}.")
        for number, scene in enumerate(SCENES, 1):
            say(f"\n=== {number}. {scene.__doc__}\n")
            if status := await wait_and_show(await scene(engine, model, project), as_json=False):
                return status
        say(f"\nThe working tree now holds everyone's changes, yours too:\n\n{uncommitted_changes(engine, project)}")
    say('\nNow with a real model:  retinue run --model PROVIDER/ID --agent explore "Explain this project"')
    return 0
