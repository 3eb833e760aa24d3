"""The provider keys in Pi's own files."""

import re
from contextlib import suppress
from pathlib import Path

from retinue.tools.secrets import credentials_in

_FILES = ("auth.json", "models.json")
# Pi uses this, but does not list it among its providers' variables.
_UNLISTED = ("AWS_BEARER_TOKEN_BEDROCK",)
_LABEL = re.compile(r"(?i)key|token|access|refresh|auth")
# Pi reads such a value from the environment.
_REFERENCE = re.compile(r'(?i)(?:key|token|authorization)"\s*:\s*"[^"$]*\$\{?(\w+)')


def keys_of_pi(folder: Path) -> tuple[set[str], set[str]]:
    """The variables that its files name as keys, and the keys that they hold."""
    names = set(_UNLISTED)
    values = set()
    for path in (folder / name for name in _FILES):
        values |= {
            each.value for each in credentials_in(str(path)) if _LABEL.search(each.label) and "$" not in each.value
        }
        with suppress(OSError):
            names |= set(_REFERENCE.findall(path.read_text("utf-8", "replace")))
    return names, values
