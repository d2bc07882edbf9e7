"""The managers that a scenario can be played on, by name."""

import inspect
import re
from collections.abc import Callable
from importlib import import_module
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from .classes import load_class
from .overrides import OVERRIDES
from .steps import Remember, Scenario

if TYPE_CHECKING:
    from .stage import Stage

_SDK = "bedrock_agentcore.memory.integrations.strands"

MANAGERS = {
    "upstream": f"{_SDK}.session_manager:AgentCoreMemorySessionManager",
    "fixed": "agentcore_repro:FixedSessionManager",
    "fix-lost-history": "agentcore_repro.fixes.lost_history:UnfilteredSessionManager",
    "fix-stale-state": "agentcore_repro.fixes.stale_state:NewestStateSessionManager",
    "fix-voice-transcripts": "agentcore_repro.fixes.voice_transcripts:VoiceSessionManager",
    "remedy-patch": "agentcore_repro.scenarios.remedies:PatchedManager",
    "remedy-workaround": "agentcore_repro.scenarios.remedies:WorkaroundManager",
    "remedy-retry": "agentcore_repro.scenarios.remedies:RetryingManager",
    "remedy-waiting-list": "agentcore_repro.scenarios.remedies:WaitingListManager",
}
SMALL_FIXES = {name.removeprefix("fix-"): name for name in MANAGERS if name.startswith("fix-")}  # by bug
NAMESPACE = "/facts/{actorId}/"


class Unsupported(Exception):
    """The scenario needs a feature that this release does not have."""


def names_a_class(name: str) -> bool:
    return re.fullmatch(r"[\w.]+:[\w.]+", name) is not None


def import_folder(manager: str) -> Path | None:
    """Where a user's own manager is imported from; None for a built-in one."""
    if not isinstance(manager, str):
        name = getattr(manager, "__name__", type(manager).__name__)
        raise UsageError(f"each release runs in a process of its own, so save {name} in mine.py and give 'mine:{name}'")
    if manager in MANAGERS:
        return None
    if not names_a_class(manager):
        raise UsageError(f"unknown manager {manager!r}; choose from {', '.join(MANAGERS)}, or give module:Class")
    return Path.cwd()


def load(manager: str) -> Any:
    """A manager's class, from a name in `MANAGERS` or from `module:Class`."""
    return load_class(manager) if import_folder(manager) else resolve_name(MANAGERS[manager])


def config_class(name: str, *fields: str) -> Any:
    """A class from the SDK's config module, which must have these fields."""
    found = getattr(import_module(f"{_SDK}.config"), name)
    if missing := set(fields) - found.model_fields.keys():
        raise Unsupported(f"this release has no {', '.join(sorted(missing))}")
    return found


def require_converters(manager: Callable[..., Any]) -> None:
    if not {"converter", "args", "arguments"} & inspect.signature(manager).parameters.keys():
        raise Unsupported("this release takes no converter")


def move_to_new_host(manager: Callable[..., Any]) -> None:
    """Older releases keep their latest timestamp on the class, where it would carry over from play to play."""
    for base in getattr(manager, "__mro__", ()):
        if "_last_timestamp" in vars(base):
            base._last_timestamp = None


def settings_of(scenario: Scenario) -> dict[str, Any]:
    """What a scenario sets beyond the manager's defaults; `True` stands for any value that is no number."""
    wanted = {
        "batch_size": scenario.batch_size > 1 and scenario.batch_size,
        "async_mode": scenario.async_mode,
        "flush_interval_seconds": scenario.flush_interval,
        "filter_restored_tool_context": scenario.filter_tools,
        "metadata_provider": scenario.tagged,
        "retrieval_config": any(isinstance(step, Remember) for step in scenario.steps),
        "converter": scenario.openai,
    }
    return {name: value for name, value in wanted.items() if value}


def factory(manager: Callable[..., Any], scenario: Scenario, stage: Stage) -> Callable[[], Any]:
    """Makes a new manager for the stage's session, with the scenario's settings."""
    settings, extra, tags = settings_of(scenario), {}, count()
    if "metadata_provider" in settings:
        settings["metadata_provider"] = lambda: {f"tag-{next(tags)}": "set"}
    if "retrieval_config" in settings:
        settings["retrieval_config"] = {NAMESPACE: config_class("RetrievalConfig")()}
    if settings.pop("converter", None):
        require_converters(manager)
        extra["converter"] = import_module(f"{_SDK}.converters").OpenAIConverseConverter
    config = config_class("AgentCoreMemoryConfig", *settings)
    if scenario.subclass:
        if not isinstance(manager, type):
            raise Unsupported("only a class can be subclassed")
        manager = type(manager.__name__, (OVERRIDES[scenario.subclass], manager), {})
    where = {"memory_id": stage.memory_id, "actor_id": stage.actor_id, "session_id": stage.session_id}
    return lambda: manager(
        config(**where, **settings),
        region_name=stage.region,
        boto_session=stage.boto_session(),
        **extra,
    )
