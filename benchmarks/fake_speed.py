"""The fake's calls a second beside moto's, in process and served, and the cost of a page by session length.

    uv run --no-project --with-editable . --with 'moto[server]==5.2.7' python benchmarks/fake_speed.py

The sides take turns in short rounds, and each figure is the median round. Both get the same boto3 calls, with
botocore's validation on. "floor" answers from a stored reply at once: no fake under an unchanged client beats it.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from importlib.metadata import version
from statistics import median
from typing import Any

import boto3
from botocore.config import Config

from agentcore_repro.fake import FakeMemory
from agentcore_repro.fake.environment import without_aws

ROUNDS, ROUND_SECONDS = 15, 0.1
SERVICE = "bedrock-agentcore"
MEMORY_ID = FakeMemory().memory_id
# moto needs AWS's own URLs. Should it let a request through, that ends at a closed port on loopback.
SEALED = Config(proxies={"https": "http://127.0.0.1:9"})
Call = Callable[[], object]


def create(client: Any, session: str = "writes") -> object:
    return client.create_event(
        memoryId=MEMORY_ID,
        actorId="actor",
        sessionId=session,
        eventTimestamp=datetime.now(UTC),
        payload=[{"conversational": {"role": "USER", "content": {"text": "A message of a usual length. " * 7}}}],
        metadata={"topic": {"stringValue": "speed"}},
    )


def read(client: Any, size: int, session: str = "reads") -> None:
    page = client.list_events(
        memoryId=MEMORY_ID, actorId="actor", sessionId=session, maxResults=size, includePayloads=True
    )
    assert len(page["events"]) == size and page["events"][0]["payload"]


WORKLOADS: dict[str, Callable[[Any], object]] = {
    "CreateEvent": create,
    "ListEvents, 20 events": partial(read, size=20),
    "ListEvents, 100 events": partial(read, size=100),
}


def rate(call: Call) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
        call()
        calls += 1
    return calls / elapsed


def compare(title: str, sides: dict[str, Call]) -> None:
    """Print each side's rate, and its ratio to the first side's."""
    rounds = [[rate(call) for call in sides.values()] for _ in range(ROUNDS)]
    cells = (
        f"{name} {median(r[n] for r in rounds):6,.0f}/s ({median(r[n] / r[0] for r in rounds):.2f}x)"
        for n, name in enumerate(sides)
    )
    print(f"  {title:24}", *cells, sep="   ", flush=True)


def filled(client: Any) -> Any:
    for _ in range(100):
        create(client, "reads")
    return client


def recorded(client: Any, workload: Callable[[Any], object]) -> tuple[Any, Any]:
    """The HTTP request and reply of one call."""
    seen: dict[str, Any] = {}
    client.meta.events.register("before-send", lambda **event: seen.update(event), unique_id="request")
    client.meta.events.register("after-call", lambda **event: seen.update(event), unique_id="reply")
    workload(client)
    client.meta.events.unregister("before-send", unique_id="request")
    client.meta.events.unregister("after-call", unique_id="reply")
    return seen["request"], seen["http_response"]


def floor(session: boto3.Session, client: Any, workload: Callable[[Any], object]) -> Call:
    _, reply = recorded(client, workload)
    canned = session.client(SERVICE, config=SEALED)
    canned.meta.events.register("before-send", lambda **_: reply)
    return partial(workload, canned)


def in_process() -> None:
    plain, ours = boto3.Session(), filled(FakeMemory().boto_session().client(SERVICE))
    # Only now, since importing it adds a hook to every later session.
    from moto import mock_aws  # type: ignore[import-not-found]

    with mock_aws():
        theirs = filled(boto3.Session().client(SERVICE, config=SEALED))
        for title, workload in WORKLOADS.items():
            sides = {"moto": partial(workload, theirs), "fake": partial(workload, ours)}
            compare(title, sides | {"floor": floor(plain, ours, workload)})


@contextmanager
def server(*arguments: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *arguments, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as attempt:
                    if attempt.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def repeatable(request: Any) -> tuple[str, str, bytes]:
    """Method, path and body, less the client token, so that each repeat of a write makes a new event."""
    return request.method, "/" + request.url.split("/", 3)[3], request.body.replace(b'"clientToken"', b'"unused"')


def replay(connection: HTTPConnection, request: Any) -> None:
    headers = {name: value for name, value in request.headers.items() if name != "Content-Length"}
    connection.request(*repeatable(request), headers)
    reply = connection.getresponse()
    assert reply.read() and reply.status < 300


def served() -> None:
    cli = "from agentcore_repro.cli import main; main()"
    with server("-m", "moto.server") as theirs, server("-c", cli, "serve") as ours:
        ports = {"moto": theirs, "fake": ours}
        clients = {n: filled(boto3.client(SERVICE, endpoint_url=f"http://127.0.0.1:{p}")) for n, p in ports.items()}
        print("Served, through boto3")
        for title, workload in WORKLOADS.items():
            compare(title, {name: partial(workload, client) for name, client in clients.items()})
        print("Served, the same requests through http.client")
        for title, workload in WORKLOADS.items():
            request, _ = recorded(clients["fake"], workload)
            with (
                closing(HTTPConnection("127.0.0.1", theirs)) as moto,
                closing(HTTPConnection("127.0.0.1", ours)) as fake,
            ):
                compare(title, {"moto": partial(replay, moto, request), "fake": partial(replay, fake, request)})


def by_length() -> None:
    fake = FakeMemory()
    fake.recording = False
    client = fake.boto_session().client(SERVICE)
    sides: dict[str, Call] = {}
    for length in 100, 100_000:
        request, _ = recorded(client, partial(create, session=f"s{length}"))
        for _ in range(length - 1):
            fake.answer(*repeatable(request))
        sides[f"{length:,} stored"] = partial(read, client, 100, f"s{length}")
    compare("ListEvents, 100 events", sides)


if __name__ == "__main__":
    variables = without_aws()
    del variables["AWS_ENDPOINT_URL"]  # in process, moto catches only requests to AWS's own addresses
    os.environ.clear()
    os.environ.update(variables)
    print(f"Python {sys.version.split()[0]}, botocore {version('botocore')}, moto {version('moto')}")
    served()
    print("By session length")
    by_length()
    print("In process, through boto3")
    in_process()
