"""One session's events in the service. Every failure is a `SessionException` that names its cause."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from strands.types.exceptions import SessionException

from .codec import Json, without_long_text


@dataclass
class Write:
    """One CreateEvent. Its time and token are fixed, so sending it again cannot double or reorder it."""

    payload: list[Json]
    metadata: Json
    time: datetime
    token: str = field(default_factory=lambda: str(uuid.uuid4()))


class EventLog:
    def __init__(self, client: Callable[[], Any], memory_id: str, actor_id: str, session_id: str) -> None:
        self._client = client  # looked up on each call, since users swap `memory_client.gmdp_client`
        self._where = {"memoryId": memory_id, "actorId": actor_id, "sessionId": session_id}

    def newest_first(self) -> Iterator[Json]:
        """Every event, a page at a time. Never filtered: a filtered read can miss what is stored."""
        cursor: Json = {}
        while True:
            page = self._call("list_events", maxResults=100, includePayloads=True, **cursor)
            yield from page["events"]
            if not page.get("nextToken"):
                return
            cursor = {"nextToken": page["nextToken"]}

    def create(self, write: Write) -> Json:
        metadata = {"metadata": write.metadata} if write.metadata else {}
        try:
            reply = self._call(
                "create_event", payload=write.payload, eventTimestamp=write.time, clientToken=write.token, **metadata
            )
        except SessionException as error:
            # AWS gives the limit on text both as 100,000 characters and as 100 KB. Blobs are free of it.
            if status_of(error) != 400 or (payload := without_long_text(write.payload)) == write.payload:
                raise
            write.payload = payload
            return self.create(write)
        return dict(reply["event"])

    def delete(self, event_id: str) -> None:
        try:
            self._call("delete_event", eventId=event_id)
        except SessionException as error:
            if status_of(error) != 404:  # gone already, perhaps by a request whose reply was lost
                raise

    def _call(self, operation: str, **params: Any) -> Any:
        try:
            return getattr(self._client(), operation)(**self._where, **params)
        except (BotoCoreError, ClientError) as error:
            raise SessionException(f"Session {self._where['sessionId']}: {operation} failed: {error}") from error


def status_of(error: SessionException) -> int | None:
    """The HTTP status behind a failure, if the service answered."""
    cause = error.__cause__
    return cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(cause, ClientError) else None
