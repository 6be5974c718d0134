"""Recognises a secret by its name, its form or its position in a text."""

import functools
import os
import re
from collections.abc import Iterator

Span = tuple[int, int]

SHORTEST = 12
"""A shorter secret is recognised only as a whole word."""
LONGEST = 4_000
"""Before a text is truncated, this many characters after the cut are also searched."""

_SECRET_NAME = re.compile(
    r"""
    secret | passw(or)?d | passphrase | credential | cookie | webhook | connection_?string
    | (api|access|private|account)keys?(_|$) | token(_|$)
    | (^|_)(key|auth|authorization|bearer|pass|pw|pat|jwt|dsn|creds)(_|$) | _(keys|pwd)$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DESCRIBES_ONE = re.compile(
    r"""[-_](file|path|dir|sock|name|id|type|mode|method|model|column|field|format|prefix|host
    |domain|endpoint|region|version|vault|header|scopes?|provider|user|username|email)$""",
    re.VERBOSE | re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(r"(?i)passw(or)?d|passphrase|(^|[-_])(pass|pw)$|[-_]pwd$|secret$")
_CERTAIN_NAME = re.compile(r"(?i)(passw(or)?d|passphrase|secret|(api|access|secret|private).?key)$")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|^Bearer ")
_WORDS = re.compile(r"[A-Za-z][a-z]*([-_ ./][A-Za-z][a-z]*)*|[A-Z_]+")
_PLAIN = re.compile(r"[-+.:\deE]+|https?://[^@?]*|[\w./-]*/[\w.-]+\.[a-z]{2,7}")
"""Matches a number, a date, a site's address or a file's name."""
_STAND_IN = re.compile(r"(?i)password|postgres(ql)?|changeme|database|localhost|username")
_PLACEHOLDER = re.compile(
    r"(?i)\$\w+|\$?[{(<\[].*[})>\]]|\$[{(].*|%\(?\w*\)?[s%]|\*+|x+|\.+|…|true|false|none|null|"
)

_PREFIXES = (
    *("sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "ghp_", "gho_", "ghu_", "ghs_"),
    *("ghr_", "github_pat_", "glpat-", "hf_", "gsk_", "xoxb-", "xoxp-", "AKIA", "AIza"),
)
_PRIVATE_KEY = "PRIVATE KEY-----"
_PREFIXED = re.compile(rf"({'|'.join(_PREFIXES)}|eyJ)[\w.-]{{12,}}$|-----BEGIN [A-Z ]*PRIVATE KEY")
_ISSUED_KEY = re.compile(rf"(?a)(?<![\w+/-])({'|'.join(_PREFIXES)})[\w-]*?[A-Za-z\d]{{16}}[\w-]*")
_KEY_BLOCK = re.compile(rf"-----BEGIN [A-Z ]*{_PRIVATE_KEY}(?:\s|\\n)*([\w+/=\s\\]{{40,}})")
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:(?!\d+[,;|?#])([^\s/\"<>]{1,500})@")

_NAME_ENDINGS = ("word", "wd", "pass", "phrase", "secret", "key", "token")
_EQUALS = re.compile(
    "=(?i:{})(?!=)".format("|".join(f"(?<={end}=)|(?<={end} =)" for end in _NAME_ENDINGS))
)
"""Matches the `=` after a secret's name. It starts with a literal, to search long texts quickly."""
_REVERSED_NAME = re.compile(r" ?([\w.-]+)")
_SETTING = re.compile(r""" ?(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"']+))""")
_FIELD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|\{([^}\n]*[^\w}\n][^}\n]*)\}|([^\s;&"']+)""")
_FIELD_NAMES = ("password", "pwd", "sslpassword", "accountkey", "sharedaccesskey")
_FIELD_BEFORE = re.compile(r"([;?&] ?|\b(host|user|dbname|port|sslmode)=[^\s,]+ )$")
_FIELD_AFTER = re.compile(r"; ?\w[\w ]*=| (host|user|dbname|port|sslmode)=")
_CODE = re.compile(r"[\w.]+[(\[].*|.*,")


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d]+", "_", name)
    return bool(_SECRET_NAME.search(words))


def is_credential(text: str, name: str | None) -> bool:
    """Whether a Python variable is a credential. There, `key` or `token` is often plain data."""
    if _PREFIXED.match(text):
        return True
    if not name or not is_secret_name(name):
        return False
    return bool(_CERTAIN_NAME.search(name) or looks_random(text))


