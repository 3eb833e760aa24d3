"""Providers that fail, stall and throttle."""

import asyncio
import json
from itertools import pairwise

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from lab import APIS, KEY

from retinue import Limits, Task
from retinue.testing import call


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", [{"fail": {"status": 503, "times": 2}}, {"cut": 2}])
async def test_a_retry_runs_no_tool_again(lab, api, fault):
    lab.configure(api=api)
    result = await lab.run(*[call("bash", command="echo x >> log")] * 5, {"text": "the whole answer " * 5} | fault)
    assert result.state == "completed"
    assert result.output == "the whole answer " * 5
    assert lab.read("log") == "x\n" * 5
    assert lab.model.stats["requests"] == 8


@pytest.mark.parametrize(
    ("fail", "requests", "said"),
    [
        ({"status": 503, "message": "down"}, 6, "HTTP 503: down"),
        ({"status": 429}, 6, "HTTP 429"),
        ({"status": 429, "message": "insufficient_quota"}, 1, "insufficient_quota"),
        ({"status": 429, "retry_after": 86400}, 1, "86400 s"),
        ({"status": 401, "message": f"bad key {KEY}"}, 1, "check the provider's key"),
        ({"status": 400, "message": "prompt is too long"}, 1, "too long"),
    ],
)
async def test_a_lasting_fault_fails_after_bounded_requests(lab, fail, requests, said):
    result = await lab.run({"fail": fail})
    assert result.state == "failed"
    assert said in result.reason
    assert KEY not in result.reason
    assert lab.model.stats["requests"] == requests


async def test_a_fallback_takes_over_and_is_named(lab):
    lab.configure('fallback_models = ["lab/spare"]')
    result = await lab.run(call("ls") | {"fail": {"status": 429, "model": "scripted"}}, "ok")
    assert result.state == "completed"
    assert result.model == "lab/spare"
    assert "fell back to lab/spare" in result.notes[0]
    assert [body["model"] for body in lab.model.requests] == ["scripted"] * 6 + ["spare"] * 2


@pytest.mark.parametrize("keep_alive", [": ping\n\n", {"choices": [{"delta": {"content": " "}}]}, {"choices": []}])
async def test_a_stream_without_content_is_stalled(lab, keep_alive):
    result = await lab.run({"stall": 99, "keep_alive": keep_alive}, limits=Limits(stall_seconds=0.3))
    assert result.state == "failed"
    assert "stalled" in result.reason
    assert lab.model.stats["requests"] == 3


async def test_a_slow_stream_survives(lab):
    result = await lab.run({"filler": 50, "pace": 0.05}, limits=Limits(stall_seconds=1.5))
    assert result.state == "completed"
    assert lab.model.stats["requests"] == 1


async def test_a_malformed_stream_fails_by_name(lab):
    assert "malformed stream" in (await lab.run({"raw": ["data: {broken\n\n"]})).reason


async def test_retry_after_is_honoured(lab):
    await lab.run({"text": "ok", "fail": {"status": 429, "times": 2, "retry_after": 0.3}})
    assert all(later.at - earlier.at >= 0.29 for earlier, later in pairwise(lab.model.server.received))


async def test_a_crowd_finds_the_providers_limit(lab):
    lab.model.server.limit = 3
    lab.model.server.retry_after = 0.05
    task = lab.task(*[call("ls") | {"delay": 0.03}] * 4, "ok", agent="explore")
    async with lab.open(max_concurrent=24) as engine:
        result = await engine.run([task] * 24)
    assert result.state == "completed"
    assert 0 < lab.model.stats["throttled"] <= 48


async def test_a_whole_reply_counts_however_the_connection_ends(lab):
    whole = 'data: {"choices": [{"delta": {"content": "paid for"}}]}\n\ndata: [DONE]\n\n'
    for step in {"raw": [whole], "cut": 9}, {"stall": 9, "keep_alive": whole}:
        assert (await lab.run(step)).output.startswith("paid for")
    assert lab.model.stats["requests"] == 2


async def test_a_fallback_keeps_to_its_own_cap(lab):
    from retinue.testing import ScriptedModel

    with ScriptedModel() as spare:
        spare.on("Go.", {"text": "ok", "delay": 0.02})
        providers = {"spare": spare.provider()}
        caps = {"providers": {"spare": 1}}
        async with lab.open(providers=providers, concurrency=caps, fallback_models=["spare/m"]) as engine:
            result = await engine.run([lab.task({"fail": {"status": 402}}, agent="explore")] * 6)
        assert result.state == "completed"
        assert spare.stats["peak_in_flight"] == 1


async def test_ollama_is_asked_for_its_window_and_a_cut_request_is_never_answered(lab):
    async def chat(request):
        messages = (await request.json())["messages"]
        tokens = min(sum(len(message["content"]) for message in messages) // 4, 4096)
        chunk = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": tokens}}
        return web.Response(text=f"data: {json.dumps(chunk)}\n\n", content_type="text/event-stream")

    async def loaded(_):
        return web.json_response({"models": [{"name": "m:latest", "context_length": 4096}]})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/api/ps", loaded)])
    earlier = await lab.run("word " * 9000)
    async with TestServer(app) as server:
        lab.env["OLLAMA_HOST"] = str(server.make_url(""))
        assert (await lab.run(model="ollama/m", resume_from=earlier.run)).output == "ok"
        assert lab.sql("SELECT count(*) FROM messages WHERE json_extract(body, '$.role') = 'summary'") == [(1,)]
        async with lab.open(model="ollama/m") as engine:
            assert "window of 4,096 tokens" in (await engine.run(Task("word " * 9000))).reason


async def test_a_refusal_that_comes_before_a_large_request_is_sent_is_heard(lab):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 401 -\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with lab.open(providers={"lab": {"base_url": url}}) as engine:
            assert "HTTP 401" in (await engine.run(Task("word " * 700_000))).reason
