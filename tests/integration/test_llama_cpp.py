"""The three wire formats, against a server that we did not write and a real, tiny model."""

import pytest
from lab import APIS

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("api", APIS)
def test_a_real_model_reads_a_file_and_answers(lab, llama, api):
    lab.commit({"config.txt": "The server port is 7341.\n"})
    lab.profile("reader", "tools: read", body="")
    base_url = llama if api == "messages" else f"{llama}/v1"
    lab.write(
        lab.home / "config.toml", f'model = "llama/smol"\n[providers.llama]\napi = "{api}"\nbase_url = "{base_url}"'
    )
    result = lab.json("run", "--agent", "reader", "--max-turns", 4, "Read config.txt. What is the server port?")
    assert "7341" in result["tasks"][0]["output"]
    assert result["usage"]["cache_read"] > 0
