import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".cache"


def installed_llama():
    """llama.cpp from conda-forge, and SmolLM2 converted for it. Both are kept for the next run."""
    server, weights, tools = CACHE / "llama/bin/llama-server", CACHE / "smollm2.gguf", CACHE / "convert"
    if not server.exists():
        if not shutil.which("micromamba"):
            pytest.skip("installing llama.cpp needs micromamba")
        packages = ["-c", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run(["micromamba", "create", "-qy", "-p", CACHE / "llama", *packages], check=True)
    if not weights.exists():
        subprocess.run([sys.executable, "-m", "venv", tools], check=True)
        subprocess.run([tools / "bin/pip", "install", "-q", "huggingface_hub", "gguf", "numpy"], check=True)
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(CACHE / "huggingface")}
        subprocess.run([tools / "bin/python", HERE / "convert_smollm2.py", tools / "out.gguf"], env=env, check=True)
        (tools / "out.gguf").rename(weights)
    return server, weights


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    server, weights = installed_llama()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    home, url = tmp_path_factory.mktemp("llama"), f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --jinja -t 1 -c 8192 -np 1 --temp 0 -n 120".split()
    argv = [server, "-m", weights, "--chat-template-file", HERE / "tools.jinja", *options]
    env = {"HOME": str(home), "OMP_NUM_THREADS": "1"}
    with (home / "log").open("w") as log, subprocess.Popen(argv, env=env, stdout=log, stderr=log) as process:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while process.poll() is None:
                with suppress(OSError), direct.open(f"{url}/health"):
                    break
                time.sleep(0.1)
            assert process.poll() is None, (home / "log").read_text()
            yield url
        finally:
            process.kill()
