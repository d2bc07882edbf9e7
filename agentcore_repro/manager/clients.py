"""boto3 clients that are quick to make and patient with a busy service."""

import random
import threading
from functools import cache, cached_property
from typing import Any

import boto3
import botocore.loaders
import botocore.session
from bedrock_agentcore.memory.client import MemoryClient
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import ConnectionError, HTTPClientError

ATTEMPTS = 9  # about four seconds in all, and the service's quotas are per second
_RETRIED = {409, 429, 500, 502, 503, 504}
_UNANSWERED = (ConnectionError, HTTPClientError)
_SESSION_LOCK = threading.Lock()  # a boto3 session must not make two clients at once

# Parsing the service models is most of what a new session costs. They hold no credentials, so all share them.
_loader = cache(botocore.loaders.create_loader)


class LazyMemoryClient(MemoryClient):
    """Upstream's client, without building the control plane's until somebody uses it."""

    def __init__(self, region_name: str | None, session: boto3.Session | None, config: Config | None) -> None:
        if session is None:
            own = botocore.session.get_session()
            own.register_component("data_loader", _loader(own.get_config_variable("data_path")))
            self._create, self._lock = own.create_client, threading.Lock()
            self.region_name = region_name or own.get_config_variable("region")
        else:
            self._create, self._lock = session.client, _SESSION_LOCK
            self.region_name = region_name or session.region_name
        self.integration_source = None
        config = config or Config()
        self._config = config.merge(Config(user_agent_extra=f"{config.user_agent_extra or ''} strands-agents".strip()))
        # botocore's own retries skip 409 and wait up to a second at once; they stay only if the user asked for them.
        retries = config.retries or {"mode": "standard", "total_max_attempts": 1}
        self.gmdp_client = self._client("bedrock-agentcore", self._config.merge(Config(retries=retries)))
        if isinstance(self.gmdp_client, BaseClient):
            self.gmdp_client.meta.events.register_last(
                "needs-retry.bedrock-agentcore", _retry_delay, unique_id=__name__
            )

    @cached_property
    def gmcp_client(self) -> Any:
        return self._client("bedrock-agentcore-control", self._config)

    def _client(self, service: str, config: Config) -> Any:
        with self._lock:
            return self._create(service, region_name=self.region_name, config=config)


def _retry_delay(response: Any, attempts: int, caught_exception: Exception | None, **_: Any) -> float | None:
    is_passing = response[0].status_code in _RETRIED if response else isinstance(caught_exception, _UNANSWERED)
    if is_passing and attempts < ATTEMPTS:
        return min(0.05 * 2 ** (attempts - 1), 1.0) * random.uniform(0.75, 1.25)
    return None
