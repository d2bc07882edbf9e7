import json
from itertools import islice

import pytest
from audit.sessions import played

from agentcore_repro.audit import read_service
from agentcore_repro.audit.service import WORKERS
from agentcore_repro.fake import AccountQuotas, DeniedActors, Errors, RateLimits


@pytest.fixture
def many(memory):
    """Thirty actors with two sessions each, of which two are damaged."""
    healthy, damaged = played("lost-history", "no-lag", batch_size=1), played("lost-history", "agent-missed")
    for number in range(60):
        memory.store(damaged if number in (7, 40) else healthy, f"org/a{number // 2:02}", f"s{number}")
    memory.fake.requests.clear()
    return memory


def test_only_the_damaged_sessions_and_a_summary_are_printed_within_the_quotas(many):
    many.fake.inject(AccountQuotas(), RateLimits())
    code, text = many.run("audit")
    assert code == 1 and text.endswith("60 sessions: 2 damaged, 58 healthy\n")
    assert [line.split()[1] for line in text.splitlines() if line.startswith("Session")] == ["s7", "s40"]
    assert {request.status for request in many.fake.requests} == {200}
    assert len([json.loads(line) for line in many.run("audit", "--json")[1].splitlines()]) == 60


def test_a_whole_memory_is_repaired(many):
    assert "60 sessions: 58 healthy, 2 to repair" in many.run("repair")[1]
    code, text = many.run("repair", "--apply")
    assert code == 0 and text.endswith("60 sessions: 58 healthy, 2 repaired\n")
    assert sum(request.operation == "CreateEvent" for request in many.fake.requests) == 2
    assert many.run("audit") == (0, "60 sessions: 58 healthy, 2 repaired\n")


@pytest.mark.parametrize("command", ["audit", "repair"])
def test_what_cannot_be_read_does_not_end_the_run(many, command):
    many.fake.inject(DeniedActors("org/a01"), Errors(400, "ListEvents", times=1))
    code, text = many.run(command)
    assert code == 1 and "Session * of actor org/a01: unreadable\n  access denied" in text
    assert "59 sessions: " in text and "2 unreadable" in text


def test_reading_stays_only_a_little_ahead_of_its_reader(many):
    sessions = read_service(many.fake.memory_id)
    assert len(list(islice(sessions, 3))) == 3
    assert sum(request.operation == "ListEvents" for request in many.fake.requests) <= 3 + WORKERS
    sessions.close()


def test_a_long_session_is_read_within_its_own_quota(memory):
    memory.store([{"eventTimestamp": number, "payload": []} for number in range(2_200)])
    memory.fake.inject(RateLimits())
    code, text = memory.run("audit")
    assert code == 0 and "2,200 events: not a Strands session" in text
    assert 429 not in {request.status for request in memory.fake.requests}


@pytest.mark.parametrize(
    ("options", "cause"), [([], "has no events"), (["--workers=0"], "workers cannot be 0"), (["--rate=900"], "200")]
)
def test_bad_input_gets_one_line(memory, options, cause):
    code, text = memory.run("audit", *options)
    assert code == 2 and cause in text and text.count("\n") == 1
