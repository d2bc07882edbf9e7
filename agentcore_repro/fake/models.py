"""What botocore prepares for every session, prepared once a process: service models and built-in handlers."""

from collections import defaultdict
from copy import copy
from functools import cache
from typing import Any

from botocore.hooks import HierarchicalEmitter
from botocore.loaders import Loader, create_loader
from botocore.model import ServiceModel
from botocore.session import Session

SERVICES = ("bedrock-agentcore", "bedrock-agentcore-control")

_loaded: defaultdict[str | None, dict[Any, Any]] = defaultdict(dict)


def sharing_loader(search_path: str | None = None) -> Loader:
    """A loader that shares what it has read. The loader itself cannot be shared: each boto3 session alters it."""
    loader = create_loader(search_path)
    loader._cache = _loaded[search_path]
    return loader


class QuickSession(Session):
    """A botocore session that copies the built-in handlers. Registering them is most of what a session costs."""

    def __init__(self, session_vars: dict[str, Any] | None = None) -> None:
        super().__init__(session_vars, event_hooks=copy(_builtin_handlers()), include_builtin_handlers=False)
        self.register_component("data_loader", sharing_loader())


@cache
def _builtin_handlers() -> HierarchicalEmitter:
    handlers = HierarchicalEmitter()
    Session(event_hooks=handlers)
    return handlers


@cache
def service_model(service: str) -> ServiceModel:
    return ServiceModel(sharing_loader().load_service_model(service, "service-2"), service)
