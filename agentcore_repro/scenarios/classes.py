"""A user's own `module:Class`, always as it is on disk now."""

import sys
import time
from contextlib import suppress
from importlib import import_module, invalidate_caches
from operator import attrgetter
from pathlib import Path
from typing import Any
from unittest import mock

from ..errors import UsageError, advice

_NEVER_RELOADED = ("agentcore_repro", "bedrock_agentcore", "strands", "__main__")
_last_read = time.time()


class NoSuchClass(UsageError):
    """The name is wrong on every release, unlike a module that needs what one release lacks."""


def load_class(name: str) -> Any:
    """Its module may be in the current folder."""
    module_name, _, class_name = name.partition(":")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    _forget_edited_modules(Path(folder))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # Python's cache misses an edit within the same second
            module = import_module(module_name)
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}.")
        kind = NoSuchClass if is_missing or isinstance(error, SyntaxError) else UsageError
        raise kind(f"cannot import {name}: {one_line(error)}") from error
    with suppress(AttributeError):
        return attrgetter(class_name)(module)
    classes = [each for each, value in vars(module).items() if isinstance(value, type)]
    raise NoSuchClass(f"cannot import {name}: {module_name} has no class {class_name!r}; {advice(class_name, classes)}")


def one_line(error: BaseException) -> str:
    text = error.msg.split(" (")[0] if isinstance(error, ImportError) else str(error)  # without the file's path
    return f"{type(error).__name__}: {' '.join(text.split())[:300]}"


def _forget_edited_modules(folder: Path) -> None:
    """If one of the folder's modules has changed, all are read again, since any may have imported from it."""
    global _last_read
    tops = {path.name.removesuffix(".py") for path in folder.iterdir()}.difference(_NEVER_RELOADED)
    files = {
        name: Path(file)
        for name, module in list(sys.modules.items())
        if (top := name.partition(".")[0]) in tops
        and (file := getattr(module, "__file__", None))
        and file.startswith(str(folder / top))
    }
    since, _last_read = _last_read, time.time()
    if any(not file.exists() or file.stat().st_mtime > since for file in files.values()):
        for name in files:
            del sys.modules[name]
    invalidate_caches()
