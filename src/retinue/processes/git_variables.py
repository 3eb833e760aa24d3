"""The variables and settings of a Git that Retinue starts."""

import re
from collections.abc import Mapping

# These say where Git and the user's settings are. Any other could point it at the wrong repository.
_KEPT = re.compile(
    r"(?!GIT_).*|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+)|GIT_EXEC_PATH|GIT_SSH_COMMAND"
)
# Each of these settings could otherwise name a program, or make Git write or fetch.
_SETTINGS = """
    core.fsmonitor=false core.hooksPath=/dev/null core.splitIndex=false core.quotePath=false color.ui=never
    color.diff=never color.status=never
    log.showSignature=false log.diffMerges=separate diff.submodule=short status.submoduleSummary=false
    gpg.program=/dev/null gpg.openpgp.program=/dev/null gpg.ssh.program=/dev/null gpg.x509.program=/dev/null
"""
QUIET_GIT = ["git", "--no-pager", "--no-optional-locks"]
QUIET_GIT += [word for setting in _SETTINGS.split() for word in ("-c", setting)]


def for_git(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if _KEPT.fullmatch(name)}


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """`env`, with variables that override these settings of Git's."""
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    added = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (name, value) in enumerate(settings.items(), first):
        added |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
    return {**env, **added}
