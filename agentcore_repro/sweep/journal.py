"""Finished rows, kept on disk for a sweep that goes on later or asks for them again."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ..errors import UsageError
from ..files import writable
from ..scenarios.managers import import_folder
from ..scenarios.rows import Row
from . import fingerprints
from .cache import cache_folder
from .interpreters import INSTALLED, Sdk
from .jobs import Job


class Journal:
    """A row is filed under its job and all the code behind it: ours, the SDK's and the manager's."""

    def __init__(self, path: str | Path) -> None:
        self._path = path
        with self._explained():
            self._db = sqlite3.connect(writable(path), isolation_level=None, timeout=60)
            self._db.execute("PRAGMA synchronous = OFF")
            self._db.execute("CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, row TEXT)")
        self._sdk_code = cache(lambda sdk: sdk.fingerprint())
        self._manager_code = cache(_users_code)

    def find(self, job: Job, harness: str) -> Row | None:
        with self._explained():
            found = self._db.execute("SELECT row FROM rows WHERE key = ?", [self._key(job, harness)]).fetchone()
        return json.loads(found[0]) if found else None

    def add(self, job: Job, harness: str, row: Row) -> None:
        if row["verdict"] != "error":  # an error is no result: that case is run again
            with self._explained():
                self._db.execute("REPLACE INTO rows VALUES (?, ?)", [self._key(job, harness), json.dumps(row)])

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise UsageError(f"cannot use {self._path} as a journal: {error}") from None

    def _key(self, job: Job, harness: str) -> str:
        code = harness, self._sdk_code(job.sdk), self._manager_code(job.sdk, import_folder(job.manager))
        return fingerprints.digest(job.trial, job.manager, job.whole, code)


def kept_rows() -> Path | None:
    """The journal that outlasts a process. With a cache that cannot be written, cases just run again."""
    try:
        return writable(cache_folder("") / "rows.journal")
    except UsageError:
        return None


def _users_code(sdk: Sdk, folder: Path | None) -> str:
    """In the user's own environment, their manager can import anything that is there."""
    if folder is None:
        return ""
    return fingerprints.of_edits([folder, *(INSTALLED.import_path() if sdk == INSTALLED else [])])
