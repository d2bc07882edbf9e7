import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError, ConnectionClosedError
from fake.caller import Caller, blobs, refusal, said

import agentcore_repro.fake
from agentcore_repro.fake import (
    AccountQuotas,
    ClockSkew,
    DeniedActors,
    Errors,
    Expiry,
    FakeMemory,
    FixedLag,
    HeavyTailLag,
    Latency,
    LostReplies,
    Misses,
    RateLimits,
    Refusals,
    TrailingList,
)

DAY = 86_400


@pytest.mark.parametrize(
    "kind", [lambda on: FixedLag(60, on), lambda on: Misses(on=on), lambda on: HeavyTailLag(1e9, on)]
)
@pytest.mark.parametrize(
    ("on", "session", "agent"),
    [("session", [], ["new", "old"]), ("agent", ["s"], []), ("both", [], []), ("newest", ["s"], ["old"])],
)
def test_lag_hides_its_target_from_filtered_reads_alone(kind, on, session, agent):
    caller = Caller()
    for blob, marker in ("s", "SESSION"), ("old", "AGENT"), ("new", "AGENT"), ("message", None):
        caller.write(blob, marker)
    caller.fake.inject(kind(on))
    assert (caller.markers("SESSION", maxResults=1), caller.markers("AGENT", maxResults=1)) == (session, agent)
    assert sum(bool(request.fault) for request in caller.fake.requests) == 3 - len(session + agent)
    assert len(caller.all()) == len(caller.fake.events()) == 4
    caller.fake.heal(kind(on))
    assert (caller.markers("SESSION"), caller.markers("AGENT")) == (["s"], ["new", "old"])


def test_lag_counts_from_arrival():
    caller = Caller(FixedLag(7200))
    caller.write("a", "AGENT", eventTimestamp=0)
    caller.fake.clock.advance(7100)
    assert caller.markers("AGENT") == []
    caller.fake.clock.advance(100)
    assert caller.markers("AGENT") == ["a"]


def test_heavy_tailed_lag_has_its_median_and_a_tail_and_never_takes_back():
    caller = Caller(HeavyTailLag(1000))
    for n in range(200):
        caller.write(str(n), "AGENT")
    caller.fake.clock.advance(1000)
    early = set(caller.markers("AGENT"))
    caller.fake.clock.advance(26_000)
    late = set(caller.markers("AGENT"))
    assert early < late and 80 < len(early) < 120 and 180 < len(late) < 200


def test_misses_come_at_any_gap_and_follow_the_seed():
    fault = Misses(0.3)

    def misses(seed):
        caller = Caller(fault, seed=seed)
        caller.write("a", "AGENT")
        caller.fake.clock.advance(30 * DAY)
        return [not caller.markers("AGENT") for _ in range(100)]

    assert misses(1) == misses(1) != misses(2)
    assert 15 < sum(misses(1)) < 45


@pytest.mark.parametrize(
    ("status", "code"),
    {
        400: "ValidationException",
        402: "ServiceQuotaExceededException",
        403: "AccessDeniedException",
        404: "ResourceNotFoundException",
        409: "RetryableConflictException",
        413: "413",
        429: "ThrottledException",
        500: "ServiceException",
    }.items(),
)
def test_errors_are_the_services_own_and_store_nothing(status, code):
    caller = Caller(Errors(status))
    assert refusal(caller.write)[:2] == (status, code)
    assert caller.fake.events() == [] and caller.fake.requests[0].fault == f"injected {status}"


def test_counts_start_at_injection_and_botocore_retries(no_backoff):
    caller = Caller(config=None)
    caller.write()
    caller.fake.inject(Errors(429, "CreateEvent", times=2, after=1))
    caller.page(), caller.write(), caller.write(), caller.write()
    assert [request.status for request in caller.fake.requests] == [201, 200, 201, 429, 429, 201, 201]


def test_an_error_rate():
    caller = Caller(Errors(rate=0.2))
    for _ in range(100):
        with suppress(ClientError):
            caller.page()
    assert 8 < sum(request.status == 500 for request in caller.fake.requests) < 35


def test_a_lost_reply_was_applied_and_its_retry_adds_nothing(no_backoff):
    caller = Caller(LostReplies())
    with pytest.raises(ConnectionClosedError):
        caller.write()
    assert len(caller.all()) == 1

    caller = Caller(LostReplies(times=2), config=None)
    caller.write()
    assert [request.fault for request in caller.fake.requests] == ["reply lost", "reply lost", None]
    assert len(caller.fake.events()) == 1


def test_a_refusal_is_for_good_and_for_that_text_alone():
    caller = Caller(Refusals("記 poison"))
    for _ in range(2):
        assert refusal(caller.write, payload=[said("some 記 poison")])[:2] == (400, "ValidationException")
    caller.write("harmless")
    assert blobs(caller.all()) == ["harmless"]


def test_latency_is_real_and_holds_up_no_other_request(no_backoff):
    caller = Caller(Latency(0.5, "CreateEvent"))
    sending, start = threading.Event(), time.monotonic()
    caller.client.meta.events.register("before-send", lambda **_: sending.set())
    with ThreadPoolExecutor() as pool:
        write = pool.submit(caller.write)
        sending.wait()
        assert caller.all() == []
        write.result()
    assert time.monotonic() - start >= 0.5 and len(caller.all()) == 1


