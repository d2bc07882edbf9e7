import time

import pytest
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager

from agentcore_repro import FakeMemory, FixedSessionManager
from agentcore_repro.scenarios import model


class Session:
    """One session on a fake, and managers and agents for it."""

    def __init__(self, fake):
        self.fake = fake
        self.boto = fake.boto_session()

    def manager(self, cls=FixedSessionManager, converter=None, **settings):
        where = {"memory_id": self.fake.memory_id, "actor_id": "actor", "session_id": "session"}
        return cls(AgentCoreMemoryConfig(**where | settings), self.fake.region, self.boto, converter=converter)

    def agent(self, manager=None, window=40, **arguments):
        return Agent(
            model.ScriptedModel(),
            tools=list(model.tools()),
            session_manager=manager or self.manager(),
            conversation_manager=SlidingWindowConversationManager(window),
            callback_handler=None,
            **arguments,
        )

    def say(self, agent, prompt, tools=(), reply="ok", **flags):
        agent.model.script.extend(model.script(f"call{len(self.fake.requests)}", tools, reply, **flags))
        return agent(prompt)

    def restored(self, manager=None, **arguments):
        """The words of a new agent's history."""
        messages = self.agent(manager, **arguments).messages
        return [block["text"] for message in messages for block in message["content"] if "text" in block]

    def requests(self, operation):
        return [request for request in self.fake.requests if request.operation == operation]

    def stored(self):
        return repr(self.fake.events())

    def states(self):
        return [event for event in self.fake.events() if "agentId" in event.get("metadata", {})]


@pytest.fixture
def session(monkeypatch):
    fake = FakeMemory()
    monkeypatch.setattr(time, "sleep", fake.clock.advance)  # backoff in virtual time
    return Session(fake)
