"""The manual's examples run, and its links lead somewhere. test_tutorial.py checks the output that it shows."""

import ast
import asyncio
import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from lab import wait_for

import retinue
from retinue.cli.main import retinue as command_line
from retinue.config.settings import Config
from retinue.documents import convert, parse_toml
from retinue.testing import call

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
TOPICS = [page for page in PAGES if page.parent.name in ("guides", "reference")]


def name_of(page):
    return str(page.relative_to(ROOT))


def examples(language, page="*"):
    found = (
        (each, re.findall(rf"```{language}\n(.*?)```", each.read_text(), re.S)) for each in PAGES if each.match(page)
    )
    return [pytest.param(text, id=f"{each.stem}-{n}") for each, texts in found for n, text in enumerate(texts)]


def example(language, page):
    return examples(language, f"{page}.md")[0].values[0]


@pytest.fixture
def project(lab):
    lab.write(lab.folder / "bin/pytest", "#!/bin/sh\n").chmod(0o755)
    lab.env["PATH"] = f"{lab.folder}/bin:{Path(sys.executable).parent}:{lab.env['PATH']}"
    lab.commit({"notes.txt": "8080"})
    return lab


@pytest.mark.parametrize("source", examples("python"))
def test_python(project, monkeypatch, capsys, source):
    delivery = [call("structured_output", files=["a"])] if "schema=" in source else []
    project.model.on("Map the auth flow", *delivery, "Mapped.")
    monkeypatch.chdir(project.project)
    monkeypatch.setattr(os, "environ", project.env)
    code = compile(source, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    names = {"retinue": retinue, "Task": retinue.Task, "__name__": "builtins"}
    ran = eval(code, names)
    if inspect.isawaitable(ran):
        asyncio.run(ran)
    assert "def main" not in source or capsys.readouterr().out == "Mapped.\n"
    if "result" in names:
        assert names["result"].state == "completed"


@pytest.mark.parametrize("text", examples("toml"))
def test_configuration(text):
    if "[mcp_servers.retinue]" in text:  # another host's file
        assert parse_toml(text)["mcp_servers"]["retinue"]["args"] == ["mcp"]
    else:
        convert(parse_toml(text), Config)  # raises for an unknown key


@pytest.mark.parametrize("text", [each for each in examples("sh") if re.search("(?m)^retinue ", each.values[0])])
def test_commands_and_their_options_exist(text):
    for line in re.findall(r"(?m)^retinue ([^>#\n]*)", text):
        name, *words = shlex.split(line)
        command_line.get_command(None, name).make_context(name, words)  # raises if they do not


def test_a_script_steers_a_detached_run(project):
    project.model.on("Port the tests", {"gate": "steered"})
    argv = ["bash", "-ec", example("sh", "supervision")]
    script = subprocess.Popen(argv, cwd=project.project, env=project.env, stdout=subprocess.PIPE, text=True)
    project.processes.append(script)
    wait_for(lambda: project.model.stats["at:steered"])
    receipt = script.stdout.readline()
    project.model.open_gate("steered")
    script.communicate()
    assert receipt.startswith(("steered", "activated"))
    assert script.returncode == 0
    assert project.json("ls")[0]["state"] == "completed"


def test_the_profile_runs(project):
    project.configure('aliases.frontier = "lab/scripted"')
    project.write(project.home / "agents/migrations.md", example("markdown", "profiles"))
    assert project.json("run", "--agent", "migrations", "Go")["state"] == "completed"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (path or page.name)).read_text())
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)], path


@pytest.mark.parametrize("page", TOPICS, ids=name_of)
def test_the_index_lists_each_page(page):
    assert f"]({page.parent.name}/{page.name})" in (ROOT / "docs/README.md").read_text()


@pytest.mark.parametrize("page", TOPICS, ids=name_of)
def test_corner_cases_come_last(page):
    assert "Corner cases" not in re.findall(r"(?m)^## (.*)", page.read_text())[:-1]


def test_every_prompt_that_the_code_names_exists():
    for path in (ROOT / "src").rglob("*.py"):
        source = path.read_text()
        if named := set(re.findall(r'\bprompts\(\s*"(\w+)"', source)):
            own_file = re.search(r'prompts = Texts\("(.*)"\)', source)
            file = ROOT / "src/retinue" / own_file[1] if own_file else path.with_name("prompts.md")
            assert named <= set(re.findall(r"(?m)^# (\w+)$", file.read_text())), path
