import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ConnectionClosedError
from fake.caller import NO_RETRIES, Caller, blobs, equals, refusal, said
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_repro.cli import main
from agentcore_repro.fake import FakeMemory, Latency, LostReplies
from agentcore_repro.fake.server import serving


def connect(caller, url):
    config = NO_RETRIES.merge(Config(max_pool_connections=50))
    caller.client = boto3.client("bedrock-agentcore", endpoint_url=url, config=config)
    return caller


@pytest.fixture
def caller():
    caller = Caller()
    with serving(caller.fake) as url:
        yield connect(caller, url)


def test_fifty_clients_at_once_lose_no_event(caller):
    caller.fake.inject(Latency(0.02))
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(caller.write, map(str, range(300))))
    assert sorted(map(int, blobs(caller.all(maxResults=100)))) == list(range(300))


def test_a_lost_reply_breaks_the_connection_quietly(caller, caplog):
    caller.fake.inject(LostReplies(times=1))
    with pytest.raises(ConnectionClosedError):
        caller.write()
    assert len(caller.all()) == 1 and caplog.text == ""


def test_bad_requests_get_the_services_error_and_the_server_lives_on(caller):
    events = f"/memories/{caller.fake.memory_id}/events"
    valid = b'{"actorId": "a", "eventTimestamp": %b, "payload": [{"blob": %b}]}'
    malformed = [b"", b"{", b"[]", b"\xff", b"[" * 100_000, valid % (b"1", b"[" * 200 + b"]" * 200)]
    malformed += [valid % (b"1", number) for number in (b"NaN", b"1e999", b"null")]
    malformed += [valid % (time, b"1") for time in (b"-1", b"1e18", b"true", b'"today"')]
    cases = [(events, body, 400) for body in malformed] + [("/nowhere", b"", 501), (events, b" " * 12_000_000, 413)]
    with closing(HTTPConnection(caller.client.meta.endpoint_url.removeprefix("http://"))) as connection:
        for path, body, status in [*cases, (events, valid % (b"1", b"1"), 201)]:
            connection.request("POST", path, body)
            reply = connection.getresponse()
            assert (reply.status, bool(reply.read())) == (status, status != 413), body[:80]
        connection.send(f"POST {events} HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{{".encode())  # and hang up
    caller.write()
    assert len(caller.fake.events()) == 2


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "blob", "left"]), inner),
    max_leaves=3,
)
VALID = {
    "/memories/{}/events": {"actorId": "a", "eventTimestamp": 1, "payload": [said("x")], "branch": {"name": "b"}},
    "/memories/{}/actor/a/sessions/s": {"filter": {"eventMetadata": [equals("k", "v")]}, "nextToken": None},
    "/memories/{}/retrieve": {"namespace": "/", "searchCriteria": {"searchQuery": "q", "topK": 1}},
    "/memories/create": {
        "name": "m",
        "eventExpiryDuration": 3,
        "memoryStrategies": [{"summaryMemoryStrategy": {"name": "s", "namespaces": ["/{sessionId}"]}}],
    },
}


def damaged(value):
    """The value with one part replaced by any JSON."""
    if isinstance(value, dict):
        return (
            st.one_of(damaged(item).map(lambda new, key=key: value | {key: new}) for key, item in value.items()) | JSON
        )
    return damaged(value[0]).map(lambda new: [new]) | JSON if isinstance(value, list) else JSON


@settings(max_examples=300)
@given(st.one_of(st.tuples(st.just(path), damaged(body)) for path, body in VALID.items()))
def test_any_json_is_answered(request_):
    fake, (path, body) = FakeMemory(), request_
    reply = fake.answer("POST", path.format(fake.memory_id), json.dumps(body).encode())
    assert reply.status in (200, 201, 202, 400)
    assert len(fake.events()) == (reply.status == 201)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_with_faults_until_stopped(stop):
    # A test runner in the background hands down an ignored SIGINT.
    script = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); from agentcore_repro.cli import main"
    command = [sys.executable, "-c", f"{script}; exit(main())", "serve", "--port", "0", "--seed", "7"]
    command += ["--fault", "Misses", "--fault", "Errors(403, operation=CreateEvent, after=1)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            printed = dict(re.findall(r"(\w+)=(\S+)", "".join(process.stdout.readline() for _ in range(3))))
            caller = connect(Caller(), printed["AWS_ENDPOINT_URL"])
            caller.ids["memoryId"] = printed["MEMORY_ID"]
            caller.write("a", "AGENT")
            assert (caller.markers("AGENT"), blobs(caller.all()), refusal(caller.write)[0]) == ([], ["a"], 403)
            process.send_signal(stop)
            assert (process.wait(20), process.stdout.read()) == (0, "")
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--fault", "Lag(3)", "unknown fault 'Lag'; did you mean FixedLag"),
        ("--fault", "Misses(2)", "rate must be a number from 0 to 1"),
        ("--fault", "FixedLag", "write it as FixedLag(seconds, on='both')"),
        ("--fault", "FixedLag(3", "cannot read"),
        ("--fault", "FixedLag(print(1))", "cannot read"),
        ("--fault", "Misses(), Misses()", "cannot read"),
        ("--port", "70000", "from 0 to 65535"),
        ("--seed", "1", "Address already in use"),
    ],
)
def test_the_command_names_a_mistake_in_one_line(capsys, option, value, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1]), option, value]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
