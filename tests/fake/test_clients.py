import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import botocore.session
import pytest
from botocore.credentials import CredentialResolver, DeferredRefreshableCredentials
from botocore.endpoint import Endpoint
from botocore.exceptions import EndpointConnectionError, NoCredentialsError
from botocore.signers import RequestSigner
from botocore.utils import IMDSRegionProvider
from fake.caller import NO_RETRIES

from agentcore_repro import FakeMemory


def new_client(service="bedrock-agentcore"):
    return boto3.Session().client(service, config=NO_RETRIES)


def forbidden(*args, **kwargs):
    pytest.fail("looked for credentials or a region")


def test_a_client_made_earlier_is_caught_from_any_thread_and_then_let_go():
    def patchable():
        return (
            Endpoint._send,
            RequestSigner.sign,
            botocore.session.Session.create_client,
            botocore.session.create_loader,
        )

    client, before = new_client(), patchable()
    with pytest.raises(KeyError), FakeMemory() as fake, ThreadPoolExecutor() as pool:
        assert pool.submit(client.list_actors, memoryId=fake.memory_id).result()["actorSummaries"] == []
        raise KeyError
    assert patchable() == before
    with pytest.raises(EndpointConnectionError):
        client.list_actors(memoryId=fake.memory_id)


def test_nothing_needs_configuring_and_nothing_is_looked_up(monkeypatch, fake_memory):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION":
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
    monkeypatch.setattr(CredentialResolver, "load_credentials", forbidden)
    monkeypatch.setattr(IMDSRegionProvider, "provide", forbidden)
    for client in (
        new_client("bedrock-agentcore-control"),
        fake_memory.boto_session().client("bedrock-agentcore-control"),
    ):
        assert client.list_memories()["memories"][0]["id"] == fake_memory.memory_id


@pytest.mark.parametrize("credentials", [None, DeferredRefreshableCredentials(forbidden, "role")])
def test_an_earlier_client_needs_no_credentials_and_fetches_none(monkeypatch, credentials):
    monkeypatch.setattr(CredentialResolver, "load_credentials", lambda self: credentials)
    client = new_client()
    with FakeMemory() as fake:
        assert client.list_actors(memoryId=fake.memory_id)["actorSummaries"] == []


def test_the_innermost_fake_catches_all_but_bound_clients():
    a, b = FakeMemory(), FakeMemory()
    bound = a.boto_session().client("bedrock-agentcore")
    with a:
        free = new_client()
        with b:
            free.list_actors(memoryId=a.memory_id, maxResults=1)
            bound.list_actors(memoryId=a.memory_id, maxResults=2)
        free.list_actors(memoryId=a.memory_id, maxResults=3)
    bound.list_actors(memoryId=a.memory_id, maxResults=4)
    assert [[request.params["maxResults"] for request in fake.requests] for fake in (a, b)] == [[2, 3, 4], [1]]


def test_a_client_that_outlives_its_fake_sends_nothing_until_the_next_one():
    with FakeMemory() as fake:
        client = new_client()
    with pytest.raises(NoCredentialsError, match="made inside"):
        client.list_actors(memoryId=fake.memory_id)
    with FakeMemory() as fake:
        assert client.list_actors(memoryId=fake.memory_id)["actorSummaries"] == []


def test_other_services_are_left_alone(fake_memory):
    with pytest.raises(EndpointConnectionError):
        new_client("sts").get_caller_identity()
    assert fake_memory.requests == []


def test_the_plugin_imports_no_boto_and_the_fake_no_sdk():
    check = """
import sys, agentcore_repro.pytest_plugin
assert "botocore" not in sys.modules
import agentcore_repro.fake
assert not {"strands", "bedrock_agentcore", "uvicorn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", check], check=True)
