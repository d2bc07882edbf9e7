"""One session as a manager sees it: reads through a scan, writes through the outbox."""

import logging
import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionMessage

from . import drafts, ids, records, redaction
from .codec import Codec, Json, Unstorable, dumps, placeholder
from .drafts import Draft
from .event_log import PAGE, Address, EventLog, status_of, writes_of
from .ids import Id
from .outbox import WRITES, Outbox
from .records import AGENT, MULTI_AGENT, SESSION, MessageRecord, StateRecord
from .redaction import Redaction
from .restore import Restore
from .scan import Scan

logger = logging.getLogger(__name__)


class Store:
    def __init__(self, client: Any, address: Address, batch_size: int, flush_interval: float | None) -> None:
        self.log = EventLog(client, address)
        self.outbox = Outbox(self.log, batch_size, flush_interval)
        self.codec = Codec()
        self.persists = True
        self.filters_tools = False
        self.exists: bool | None = None  # unknown until the first read
        self._lock = threading.Lock()
        self._began = 0  # the latest turn that is known
        self._has_warned = False
        self._is_tidying = False

    # Reading

    def scan(self, first_page: int = PAGE, expected: Iterable[str] = ()) -> Scan:
        """A fresh view of the log, with all that was queued."""
        self.outbox.flush(WRITES).result()
        scan = Scan(self.log.newest_first(first_page, expected), self.codec)
        self.exists = any(scan) or self.log.is_unsure
        return scan

    def restore(self, agent_id: str, scan: Scan | None = None) -> Restore:
        scan = scan or self.scan()
        legacy = None if any(scan.states(AGENT, agent_id)) else self.legacy(AGENT, agent_id)
        return Restore(scan, agent_id, legacy, self.filters_tools)

    def tidy_up(self, scan: Scan, agent_id: str = "", outdated: Sequence[MessageRecord] = ()) -> None:
        """Once a scan has been read: tell of foreign events, and finish what redactions have left."""
        self._began = max([self._began, *(record.id.began for record in scan.passed)])
        if scan.foreign and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "Session %s: passed over %d event(s) that no session manager wrote, such as %s",
                *(self.log.address.session_id, len(scan.foreign), scan.foreign[0]["eventId"]),
            )
        if self.persists and not self._is_tidying and (scan.undeleted or outdated):
            self._is_tidying = True
            unfinished = [
                Redaction(agent_id, frozenset([record.id]), record.message, record.revision) for record in outdated
            ]
            self.outbox.put_follow_up(partial(self._finish_redactions, scan.undeleted, unfinished))

    def legacy(self, kind: str, owner: str) -> StateRecord | None:
        """State as releases before 1.3.0 kept it, under an actor of its own. It is read and left in place."""
        for _, event in self._legacy_events(kind, owner):
            labelled = event | {"metadata": {records.STATE_TYPE: {"stringValue": kind}}}
            found = records.read(labelled, records.notes_of(event), self.codec)
            return next((record for record in found if isinstance(record, StateRecord)), None)
        return None

    # Writing

    def new_turn(self) -> Id:
        """An id that sorts after all that is known, whatever this host's clock says."""
        with self._lock:
            self._began = max(ids.now(), self._began + 1, self.log.newest + 1)
            return Id.first(self._began)

    def start_session(self, session: Session) -> None:
        self.exists = True
        if self.persists:
            self.add(drafts.state(SESSION, session.to_dict()), now=True)

    def draft(self, stored: SessionMessage, note: Json, metadata: Json) -> Draft:
        draft = drafts.message(self.codec, stored, note, metadata)
        draft.stand_in = partial(self.stand_in, placeholder(stored.message), note, metadata)
        return draft

    def stand_in(self, outline: Message, note: Json, metadata: Json) -> Draft:
        try:
            draft = drafts.message(self.codec, SessionMessage(outline, 0), note, metadata)
        except Unstorable:  # the converter cannot even store its tool ids
            bare = placeholder({**outline, "content": []})
            draft = drafts.message(self.codec, SessionMessage(bare, 0), note, metadata)
        return replace(draft, is_extracted=False)

    def add(self, draft: Draft, now: bool = False) -> None:
        draft.time = draft.time or self.log.next_time()
        with self._lock:  # in a burst the events' times run ahead of the clock, and ids keep up with them
            self._began = max(ids.now() - 1000, self._began + 1000)
        self.outbox.put(draft, now=now)

    def save_orchestrator(self, id: str, state: Json) -> None:
        if self.persists:
            self.outbox.put_state((MULTI_AGENT, id), lambda _: drafts.state(MULTI_AGENT, {"id": id, "state": state}))

    def redact(self, change: Redaction) -> None:
        """What has not been sent never is. The follow-up then sees to every copy that was."""
        stored = SessionMessage(change.replacement, 0)
        self.codec.encode(stored)  # refuse here what the follow-up could never write

        def redraft(old: Draft) -> Draft:
            new = self.draft(stored, old.note | {"revision": change.revision}, old.metadata)
            return replace(new, time=old.time, is_alone=old.is_alone, is_extracted=old.is_extracted)

        for id in change.ids:
            self.outbox.redraft(id, redraft)
        self.outbox.put_follow_up(partial(redaction.redact, self.log, self.codec, change))

    def extract_after_all(self, draft: Draft) -> None:
        """Swap a message that had to go out before its guardrail's verdict for one that long-term memory may learn."""
        again = replace(draft, spill=[], is_extracted=True, token=f"{draft.token} again")

        def swap() -> None:
            if draft.stored["payload"] == draft.items:  # and not a placeholder
                self.log.create(*writes_of([again], draft.stored["eventTimestamp"]))
                self.log.delete(draft.stored["eventId"])

        self.outbox.put_follow_up(swap)

    def forget_task(self, id: str, task: Any) -> None:
        """Delete the superseded snapshots of an orchestrator that hold this task."""

        def discard() -> None:
            scan = Scan(self.log.newest_first(), self.codec)
            states = list(scan.states(MULTI_AGENT, id))
            holding = [state for state in states[1:] if dumps(state.note["state"].get("current_task")) == dumps(task)]
            redaction.discard(self.log, set(redaction.events_of(holding)))

        if self.persists:
            self.outbox.put_follow_up(discard)

    def delete_everything(self, agent_ids: Iterable[str]) -> None:
        self.outbox.flush().result()
        session_id, events = self.log.address.session_id, list(self.log.newest_first())
        named = {note["agent_id"] for event in events for note in records.notes_of(event) if "agent_id" in note}
        doomed = list(self._legacy_events(SESSION, session_id))
        for agent_id in {"default", *agent_ids, *map(str, named)}:
            doomed += self._legacy_events(AGENT, agent_id)
        doomed += [(self.log, event) for event in reversed(events)]  # oldest first, as expiry would
        if not doomed:
            raise SessionException(f"Session {session_id} does not exist")
        for log, event in doomed:
            log.delete(event["eventId"])
        self.exists = False

    def _finish_redactions(self, undeleted: set[str], unfinished: list[Redaction]) -> None:
        try:
            redaction.discard(self.log, undeleted)
            for each in unfinished:
                redaction.redact(self.log, self.codec, each)
        except SessionException as error:  # the request that redacted it has raised; later ones must go on
            logger.error("Redacted text is still stored: %s", error)
        self._is_tidying = False

    def _legacy_events(self, kind: str, owner: str) -> Iterable[tuple[EventLog, Json]]:
        if not re.fullmatch(r"[\w/-]+(:[\w/-]+)*", owner, re.ASCII) or len(owner) >= 250:
            return
        log = EventLog(self.log.client, self.log.address._replace(actor_id=f"{kind.lower()}_{owner}"))
        try:
            for event in log.newest_first():
                yield log, event
        except SessionException as error:
            if status_of(error) != 403:  # a role that is limited to its own actor
                raise
