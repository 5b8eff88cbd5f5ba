"""Removes what looks like a credential from the text that a recording has to hold.

Arguments and the job's data are never recorded, so this is for secrets written in the job's code.
"""

import re

HIDDEN = "..."
_LONGEST_LINE = 200
_RUN = re.compile(r"[A-Za-z0-9+=]{16,}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_LONGEST_WORD, _SHORTEST_MEAN_WORD, _MOST_WORDS = 23, 3, 8
_ISSUED = re.compile(
    r"(?<![A-Za-z0-9])(hf_|sk[-_]|gh[a-z]_|github_pat_|glpat-|xox[a-z]-|wandb_v1_|AKIA|AIza|eyJ)"
    r"(?=[\w-]*[A-Z0-9]|[a-z]{16})[\w.-]{12,}"
)
_ASSIGNED = re.compile(
    r"""(?i)((?:token|secret|passw(?:or)?d|api_?key|access_?key|credential)(?:s|_key)?["']?\]?\s*[=:]\s*"""
    r"""[a-z]?(["']))(?:\\.|(?!\2).)+"""
)
_IN_A_URL = re.compile(r"(?<=://)[^/\s@'\"]+(?=@)|(?<=Bearer )[^\s'\"{]+")


def _hidden_if_random(match: re.Match[str]) -> str:
    """Hide random text, which splits into tiny pieces or not at all, unlike a name's words."""
    pieces = [len(word) for word in _WORD.findall(match[0])] or [_LONGEST_WORD]
    most = min(_MOST_WORDS, sum(pieces) / _SHORTEST_MEAN_WORD)
    is_random = max(pieces) > _LONGEST_WORD or len(pieces) > most
    return HIDDEN if is_random else match[0]


def without_tokens(text: str) -> str:
    return _RUN.sub(_hidden_if_random, _ISSUED.sub(HIDDEN, text))


def quotable(source: str) -> str:
    """Return a line of code with its secrets hidden. Only strings and comments can hold one."""
    source = _ASSIGNED.sub(rf"\1{HIDDEN}", source.strip()[: 2 * _LONGEST_LINE])
    return re.sub(
        r"""(["'])(?:\\.|(?!\1).)*\1?|#.*""",
        lambda quoted: without_tokens(_IN_A_URL.sub(HIDDEN, quoted[0])),
        source,
    )[:_LONGEST_LINE]
