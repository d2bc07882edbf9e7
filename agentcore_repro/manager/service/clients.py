"""boto3 clients that are quick to make and patient with a busy service."""

import os
import random
import threading
import time
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import boto3
import botocore.loaders
import botocore.session
from bedrock_agentcore.memory.client import MemoryClient
from botocore.config import Config
from botocore.exceptions import ConnectionError, HTTPClientError

from ..compat import botocore_session, client_settings_of
from .calls import DataPlane

ATTEMPTS = 9  # about four seconds in all, and the service's quotas are per second
DEADLINE = 5.0  # seconds after a request began, past which it is not tried again
_RETRIED = {409, 429, 500, 502, 503, 504}
_UNANSWERED = (ConnectionError, HTTPClientError)
_CONNECTIONS = 256  # that a shared client keeps open at most
_BOTO3_CLIENT = boto3.Session.client
_SESSION_LOCK = threading.RLock()  # a boto3 session must not make two clients at once

# Parsing the service models is most of what a new session costs. They hold no credentials, so all share them.
_loader = cache(botocore.loaders.create_loader)


# For each of the app's boto3 sessions, the client that its managers share, and the settings that it was made under.
_shared: WeakKeyDictionary[boto3.Session, tuple[object, DataPlane]] = WeakKeyDictionary()


class LazyMemoryClient(MemoryClient):
    """Upstream's client, which builds each of its two boto3 clients only when somebody asks for it.

    Making one is most of a request's work, and it opens new connections. So managers on one boto3 session share a
    client, until the app takes a manager's `gmdp_client`, which it may change.
    """

    def __init__(self, region_name: str | None, session: boto3.Session | None, config: Config | None) -> None:
        self._create: Callable[..., Any]
        if session is None:
            self._core = core = botocore.session.get_session()
            core.register_component("data_loader", _loader(core.get_config_variable("data_path")))
            self._create, self._lock = core.create_client, threading.RLock()
            self.region_name = region_name or core.get_config_variable("region")
        else:
            self._core = botocore_session(session)
            self._create, self._lock = session.client, _SESSION_LOCK
            self.region_name = region_name or session.region_name
        self.integration_source = None
        given = config or Config()
        self._config = given.merge(Config(user_agent_extra=f"{given.user_agent_extra or ''} strands-agents".strip()))
        is_plain = config is None and isinstance(session, boto3.Session) and _is_boto3s_own(self._create)
        self._shared = self._shared_client(session) if is_plain else None
        if self._shared is None:
            self.gmdp_client = self._data_plane_client(self._config)

    @property
    def data_plane(self) -> DataPlane:
        """The client for the manager's own calls."""
        return self._shared if self._shared and "gmdp_client" not in vars(self) else self.gmdp_client

    @cached_property
    def gmdp_client(self) -> Any:
        return self._data_plane_client(self._config)

    @cached_property
    def gmcp_client(self) -> Any:
        return self._client("bedrock-agentcore-control", self._config)

    def _shared_client(self, session: boto3.Session) -> DataPlane:
        """Return the session's client, or a new one if anything has changed that would make a new one differ."""
        with self._lock:
            if session not in _shared or _shared[session][0] != self._settings():
                client = self._data_plane_client(self._config.merge(Config(max_pool_connections=_CONNECTIONS)))
                _shared[session] = self._settings(), client
            return _shared[session][1]

    def _settings(self) -> object:
        variables = {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
        return os.getpid(), self.region_name, variables, client_settings_of(self._core)

    def _data_plane_client(self, config: Config) -> Any:
        handlers: dict[str, Callable[..., object]] = {
            "provide-client-params.bedrock-agentcore.RetrieveMemoryRecords": _ask_for_all_records
        }
        if not _has_retry_settings(self._core, config):  # botocore's own retries skip 409, and have no deadline
            config = config.merge(Config(retries={"mode": "standard", "total_max_attempts": 1}))
            handlers |= {"before-call.bedrock-agentcore": _set_deadline, "needs-retry.bedrock-agentcore": _retry_delay}
        client = self._client("bedrock-agentcore", config)
        for event, handler in handlers.items():  # once, even on a client that the app hands to many managers
            client.meta.events.register_last(event, handler, unique_id=f"{__name__}.{handler.__name__}")
        return client

    def _client(self, service: str, config: Config) -> Any:
        with self._lock:
            return self._create(service, region_name=self.region_name, config=config)


def _is_boto3s_own(make_client: object) -> bool:
    """False for a subclass's or a mock's `client`, which may hand out what it likes, and so is asked each time."""
    return getattr(make_client, "__func__", None) is _BOTO3_CLIENT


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
