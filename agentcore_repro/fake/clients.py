"""Puts a fake under botocore clients, in place of the socket. All above it runs as ever, retries included."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from inspect import signature
from typing import Any, Protocol
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.endpoint import Endpoint
from botocore.exceptions import ConnectionClosedError, NoCredentialsError
from botocore.signers import RequestSigner

from .memories import REGION
from .models import SERVICES, QuickSession, sharing_loader
from .wire import Reply

_DUMMY = "fake-memory"


class Service(Protocol):
    def latency(self, method: str, target: str) -> float: ...
    def answer(self, method: str, target: str, body: bytes) -> Reply: ...


def _send(service: Service, endpoint: Endpoint, request: AWSPreparedRequest) -> AWSResponse:
    url = urlsplit(request.url)
    target = f"{url.path.removeprefix(urlsplit(endpoint.host).path.rstrip('/'))}?{url.query}"
    if seconds := service.latency(request.method, target):
        threading.Event().wait(seconds)  # not time.sleep, which callers patch to skip botocore's backoff
    reply = service.answer(request.method, target, request.body if isinstance(request.body, bytes) else b"")
    if reply.lost:
        raise ConnectionClosedError(request=request, endpoint_url=request.url)
    response = AWSResponse(request.url, reply.status, reply.headers, None)
    response._content = reply.body
    return response


class _BoundSession(QuickSession):
    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service

    def create_client(self, *args: Any, **kwargs: Any) -> Any:
        client = _create_client(botocore.session.Session.create_client, self, *args, **kwargs)
        if client.meta.service_model.service_name in SERVICES:
            # On the instance, so it wins over what `catch` puts on the class.
            client._endpoint._send = partial(_send, self._service, client._endpoint)
        return client


def bound_session(service: Service) -> boto3.Session:
    """A session whose AgentCore clients always reach this service."""
    return boto3.Session(_DUMMY, _DUMMY, region_name=REGION, botocore_session=_BoundSession(service))


# Catching every client in the process

_catching: list[Service] = []  # innermost last
_patches = ExitStack()
_lock = threading.Lock()
_CREATE_CLIENT = signature(botocore.session.Session.create_client)


def catch(service: Service) -> None:
    with _lock:
        if not _catching:
            _patch(Endpoint, "_send", _caught_send)
            _patch(RequestSigner, "sign", _sign)
            _patch(botocore.session.Session, "create_client", _create_client)
            _patch(botocore.session, "create_loader", lambda _, search_path=None: sharing_loader(search_path))
        _catching.append(service)


def release(service: Service) -> None:
    with _lock:
        # Threads need not leave in the order in which they entered.
        del _catching[max(n for n, each in enumerate(_catching) if each is service)]
        if not _catching:
            _patches.close()


def _patch(owner: Any, name: str, around: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kwargs: around(original, *args, **kwargs)))
    _patches.callback(setattr, owner, name, original)


def _caught_send(original: Callable[..., Any], endpoint: Endpoint, request: AWSPreparedRequest) -> AWSResponse:
    innermost = _catching[-1:]
    if innermost and endpoint._endpoint_prefix in SERVICES:
        return _send(innermost[0], endpoint, request)
    return original(endpoint, request)


def _sign(original: Callable[..., Any], signer: RequestSigner, *args: Any, **kwargs: Any) -> None:
    """An older client may have no credentials, or ones that it would fetch. Its requests go unsigned."""
    if signer.signing_name not in SERVICES or type(signer._credentials) is Credentials:
        original(signer, *args, **kwargs)


def _create_client(original: Callable[..., Any], session: botocore.session.Session, *args: Any, **kwargs: Any) -> Any:
    """Fill in what botocore would otherwise go looking for, as far as the instance metadata service."""
    options = _CREATE_CLIENT.bind(session, *args, **kwargs).arguments
    del options["self"]
    if options["service_name"] not in SERVICES:
        return original(session, **options)
    config = (session.get_default_client_config() or Config()).merge(options.get("config") or Config())
    if not (options.get("region_name") or config.region_name or session.get_config_variable("region")):
        options["region_name"] = REGION
    if (config.defaults_mode or session.get_config_variable("defaults_mode")).lower() == "auto":
        options["config"] = config.merge(Config(defaults_mode="standard"))
    if options.get("aws_access_key_id") or session._credentials:
        return original(session, **options)
    client = original(session, **options | {"aws_access_key_id": _DUMMY, "aws_secret_access_key": _DUMMY})
    # A flush timer can outlive a test. What it holds must not go to AWS, where these keys would fail anyway.
    client._endpoint.http_session.send = _refuse
    return client


class OutlivedFakeError(NoCredentialsError):
    fmt = "This client was made inside `with FakeMemory()` and has dummy credentials; outside, make a new one"


def _refuse(request: AWSPreparedRequest) -> AWSResponse:
    raise OutlivedFakeError
