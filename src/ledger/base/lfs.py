"""Git LFS pointers: the short text files that a clone holds in place of large files which were never fetched."""

import re

HEAD_BYTES = 1024
"""The specification keeps a pointer under this size, so this much of a file's start is enough."""

WAY_OUT = "Fetch the real files with `git lfs pull`."

_POINTER = re.compile(
    rb"version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1|git-media\.io/v/2)\r?\n"
    rb"(?:.*\n)*?oid sha256:[0-9a-f]{64}\r?\n"
)


def is_lfs_pointer(head: bytes) -> bool:
    """Return whether a file that starts with ``head`` (its first ``HEAD_BYTES`` or more) is a Git LFS pointer."""
    return _POINTER.match(head[:HEAD_BYTES]) is not None
