"""Scenarios as data, and the one player that holds a session manager to a never-restarted twin."""

from typing import TYPE_CHECKING, Any

from .steps import (
    Approve,
    Call,
    Crash,
    DeleteSession,
    Extractable,
    Foreign,
    Heal,
    Image,
    Inject,
    Orchestrate,
    Overlap,
    ReadBack,
    Remember,
    Repeat,
    Restart,
    Say,
    Scenario,
    Stored,
    Switch,
    Turn,
    UpstreamSays,
    Wait,
)

if TYPE_CHECKING:
    from .player import check, play

__all__ = [
    "Approve",
    "Call",
    "Crash",
    "DeleteSession",
    "Extractable",
    "Foreign",
    "Heal",
    "Image",
    "Inject",
    "Orchestrate",
    "Overlap",
    "ReadBack",
    "Remember",
    "Repeat",
    "Restart",
    "Say",
    "Scenario",
    "Stored",
    "Switch",
    "Turn",
    "UpstreamSays",
    "Wait",
    "check",
    "play",
]


def __getattr__(name: str) -> Any:
    if name not in ("check", "play"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import player  # needs Strands, which the catalog must do without

    return getattr(player, name)
