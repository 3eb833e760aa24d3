"""The report, in real Chromium."""

import json
import os
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

from retinue.testing import call

pytestmark = pytest.mark.integration
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --allow-file-access-from-files --virtual-time-budget=5000 --dump-dom"
# The report runs no script, so a page around it takes the measurements.
MEASURER = """<iframe src="report.html" width="1000" height="3000" onload="
const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
const folded = all('[data-kind]').some((each) => each.checkVisibility());
all('summary').forEach((each) => each.click());
document.body.textContent = JSON.stringify({
  title: page.title, folded, unfolded: all('[data-kind]').every((each) => each.checkVisibility()),
  loaded: this.contentWindow.performance.getEntriesByType('resource').length,
  overflows: page.documentElement.scrollWidth > 1000,
  widest: Math.max(...all('.track .model').map((bar) => bar.offsetWidth)), text: page.body.innerText})"></iframe>"""


def test_it_draws_folds_and_loads_nothing(lab):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    nasty = "<script>document.title = 'hit'</script><img src=missing.png>" + "界" * 300 + "x" * 5000
    run = lab.json("run", lab.prompt(call("ls"), {"text": nasty, "delay": 1}))["id"]
    lab.cli("report", run, "-o", "report.html")
    flags = [*FLAGS.split(), f"--user-data-dir={lab.folder}/browser"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND")
    page = lab.write("outer.html", MEASURER).as_uri()
    done = subprocess.run([chromium, *flags, page], env=lab.env, capture_output=True, timeout=90, check=True)
    seen = json.loads(BeautifulSoup(done.stdout, "html.parser").body.text)
    assert seen["title"] == f"Retinue {run}"
    assert seen["loaded"] == 0
    assert seen["overflows"] is False
    assert seen["folded"] is False
    assert seen["unfolded"] is True
    assert seen["widest"] > 50
    assert "Cost by agent" in seen["text"]
