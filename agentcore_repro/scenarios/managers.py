"""The managers that a scenario can be played on, by name."""

import inspect
from collections.abc import Callable
from importlib import import_module
from itertools import count
from typing import Any

from .overrides import OVERRIDES
from .stage import Stage
from .steps import Remember, Scenario

_SDK = "bedrock_agentcore.memory.integrations.strands"

MANAGERS = {
    "upstream": f"{_SDK}.session_manager:AgentCoreMemorySessionManager",
    "fixed": "agentcore_repro:FixedSessionManager",
    "remedy-patch": "agentcore_repro.scenarios.remedies:PatchedManager",
    "remedy-workaround": "agentcore_repro.scenarios.remedies:WorkaroundManager",
}
NAMESPACE = "/facts/{actorId}/"


class Unsupported(Exception):
    """The scenario needs a feature that this release does not have."""


def load(manager: str) -> type:
    """A manager's class, from a name in `MANAGERS` or from `module:Class`."""
    module, _, name = MANAGERS.get(manager, manager).partition(":")
    return getattr(import_module(module), name)


def move_to_new_host(manager: Callable[..., Any]) -> None:
    """Older releases keep their latest timestamp on the class, where it would carry over from play to play."""
    for base in getattr(manager, "__mro__", ()):
        if "_last_timestamp" in vars(base):
            base._last_timestamp = None


def factory(manager: Callable[..., Any], scenario: Scenario, stage: Stage) -> Callable[[], Any]:
    """Makes a new manager for the stage's session, with the scenario's settings."""
    config = import_module(f"{_SDK}.config")
    tags = count()
    recalls = any(isinstance(step, Remember) for step in scenario.steps)
    wanted = {
        "batch_size": scenario.batch_size > 1 and scenario.batch_size,
        "async_mode": scenario.async_mode,
        "flush_interval_seconds": scenario.flush_interval,
        "filter_restored_tool_context": scenario.filter_tools,
        "metadata_provider": scenario.tagged and (lambda: {f"tag-{next(tags)}": "set"}),
        "retrieval_config": recalls and {NAMESPACE: config.RetrievalConfig()},
    }
    settings = {name: value for name, value in wanted.items() if value}
    if missing := settings.keys() - config.AgentCoreMemoryConfig.model_fields.keys():
        raise Unsupported(f"this release has no {', '.join(sorted(missing))}")
    extra = {}
    if scenario.openai:
        if not {"converter", "args"} & inspect.signature(manager).parameters.keys():
            raise Unsupported("this release takes no converter")
        extra["converter"] = import_module(f"{_SDK}.converters").OpenAIConverseConverter
    if scenario.subclass:
        if not isinstance(manager, type):
            raise Unsupported("only a class can be subclassed")
        manager = type(manager.__name__, (OVERRIDES[scenario.subclass], manager), {})
    where = {"memory_id": stage.memory_id, "actor_id": stage.actor_id, "session_id": stage.session_id}
    return lambda: manager(
        config.AgentCoreMemoryConfig(**where, **settings),
        region_name=stage.region,
        boto_session=stage.boto_session(),
        **extra,
    )
