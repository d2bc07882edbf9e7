"""One session as a manager sees it: it reads through a scan, and writes through the outbox."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Protocol

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionMessage

from ..format import ids, read, write
from ..format.codec import Codec, Unstorable, dumps, placeholder
from ..format.ids import Id
from ..format.messages import Json
from ..format.records import AGENT, MULTI_AGENT, SESSION, STATE_TYPE, Content, StateRecord
from ..format.write import Draft, Receipt
from ..restore.restore import Restore
from ..restore.scan import Scan
from . import redaction
from .calls import Address, Calls, DataPlane, ServiceError, summary_of
from .events import EventLog
from .outbox import WRITES, Outbox
from .redaction import Redaction

logger = logging.getLogger(__name__)


class Settings(Protocol):
    """What a store reads of its manager, each time anew, because apps reassign all of it."""

    @property
    def client(self) -> DataPlane: ...

    @property
    def codec(self) -> Codec: ...

    @property
    def batch_size(self) -> int: ...

    @property
    def persists(self) -> bool: ...

    @property
    def filters_tools(self) -> bool: ...


class Store:
    def __init__(self, address: Address, settings: Settings, flush_interval: float | None) -> None:
        self.address, self.settings = address, settings
        self.log = EventLog(self._calls(address.actor_id))
        self.outbox = Outbox(self.log, lambda: settings.batch_size, flush_interval)
        self._exists: bool | None = None  # unknown until the first read
        self._lock = threading.Lock()
        self._began = 0  # the start of the latest turn that is known
        self._passed_over: set[str] = set()  # the events that have been warned of
        self._is_tidying = False

    # Reading

    def scan(self, expected: Iterable[str] = ()) -> Scan:
        """Start a new pass over the events, with all that was queued."""
        self.outbox.flush(WRITES).result()
        scan = Scan(self.log.pages(expected), self.settings.codec, self.log.fetch)
        self._exists = any(scan) or self.log.is_unsure
        with self._lock:
            self._began = max([self._began, *(each.id.began for each in scan.records if isinstance(each, Content))])
        return scan

    def restore(self, agent_id: str, scan: Scan | None = None) -> Restore:
        scan = scan or self.scan()
        oldest_format = None if any(scan.states(AGENT, agent_id)) else self.oldest_format(AGENT, agent_id)
        return Restore(scan, agent_id, oldest_format, self.settings.filters_tools)

    def exists(self) -> bool:
        if self._exists is None:
            self.scan()
        return bool(self._exists)

    def oldest_format(self, kind: str, owner: str) -> StateRecord | None:
        """Read state as SDK releases before 1.3.0 kept it, under an actor of its own. It is left in place."""
        for _, event in self._oldest_format_events(kind, owner):
            labelled = event | {"metadata": {STATE_TYPE: {"stringValue": kind}}}
            found = read.records_of(labelled, read.blobs_of(event), self.settings.codec)
            return next((record for record in found if isinstance(record, StateRecord)), None)
        return None

    def tidy_up(self, scan: Scan, restore: Restore | None = None) -> None:
        """After a read: warn of the events that it passed over, and finish what redactions have left undone."""
        odd = [event["eventId"] for event in scan.foreign] + (restore.unreadable if restore else [])
        if new := [id for id in odd if id not in self._passed_over]:
            self._passed_over.update(new)
            logger.warning(
                "Session %s: passed over %d event(s) that cannot be read or that no session manager wrote, such as %s",
                *(self.address.session_id, len(new), new[0]),
            )
        unfinished = [
            Redaction(restore.agent_id, frozenset([record.id]), record.message, record.revision)
            for record in (restore.unfinished_redactions if restore else [])
            if restore and record.decoded
        ]
        if self.settings.persists and not self._is_tidying and (scan.undeleted or unfinished):
            self._is_tidying = True
            self.outbox.put_follow_up(partial(self._finish_redactions, scan.undeleted, unfinished))

    # Writing

    def new_turn(self) -> Id:
        """Return an id that sorts after all that is known, whatever this host's clock says."""
        with self._lock:
            now = ids.now()
            self._began = max(now, self._began + 1, self.log.newest + 1)
            # Writers that are behind, and have read the same, begin at the same time. Their own clocks break the tie.
            return Id(self._began, ids.new_key() if self._began == now else f"{now:x}{ids.new_key()}")

    def start_session(self, session: Session | None) -> None:
        """Queue the session's marker. None says that a subclass has started the session in its own way."""
        self._exists = True
        if session and self.settings.persists:
            self.outbox.put(write.state(SESSION, session.to_dict()), now=True)

    def draft(self, stored: SessionMessage, note: Json, metadata: Json) -> Draft | None:
        """Draft a message of the transcript; None if the converter skips it. Raises if it can never be stored."""
        codec = self.settings.codec
        encoded = codec.encode(stored)
        if not encoded.items:
            return None
        draft = write.message(encoded, note, metadata, partial(codec.abridge, stored))
        return replace(draft, fallback=partial(self.placeholder_draft, placeholder(stored.message), note, metadata))

    def placeholder_draft(self, outline: Message, note: Json, metadata: Json) -> Draft:
        try:
            encoded = self.settings.codec.encode(SessionMessage(outline, 0))
        except Unstorable:  # the converter cannot even store its tool ids
            encoded = self.settings.codec.encode(SessionMessage(placeholder({**outline, "content": []}), 0))
        return replace(write.message(encoded, note, metadata, list), is_extracted=False)

    def reserve(self, held: Draft) -> Receipt:
        """Queue an event that stands for a held message, because an override expects an event at once."""
        receipt = Receipt()
        if self.settings.batch_size == 1:
            self.outbox.put(replace(write.notice(reserves=[str(held.id)]), owner=held.owner, receipts=(receipt,)))
        return receipt

    def save_orchestrator(self, id: str, state: Json) -> None:
        if self.settings.persists:
            self.outbox.put_state((MULTI_AGENT, id), lambda _: write.state(MULTI_AGENT, {"id": id, "state": state}))

    # Erasing

    def redact(self, change: Redaction) -> None:
        """Queue a redaction. What has not been sent never is, and a follow-up sees to every copy that was."""
        codec, stored = self.settings.codec, SessionMessage(change.replacement, 0)
        encoded = codec.encode(stored)  # refuses here what the follow-up could never write

        def redraft(old: Draft) -> Draft:
            note = old.note | {"revision": change.revision}
            new = write.message(encoded, note, old.metadata, partial(codec.abridge, stored))
            return replace(old, items=new.items, spill=new.spill, size=new.size, note=note, is_extracted=False)

        for id in change.ids:
            self.outbox.redraft(id, redraft)
            self.outbox.let_go(id, may_extract=False)
        self.outbox.put_follow_up(partial(redaction.redact, self.log, codec, change))

    def forget_task(self, id: str, task: object) -> None:
        """Delete the superseded snapshots of an orchestrator that hold this task."""

        def discard() -> None:
            states = list(Scan(self.log.pages(), self.settings.codec).states(MULTI_AGENT, id))
            holding = [state for state in states[1:] if dumps(state.note["state"].get("current_task")) == dumps(task)]
            redaction.discard(self.log, set(redaction.events_of(holding)))

        if self.settings.persists:
            self.outbox.put_follow_up(discard)

    def delete_everything(self, agent_ids: Iterable[str]) -> None:
        """Delete every event of the session. Raises if there is none, or if the list may be hiding some."""
        self.outbox.flush().result()
        session_id = self.address.session_id
        try:
            is_listed, notices = self.log.wait_for_list(), 1
        except ServiceError as error:
            if error.status != 403:
                raise
            is_listed, notices = True, 0  # a role that may only list and delete has to trust the list
        events = [event for page in self.log.pages() for event in page.events]
        named = {blob["agent_id"] for event in events for blob in read.blobs_of(event) if "agent_id" in blob}
        oldest = list(self._oldest_format_events(SESSION, session_id))
        for agent_id in {"default", *agent_ids, *map(str, named)}:
            oldest += self._oldest_format_events(AGENT, agent_id)
        for log, event in oldest + [(self.log, event) for event in reversed(events)]:  # oldest first, as expiry would
            log.delete(event["eventId"])
        self._exists = False
        if not is_listed:
            raise SessionException(f"Session {session_id} may have events left: the list is behind. Delete it again")
        if len(events) + len(oldest) == notices:
            raise SessionException(f"Session {session_id} does not exist")

    def _finish_redactions(self, undeleted: set[str], unfinished: list[Redaction]) -> None:
        try:
            redaction.discard(self.log, undeleted)
            for each in unfinished:
                redaction.redact(self.log, self.settings.codec, each)
        except SessionException as error:  # the request that redacted it has raised; later ones must go on
            logger.error("Session %s: redacted text is still stored: %s", self.address.session_id, summary_of(error))
        self._is_tidying = False

    def _oldest_format_events(self, kind: str, owner: str) -> Iterator[tuple[EventLog, Json]]:
        if not re.fullmatch(r"[\w/-]+(:[\w/-]+)*", owner, re.ASCII) or len(owner) >= 250:
            return
        log = EventLog(self._calls(f"{kind.lower()}_{owner}"))
        try:
            for page in log.pages():
                yield from ((log, event) for event in page.events)
        except ServiceError as error:
            if error.status != 403:  # a role that is limited to its own actor
                raise

    def _calls(self, actor_id: str) -> Calls:
        return Calls(lambda: self.settings.client, self.address._replace(actor_id=actor_id))
