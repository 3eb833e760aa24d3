"""Whether a prompt asks for one of the agents by name."""

import re
import unicodedata
from collections.abc import Iterable

from retinue.errors import RetinueError

_VERBS = "have|ask|tell|get|let|make|please|delegate|assign|spawn|run|send|kick|dispatch"
_CJK = "让|请|叫|派|安排|委托|交给"
_WORD = r"[^\W\u2e80-\ud7ff]"
_STARTS, _ENDS = rf"(?<!{_WORD})(?<![-./`])", rf"(?!{_WORD}|[-/`']|\.\w)"
# What may stand between a verb and its agent, as in "delegate this to the reviewer".
_LINK = r"(?:off\s+|up\s+)?(?:(?:(?:this|it|that|these|them)\s+)?to\s+)?"
_ARTICLE = r"(?:the|an?)\s+"


def may_delegate(prompt: str) -> bool:
    """A cheap first look, which needs no names."""
    return re.search(rf"\b(?:{_VERBS})\b|{_CJK}", _folded(prompt[:4000])) is not None


def intended_agent(prompt: str, names: Iterable[str]) -> str | None:
    """The agent that follows a verb of delegation. A name that is only mentioned does not count."""
    text = _folded(prompt[:4000])
    named = {folded: name for name in names if (folded := _folded(name)) in text}
    if not named:
        return None
    name = f"(?:{'|'.join(map(re.escape, sorted(named, key=len, reverse=True)))}){_ENDS}"
    # After an article, a name that goes on into another word may be a plain noun, as in "run the task queue tests".
    alone = rf"(?={name}\s*(?:$|[,.:;]|(?:agent|subagent|to|on)\b))"
    directed = rf"(?:have|ask|tell|let)\s+{_ARTICLE}(?!task\b)|(?:{_VERBS})\s+{_LINK}(?:{_ARTICLE}{alone})?"
    others = rf"(?:\s*(?:,|and|or|&|和|与|或|、)\s*(?:{_ARTICLE})?{name})*"
    found = re.findall(rf"(?:{_STARTS}(?:{directed})@?|{_CJK})({name}{others})", text)
    agents = list(dict.fromkeys(named[each] for phrase in found for each in re.findall(_STARTS + name, phrase)))
    if len(agents) > 1:
        raise RetinueError(f"the prompt hands work to several agents ({', '.join(agents)}); name just one")
    return agents[0] if agents else None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
