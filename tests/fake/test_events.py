import gc
import re
import tracemalloc
from datetime import UTC, datetime

import pytest
from fake.caller import Caller, blobs, equals, refusal, said
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.fixture
def caller():
    return Caller()


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 5_000), st.sampled_from(["A", "B", None])), max_size=15), st.integers(1, 6))
def test_pages_hold_every_event_once_newest_first(writes, size):
    caller = Caller()
    for n, (micros, marker) in enumerate(writes):
        caller.write(str(n), marker, eventTimestamp=datetime(2026, 1, 1, 0, 0, 1, micros, UTC))
    events = caller.all(maxResults=size)
    order = [int(blob) for blob in blobs(events)]
    assert sorted(order) == list(range(len(writes)))
    floored = [writes[n][0] // 1000 * 1000 for n in order]
    assert [event["eventTimestamp"].microsecond for event in events] == floored == sorted(floored, reverse=True)
    assert caller.markers("A", maxResults=size) == [str(n) for n in order if writes[n][1] == "A"]
    assert blobs(caller.fake.events()) == blobs(events)[::-1]


def test_ties_are_ordered_by_the_seed():
    def tied(seed):
        caller = Caller(seed=seed)
        for n in range(10):
            caller.write(str(n), eventTimestamp=1)
        return caller.fake.events()

    assert tied(1) == tied(1)
    assert sorted(blobs(tied(1))) != blobs(tied(1)) != blobs(tied(2))


def test_an_event_can_be_fetched_and_deleted_by_its_id(caller):
    event = caller.write(payload=[said("one"), said("two")], eventTimestamp=datetime(2026, 1, 1, 0, 0, 0, 1999, UTC))
    assert re.fullmatch(r"0000001767225600001#[0-9a-f]{8}", event["eventId"])
    assert "payload" not in event and event["branch"] == {"name": "main"}
    fetched = caller.client.get_event(**caller.ids, eventId=event["eventId"])["event"]
    assert fetched == event | {"payload": [said("one"), said("two")]}
    assert caller.delete(event)["eventId"] == event["eventId"]
    assert refusal(caller.delete, event)[:2] == (404, "ResourceNotFoundException")
    assert caller.all() == []


def test_the_filter_runs_after_the_page_is_cut(caller):
    caller.write("old", "SESSION")
    for _ in range(20):
        caller.write()
    page = caller.page(filter={"eventMetadata": [equals("stateType", "SESSION")]})
    assert page["events"] == [] and page["nextToken"]
    assert caller.markers("SESSION") == ["old"]


def test_expressions_are_anded(caller):
    for keys in "a", "b", "ab":
        caller.write(keys, metadata={key: {"stringValue": ""} for key in keys})

    def found(**operators):
        expressions = [{"left": {"metadataKey": key}, "operator": name} for key, name in operators.items()]
        return blobs(caller.all(filter={"eventMetadata": expressions}))

    assert found(a="EXISTS") == ["ab", "a"]
    assert found(a="EXISTS", b="NOT_EXISTS") == ["a"]
    assert refusal(found, a="EQUALS_TO")[0] == 400


def test_writes_and_deletes_between_pages_shift_nothing(caller):
    for blob in "abcd":
        caller.write(blob)
    first = caller.page(maxResults=2)
    caller.write("e")
    caller.delete(first["events"][-1])
    second = caller.page(maxResults=2, nextToken=first["nextToken"])
    assert blobs(second["events"]) == ["b", "a"] and "nextToken" not in second
    assert refusal(caller.page, sessionId="other", nextToken=first["nextToken"])[0] == 400
    assert refusal(caller.page, nextToken="é")[0] == 400


def test_payloads_can_be_left_out_and_strangers_have_no_events(caller):
    caller.write()
    assert "payload" not in caller.page(includePayloads=False)["events"][0]
    assert caller.all(actorId="nobody") == caller.all(sessionId="none") == []


def test_a_repeated_token_returns_the_first_event_even_once_deleted(caller):
    first = caller.write("first", clientToken="t")
    assert caller.write("second", clientToken="t") == first
    caller.delete(first)
    assert caller.write("third", clientToken="t") == first
    assert caller.fake.events() == []


def test_only_a_string_blob_comes_back_unchanged(caller):
    caller.write('{"k": "é\ud800"}')
    caller.write({"k": ["v", 1, True, None]})
    assert blobs(caller.all()) == ["{k=[v, 1, true, null]}", '{"k": "é\ud800"}']


def test_a_branch_inherits_its_ancestors_up_to_the_fork(caller):
    root = caller.write("m1")
    caller.write("m2")
    middle = caller.write("a1", branch={"name": "a", "rootEventId": root["eventId"]})
    caller.write("a2", branch={"name": "a"})
    caller.write("b1", branch={"name": "b", "rootEventId": middle["eventId"]})
    assert blobs(caller.all(filter={"branch": {"name": "a"}})) == ["a2", "a1"]
    lineage = {"branch": {"name": "b", "includeParentBranches": True}}
    assert blobs(caller.all(filter=lineage, maxResults=1)) == ["b1", "a1", "m1"]
    assert len(caller.all()) == 5
    assert refusal(caller.write, branch={"name": "c", "rootEventId": "1#a"})[0] == 400


@pytest.mark.parametrize(
    ("member", "at_limit", "beyond"),
    [
        ("payload", [said("x")] * 100, [said("x")] * 101),
        ("payload", [said("語" * 100_000)], [said("x" * 100_001)]),
        ("payload", [said("x")], [{"conversational": {"role": "SYSTEM", "content": {"text": "x"}}}]),
        ("metadata", *({str(n): {"stringValue": "v"} for n in range(size)} for size in (15, 16))),
        ("metadata", *({"k" * size: {"stringValue": "v"}} for size in (128, 129))),
        ("metadata", *({"k": {"stringValue": "v" * size}} for size in (256, 257))),
        ("metadata", {"k": {"stringValue": "a b@c"}}, {"k": {"stringValue": "a\N{NO-BREAK SPACE}b"}}),
        ("actorId", "a" * 255, "a" * 254 + "!"),
        ("actorId", "a:" * 127 + "a", "a:" * 127),
        ("sessionId", "s", "s\n"),
        ("memoryId", None, "not a memory id"),
    ],
    ids=lambda value: value[:10] if isinstance(value, str) else "",
)
def test_limits_are_the_service_models(caller, member, at_limit, beyond):
    status, code, message = refusal(caller.write, **{member: beyond})
    assert (status, code) == (400, "ValidationException") and f"'{member}" in message
    caller.write(**{member: at_limit or caller.fake.memory_id})
    assert len(caller.fake.events()) == 1


def test_other_refusals(caller):
    assert refusal(caller.page, maxResults=101)[0] == 400
    assert refusal(caller.page, memoryId="other-0123456789")[:2] == (404, "ResourceNotFoundException")
    assert refusal(caller.write, "x" * 10 * 2**20) == (413, "413", "")
    status, _, message = refusal(caller.client.list_browser_sessions, browserIdentifier="b")
    assert (status, message) == (501, "ListBrowserSessions is not implemented by FakeMemory")


def test_every_request_is_recorded_but_the_ground_truth_is_none(caller):
    caller.write("hello")
    caller.fake.clock.advance(7200)
    refusal(caller.page, maxResults=101)
    caller.fake.events()[0]["payload"].clear()
    assert blobs(caller.fake.events("org/ann:1", "s")) == ["hello"]
    assert caller.fake.events("bob") == caller.fake.events(session_id="t") == []
    write, read = caller.fake.requests
    assert (write.operation, write.status, write.fault) == ("CreateEvent", 201, None)
    assert write.response["event"] | {"payload": [{"blob": "hello"}]} == caller.fake.events()[0]
    assert 0 < write.sent_bytes < write.received_bytes
    assert (read.operation, read.status, read.params) == ("ListEvents", 400, caller.ids | {"maxResults": 101})
    assert 7200 < read.at - write.at < 7300


def test_an_event_keeps_the_retention_that_it_was_written_under(caller):
    control = caller.fake.boto_session().client("bedrock-agentcore-control")
    for days in (10, 3, 30):
        control.update_memory(memoryId=caller.fake.memory_id, eventExpiryDuration=days)
        caller.write(f"{days} days")
    caller.fake.clock.advance(4 * 86_400)
    assert blobs(caller.all()) == ["30 days", "10 days"]
    caller.fake.clock.advance(7 * 86_400)
    assert blobs(caller.all()) == ["30 days"]


def test_a_deleted_event_is_freed(caller):
    caller.fake.recording = False
    caller.delete(caller.write())  # botocore loads what it needs
    tracemalloc.start()
    for _ in range(10):
        caller.delete(caller.write("x" * 1_000_000))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3_000_000
