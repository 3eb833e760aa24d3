"""Which of Git's variables reach a Git that Retinue starts for itself."""

import re
from collections.abc import Mapping

# These say where Git and the user's settings are. Any other could point it at the wrong repository.
_KEPT = re.compile(
    r"(?!GIT_).*|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+)|GIT_EXEC_PATH|GIT_SSH_COMMAND"
)


def for_git(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if _KEPT.fullmatch(name)}
