"""The SDK's own MemoryClient, in process and served."""

from datetime import UTC, datetime, timedelta

import pytest
from bedrock_agentcore.memory import MemoryClient
from fake.caller import refusal

from agentcore_repro import FakeMemory
from agentcore_repro.fake.server import serving


@pytest.fixture
def fake():
    return FakeMemory()


@pytest.fixture(params=["in process", "served"])
def client(request, fake, monkeypatch):
    if request.param == "served":
        with serving(fake) as url:
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            yield MemoryClient(fake.region)
    else:
        with fake:
            yield MemoryClient(fake.region)


def test_a_memory_from_creation_to_deletion(client, fake):
    memory = client.create_memory_and_wait("chat", [{"semanticMemoryStrategy": {"name": "facts"}}], event_expiry_days=3)
    assert client.create_or_get_memory("chat")["id"] == memory["id"]
    assert client.get_memory_status(memory["id"]) == "ACTIVE"
    assert [(s["name"], s["type"]) for s in client.get_memory_strategies(memory["id"])] == [("facts", "SEMANTIC")]
    assert {each["id"] for each in client.list_memories()} == {fake.memory_id, memory["id"]}

    client.create_blob_event(memory["arn"], "ann", "s", "data")
    assert len(client.list_events(memory["id"], "ann", "s")) == 1
    assert client.list_events(fake.memory_id, "ann", "s") == []
    fake.clock.advance(3 * 86_400)
    assert client.list_events(memory["id"], "ann", "s") == []

    client.add_summary_strategy_and_wait(memory["id"], "summaries")
    facts, summaries = (strategy["strategyId"] for strategy in client.get_memory_strategies(memory["id"]))
    client.modify_strategy(memory["id"], summaries, description="Short.", namespaces=["/short/{actorId}/"])
    client.delete_strategy(memory["id"], facts)
    [left] = client.get_memory_strategies(memory["id"])
    assert (left["type"], left["description"], left["namespaces"]) == ("SUMMARIZATION", "Short.", ["/short/{actorId}/"])
    assert refusal(client.delete_strategy, memory["id"], facts)[0] == 404
    client.delete_memory_and_wait(memory["id"])
    assert refusal(client.list_events, memory["id"], "ann", "s")[0] == 404


def test_events_branches_actors_and_sessions(client, fake):
    ids, start = (fake.memory_id, "org/ann", "s"), datetime.now(UTC) - timedelta(minutes=1)
    root = client.create_event(*ids, [("hi", "USER"), ("hello", "ASSISTANT")], event_timestamp=start)
    client.fork_conversation(*ids, root["eventId"], "retry", [("again", "USER")])
    assert {branch["name"]: branch["eventCount"] for branch in client.list_branches(*ids)} == {"main": 1, "retry": 1}
    assert len(client.list_branch_events(*ids, "retry")) == 1
    assert [m["content"] for m in client.merge_branch_context(*ids, "retry")] == ["hi", "hello", "again"]
    assert client.get_conversation_tree(*ids)["main_branch"]["branches"]["retry"]["root_event_id"] == root["eventId"]
    assert len(client.get_last_k_turns(*ids)) == 2

    gone = client.create_blob_event(fake.memory_id, "org/ann", "t", "data")
    client.create_blob_event(fake.memory_id, "bob", "u", "data")
    actor = {"memoryId": fake.memory_id, "actorId": "org/ann"}
    client.delete_event(**actor, sessionId="t", eventId=gone["eventId"])
    assert [s["sessionId"] for s in client.list_sessions(**actor)["sessionSummaries"]] == ["s", "t"]
    assert len(client.list_sessions(**actor, filter={"eventFilter": "HAS_EVENTS"})["sessionSummaries"]) == 1
    first = client.list_actors(memoryId=fake.memory_id, maxResults=1)
    rest = client.list_actors(memoryId=fake.memory_id, nextToken=first["nextToken"])
    assert first["actorSummaries"] + rest["actorSummaries"] == [{"actorId": "bob"}, {"actorId": "org/ann"}]


def test_retrieval_of_seeded_records(client, fake):
    fake.add_record("tea", "/users/ann/", score=0.4)
    fake.add_record("chess", "/users/ann/games/", score=0.9)
    fake.add_record("golf", "/users/anna/")
    record = {"requestIdentifier": "r", "namespaces": ["/users/ann/"], "content": {"text": "Oslo"}, "timestamp": 1}
    for _ in range(2):
        client.batch_create_memory_records(memoryId=fake.memory_id, records=[record], clientToken="once")

    def found(**scope):
        return [
            (r["content"]["text"], r["score"]) for r in client.retrieve_memories(fake.memory_id, query="?", **scope)
        ]

    assert found(namespace="/users/ann/") == [("Oslo", 1), ("tea", 0.4)]
    assert found(namespace_path="/users/ann", top_k=2) == [("Oslo", 1), ("chess", 0.9)]
    assert found(namespace="/users/") == []
    with pytest.raises(ValueError, match="namespaces"):
        fake.add_record("x", "a" * 1023 + "!")
