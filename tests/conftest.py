import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from lab import Lab

from retinue.testing import ScriptedModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# Under `&` or `nohup` these are ignored, and every program that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def lab(tmp_path, model):
    lab = Lab(tmp_path.resolve(), model)
    yield lab
    lab.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("integration"):
        report.outcome = "failed"
        report.longrepr = f"In CI, an integration test may not skip: {report.longrepr}"
    return report
