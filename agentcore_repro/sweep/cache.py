"""Where environments, release dates and baselines' rows are kept."""

import os
from pathlib import Path

from ..errors import UsageError


def cache_folder(name: str) -> Path:
    from platformdirs import user_cache_path  # a check of the installed SDK alone needs nothing but the SDK

    folder = Path(os.environ.get("AGENTCORE_REPRO_CACHE") or user_cache_path("agentcore-repro")).absolute() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}; set AGENTCORE_REPRO_CACHE") from None
    return folder
