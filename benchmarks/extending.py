"""Many installed profiles, and one MCP server for many children."""

import json
import sys
from functools import partial

from harness import HERE, RETINUE, compare, lab

from retinue.testing import call

PROFILE = "---\nname: kind-{0}\ndescription: Expert {0}. Use it for: anything\ntools: Read, Grep, Bash\n---\n"


def profiles() -> None:
    with lab() as bare, lab(config='profile_dirs = ["~/more"]') as full:
        for number in range(400):
            (folder := full.home / f"more/{number % 10}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.md").write_text(PROFILE.format(number) + "Be thorough.\n" * 500)
        entrants = {
            "none": partial(bare.measure, [RETINUE, "run", "Go"]),
            "400, one of them used": partial(full.measure, [RETINUE, "run", "--agent", "kind-399", "Go"]),
        }
        compare("A run with installed profiles", 15, entrants)


def mcp_children() -> None:
    arguments = json.dumps([str(HERE.parent / "tests/tools/mcp_server.py"), "starts"])
    with lab(config=f'[mcp_servers.docs]\ncommand = "{sys.executable}"\nargs = {arguments}\nread_only = true') as place:
        (place.home / "agents").mkdir()
        (place.home / "agents/user.md").write_text("---\ntools: mcp__docs\n---\nLook it up.")
        prompt = place.model.script(call("mcp__docs__look"), "done")
        cost = place.measure([RETINUE, "run", "--agent", "user", "--max-concurrent", "30", *[prompt] * 30])
        starts = len((place.work / "starts").read_text().split())
        print(f"\n30 children, one MCP server: {starts} start, {cost.cpu:.2f} s CPU, {cost.peak_mb:.0f} MB")