def looks_random(text: str) -> bool:
    return bool(_RANDOM_RUN.search(text))


def is_secret_setting(name: str, value: str) -> bool:
    """Whether an environment variable, or a line of a `.env` file, is a secret."""
    if not is_secret_name(name) or _PLACEHOLDER.fullmatch(value) or _is_path(value):
        return False
    return looks_random(value) or not _DESCRIBES_ONE.search(name)


def is_distinctive(name: str, value: str) -> bool:
    """Whether a secret can be masked wherever it appears, with no harm to ordinary text."""
    if _PLAIN.fullmatch(value):
        return "webhook" in name.lower()
    is_words = bool(_WORDS.fullmatch(value))
    if _PASSWORD_NAME.search(name):
        return len(value) >= (8 if is_words else 6) and not _STAND_IN.fullmatch(value)
    # Local servers accept placeholders for a key, such as "ollama" or "not-needed-here".
    return len(value) >= (16 if is_words and not value.startswith("sk-") else SHORTEST)


def _is_path(value: str) -> bool:
    return os.sep in value and os.path.lexists(value)


def without_url_password(text: str) -> str:
    if "://" not in text:
        return text
    return re.sub(r"(://[^\s/:@]{0,200}):[^\s/]{1,500}@", r"\1@", text)


def may_have_forms(text: str) -> bool:
    """A quick test before `forms_in`. It also works on text that is encoded as JSON."""
    return (
        ("@" in text and "://" in text)
        or ("=" in text and _EQUALS.search(text) is not None)
        or _may_have_keys(text)
    )


def _may_have_keys(text: str) -> bool:
    return any(map(text.__contains__, _PREFIXES)) or _PRIVATE_KEY in text


def forms_in(text: str) -> Iterator[Span]:
    """The spans of secrets with a known form: in URLs, connection strings and settings, or keys."""
    if "@" in text:
        for found in _URL_PASSWORD.finditer(text):
            if not _PLACEHOLDER.fullmatch(found[1]):
                yield found.span(1)
    for found in _EQUALS.finditer(text):
        if span := _value_after(text, found.start()):
            yield span
    if _may_have_keys(text):
        for found in _ISSUED_KEY.finditer(text):
            if not found[0].islower() or looks_random(found[0]):
                yield found.span()
        for found in _KEY_BLOCK.finditer(text):
            yield found.start(1), found.start(1) + len(found[1].rstrip())


def _value_after(text: str, equals: int) -> Span | None:
    """The span of the secret in `NAME=value`. None if the value is code or is not a secret."""
    before = text[max(equals - 200, 0) : equals]
    reversed_name = _REVERSED_NAME.match(before[::-1])
    assert reversed_name is not None
    name, lead = reversed_name[1][::-1], before[: -reversed_name.end()]
    is_tight = not before.endswith(" ")
    field = _FIELD.match(text, equals + 1) if is_tight and name.lower() in _FIELD_NAMES else None
    if field and (_FIELD_BEFORE.search(lead) or _FIELD_AFTER.match(text, field.end())):
        group = field.lastindex or 0
        return None if _PLACEHOLDER.fullmatch(field[group]) else field.span(group)

    setting = _SETTING.match(text, equals + 1)
    is_variable, starts_line = name.isupper(), lead[-1:] in ("", "\n")
    if setting is None or not (is_variable or (starts_line and _CERTAIN_NAME.search(name))):
        return None
    group = setting.lastindex or 0
    value, is_quoted = setting[group], group < 3
    if not is_secret_setting(name, value) or (not is_quoted and _CODE.fullmatch(value)):
        return None
    if is_variable and is_tight:
        is_secret = bool(_PASSWORD_NAME.search(name)) or is_distinctive(name, value)
    elif is_quoted or not value.replace(".", "_").isidentifier():
        is_secret = is_distinctive(name, value) and not _WORDS.fullmatch(value)
    else:
        is_secret = looks_random(value)
    return setting.span(group) if is_secret else None


def unfinished_form(text: str) -> int:
    """Where an incomplete secret may start in a streamed text, or else the text's length."""
    start = max(len(text) - LONGEST, 0)
    block = text.rfind("-----BEGIN ", start)
    if block >= 0 and "-----END " not in text[block:]:
        return block
    line = text[max(text.rfind("\n") + 1, start) :]
    word = line.rpartition(" ")[2]
    if _EQUALS.search(line):
        return len(text) - len(line)
    return len(text) - len(word) if "://" in word or _may_have_keys(word) else len(text)
