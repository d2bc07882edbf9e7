"""The four calls on one session's events. Every failure is a `ServiceError` that names its cause."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from botocore.exceptions import BotoCoreError, ClientError
from strands.types.exceptions import SessionException

from ..format.messages import Json

logger = logging.getLogger(__name__)


class DataPlane(Protocol):
    """What the manager needs of a boto3 `bedrock-agentcore` client."""

    def create_event(self, **params: Any) -> Json: ...

    def list_events(self, **params: Any) -> Json: ...

    def get_event(self, **params: Any) -> Json: ...

    def delete_event(self, **params: Any) -> Json: ...


class Address(NamedTuple):
    memory_id: str
    actor_id: str
    session_id: str


class ServiceError(SessionException):
    def __init__(self, message: str, status: int | None = None, summary: str = "") -> None:
        super().__init__(message)
        self.status = status  # None if the service did not answer
        self.summary = summary


def summary_of(error: BaseException) -> str:
    """Describe an error for the log. Its own text stays out, since it can quote a message."""
    return error.summary if isinstance(error, ServiceError) else type(error).__name__


class Calls:
    """`client` is asked for each call, because apps replace the manager's."""

    def __init__(self, client: Callable[[], DataPlane], address: Address) -> None:
        self._client, self.address = client, address

    def create(self, **params: Any) -> Json:
        return dict(self._call("create_event", **params)["event"])

    def page(self, size: int, token: str | None = None, payloads: bool = True) -> tuple[list[Json], str | None]:
        """Return a page of events, newest first, and the next page's token.

        It never filters, because a filtered read can miss what is stored.
        """
        cursor = {"nextToken": token} if token else {}
        page = self._call("list_events", includePayloads=payloads, maxResults=size, **cursor)
        return page["events"], page.get("nextToken")

    def get(self, event_id: str) -> Json:
        return dict(self._call("get_event", eventId=event_id)["event"])

    def delete(self, event_id: str) -> None:
        try:
            self._call("delete_event", eventId=event_id)
        except ServiceError as error:
            if error.status != 404:  # gone already, perhaps by a request whose reply was lost
                raise

    def _call(self, operation: str, **params: Any) -> Json:
        memory_id, actor_id, session_id = self.address
        call = getattr(self._client(), operation)
        try:
            reply = call(memoryId=memory_id, actorId=actor_id, sessionId=session_id, **params)
        except (BotoCoreError, ClientError) as error:
            response = error.response if isinstance(error, ClientError) else {}
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            summary = f"{operation} failed with {status or type(error).__name__}"
            raise ServiceError(f"Session {session_id}: {operation} failed: {error}", status, summary) from error
        if retries := reply.get("ResponseMetadata", {}).get("RetryAttempts"):
            logger.warning("Session %s: %s failed %d time(s), and then succeeded", session_id, operation, retries)
        return reply
