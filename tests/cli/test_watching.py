"""The report, events as JSON, traces and completion."""

import asyncio
import json
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from lab import KEY, sh, until
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from retinue.testing import call

NASTY = f'</pre><script>alert(1)</script><img src="http://x.invalid/"> \x1b[31m {KEY}'


async def test_a_report_holds_results_diffs_and_transcripts_as_text(lab):
    lab.commit({"a": "old\n"})
    task = await lab.isolated(call("write", path="a", content=NASTY) | {"text": NASTY}, description=NASTY)
    lab.cli("report", lab.json("ls")[0]["id"], "-o", "../out.html")
    source = lab.read("../out.html")
    page = BeautifulSoup(source, "html.parser")
    assert not page.select("script, img, link, [src]")
    assert KEY not in source
    assert "\x1b" not in source
    section = page.find(id=task.run)
    assert "<script>" in section.select("ins")[-1].text
    assert section.select("del")[-1].text == "-old\n"
    assert [each["data-kind"] for each in section.select("[data-kind]")] == [
        "prompt",
        "reply",
        "call",
        "result",
        "reply",
    ]
    assert "finished" in lab.cli("report", task.run).stdout


async def test_the_timeline_tells_queued_model_tools_and_waiting_apart(lab):
    async with lab.open(max_concurrent=1) as engine:
        slow = lab.task({"text": "ok", "delay": 0.3}, agent="explore")
        steps = sh("sleep 0.3"), call("ask_parent", question="?"), {"text": "ok", "delay": 0.3}
        batch = await engine.start([slow, lab.task(*steps)])
        await until(batch.is_asking)
        await asyncio.sleep(0.3)
        assert "waiting" in await batch.report()
        await batch.answer("yes")
        await batch.wait()
        page = BeautifulSoup(await batch.report(), "html.parser")
    spent = Counter()
    for bar in page.select(".track")[1]:
        doing, seconds = bar["title"].removesuffix(" s").split(": ")
        spent[doing] += float(seconds)
    assert spent.keys() == {"queued", "model", "tools", "waiting"}
    assert min(spent.values()) >= 0.2


def test_tail_as_json_gives_one_event_a_line(lab):
    run = lab.json("run", lab.prompt(call("ls"), "two\nlines \x9b"))["id"]
    out = lab.cli("tail", run, "--json").stdout
    events = [json.loads(line) for line in out.splitlines()]
    assert [each["kind"] for each in events] == ["turn", "tool", "turn", "state", "state"]
    assert "\x9b" not in out
    assert events[2]["text"] == "two\nlines \x9b"
    assert events[-1]["state"] == "completed"


@pytest.fixture
def collected(lab):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        lab.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield spans
        server.shutdown()


def test_spans_nest_follow_the_conventions_and_hold_no_content(lab, collected):
    lab.cli("run", "PRIVATE " + lab.prompt(sh("echo PRIVATE; false"), "PRIVATE"))
    names = {span.span_id: span.name for span in collected}
    assert Counter((names.get(span.parent_span_id), span.name) for span in collected) == {
        (None, "invoke_workflow batch"): 1,
        ("invoke_workflow batch", "invoke_agent task"): 1,
        ("invoke_agent task", "chat scripted"): 2,
        ("invoke_agent task", "execute_tool bash"): 1,
    }
    used = {each.key for span in collected for each in span.attributes if each.key.startswith("gen_ai.")}
    assert "gen_ai.usage.input_tokens" in used
    assert not used - {v for v in vars(gen_ai_attributes).values() if type(v) is str}
    assert [span.name for span in collected if span.status.code == 2] == ["execute_tool bash"]
    assert "PRIVATE" not in str(collected)


def test_without_an_exporter_nothing_of_it_is_loaded(lab):
    lab.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = lab.cli("run", "Go").stderr
    assert "retinue.engine" in imported
    assert "opentelemetry" not in imported
    assert "textual" not in imported


def test_bash_completes_commands_runs_tasks_and_agents(lab):
    run = lab.json("run", "Go")["id"]
    lab.env["PATH"] = f"{Path(sys.executable).parent}:{lab.env['PATH']}"

    def offered(line):
        script = f'eval "$(retinue completion bash)"; COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1};'
        script += '_retinue_completion retinue; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script], env=lab.env, cwd=lab.project, text=True).split()

    assert offered("retinue rep") == ["report"]
    assert offered("retinue show r") == [run]
    assert offered(f"retinue diff {run} --task t") == ["task-1"]
    assert offered("retinue run --agent ex") == ["explore"]
