"""Long-term records, and what reaches them."""

import pytest
from fake.caller import Caller, refusal, said
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_repro import FakeMemory
from agentcore_repro.scenarios import Say, Scenario, play
from agentcore_repro.scenarios.stage import FakeStage


def texts(records):
    return [record["content"]["text"] for record in records]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.lists(st.booleans(), max_size=3), st.booleans()), max_size=4))
def test_exactly_the_conversational_items_that_are_not_skipped_become_records(events):
    caller, wanted = Caller(), []
    caller.write(payload=[said("before any strategy")])
    caller.fake.add_strategy("/facts/{actorId}/{sessionId}/")
    for number, (items, is_skipped) in enumerate(events):
        payload = [said(f"{number}.{n}") if is_said else {"blob": "x"} for n, is_said in enumerate(items)]
        for _ in range(2):  # a retry extracts nothing more
            caller.write(payload=payload, clientToken=str(number), **({"extractionMode": "SKIP"} if is_skipped else {}))
        wanted += [f"{number}.{n}" for n, is_said in enumerate(items) if is_said and not is_skipped]
    assert texts(caller.fake.records()) == wanted
    assert all(record["namespaces"] == ["/facts/org/ann:1/s/"] for record in caller.fake.records())


def test_records_outlast_their_event_and_are_listed_got_and_deleted():
    caller = Caller()
    caller.fake.add_strategy("/facts/{actorId}/")
    caller.delete(caller.write(payload=[said(f"fact {n}") for n in range(25)]))
    client, memory = caller.client, {"memoryId": caller.fake.memory_id}

    def listed(**scope):
        pages = client.get_paginator("list_memory_records").paginate(**memory, **scope)
        return list(pages.search("memoryRecordSummaries[].memoryRecordId"))

    first, second, *others = listed(namespacePath="/facts/")
    assert len(others) == 23 and listed(namespace="/facts/") == listed(namespacePath="/", memoryStrategyId="x") == []
    assert client.get_memory_record(**memory, memoryRecordId=first)["memoryRecord"]["content"]["text"][:4] == "fact"
    client.delete_memory_record(**memory, memoryRecordId=first)
    for call in (client.get_memory_record, client.delete_memory_record):
        assert refusal(call, **memory, memoryRecordId=first)[0] == 404
    reply = client.batch_delete_memory_records(**memory, records=[{"memoryRecordId": id} for id in (first, second)])
    assert [[r["memoryRecordId"] for r in reply[key]] for key in ("failedRecords", "successfulRecords")] == [
        [first],
        [second],
    ]
    assert listed(namespacePath="/facts/") == others
    assert refusal(client.list_memory_records, **memory)[0] == 400


@pytest.mark.parametrize("manager", ["upstream", "fixed"])
def test_a_test_can_see_what_an_agent_gives_to_long_term_memory(manager):
    stage = FakeStage()
    stage.fake.add_strategy("/facts/{actorId}/")
    play(Scenario([Say("I like tea.")]), manager, stage)
    assert sum("I like tea." in text for text in texts(stage.fake.records())) == 1
    assert not any("model_calls" in text for text in texts(stage.fake.records()))


def test_a_bad_namespace_is_refused():
    with pytest.raises(ValueError, match="namespaces"):
        FakeMemory().add_strategy("no spaces")
