"""boto3 clients that are quick to make and patient with a busy service."""

import os
import random
import threading
import time
from functools import cache, cached_property
from typing import Any

import boto3
import botocore.loaders
import botocore.session
from bedrock_agentcore.memory.client import MemoryClient
from botocore.config import Config
from botocore.exceptions import ConnectionError, HTTPClientError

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
        if session is None:
            core = botocore.session.get_session()
            core.register_component("data_loader", _loader(core.get_config_variable("data_path")))
            self._create, self._lock = core.create_client, threading.Lock()
        else:
            core = session._session
            self._create, self._lock = session.client, _SESSION_LOCK
        config = config or Config()
        self.region_name = region_name or core.get_config_variable("region")
        self.integration_source = None
        self._config = config.merge(Config(user_agent_extra=f"{config.user_agent_extra or ''} strands-agents".strip()))
        if _has_retry_settings(core, config):
            self.gmdp_client = self._client("bedrock-agentcore", self._config)
        else:  # botocore's own retries skip 409, and have no deadline
            once = Config(retries={"mode": "standard", "total_max_attempts": 1})
            self.gmdp_client = self._client("bedrock-agentcore", self._config.merge(once))
            hooks = self.gmdp_client.meta.events
            hooks.register("before-call.bedrock-agentcore", _set_deadline, unique_id=f"{__name__}.deadline")
            hooks.register_last("needs-retry.bedrock-agentcore", _retry_delay, unique_id=__name__)

    @cached_property
    def gmcp_client(self) -> Any:
        return self._client("bedrock-agentcore-control", self._config)

    def _client(self, service: str, config: Config) -> Any:
        with self._lock:
            return self._create(service, region_name=self.region_name, config=config)


def _has_retry_settings(core: botocore.session.Session, config: Config) -> bool:
    """Whether the user has said how to retry: in code, in the environment or in a profile."""
    return bool(
        config.retries
        or (core.get_default_client_config() or Config()).retries
        or os.environ.keys() & {"AWS_MAX_ATTEMPTS", "AWS_RETRY_MODE"}
        or core.get_scoped_config().keys() & {"max_attempts", "retry_mode"}
    )


def _set_deadline(context: dict[str, Any], **_: Any) -> None:
    context[__name__] = time.monotonic() + DEADLINE


def _retry_delay(
    response: Any, attempts: int, caught_exception: Exception | None, operation: Any, request_dict: Any, **_: Any
) -> float | None:
    status = response[0].status_code if response else None
    is_passing = status in _RETRIED or isinstance(caught_exception, _UNANSWERED)
    most = ATTEMPTS
    if operation.name == "RetrieveMemoryRecords":  # the model waits for it, and can do without
        most = 1 if status == 429 else 2
    delay = min(0.05 * 2 ** (attempts - 1), 1.0) * random.uniform(0.75, 1.25)
    is_in_time = time.monotonic() + delay < request_dict["context"][__name__]
    return delay if is_passing and attempts < most and is_in_time else None
