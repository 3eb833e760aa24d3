"""Checking the set-up. Nothing is contacted."""

import re
import shutil
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from retinue import wording
from retinue.config import routing
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.prepare.catalog import enabled_profiles
from retinue.processes.confinement import method, require_method

_OLDEST_GIT = (2, 38)


class Finding(NamedTuple):
    subject: str
    is_ok: bool
    text: str


def check_setup(engine: Engine) -> list[Finding]:
    checks: dict[str, Callable[[Engine], str]] = {
        "git": _git,
        "search": _search,
        "confinement": _confinement,
        "store": _store,
        "config": _config,
        "model": _model,
        "profiles": _profiles,
    }
    findings = []
    for subject, check in checks.items():
        try:
            findings.append(Finding(subject, is_ok=True, text=check(engine)))
        except RetinueError as error:
            findings.append(Finding(subject, is_ok=False, text=str(error)))
    return findings


def _git(engine: Engine) -> str:
    version = subprocess.run(["git", "version"], capture_output=True, text=True).stdout if shutil.which("git") else ""
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise RetinueError(f"{version.strip() or 'not found'}; install Git {'.'.join(map(str, _OLDEST_GIT))} or newer")
    return version.strip()


def _search(engine: Engine) -> str:
    return shutil.which("rg") or "git grep (ripgrep is faster, and is used if it is on PATH)"


def _confinement(engine: Engine) -> str:
    if engine.environment.config.sandbox is not False:
        require_method()
        return str(method())
    return f"{method()}, but not in your own tree (sandbox = false)" if method() else "none (sandbox = false)"


def _store(engine: Engine) -> str:
    engine.store.check()
    return str(engine.store.path)


def _config(engine: Engine) -> str:
    path = engine.environment.paths.config_file
    source = str(path) if path.exists() else f"defaults (there is no {path})"
    return "; ".join([source, *engine.environment.config_notes])


def _model(engine: Engine) -> str:
    config = engine.environment.config
    models = engine.environment.models
    name = routing.choose([], config, models.endpoint).model
    for fallback in config.fallback_models:
        routing.choose([fallback], config, models.endpoint)
    provider = models.endpoint(name).provider
    address = re.sub(r"//[^/]*@", "//", provider.base_url)
    return f"{name} at {address} ({provider.api}); price {'known' if models.has_price(name) else 'unknown'}"


def _profiles(engine: Engine) -> str:
    found, notes = enabled_profiles(engine.environment)
    return "; ".join([wording.counted(len(found), "profile"), *notes])
