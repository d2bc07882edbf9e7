"""The subclasses that the reports offer for pasting, in situations that the catalog does not have."""

import pytest
from botocore.exceptions import ClientError
from manager.test_voice import DIALECT, converse

from agentcore_repro.fake import DeniedActors, Misses
from agentcore_repro.fixes.lost_history import UnfilteredSessionManager
from agentcore_repro.fixes.voice_transcripts import VoiceSessionManager
from agentcore_repro.scenarios import Turn


def test_the_lost_history_fix_works_for_a_role_that_is_limited_to_its_actor(session):
    session.agent(session.manager(UnfilteredSessionManager))("hello")
    session.fake.inject(Misses(), DeniedActors("session_*"), DeniedActors("agent_*"))
    assert session.restored(session.manager(UnfilteredSessionManager)) == ["hello", "ok"]
    with pytest.raises(ClientError, match="AccessDenied"):  # as the SDK does, since it may be in the oldest format
        session.manager(UnfilteredSessionManager, session_id="new")


def test_the_lost_history_fix_finds_a_marker_that_has_more_metadata(session):
    def label(params, **_):
        params.get("metadata", {})["tenant"] = {"stringValue": "a"}

    session.agent(session.manager(UnfilteredSessionManager), state={"cart": 1})("first")
    session.boto.events.register("provide-client-params.*.CreateEvent", label)
    agent = session.agent(session.manager(UnfilteredSessionManager))
    agent.state.set("cart", 2)
    agent("second")
    assert session.agent(session.manager(UnfilteredSessionManager)).state.get("cart") == 2


def test_the_voice_fix_stores_held_turns_when_its_block_is_left(session):
    manager, stored = session.manager(VoiceSessionManager), []

    def leave():
        with manager:
            stored.append("Hello." in session.stored())
        stored.append("Hello." in session.stored())

    turns = Turn("user", "um", 0, None), Turn("assistant", "Hello.", 1, 2)
    converse(DIALECT.new_agent(manager), *turns, before_stop=leave)
    assert stored == [False, True]
