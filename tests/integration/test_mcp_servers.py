"""Children use the protocol's own reference server."""

import socket
import subprocess

import pytest
from lab import wait_for

from retinue.testing import call

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_tools_with_text_and_images(lab, node_programs, transport):
    lab.env["PATH"] = f"{node_programs}:{lab.env['PATH']}"
    server = 'command = "mcp-server-everything"'
    if transport == "http":
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # It takes no address, and would listen on all of them.
        patch = "const { Server } = require('net'), { listen } = Server.prototype;"
        patch += "Server.prototype.listen = function (port, ...rest) {"
        patch += " return listen.call(this, port, '127.0.0.1', ...rest) }"
        env = lab.env | {
            "PORT": str(port),
            "NODE_OPTIONS": f"--require {lab.write(lab.folder / 'loopback.cjs', patch)}",
        }
        lab.processes.append(
            subprocess.Popen(["mcp-server-everything", "streamableHttp"], env=env, stdout=subprocess.DEVNULL)
        )

        def is_up():
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", port))

        wait_for(is_up)
        server = f'url = "http://127.0.0.1:{port}/mcp"'
    lab.configure(f"[mcp_servers.all]\n{server}")
    result = await lab.run(call("mcp__all__get-sum", a=2, b=3), call("mcp__all__get-tiny-image"), tools=["mcp__all"])
    assert result.state == "completed", result.reason
    assert "5" in lab.told()[0], result.reason
    assert "data:image/png" in lab.sent(), result.reason
