"""Finished rows, kept on disk for a sweep that goes on later or asks for them again."""

import json
import sqlite3
from functools import cache
from pathlib import Path

from ..errors import UsageError
from ..files import writable
from ..scenarios.managers import import_folder
from ..scenarios.rows import Row
from . import fingerprints
from .interpreters import INSTALLED, Sdk
from .jobs import Job


class Journal:
    """A row is filed under its job and all the code behind it: ours, the SDK's and the manager's."""

    def __init__(self, path: str | Path) -> None:
        try:
            self._db = sqlite3.connect(writable(path), isolation_level=None, timeout=60)
            self._db.execute("PRAGMA synchronous = OFF")
            self._db.execute("CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, row TEXT)")
        except sqlite3.DatabaseError as error:
            raise UsageError(f"cannot use {path} as a journal: {error}") from None
        self._sdk_code = cache(lambda sdk: sdk.fingerprint())
        self._manager_code = cache(_users_code)

    def find(self, job: Job, harness: str) -> Row | None:
        found = self._db.execute("SELECT row FROM rows WHERE key = ?", [self._key(job, harness)]).fetchone()
        return json.loads(found[0]) if found else None

    def add(self, job: Job, harness: str, row: Row) -> None:
        if row["verdict"] != "error":  # an error is no result: that case is run again
            self._db.execute("INSERT OR REPLACE INTO rows VALUES (?, ?)", [self._key(job, harness), json.dumps(row)])

    def close(self) -> None:
        self._db.close()

    def _key(self, job: Job, harness: str) -> str:
        code = harness, self._sdk_code(job.sdk), self._manager_code(job.sdk, import_folder(job.manager))
        return fingerprints.digest(job.trial, job.manager, job.whole, code)


def _users_code(sdk: Sdk, folder: Path | None) -> str:
    """In the user's own environment, their manager can import anything that is there."""
    if folder is None:
        return ""
    return fingerprints.of_edits([folder, *(INSTALLED.import_path() if sdk == INSTALLED else [])])
