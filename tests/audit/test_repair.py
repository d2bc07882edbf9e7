import json
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from audit.sessions import audited, played
from audit.test_findings import FirstSnapshot
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager as Upstream
from hypothesis import given, settings
from hypothesis import strategies as st
from strands import Agent

from agentcore_repro import FakeMemory, FixedSessionManager
from agentcore_repro.audit import repair
from agentcore_repro.audit.service import Service
from agentcore_repro.fake import Errors, Misses, TrailingList
from agentcore_repro.scenarios import agents, model

ONE = "--actor-id=actor", "--session-id=session"
DELETE = object()


@contextmanager
def request(fake, manager=Upstream, misses=False, batch_size=1, **options):
    ids = {"memory_id": fake.memory_id, "actor_id": "actor", "session_id": "session"}
    time.sleep(0.02)  # upstream's timestamps can run a few milliseconds ahead
    fake.inject(*[Misses()] * misses)
    with manager(AgentCoreMemoryConfig(**ids, batch_size=batch_size), fake.region, fake.boto_session()) as opened:
        agent = Agent(model.ScriptedModel(), session_manager=opened, callback_handler=None, **options)
        fake.heal(Misses())
        yield agent


def turn(agent, **values):
    """The values are set during the invocation, as by a tool."""

    def set_values():
        for key, value in values.items():
            agent.state.delete(key) if value is DELETE else agent.state.set(key, value)

    agent.model.on_call = set_values
    agent.model.load(model.script("", (), "Noted."))
    agent("My secret.")


def serve(fake, manager=Upstream, misses=False, batch_size=1, defaults=None, **values):
    with request(fake, manager, misses, batch_size, state=defaults) as agent:
        turn(agent, **values)


def restored(fake):
    """The state and the messages, on which both managers must agree."""
    found = []
    for manager in (Upstream, FixedSessionManager):
        with request(fake, manager) as agent:
            found.append((agent.state.get(), agents.view(agent.messages)))
    assert found[0] == found[1]
    return found[0]


@pytest.fixture
def hit(memory):
    serve(memory.fake, defaults={"plan": "free"}, plan="gold", cart=["tea"], city="Oslo", draft="x")
    serve(memory.fake, misses=True, defaults={"plan": "free"}, city="Bergen", draft="y")
    serve(memory.fake, draft=DELETE)
    return memory


def test_without_apply_it_says_what_would_change_and_shows_no_value(hit):
    before = hit.fake.events()
    code, text = hit.run("repair", *ONE)
    assert code == 1 and 'would write a state event that brings back ["cart", "plan"]' in text and "--apply" in text
    assert not any(word in text for word in ("tea", "gold", "secret")) and hit.fake.events() == before
    assert '{"plan": "gold", "cart": ["tea"]}' in hit.run("repair", *ONE, "--show-text")[1]


@pytest.mark.parametrize("since", [None, Upstream, FixedSessionManager])
def test_wiped_keys_come_back_and_later_values_stay(hit, since):
    wanted = {"plan": "gold", "cart": ["tea"], "city": "Bergen"}
    if since:
        serve(hit.fake, since, cart=["coffee"])
        wanted["cart"] = ["coffee"]
    before, (_, messages) = hit.fake.events(), restored(hit.fake)
    assert hit.run("audit", *ONE)[0] == 1

    assert hit.run("repair", *ONE, "--apply")[0] == 0

    assert hit.fake.events()[:-1] == before and restored(hit.fake) == (wanted, messages)
    code, text = hit.run("audit", *ONE)
    assert code == 0 and "events: repaired" in text
    assert hit.run("repair", *ONE, "--apply") == (0, "Session session of actor actor: already repaired\n")
    assert len(hit.fake.events()) == len(before) + 1
    for manager in (FixedSessionManager, Upstream):
        serve(hit.fake, manager, seen=manager.__name__)
        assert restored(hit.fake)[0] == wanted | {"seen": manager.__name__} and hit.run("audit", *ONE)[0] == 0


def test_a_second_run_writes_nothing_while_the_list_trails(hit):
    before = len(hit.fake.events())
    hit.fake.clock.advance(100)
    hit.fake.inject(TrailingList(60))
    assert [hit.run("repair", *ONE, "--apply")[0] for _ in range(2)] == [0, 0]
    assert len(hit.fake.events()) == before + 1


