"""The checker is only worth something if it catches managers that are wrong on purpose."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager as Upstream
from strands import hooks
from strands.types.exceptions import SessionException

from agentcore_repro import FixedSessionManager as Fixed
from agentcore_repro.fake import Errors, Refusals
from agentcore_repro.scenarios import Crash, Inject, Overlap, Say, Scenario, Switch, UpstreamSays, play
from agentcore_repro.scenarios.catalog import BUGS


def listing(change):
    class Wrong(Fixed):
        def list_messages(self, *arguments, **keywords):
            return change(super().list_messages(*arguments, **keywords))

    return Wrong


def restoring(change):
    class Wrong(Fixed):
        def read_agent(self, *arguments, **keywords):
            if saved := super().read_agent(*arguments, **keywords):
                change(saved)
            return saved

    return Wrong


def without_hook(event_type):
    class Wrong(Fixed):
        def register_hooks(self, registry, **keywords):
            class Deaf:
                def add_callback(self, wanted, callback):
                    if wanted is not event_type:
                        registry.add_callback(wanted, callback)

            super().register_hooks(Deaf())

    return Wrong


class WritesTwice(Fixed):
    def create_message(self, *arguments, **keywords):
        super().create_message(*arguments, **keywords)
        return super().create_message(*arguments, **keywords)


class KeepsSecrets(Fixed):
    """Restores the redacted message, and so looks right, but keeps the original elsewhere."""

    def append_message(self, message, agent, **keywords):
        self.memory_client.create_blob_event(
            self.config.memory_id, self.config.actor_id, self.session_id, repr(message)
        )
        super().append_message(message, agent)


class MixesAgents(Fixed):
    def list_messages(self, session_id, agent_id, **keywords):
        return super().list_messages(session_id, "planner", **keywords)


class StoresContext(Fixed):
    def retrieve_customer_context(self, event):
        super().retrieve_customer_context(event)
        where = self.config.memory_id, self.config.actor_id, self.session_id
        self.memory_client.create_event(*where, [(json.dumps({"prompt": event.message}), "USER")])


class SwallowsReadErrors(Upstream):
    def read_agent(self, *arguments, **keywords):
        with suppress(Exception):
            return super().read_agent(*arguments, **keywords)


class DropsMessages(Fixed):
    def append_message(self, message, agent, **keywords):
        pass


class NeverCatchesUp(Fixed):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, catch_up=False, **keywords)


class StoresLate(Fixed):
    def __init__(self, config, **keywords):
        super().__init__(config.model_copy(update={"batch_size": 100}), **keywords)


class HidesFromUpstream(Fixed):
    """Right by itself, under another actor."""

    def __init__(self, config, **keywords):
        super().__init__(config.model_copy(update={"actor_id": "elsewhere"}), **keywords)


class Unextracted(Fixed):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, extraction_mode="SKIP", **keywords)


class CriesWolf(Fixed):
    def close(self):
        raise SessionException("for no reason")


class OpensTwice(Fixed):
    def close(self):
        self.create_session(self.session)
        super().close()


class ForgetsAfterFailure(Fixed):
    def initialize(self, agent, **keywords):
        super().initialize(agent)
        del agent.messages[1:]


def known(scenario, case):
    return BUGS[scenario].cases[case].scenario


TURNS = Scenario([Say(), Say(tools=("lookup",)), Say()])
CALL = known("voice-transcripts", "in-order")
WRONG = {
    "loses the last": (listing(lambda found: found[:-1]), TURNS, "lost assistant 'answer 3.'"),
    "loses the first": (listing(lambda found: found[1:]), TURNS, "lost user 'question 1.'"),
    "doubles on read": (listing(lambda found: found + found[-1:]), TURNS, "doubled assistant"),
    "doubles on write": (WritesTwice, Scenario([Say()]), "doubled user"),
    "reorders": (listing(lambda found: found[1::-1] + found[2:]), TURNS, "out of order"),
    "rewords": (
        listing(lambda found: [replace(m, message={**m.message, "content": [{"text": "x"}]}) for m in found]),
        TURNS,
        "unexpected user 'x'",
    ),
    "loses state": (restoring(lambda saved: saved.state.clear()), TURNS, "state is {}"),
    "loses the window": (
        restoring(lambda saved: saved.conversation_manager_state.update(removed_message_count=0)),
        known("stale-state", "window"),
        "window offset is 0",
    ),
    "loses an interrupt": (
        restoring(lambda saved: saved._internal_state.clear()),
        known("stale-state", "interrupt"),
        "the pending interrupt is lost",
    ),
    "returns before storing": (
        without_hook(hooks.AfterInvocationEvent),
        Scenario([Say(), Crash()], batch_size=10),
        "lost user",
    ),
    "runs a tool before storing": (StoresLate, TURNS, "ran before its request was stored"),
    "leaks a secret": (KeepsSecrets, known("redaction", "flushed"), "redacted text stays stored"),
    "leaks between agents": (MixesAgents, known("several-agents", "two-agents"), "unexpected user 'question 1.'"),
    "leaks context": (StoresContext, known("long-term-context", "piles-up"), "long-term context was stored"),
    "hides a failed read": (
        SwallowsReadErrors,
        Scenario([Say(), Inject(Errors(403, "ListEvents", after=1)), Crash()]),
        "0 messages",
    ),
    "raises without cause": (CriesWolf, TURNS, "raised SessionException: for no reason"),
    "writes a false session": (OpensTwice, TURNS, "a false new session"),
    "loses what it acknowledged": (
        ForgetsAfterFailure,
        Scenario([Say(), Inject(Errors(403, "CreateEvent")), Say(), Crash()]),
        "lost acknowledged messages",
    ),
    "undoes an undo": (Upstream, Scenario([Say(), Say(), Say(edit="undo")]), "unexpected user 'question 2.'"),
    "stays behind": (NeverCatchesUp, Scenario([Say(), Switch(1), Say(), Switch(0), Say()]), "lost user 'question 2.'"),
    "interleaves turns": (Upstream, Scenario([Say(), Overlap(("lookup",))]), "is not whole"),
    "drops a writer's state": (Upstream, Scenario([Say(), Overlap()]), "without what each of the turns set"),
    "strands upstream": (HidesFromUpstream, Scenario([Say(), UpstreamSays()]), "upstream's manager restored"),
    "gets past a subclass": (KeepsSecrets, Scenario([Say()], subclass="encrypts"), "the subclass that encrypts"),
    "fails for good": (Upstream, Scenario([Inject(Refusals("unstorable")), Say("unstorable"), Say()], 10), "raised"),
    "hides from extraction": (Unextracted, known("text", "roles"), "long-term memory gets 'asked' never"),
    "hides a call from extraction": (Unextracted, CALL, "long-term memory gets 'Is the pool open?' never"),
    "breaks a contract": (StoresLate, known("batching", "size-one"), "raised"),
    "reorders a call": (listing(lambda found: found[::-1]), CALL, "out of order"),
    "drops a call": (DropsMessages, CALL, "0 messages, expected 4"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_manager_is_caught(name):
    manager, scenario, finding = WRONG[name]
    assert play(scenario, Fixed).differences == []
    assert finding in "\n".join(play(scenario, manager).differences)
