"""boto3 clients that are quick to make and patient with a busy service."""

import os
import random
import threading
import time
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import boto3
import botocore.loaders
import botocore.session
from bedrock_agentcore.memory.client import MemoryClient
from botocore.config import Config
from botocore.exceptions import ConnectionError, HTTPClientError

from ..compat import botocore_session

ATTEMPTS = 9  # about four seconds in all, and the service's quotas are per second
DEADLINE = 5.0  # seconds after a request began, past which it is not tried again
_RETRIED = {409, 429, 500, 502, 503, 504}
_UNANSWERED = (ConnectionError, HTTPClientError)
_SESSION_LOCK = threading.Lock()  # a boto3 session must not make two clients at once

# Parsing the service models is most of what a new session costs. They hold no credentials, so all share them.
_loader = cache(botocore.loaders.create_loader)


class LazyMemoryClient(MemoryClient):
    """Upstream's client, without building the control plane's until somebody uses it."""

    def __init__(self, region_name: str | None, session: boto3.Session | None, config: Config | None) -> None:
        self._create: Callable[..., Any]
        if session is None:
            core = botocore.session.get_session()
            core.register_component("data_loader", _loader(core.get_config_variable("data_path")))
            self._create, self._lock = core.create_client, threading.Lock()
            self.region_name = region_name or core.get_config_variable("region")
        else:
            core = botocore_session(session)
            self._create, self._lock = session.client, _SESSION_LOCK
            self.region_name = region_name or session.region_name
        config = config or Config()
        self.integration_source = None
        self._config = config.merge(Config(user_agent_extra=f"{config.user_agent_extra or ''} strands-agents".strip()))
        if _has_retry_settings(core, config):
            self.gmdp_client = self._client("bedrock-agentcore", self._config)
        else:  # botocore's own retries skip 409, and have no deadline
            once = Config(retries={"mode": "standard", "total_max_attempts": 1})
            self.gmdp_client = self._client("bedrock-agentcore", self._config.merge(once))
            self._on("before-call.bedrock-agentcore", _set_deadline)
            self._on("needs-retry.bedrock-agentcore", _retry_delay)
        self._on("provide-client-params.bedrock-agentcore.RetrieveMemoryRecords", _ask_for_all_records)

    @cached_property
    def gmcp_client(self) -> Any:
        return self._client("bedrock-agentcore-control", self._config)

    def _client(self, service: str, config: Config) -> Any:
        with self._lock:
            return self._create(service, region_name=self.region_name, config=config)

    def _on(self, event: str, handler: Callable[..., object]) -> None:
        """Register a handler once, even on a client that the app's session hands to many managers."""
        self.gmdp_client.meta.events.register_last(event, handler, unique_id=f"{__name__}.{handler.__name__}")


def _has_retry_settings(core: botocore.session.Session | None, config: Config) -> bool:
    """True if the user has said how to retry: in code, in the environment or in a profile."""
    if config.retries or os.environ.keys() & {"AWS_MAX_ATTEMPTS", "AWS_RETRY_MODE"}:
        return True
    return core is not None and bool(
        (core.get_default_client_config() or Config()).retries
        or core.get_scoped_config().keys() & {"max_attempts", "retry_mode"}
    )


def _ask_for_all_records(params: dict[str, Any], **_: Any) -> None:
    """`MemoryClient.retrieve_memories` reads one page, which by default is shorter than a `top_k` over 20."""
    if top_k := params.get("searchCriteria", {}).get("topK"):
        params.setdefault("maxResults", top_k)


def _set_deadline(context: dict[str, Any], **_: Any) -> None:
    context[__name__] = time.monotonic() + DEADLINE


def _retry_delay(
    response: Any, attempts: int, caught_exception: Exception | None, operation: Any, request_dict: Any, **_: Any
) -> float | None:
    """Return the seconds to wait before another attempt, or None to give up."""
    status = response[0].status_code if response else None
    is_passing = status in _RETRIED or isinstance(caught_exception, _UNANSWERED)
    # The model waits for these two, and neither is needed: a turn can do without recall, and a list finds any event.
    most = 2 if operation.name in ("RetrieveMemoryRecords", "GetEvent") else ATTEMPTS
    delay = min(0.05 * 2 ** (attempts - 1), 1.0) * random.uniform(0.75, 1.25)
    is_in_time = time.monotonic() + delay < request_dict["context"][__name__]
    return delay if is_passing and attempts < most and is_in_time else None