@pytest.mark.parametrize(("moment", "writes"), [("read", 0), ("add", 1)])
def test_a_session_that_changes_meanwhile_is_refused_and_loses_nothing(hit, monkeypatch, moment, writes):
    original, calls = getattr(Service, moment), []

    def with_a_turn_between(*args):
        calls.append(args)
        if len(calls) == 2 - writes:
            serve(hit.fake, city="Tromsø")
        return original(*args)

    monkeypatch.setattr(Service, moment, with_a_turn_between)
    code, text = hit.run("repair", *ONE, "--apply")
    assert code == 2 and "refused" in text and "it changed" in text
    assert json.dumps(hit.fake.events()).count("agentcore_repro_repair") == writes
    assert restored(hit.fake)[0]["city"] == "Tromsø" and hit.run("audit", *ONE)[0] == 1
    assert hit.run("repair", *ONE, "--apply")[0] == 0
    assert restored(hit.fake)[0] == {"plan": "gold", "cart": ["tea"], "city": "Tromsø"}


@pytest.mark.parametrize(("manager", "code"), [(Upstream, 1), (FixedSessionManager, 0)])
def test_an_agent_that_was_running_cannot_undo_a_repair_unseen(hit, manager, code):
    with request(hit.fake, manager) as cached:
        turn(cached, step=1)
        assert hit.run("repair", *ONE, "--apply")[0] == 0
        time.sleep(0.02)
        turn(cached, step=2)
    assert hit.run("audit", *ONE)[0] == code
    assert hit.run("repair", *ONE, "--apply")[0] == 0
    assert restored(hit.fake)[0] == {"plan": "gold", "cart": ["tea"], "city": "Bergen", "step": 2}


def test_a_refused_write_is_named(hit):
    hit.fake.inject(Errors(403, "CreateEvent"))
    code, text = hit.run("repair", *ONE, "--apply")
    assert code == 2 and "need bedrock-agentcore:CreateEvent" in text


def test_values_lost_to_misread_batches_come_back(memory):
    for key in "abc":
        serve(memory.fake, FirstSnapshot, batch_size=10, **{key: 1})
    assert restored(memory.fake)[0] == {"c": 1}
    assert memory.run("repair", *ONE, "--apply")[0] == 0
    assert restored(memory.fake)[0] == {"a": 1, "b": 1, "c": 1}


def test_state_that_version_0_1_blanked_comes_back(memory):
    memory.store(json.loads(Path(__file__).with_name("idle-format-1.json").read_text()))
    assert memory.run("repair", *ONE, "--apply")[0] == 0
    state, messages = restored(memory.fake)
    assert state == {"cart": ["tea"]} and len(messages) == 2


def test_a_copy_of_the_last_good_state_is_a_repair_by_hand(hit):
    [agent] = audited(hit.fake.events()).agents
    [good] = [event for event in hit.fake.events() if event["eventId"] == agent.last_good_event_id]
    hit.store([good | {"eventTimestamp": time.time() + 1}])
    code, text = hit.run("audit", *ONE)
    assert code == 0 and "events: repaired" in text


@pytest.mark.parametrize(
    ("case", "code", "named"),
    [
        (("retried-writes", "lost-replies"), 1, "cannot mend duplicate-message"),
        (("lost-history", "interrupt"), 0, "cannot mend a lost interrupt"),
        (("lost-history", "no-lag"), 0, "healthy"),
    ],
)
def test_what_it_cannot_mend_it_names(memory, case, code, named):
    memory.store(played(*case))
    found, text = memory.run("repair", *ONE, "--apply")
    assert found == code == memory.run("audit", *ONE)[0] and named in text


_SETS = st.dictionaries(st.sampled_from("abc"), st.none())
_REQUESTS = st.tuples(st.sampled_from([Upstream, FixedSessionManager]), st.booleans(), _SETS)


@settings(max_examples=12)
@given(st.lists(_REQUESTS, min_size=2, max_size=5))
def test_each_key_ends_with_the_value_that_was_set_last(requests):
    fake, wanted = FakeMemory(), {}
    with fake:
        for number, (manager, misses, keys) in enumerate([(Upstream, False, "a"), *requests, (Upstream, True, "")]):
            serve(fake, manager, misses, **dict.fromkeys(keys, number))
            wanted |= dict.fromkeys(keys, number)
        planned = repair.plan(audited(fake.events()))
        assert repair.apply(planned, Service(fake.memory_id, fake.region)).is_applied
        assert restored(fake)[0] == wanted and audited(fake.events()).verdict == "repaired"


def test_a_copy_that_undoes_only_one_of_two_losses_is_no_repair(memory):
    serve(memory.fake, first=1)
    good = [event for event in memory.fake.events() if "agentId" in event.get("metadata", {})][-1]
    serve(memory.fake, misses=True, second=2)
    serve(memory.fake, misses=True)
    memory.store([good | {"eventTimestamp": time.time()}])
    assert memory.run("audit", *ONE)[0] == 1
    assert memory.run("repair", *ONE, "--apply")[0] == 0
    assert restored(memory.fake)[0] == {"first": 1, "second": 2}
