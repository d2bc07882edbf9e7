"""Writing a file whole or not at all."""

import os
from pathlib import Path
from uuid import uuid4

from .errors import UsageError


def writable(path: str | Path) -> Path:
    """Make the file's folder, and refuse a path that cannot be written before any work is spent on it."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"cannot write {path}: it is not a regular file")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    if not os.access(target.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: its folder is read-only")
    return target


def replace_file(path: str | Path, text: str) -> None:
    target = writable(path)
    draft = target.with_name(f".{uuid4().hex}.draft")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
