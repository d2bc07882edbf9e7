"""What a context manager has offloaded. Its archive dies with the process, so a miss is looked up in the events.

The archive has two kinds of entry. A message's blocks, by its tracking id or its tool's id, are stored already. For a
run of messages that was removed together, a checkpoint lists their ids.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from strands.types.content import Message

from ..compat import run_async
from ..format.ids import Id
from ..format.messages import tool_ids
from ..format.records import Content, MessageRecord, StateRecord
from ..restore.restore import Restore
from .history import Entry

_REMOVED = "removed-"


class Archive:
    """Wraps the `list` and `retrieve` of Strands' archive."""

    def __init__(self, archive: Any, restore: Callable[[], Restore]) -> None:
        self._archive, self._restore = archive, restore
        self._list, self._retrieve = archive.list, archive.retrieve
        self._stored: set[str] = set()
        self._new: dict[str, list[Id | Entry]] = {}
        archive.list, archive.retrieve = self._list_or_fetch, self._retrieve_or_fetch

    def find_new(self, departed: dict[str, Id]) -> list[Entry]:
        """Note the runs that were removed since the last call, and return those of their messages that have no id."""
        for key, messages in run_async(self._read_new).items():
            self._new[key] = [departed.get(message.get("tracking_id", "")) or Entry(message) for message in messages]
        return [each for run in self._new.values() for each in run if isinstance(each, Entry)]

    def take_new(self) -> dict[str, list[Id]]:
        """Return the ids of the new runs' messages, once they are all stored."""
        new, self._new = self._new, {}
        self._stored.update(new)
        ids = {key: [each.source.id if isinstance(each, Entry) else each for each in run] for key, run in new.items()}
        return {key: list(filter(None, run)) for key, run in ids.items()}

    async def _read_new(self) -> dict[str, list[Message]]:
        keys = [key for key in await self._list() if key.startswith(_REMOVED) and key not in self._stored]
        return {key: await self._retrieve(key) for key in keys}

    async def _list_or_fetch(self, *prefix: str) -> list[str]:
        if prefix and prefix[0] and not await self._list(*prefix):
            await self._fetch(prefix[0].removesuffix("_"))
        return await self._list(*prefix)

    async def _retrieve_or_fetch(self, reference: str) -> object:
        if (found := await self._retrieve(reference)) is not None:
            return found
        owner, _, index = reference.rpartition("_")
        if index.isdecimal():
            await self._fetch(owner)
        return await self._retrieve(reference)

    async def _fetch(self, owner: str) -> None:
        if owner.startswith(_REMOVED):
            key = f"{owner}_0"
            if messages := await asyncio.to_thread(lambda: _removed(self._restore(), key)):
                self._stored.add(key)
                await self._archive.load_snapshot({key: messages})
        elif message := await asyncio.to_thread(lambda: _before_offloading(self._restore(), owner)):
            await self._archive.store_message(message)


def _removed(restore: Restore, key: str) -> list[Message]:
    for record in restore.scan:
        if isinstance(record, StateRecord) and record.checkpoint and (ids := record.checkpoint.offloaded.get(key)):
            versions = (_versions(restore, id) for id in ids)
            return [messages[0] for messages in versions if messages]
    return []


def _before_offloading(restore: Restore, owner: str) -> Message | None:
    """Return the last version without a placeholder of the message that has this tracking id or tool result."""
    for record in restore.scan:
        held: list[Content] = [record] if isinstance(record, MessageRecord) else getattr(record, "copies", [])
        is_own = (record.owner if isinstance(record, StateRecord) else record.note.get("agent")) in (
            None,
            restore.agent_id,
        )
        for each in held if is_own else ():
            if each.decoded and owner in (each.message.get("tracking_id"), *tool_ids(each.message, "toolResult")):
                versions = _versions(restore, each.id, is_first_needed=True)
                whole = next((version for version in versions if "[ref" not in repr(version)), versions[-1])
                return versions[0] | {"content": _padding(versions[0], whole, owner) + whole["content"]}
    return None


def _versions(restore: Restore, id: Id, is_first_needed: bool = False) -> list[Message]:
    """Return the versions of a message since its last redaction, newest first."""
    scan = restore.scan
    scan.read_until(lambda: scan.message(id) or (scan.versions(id) and not is_first_needed))
    records = [record for record in scan.versions(id) if record.decoded]
    revision = max((record.revision for record in records), default=0)
    return [record.message for record in records if record.revision == revision]


def _padding(current: Message, whole: Message, owner: str) -> list[Any]:
    """Return blocks in the place of recalled context, which stood in front when the placeholders got their indexes."""
    for index, block in enumerate(current["content"]):
        if found := re.search(rf"\[ref: {re.escape(owner)}_(\d+)\]", repr(block)):
            dropped = len(current["content"]) - len(whole["content"])  # format 2 stored the context with the edit
            return [{"text": "[recalled context]"}] * max(int(found[1]) - index + dropped, 0)
    return []
