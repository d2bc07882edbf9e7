"""Scenarios as data, and the one player that holds a session manager to a never-restarted twin."""

from typing import TYPE_CHECKING

from .. import lazy
from .bugs import Bug, Case, CaseClass
from .differences import Kind
from .steps import (
    Approve,
    Call,
    Contract,
    Crash,
    DeleteSession,
    Erase,
    Extractable,
    Foreign,
    Heal,
    Image,
    Inject,
    LateWrite,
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
    from .playing import check, play

__all__ = [
    "Approve",
    "Bug",
    "Call",
    "Case",
    "CaseClass",
    "Contract",
    "Crash",
    "DeleteSession",
    "Erase",
    "Extractable",
    "Foreign",
    "Heal",
    "Image",
    "Inject",
    "Kind",
    "LateWrite",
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


__getattr__ = lazy.exports(__name__, playing=["check", "play"])  # they need Strands, which the catalog does without
