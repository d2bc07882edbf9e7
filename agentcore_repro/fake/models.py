"""botocore's service models, read from disk once a process."""

from collections import defaultdict
from functools import cache
from typing import Any

from botocore.loaders import Loader, create_loader
from botocore.model import ServiceModel

SERVICES = ("bedrock-agentcore", "bedrock-agentcore-control")

_loaded: defaultdict[str | None, dict[Any, Any]] = defaultdict(dict)


def sharing_loader(search_path: str | None = None) -> Loader:
    """A loader that shares what it has read. The loader itself cannot be shared: each boto3 session alters it."""
    loader = create_loader(search_path)
    loader._cache = _loaded[search_path]
    return loader


@cache
def service_model(service: str) -> ServiceModel:
    return ServiceModel(sharing_loader().load_service_model(service, "service-2"), service)
