"""Keeping secrets out of the record: finding them in commands and texts, and knowing the files that hold keys.

A ledger is permanent and is handed to reviewers, so nothing here ever puts a secret's value in a message.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from ledger._util.text import some, text_of
from ledger.errors import InputError, RefusedError, UsageError

HEAD_BYTES = 4096
"""How much of a file's start ``is_key_file`` needs."""

_SHORTEST_KNOWN_VALUE = 6  # a shorter value would be found in commands by chance

_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|sk-(?:proj|ant|svcacct|or)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_\w{16,}|(?:gsk|r8|npm)_[A-Za-z0-9]{30,}"
    r"|xox[abeprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}|(?:pypi|nvapi)-[\w-]{50,}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+\w"
    r"|AGE-SECRET-KEY-1[A-Z0-9]{20}|PuTTY-User-Key-File-\d"
)
_PASSWORD_IN_URL = re.compile(r"://[^\s/:@]*:(?!\$)[^\s/]+@|https?://[\w-]{20,}@")
_AUTHORIZATION = re.compile(r"(?i:authorization)\W+\w+ +(?!\$)[\w.~+/=-]+|\bBearer +[\w.~+/=-]{8,}")
# A lookahead, so that the inner setting of --set=api_key=VALUE is found too.
_SETTING = re.compile(r"""(?<![\w-])(?=([\w-]+)["']?(?:=|: *| = )["']?([^\s"'&;,]+))""")
_NO_VALUE = re.compile(
    r"(?i:true|false|yes|no|none|null|on|off|[01])|--.*|-[a-zA-Z]|\$[{(]?[A-Za-z_].*|\{(?:inputs|output)\}.*"
    r"|(?:os\.|getenv|environ).*"
)
_WORD_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDING = re.compile(
    r"(?:token|secret|password|passwd|passphrase|(?:_|pg|db|ssh)pass|_pwd?|_pat)$"
    r"|(?:api|access|secret|private|auth|licen[cs]e)_?key$"
    r"|^tf_token_"  # Terraform's tokens, which share TensorFlow's prefix
)
# Language models have tokens of another kind, and a switch is followed by some other argument.
_INNOCENT = re.compile(
    r"(?:^|_)(?:pad|eos|bos|cls|sep|unk|mask|stop|start|end|first|last|next|max|min|per|special|image|class)_token$"
    r"|^(?:no|ask)_|(?:forward|backward|single|multi|one|two|first|second|low|high|band)_pass$"
)
# So are a count, as in --n-pass 3, and a short word where the name says nothing of access, as in --pool-token cls.
_INNOCENT_SETTING = re.compile(
    r"\w+_(?:token=\d{1,5}|pass=\d{1,3})|(?!\w*(?:hf|hub|api|auth|access))\w+_token=[a-zA-Z]{1,5}"
)
_KEY_OF_A_SERVICE = re.compile(r"(?!\w*(?:sort|label|group|state|id|column|image|target|metric|cache)_key)\w+_key")
_LONG_RUN = re.compile(r"[A-Za-z0-9+%]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # or a UUID
_HINTS = {"key", "token", "secret", "password", "auth", "credential", "credentials", "sig", "signature"}

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STEERS_THE_RUN = re.compile(
    r"PATH|PATHEXT|COMSPEC|HOME|USERPROFILE|TMPDIR|BASH_ENV|ENV|NODE_OPTIONS|(?:PYTHON|LD_|DYLD_|LEDGER_|NUMBA_).*"
)

_KEY_FILE = re.compile(
    r"(?:.*/)?(?:"
    r"[^/]*\.env|\.env[._-](?!example$|sample$|template$)[^/]*|\.envrc|\.renviron"
    r"|[._]netrc|\.pgpass|\.my\.cnf|\.pypirc|\.npmrc|\.git-credentials|\.htpasswd|\.s3cfg|\.boto|rclone\.conf|kaggle\.json"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[^/]*\.(?:p12|pfx|jks|keystore|ppk|kdbx|agekey|ed25519|token|secret)"
    r"|\.?(?:(?:[^/]*[._-])?(?:credentials|secrets?|passwords?|api[_-]?keys?)|client_secret[^/]*|stored_tokens"
    r"|(?:(?:hf|huggingface|api|access|auth|github|gh|vault|wandb)[._-])?token)(?:\.(?:txt|json|ya?ml|toml|ini|cfg))?"
    r"|\.(?:ssh|aws|azure|gnupg|kube|docker|secrets)/.*"
    r")",
    re.IGNORECASE,
)


def refuse_secrets(words: Sequence[str], way_out: str, *, variables: Iterable[str] = ()) -> None:
    """Refuse a command that holds a secret. Call this before anything else can quote the command.

    Args:
        words: The command. A word may itself be a command line, as after ``sh -c``.
        way_out: A sentence that says how to pass the secret instead.
        variables: Environment variables whose values are secret, whatever their names.

    Raises:
        RefusedError: The command holds a secret. The message says where, and never what it is.
    """
    found = next(_secrets_in(words, set(variables)), None)
    if found:
        raise RefusedError(
            8, f"the command holds {found}, and a ledger keeps a command for good. {way_out}", code="secret-in-command"
        )


def checked_names(names: Iterable[str]) -> list[str]:
    """Return the variables of ``--secret``, sorted and without repeats.

    Raises:
        UsageError: One is a value and not a name, or is a variable that chooses which code runs.
    """
    chosen = sorted(set(names))
    for name in chosen:
        is_a_value = name not in os.environ and (name in os.environ.values() or _TOKEN.search(name))
        if is_a_value or not _VARIABLE.fullmatch(name):
            raise UsageError("--secret takes a variable's name alone, with no $ and no value, as in --secret HF_TOKEN.")
        if _STEERS_THE_RUN.fullmatch(name):
            raise UsageError(f"{name} changes how the model is run, so it cannot be a --secret. Use another variable.")
    return chosen


def values_of(names: Sequence[str], why: str = "the model was frozen with --secret") -> dict[str, str]:
    """Return the present value of each of these environment variables. ``why`` begins the error.

    Raises:
        InputError: One is unset or empty.
    """
    unset = [name for name in names if not os.environ.get(name)]
    if unset:
        raise InputError(
            f"{why}, and needs {some(unset)}, which is not set. Nothing was spent. "
            f"Run `export {unset[0]}=…`, and try again."
        )
    return {name: os.environ[name] for name in names}


def is_key_file(name: str, head: bytes = b"") -> bool:
    """Return whether a file holds keys or passwords, as ``.env``, ``.netrc`` and private keys do.

    Args:
        name: Its path from the project, with forward slashes.
        head: Its first ``HEAD_BYTES``. A private key or a lone token is known by these under any name.
    """
    text = head[:HEAD_BYTES].decode("latin-1")
    return bool(_KEY_FILE.fullmatch(name) or _PRIVATE_KEY.search(text) or _TOKEN.fullmatch(text.strip()))


def holds_secret(name: str, value: str) -> bool:
    """Return True if an environment variable is a secret by its name, or has a token or password in its value."""
    return _is_secret(name, value) or holds_token(value) or bool(_PASSWORD_IN_URL.search(value))


def holds_token(content: str | bytes) -> bool:
    """Return True if a text has a private key or an access token of a well-known shape. Binary data has none."""
    text = content if isinstance(content, str) else text_of(content) or ""
    return bool(_TOKEN.search(text) or _PRIVATE_KEY.search(text))


def refuse_tokens(what: str, *contents: str | bytes) -> None:
    """Raise ``RefusedError`` if any of the ``contents`` of ``what``, such as a note, holds a token or a private key."""
    if any(map(holds_token, contents)):
        raise RefusedError(
            8,
            f"the {what} holds an access token or a private key, and a ledger is permanent. Remove it.",
            code="secret-in-text",
        )


def _secrets_in(words: Sequence[str], variables: set[str]) -> Iterator[str]:
    """Describe each secret in a command, without its value."""
    text = " ".join(words)
    for name, value in os.environ.items():
        if (name in variables or _is_secret(name, value)) and len(value) >= _SHORTEST_KNOWN_VALUE and value in text:
            yield f"the value of the variable {name}"
    if holds_token(text) or _AUTHORIZATION.search(text):
        yield "an access token or a private key"
    if _PASSWORD_IN_URL.search(text):
        yield "an address with a password in it"
    parts = [part for word in words for part in _parts(word)]
    settings = [setting for word in words for setting in _SETTING.findall(word)]
    settings += [(option, value) for option, value in pairwise(parts) if re.fullmatch(r"--?[\w.-]+", option)]
    for name, value in settings:
        is_a_login = name in ("-u", "--user", "--auth") and re.fullmatch(r"[^:$]*[a-z][^:]*:[^$/].*", value)
        if _is_secret(name, value) or (is_a_login and any(PurePosixPath(part).name == "curl" for part in parts)):
            yield f"a secret as the value of {name}"


def _parts(word: str) -> list[str]:
    """The words inside a word, through every level of quoting."""
    try:
        parts = shlex.split(word)
    except ValueError:
        return word.split()
    if len(parts) < 2:
        return parts
    return [inner for part in parts for inner in _parts(part)]


def _is_secret(name: str, value: str) -> bool:
    """A name such as API_KEY settles it. One such as KEY, which may mean a column, needs a random-looking value."""
    words = [word.lower() for word in _WORD_OF_A_NAME.findall(name)]
    joined = "_".join(words)
    if not value or _NO_VALUE.fullmatch(value) or _INNOCENT_SETTING.fullmatch(f"{joined}={value}"):
        return False
    if _SECRET_ENDING.search(joined) and not _INNOCENT.search(joined):
        return True
    if _KEY_OF_A_SERVICE.fullmatch(joined) and _LONG_RUN.fullmatch(value):
        return True
    runs = _LONG_RUN.findall(value)
    looks_random = any(len(re.findall(r"\d+", run)) >= 3 for run in runs) and not value.startswith(("/", "./", "~"))
    return looks_random and not _HINTS.isdisjoint(words)
