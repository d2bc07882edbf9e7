"""Reaching the real service, and saying in one line why it cannot be reached."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from .errors import UsageError
from .manager.service.clients import LazyMemoryClient

TIMEOUTS = Config(connect_timeout=10, read_timeout=30)


def region_of(session: boto3.Session, memory_id: str) -> str:
    """The region to call, once it is sure that there is one and that there are credentials. Calls no service."""
    if not session.region_name:
        raise UsageError("no region is set; give --region")
    with explained(memory_id, session.region_name):
        if session.get_credentials() is None:
            raise exceptions.NoCredentialsError
    return str(session.region_name)


def data_plane(session: boto3.Session, connections: int = 10) -> Any:
    """A client that retries throttling and passing errors."""
    return LazyMemoryClient(None, session, TIMEOUTS.merge(Config(max_pool_connections=connections))).gmdp_client


@contextmanager
def explained(memory_id: str, region: str | None) -> Iterator[None]:
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise UsageError(explain(error, memory_id, region)) from None


def explain(error: Exception, memory_id: str, region: str | None) -> str:
    if isinstance(error, exceptions.NoCredentialsError):
        return "no AWS credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    said = " ".join(str(error).split())
    if isinstance(error, exceptions.ConnectionError):
        return f"cannot reach AgentCore in {region}; check --region and the network ({said})"
    if not isinstance(error, exceptions.ClientError):
        return said
    code = error.response["Error"].get("Code") or ""
    if error.operation_name.startswith(("AssumeRole", "GetRoleCredentials")):
        return f"cannot get AWS credentials: {said}"
    if code.startswith("AccessDenied"):
        return f"access denied: these credentials need bedrock-agentcore:{error.operation_name} on {memory_id}"
    if status_of(error) in (401, 403):
        return f"AWS refuses these credentials in {region} ({code}); renew them, and check --region"
    if status_of(error) == 404:
        return f"there is no memory {memory_id} in {region}; check --memory-id and --region"
    return said


def status_of(error: exceptions.ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
