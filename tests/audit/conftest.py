import pytest

from agentcore_repro import FakeMemory
from agentcore_repro.cli import main
from agentcore_repro.fake.loopback import on_loopback


class Memory:
    """A served fake, and the commands on it."""

    def __init__(self, fake, capsys):
        self.fake, self._capsys = fake, capsys
        self.client = fake.boto_session().client("bedrock-agentcore")

    def store(self, events, actor="actor", session="session"):
        for event in events:
            params = {key: event[key] for key in ("eventTimestamp", "payload", "metadata") if key in event}
            self.client.create_event(memoryId=self.fake.memory_id, actorId=actor, sessionId=session, **params)

    def run(self, command, *options):
        code = main([command, "--memory-id", self.fake.memory_id, "--rate=200", *options])
        return code, "".join(self._capsys.readouterr())


@pytest.fixture
def memory(capsys):
    with on_loopback(FakeMemory()) as fake:
        yield Memory(fake, capsys)
