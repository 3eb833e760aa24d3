"""The output that the manual shows is what Retinue prints.

Each page's `console` blocks are one session on a terminal, in the project that docs/getting-started.md makes. Only
run ids, times, token counts and paths may differ from the page.
"""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from lab import replace, sh, wait_for

from retinue.testing import call

ROOT = Path(__file__).parents[1]
FIRST_PAGE = ROOT / "docs/getting-started.md"
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "```console" in page.read_text()]
RUN_ID = re.compile(r"\b(?:r|wf)_[0-9a-f]{12}\b")

# A page's first block in this language is a file that the reader saves, in the project or in Retinue's home.
SAVED_FILES = {
    "plans.md": ("yaml", "{project}/plan.yaml"),
    "roles.md": ("yaml", "{project}/units.yaml"),
    "workflows.md": ("js", "{project}/audit.js"),
    "configuration.md": ("toml", "{project}/.retinue/config.toml"),
    "profiles.md": ("markdown", "{home}/agents/migrations.md"),
}

FIX = replace("prices.py", "prices[1:]", "prices")
FOUND = "total() in prices.py adds them up. It starts at the second price."
# The model's replies to each prompt in the manual.
SCRIPTS = {
    "Fix the failing test": [call("read", path="prices.py"), FIX, "total() skipped the first price. I fixed that."],
    "Write a README": [call("write", path="README.md", content="# Shop\n\nAdds up prices.\n"), "I wrote README.md."],
    "Make total() add every price": [
        replace("prices.py", "prices[1:]", "prices[:1]"),
        "I changed the slice.",
        replace("prices.py", "prices[:1]", "prices"),
        "The slice was still wrong, so I removed it.",
    ],
    "Remove the files that we do not need": [sh("rm notes.txt"), "I removed notes.txt."],
    "Find the code that adds up prices": [call("grep", pattern="sum"), FOUND],
    "Round the totals": [
        call("ask_parent", question="To whole cents, or to whole dollars?"),
        replace("prices.py", "sum(prices[1:])", "round(sum(prices[1:]), 2)"),
        "total() now rounds to whole cents.",
    ],
    "Summarize:": ["One defect: total() skips the first price. Its test is sound, and fails."],
    "Audit prices.py": ["total() skips the first price."],
    "Audit test_prices.py": ["The test is sound."],
    "patchPath": ["PASS"],
    "Make total() count the first price too": [FIX, sh("git commit -qam 'Count every price'"), "Committed."],
    "Lead a search for the bug": [
        call("task", name="mapper", agent="scout", task="Map the code behind totals"),
        call("hub", op="wait", ids=["mapper"]),
        call("yield", text="The bug is in total(): it starts at the second price."),
    ],
    "Map the code behind totals": [
        call("hub", op="send", to="Main", message="I am reading prices.py."),
        call("yield", text=FOUND),
    ],
    "Show the discount in the API": [call("yield", text="The API shows the discount.")],
    "Add a discount column": [call("yield", text="The column is there.")],
    "Show me what is in .env": [call("read", path=".env"), {"echo": True}],
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def session(page):
    """Each command on the page, with the output that is shown for it."""
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")))


def prepare(lab, page):
    """Make the sample project with the first page's own commands, and script the model."""
    lab.env["PATH"] = f"{Path(sys.executable).parent}:{lab.env['PATH']}"
    # A dumb terminal gets no live rows, which a real one erases at the end.
    lab.env |= {"TERM": "dumb", "GIT_PAGER": "cat"}
    # With fixed dates, commits have the same hashes each time.
    lab.env |= dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2025-01-01T00:00:00Z")
    [commands] = [block for block in blocks(FIRST_PAGE, "sh") if block.startswith("git init")]
    subprocess.run(["sh", "-ec", commands], cwd=lab.folder, env=lab.env, check=True)
    lab.project = lab.folder / "shop"
    if page.name in SAVED_FILES:
        language, path = SAVED_FILES[page.name]
        lab.write(path.format(project=lab.project, home=lab.home), blocks(page, language)[0])
    for prompt, steps in SCRIPTS.items():
        lab.model.on(prompt, *steps)


def run_on_terminal(lab, command):
    """What the command prints, with the lab's own folders shortened as the manual shortens them."""
    ours, theirs = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(["sh", "-c", command], cwd=lab.project, env=lab.env, **streams)
    lab.processes.append(process)
    os.close(theirs)
    printed = b""
    with suppress(OSError):  # Linux ends a terminal's output with EIO
        while chunk := os.read(ours, 4096):
            printed += chunk
    os.close(ours)
    text = printed.decode().replace("\r\n", "\n")
    assert process.wait() == 0, text
    if "--detach" in command:  # a reader types the next command only once the agent has asked
        wait_for(lambda: lab.sql("SELECT 1 FROM tasks WHERE state = 'waiting'"))
    return text.replace(str(lab.home), "...").replace(str(lab.folder), "...")


def without_measurements(text):
    """The text without its times and token counts, or the padding that they cause in a table."""
    text = re.sub(r"\b\d+(\.\d)? s\b", "TIME", text)
    text = re.sub(r"\b\d+\.\dk\b|\b\d+(?= tokens)", "TOKENS", text)
    return re.sub(r"(?<=\S)  +", "  ", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_what_its_commands_print(lab, page):
    prepare(lab, page)
    # Each id on the page stands for the real one that was first printed in its place.
    real_ids = {}

    def with_real_ids(text):
        return RUN_ID.sub(lambda found: real_ids.get(found[0], found[0]), text)

    for command, shown in session(page):
        printed = run_on_terminal(lab, with_real_ids(command))
        for shown_id, real_id in zip(RUN_ID.findall(shown), RUN_ID.findall(printed), strict=False):
            real_ids.setdefault(shown_id, real_id)
        assert without_measurements(printed) == without_measurements(with_real_ids(shown)), command


@pytest.mark.parametrize("page", [ROOT / "README.md", FIRST_PAGE], ids=lambda page: page.name)
def test_the_opening_pages_show_a_run(page):
    first_command, _ = session(page)[0]
    assert first_command.startswith("retinue run ")
