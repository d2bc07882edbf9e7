"""Exports that are imported on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, **modules: list[str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the names that each of its modules holds."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
