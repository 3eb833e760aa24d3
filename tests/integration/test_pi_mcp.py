"""The MCP server, driven by Pi's own client."""

import json

import pytest

from retinue.testing import call

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]


def test_a_scripted_parent_delegates_and_the_work_lands(lab, pi):
    lab.commit({"a": "a"})
    env = {"RETINUE_HOME": "${RETINUE_HOME}", "LAB_KEY": "${LAB_KEY}"}
    server = {"command": "retinue", "args": ["mcp"], "env": env, "exposure": "direct", "timeout": 3}
    lab.write(lab.folder / "home/.pi/agent/mcp.json", json.dumps({"mcpServers": {"retinue": server}}))
    # It outlasts Pi's timeout, so only progress can keep the call alive.
    child = lab.prompt(call("write", path="b", content="new"), {"text": "I wrote b.", "delay": 5})
    dispatch = call("mcp__retinue__delegate", tasks=[{"prompt": child, "workspace": "isolated"}], **{"async": False})
    said = pi("-p", lab.prompt(dispatch, {"echo": True}))
    assert "landing: applied" in said
    assert "I wrote b." in said
    assert lab.read("b") == "new"
