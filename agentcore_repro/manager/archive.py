"""What a context manager has offloaded. Its archive dies with the process, so a miss is looked up in the log.

The archive has two kinds of entry. A message's blocks, by its tracking id or its tool's id, are in the log already. For
a run of messages that was removed together, a checkpoint lists their ids.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from strands._async import run_async
from strands.types.content import Message

from .entry import Entry
from .ids import Id
from .messages import tool_ids
from .records import Content, MessageRecord, StateRecord
from .restore import Restore

_REMOVED = "removed-"


class Archive:
    restore: Callable[[], Restore]

    def __init__(self, archive: Any) -> None:
        self._archive = archive
        self._list, self._retrieve = archive.list, archive.retrieve
        self._stored: set[str] = set()
        self._new: dict[str, list[Id | Entry]] = {}
        archive.list, archive.retrieve = self._list_or_fetch, self._retrieve_or_fetch

    @classmethod
    def of(cls, agent: Any) -> "Archive | None":
        """None if the agent has no archive, or one with storage of its own."""
        manager: Any = getattr(agent, "context_manager", None)
        archive = manager._archive_for(agent) if hasattr(manager, "_archive_for") else getattr(manager, "stash", None)
        if archive is None or (archive.is_durable if hasattr(archive, "is_durable") else manager.stash_is_durable):
            return None
        return cls(archive)

    def find_new(self, departed: dict[str, Id]) -> list[Entry]:
        """Note the runs that were removed since the last call, and give those of their messages that have no id."""
        for key, messages in run_async(self._read_new).items():
            self._new[key] = [departed.get(message.get("tracking_id", "")) or Entry(message) for message in messages]
        return [each for run in self._new.values() for each in run if isinstance(each, Entry)]

    def take_new(self) -> dict[str, list[Id]]:
        new, self._new = self._new, {}
        self._stored.update(new)
        ids = {key: [each.id if isinstance(each, Entry) else each for each in run] for key, run in new.items()}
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
            if messages := await asyncio.to_thread(lambda: _removed(self.restore(), key)):
                self._stored.add(key)
                await self._archive.load_snapshot({key: messages})
        elif message := await asyncio.to_thread(lambda: _before_offloading(self.restore(), owner)):
            await self._archive.store_message(message)


def _removed(restore: Restore, key: str) -> list[Message]:
    for record in restore.scan:
        if isinstance(record, StateRecord) and record.checkpoint and (ids := record.checkpoint.offloaded.get(key)):
            versions = restore.transcript.versions(min(ids))
            return [versions[id][0].message for id in ids if id in versions]
    return []


def _before_offloading(restore: Restore, owner: str) -> Message | None:
    """The last version without a placeholder of the message that has this tracking id or tool result."""
    for record in restore.scan:
        held: list[Content] = [record] if isinstance(record, MessageRecord) else getattr(record, "copies", [])
        for each in held:
            if owner in (each.message.get("tracking_id"), *tool_ids(each.message, "toolResult")):
                if not (records := restore.transcript.versions(each.id).get(each.id)):
                    continue  # another agent's
                versions = [version.message for version in records]
                whole = next((version for version in versions if "[ref" not in repr(version)), versions[-1])
                # Recalled context may have been put in front, and blocks are found by their index.
                added = max(len(versions[0]["content"]) - len(whole["content"]), 0)
                return versions[0] | {"content": versions[0]["content"][:added] + whole["content"]}
    return None
