"""The manual's examples run, and its links lead somewhere."""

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

import retinue
from retinue.cli.main import retinue as command_line
from retinue.config.settings import Config
from retinue.documents import convert, parse_toml
from retinue.testing import call

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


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
    project.model.on("Map the auth flow", *[call("structured_output", files=["a"])] * ("schema=" in source), "Mapped.")
    monkeypatch.chdir(project.project), monkeypatch.setattr(os, "environ", project.env)
    code = compile(source, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    names = {"retinue": retinue, "Task": retinue.Task, "__name__": "builtins"}
    if inspect.isawaitable(ran := eval(code, names)):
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


@pytest.mark.parametrize("page", ["supervision", "teams", "workspaces"])
def test_shell_sessions(project, page):
    script = re.sub(r"(?m)^retinue steer.*", r"\g<0> || true", example("sh", page))  # it has finished by then
    subprocess.run(["bash", "-ec", script], cwd=project.project, env=project.env, check=True, capture_output=True)
    assert project.json("ls")[0]["state"] == "completed"


def test_the_plan_the_workflow_the_profile_and_the_flow(project):
    project.configure('aliases.frontier = "lab/scripted"')
    files = {"plan.yaml": ("yaml", "cli"), "audit.js": ("js", "workflows"), "units.yaml": ("yaml", "roles")}
    project.commit({name: example(*source) for name, source in files.items()})
    project.write(project.home / "agents/m.md", example("markdown", "profiles"))
    project.model.on("patchPath", "PASS")
    project.model.on("trailing comma", call("bash", command="touch p; git add p; git commit -qm p"), "Done.")
    for words in (
        "run --plan plan.yaml",
        'workflow audit.js --args ["a"]',
        "run --agent migrations Go",
        "flow units.yaml",
    ):
        assert project.json(*words.split())["state"] == "completed"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (path or page.name)).read_text())
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)], path


def test_every_prompt_that_the_code_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    text = (ROOT / "src/retinue/agent/prompts.md").read_text()
    assert {*re.findall(r'\bprompts\(\s*"(\w+)"', source)} <= {*re.findall(r"(?m)^# (\w+)$", text)}
