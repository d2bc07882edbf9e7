import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest
from audit.sessions import played
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_repro import FakeMemory
from agentcore_repro.audit import read_file, sources
from agentcore_repro.cli import main
from agentcore_repro.errors import UsageError
from agentcore_repro.fake import Errors
from agentcore_repro.fake.loopback import on_loopback


def hit():
    return played("lost-history", "agent-missed")


def dump(events, **more):
    return json.dumps({"events": events, **more}, indent=4)


def timed(spell):
    return [event | {"eventTimestamp": spell(event["eventTimestamp"])} for event in hit()]


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "events.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["audit", str(path), *options]), "".join(capsys.readouterr())

    return run


def test_exit_codes(run):
    assert run(dump(played("lost-history", "no-lag")))[0] == 0
    code, text = run(dump(hit()))
    assert code == 1
    for part in ("damaged", "false-agent", "reset-state", "last good state: event 0", "upstream 1.", "FixedSession"):
        assert part in text


FORMS = {
    "PowerShell": lambda: dump(hit()).replace("\n", "\r\n").encode("utf-16"),
    "byte order mark": lambda: dump(hit()).encode("utf-8-sig"),
    "bare list": lambda: json.dumps(hit()),
    "oldest first": lambda: dump(hit()[::-1]),
    "overlapping pages": lambda: dump(hit()[:9] + hit()[5:]),
    "no next page": lambda: dump(hit(), nextToken=None),
    "--query": lambda: dump([{"metadata": None} | event for event in hit()]),
    "ISO": lambda: dump(timed(lambda t: datetime.fromtimestamp(t, timezone(timedelta(hours=8))).isoformat())),
    "default=str": lambda: dump(timed(lambda t: str(datetime.fromtimestamp(t, UTC)))),
    "milliseconds": lambda: dump(timed(lambda t: round(t * 1000))),
    "ConvertTo-Json": lambda: dump(timed(lambda t: f"/Date({round(t * 1000)})/")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_users_save_it_reads_as_a_clean_one(run, form):
    assert run(FORMS[form]()) == run(dump(hit()))


def broken_state():
    events = hit()
    state = next(event for event in events if "agentId" in event.get("metadata", {}))
    state["payload"] = [{"blob": json.dumps({"agent_id": "default", "state": "question", "_internal_state": 1})}]
    return dump(events)


@pytest.mark.parametrize(
    "content, cause",
    [
        (lambda: dump(hit(), NextToken="abc"), "cut short"),
        (lambda: dump([{k: v for k, v in event.items() if k != "payload"} for event in hit()]), "--include-payloads"),
        (lambda: "", "empty"),
        (lambda: dump([]), "no events"),
        (lambda: "events:\n- eventId: x\n", "--output json"),
        (lambda: '{"memories": []}', "no output of list-events"),
        (lambda: dump(timed(lambda t: "yesterday")), "event 1: eventTimestamp"),
        (lambda: dump([hit()[0] | {"payload": ["question"]}]), "event 1: payload.0"),
        (lambda: '["é", 1]'.encode("cp1252"), "UTF-8"),
        (lambda: "[" * 100_000, "nests too deep"),
        (broken_state, "malformed"),
        (lambda: dump(timed(lambda t: "9999-12-31T23:59:59-08:00")), "between the years"),
        (
            lambda: dump(hit()).replace(f'created_at\\": \\"{datetime.now(UTC).year}', 'created_at\\": \\"0000'),
            "malformed",
        ),
        (lambda: json.dumps([{}] * 1000), "event 1: eventId"),
    ],
)
def test_an_unreadable_file_gets_its_cause(run, content, cause):
    code, text = run(content())
    assert code == 2 and cause in text and "question" not in text


@settings(max_examples=60)
@given(st.floats(0.001, 0.999), st.sampled_from(["utf-8", "utf-16"]))
def test_a_file_cut_anywhere_is_named_cut_short(tmp_path, share, encoding):
    whole = dump(hit()).replace("question", "質問").encode(encoding)
    (path := tmp_path / "cut.json").write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(UsageError, match="cut short"):
        read_file(path)


def test_the_size_limits(run, tmp_path, monkeypatch):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(sources.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="512 MiB"):
        read_file(sparse.name)
    code, text = run(json.dumps([0] * (sources.MAX_EVENTS + 1)))
    assert code == 2 and "at most 250,000 events" in text


def test_text_is_printed_only_when_asked_and_stays_text(run):
    events = json.loads(json.dumps(hit()).replace("answer 4.", "answer \\\\u001b[2J \\\\ud800."))
    assert not {"question", "answer"} & set(run(dump(events))[1].split())
    assert "question" not in run(dump(events), "--json")[1]
    assert "assistant: answer \\x1b[2J \\ud800." in run(dump(events), "--show-text")[1]
    assert json.loads(run(dump(events), "--json", "--show-text")[1])["agents"][0]["ours"]["messages"]


def test_on_the_base_install_nothing_that_upstream_logs_is_printed():
    events = [hit()[0] | {"eventId": "1#a", "metadata": {}, "payload": [{"blob": "my secret"}]}, *hit()]
    script = (
        "import sys; sys.modules.update(pandas=None, matplotlib=None, uv=None, filelock=None, tqdm=None);"
        "from agentcore_repro.cli import live, main; sys.exit(main(['audit', '-']))"
    )
    done = subprocess.run([sys.executable, "-c", script], input=dump(events), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "warning: foreign-event" in done.stdout and "secret" not in done.stdout


def test_a_memory_is_only_listed_and_reads_as_its_dump(run, capsys):
    fake = FakeMemory()
    client = fake.boto_session().client("bedrock-agentcore")
    for name, events in {"good": played("lost-history", "no-lag"), "hit": hit()}.items():
        for event in events:
            params = {key: event[key] for key in ("eventTimestamp", "payload", "metadata") if key in event}
            client.create_event(memoryId=fake.memory_id, actorId="actor", sessionId=name, **params)
    fake.requests.clear()
    where = ["audit", "--memory-id", fake.memory_id, "--actor-id", "actor"]
    with on_loopback(fake):
        assert main(where) == 1
        assert (1, capsys.readouterr().out) == run(dump(fake.events()))
        assert main([*where, "--session-id", "good"]) == 0
        assert main([*where, "--session-id", "unknown"]) == 2
        fake.inject(Errors(403))
        assert main(where) == 2
    assert "need bedrock-agentcore:ListSessions" in capsys.readouterr().err
    assert {request.operation for request in fake.requests} == {"ListSessions", "ListEvents"}


def test_the_report_draws_the_sample():
    from agentcore_repro.report import audit as report

    result = report.examine()
    assert "false-agent" in report.findings(result, is_sample=True)._repr_markdown_()
    assert report.timeline(result).png and len(report.details(result).frame) == len(result.findings)