def test_events_expire_by_arrival_and_stay_gone():
    caller = Caller()
    caller.write("first", eventTimestamp=2_000_000_000)
    caller.fake.clock.advance(2 * DAY)
    caller.write("second", eventTimestamp=0)
    caller.fake.inject(Expiry(3))
    caller.fake.clock.advance(2 * DAY)
    assert blobs(caller.all()) == ["second"]
    caller.fake.clock.advance(DAY)
    caller.fake.heal()
    assert caller.fake.events() == []


def test_rate_limits_are_per_session_kind_and_second(monkeypatch):
    monkeypatch.setattr("agentcore_repro.fake.clock.monotonic", lambda: 0)  # a slow machine must not refill a quota
    caller = Caller()
    events = iter([caller.write() for _ in range(12)])
    caller.fake.inject(RateLimits())
    quotas = [(5, lambda: caller.write(payload=[said("x")])), (10, caller.write), (20, caller.page)]
    for quota, call in [*quotas, (5, lambda: caller.delete(next(events)))] * 2:
        for _ in range(quota):
            call()
        assert refusal(call)[:2] == (429, "ThrottledException")
        caller.write(sessionId="other")
        caller.fake.clock.advance(0.3)  # by its next turn, each quota has had over a second


def test_a_skewed_caller_sees_its_own_times_and_others_see_the_skew():
    caller = Caller(ClockSkew(5))
    assert caller.write("ahead", eventTimestamp=100)["eventTimestamp"].timestamp() == 100
    caller.fake.heal()
    caller.write("later", eventTimestamp=101)
    assert blobs(caller.all()) == ["ahead", "later"]
    caller.fake.inject(ClockSkew(-2))
    assert [event["eventTimestamp"].timestamp() for event in caller.all()] == [107, 103]
    assert [event["eventTimestamp"] for event in caller.fake.events()] == [101, 105]


def test_faults_are_values_whose_repr_runs():
    faults = FixedLag(1), HeavyTailLag(1), Misses(), Errors(), LostReplies(), Latency(1), Expiry(1), RateLimits()
    assert eval(repr({*faults, ClockSkew(-1)}), vars(agentcore_repro.fake).copy()) == {*faults, ClockSkew(-1)}


@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        (FixedLag, {"seconds": -1}),
        (FixedLag, {"seconds": "5"}),
        (HeavyTailLag, {"median": 0}),
        (Misses, {"rate": 30}),
        (Misses, {"on": "AGENT"}),
        (Errors, {"status": 418}),
        (Errors, {"operation": "create_event"}),
        (LostReplies, {"times": 1.5}),
        (LostReplies, {"after": -1}),
        (Refusals, {"text": ""}),
        (Latency, {"seconds": math.inf}),
        (Expiry, {"days": None}),
        (ClockSkew, {"seconds": math.nan}),
    ],
)
def test_a_bad_value_is_named(kind, bad):
    with pytest.raises(ValueError, match=f"{kind.__name__}: {next(iter(bad))} must be"):
        kind(**bad)


def test_other_misuse():
    with pytest.raises(TypeError, match="expected a fault"):
        FakeMemory(Misses)
    with pytest.raises(ValueError, match="only moves ahead"):
        FakeMemory().clock.advance(-1)


def test_a_trailing_list_hides_new_events_from_every_list_but_not_from_a_get():
    caller = Caller(TrailingList(30))
    caller.write("old")
    caller.fake.clock.advance(30)
    new = caller.write("new", marker="AGENT")
    assert blobs(caller.all(maxResults=1)) == ["old"] and caller.markers("AGENT") == []
    assert caller.fake.requests[-1].fault == "TrailingList hid 1 of 2"
    assert caller.client.get_event(**caller.ids, eventId=new["eventId"])["event"]["payload"] == [{"blob": "new"}]
    caller.fake.clock.advance(30)
    assert blobs(caller.all()) == ["new", "old"]


def test_only_the_denied_actors_are_refused():
    caller = Caller(DeniedActors("agent_*"))
    assert refusal(caller.page, actorId="agent_default")[:2] == (403, "AccessDeniedException")
    assert refusal(caller.write, actorId="agent_default")[0] == 403
    caller.write(actorId="my_agent_1")
    assert len(caller.client.list_actors(memoryId=caller.fake.memory_id)["actorSummaries"]) == 1


def test_the_accounts_quotas_span_sessions(monkeypatch):
    caller = Caller(AccountQuotas())
    events = [caller.write(sessionId=f"s{number}") for number in range(21)]
    now = caller.fake.clock.now()
    monkeypatch.setattr(caller.fake.clock, "now", lambda: now)

    def delete(event):
        caller.client.delete_event(**caller.ids | {key: event[key] for key in ("sessionId", "eventId")})

    for event in events[:20]:
        delete(event)
    assert refusal(delete, events[20])[0] == 429
    monkeypatch.undo()
    caller.fake.clock.advance(1)
    delete(events[20])
