"""`retinue mail`, `todo` and `goal`. A person speaks as Main, to any team in this project."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from retinue.cli.common import json_option, with_engine
from retinue.cli.terminal import say, say_json
from retinue.errors import RetinueError

if TYPE_CHECKING:
    from retinue.library.api import Retinue


@click.command(short_help="Send mail to an agent, or read the team's.")
@click.argument("to", required=False)
@click.argument("text", required=False)
@click.option("--inbox", is_flag=True, help="Take the unread mail that your own agents sent to Main.")
@json_option
@with_engine
async def mail(engine: Retinue, to: str | None, text: str | None, inbox: bool, as_json: bool) -> None:
    """Send TEXT to the agent named TO. Without TEXT, show this project's latest mail, or just that agent's."""
    if to and text is not None:
        return say(f"Message {engine.team.standing_in_for(to).send(to, text)}.")
    items = engine.team.inbox() if inbox else [item for team in engine.team.all_here() for item in team.log()]
    items = sorted((each for each in items if to in (None, each.sender, each.to)), key=lambda each: each.sent)
    if as_json:
        return say_json(items)
    lines = (
        f"{each.sender} -> {each.to}{'' if each.delivered or inbox else ' (unread)'}: {each.text}" for each in items
    )
    say("\n".join(lines) or "No mail.")


@click.command(short_help="Show or change an agent's goal.")
@click.argument("agent")
@click.argument("op", default="show", type=click.Choice(["show", "create", "pause", "resume", "complete", "drop"]))
@click.argument("objective", required=False)
@with_engine
async def goal(engine: Retinue, agent: str, op: str, objective: str | None) -> None:
    """Show or change the goal of AGENT. A change is also sent to it as mail."""
    from retinue import wording

    team = engine.team.standing_in_for(agent)
    say(engine.monitor.redact(wording.goal(team.goal(op, objective, of=agent))))
    if op != "show" and (fate := team.announce_goal(agent)):
        say(f"Message {fate}.")


@click.command(short_help="Keep and run a todo graph.")
@click.argument(
    "op", default="list", type=click.Choice(["list", "add", "run", "complete", "fail", "release", "remove"])
)
@click.argument("subject", metavar="[TITLE|ID]", required=False)
@click.option("--id", "todo_id", help="For add: the item's id.")
@click.option("--after", multiple=True, metavar="ID", help="For add: an item that must be completed first.")
@click.option("--agent", metavar="NAME", help="For add: the profile of the job that does it.")
@json_option
@with_engine
async def todo(
    engine: Retinue,
    op: str,
    subject: str | None,
    todo_id: str | None,
    after: tuple[str, ...],
    agent: str | None,
    as_json: bool,
) -> int | None:
    """The command line's todo graph in this project. `run` starts a job for each item as it becomes ready."""
    from retinue.cli.waiting import wait_and_show

    if op == "run":
        return await wait_and_show(engine.get(engine.team.run_todos()[0].root), as_json=as_json)
    if op == "list" and as_json:
        say_json(list(engine.team.todos.items().values()))
    elif op != "list" and not subject:
        raise RetinueError(f"{op} needs {'a title' if op == 'add' else 'an id'}")
    else:
        item = {"title": subject, "id": todo_id, "dependsOn": after, "agent": agent}
        arguments = {"items": [item]} if op == "add" else {"id": subject}
        say(await engine.team.call_tool("todo", {"op": op, **arguments}))
    return None
