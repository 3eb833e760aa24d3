"""Providers that fail, stall and throttle."""

from itertools import pairwise

import pytest
from lab import APIS, KEY

from retinue import Limits
from retinue.testing import call


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", [{"fail": {"status": 503, "times": 2}}, {"cut": 2}])
async def test_a_retry_runs_no_tool_again(lab, api, fault):
    lab.configure(api=api)
    result = await lab.run(*[call("bash", command="echo x >> log")] * 5, {"text": "the whole answer " * 5} | fault)
    assert (result.state, result.output) == ("completed", "the whole answer " * 5)
    assert lab.read("log") == "x\n" * 5 and lab.model.stats["requests"] == 8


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
    assert result.state == "failed" and said in result.reason and KEY not in result.reason
    assert lab.model.stats["requests"] == requests


async def test_a_fallback_takes_over_and_is_named(lab):
    lab.configure('fallback_models = ["lab/spare"]')
    result = await lab.run(call("ls") | {"fail": {"status": 429, "model": "scripted"}}, "ok")
    assert (result.state, result.model) == ("completed", "lab/spare") and "fell back to lab/spare" in result.notes[0]
    assert [body["model"] for body in lab.model.requests] == ["scripted"] * 6 + ["spare"] * 2


@pytest.mark.parametrize("keep_alive", [": ping\n\n", {"choices": [{"delta": {"content": " "}}]}, {"choices": []}])
async def test_a_stream_without_content_is_stalled(lab, keep_alive):
    result = await lab.run({"stall": 99, "keep_alive": keep_alive}, limits=Limits(stall_seconds=0.3))
    assert result.state == "failed" and "stalled" in result.reason and lab.model.stats["requests"] == 3


async def test_a_slow_stream_survives(lab):
    result = await lab.run({"filler": 50, "pace": 0.05}, limits=Limits(stall_seconds=1.5))
    assert result.state == "completed" and lab.model.stats["requests"] == 1


async def test_a_malformed_stream_fails_by_name(lab):
    assert "malformed stream" in (await lab.run({"raw": ["data: {broken\n\n"]})).reason


async def test_retry_after_is_honoured(lab):
    await lab.run({"text": "ok", "fail": {"status": 429, "times": 2, "retry_after": 0.3}})
    assert all(later.at - earlier.at >= 0.29 for earlier, later in pairwise(lab.model.server.received))


async def test_a_crowd_finds_the_providers_limit(lab):
    lab.model.server.limit, lab.model.server.retry_after = 3, 0.05
    task = lab.task(*[call("ls") | {"delay": 0.03}] * 4, "ok", agent="explore")
    async with lab.open(max_concurrent=24) as engine:
        result = await engine.run([task] * 24)
    assert result.state == "completed" and 0 < lab.model.stats["throttled"] <= 48


async def test_a_whole_reply_counts_however_the_connection_ends(lab):
    whole = 'data: {"choices": [{"delta": {"content": "paid for"}}]}\n\ndata: [DONE]\n\n'
    for step in {"raw": [whole], "cut": 9}, {"stall": 9, "keep_alive": whole}:
        assert (await lab.run(step)).output.startswith("paid for")
    assert lab.model.stats["requests"] == 2


async def test_a_fallback_keeps_to_its_own_cap(lab):
    from retinue.testing import ScriptedModel

    with ScriptedModel() as spare:
        spare.on("Go.", {"text": "ok", "delay": 0.02})
        providers, caps = {"spare": spare.provider()}, {"providers": {"spare": 1}}
        async with lab.open(providers=providers, concurrency=caps, fallback_models=["spare/m"]) as engine:
            result = await engine.run([lab.task({"fail": {"status": 402}}, agent="explore")] * 6)
        assert result.state == "completed" and spare.stats["peak_in_flight"] == 1
