import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig, RetrievalConfig
from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.hooks import BeforeToolCallEvent
from strands.types.session import SessionMessage

from agentcore_repro import FakeMemory, FixedSessionManager
from agentcore_repro.scenarios import differences, model

RETRIEVAL = {"/facts/": RetrievalConfig()}


class GuardedModel(model.ScriptedModel):
    """Has a guardrail in its config, and takes long enough for the prompt's write to overtake its verdict."""

    def __init__(self):
        super().__init__(seconds=0.02)

    def get_config(self):
        return {"guardrail_id": "guardrail", "guardrail_version": "1"}


class Session:
    """One session on a fake, and managers and agents for it."""

    def __init__(self, fake):
        self.fake = fake
        self.boto = fake.boto_session()
        self._turns = 0

    def manager(self, cls=FixedSessionManager, **settings):
        """Takes the fields of the config, and the manager's own arguments."""
        where = {"memory_id": self.fake.memory_id, "actor_id": "actor", "session_id": "session"}
        fields = {name: settings.pop(name) for name in settings.keys() & AgentCoreMemoryConfig.model_fields.keys()}
        return cls(AgentCoreMemoryConfig(**where | fields), self.fake.region, self.boto, **settings)

    def agent(self, manager=None, window=40, **arguments):
        defaults = {"model": model.ScriptedModel(), "tools": list(model.tools()), "callback_handler": None}
        if "context_manager" not in arguments:
            defaults["conversation_manager"] = SlidingWindowConversationManager(window)
        return Agent(session_manager=manager or self.manager(), **defaults | arguments)

    def say(self, agent, prompt, tools=(), reply="ok", **flags):
        self._turns += 1
        agent.model.script.extend(model.script(f"call{self._turns}", tools, reply, **flags))
        return agent(prompt)

    def restored(self, manager=None, **arguments):
        """The words of a new agent's history."""
        return words(self.agent(manager, **arguments).messages)

    def said(self, agent_id="default"):
        """The words of the transcript."""
        return words(stored.to_message() for stored in self.manager().list_messages("session", agent_id))

    def replace(self, old, new, manager=None):
        """Redact the first listed message with these words, as an admin's tool would."""
        manager = manager or self.manager()
        stored = next(each for each in manager.list_messages("session", "default") if old in repr(each.message))
        stored.redact_message = text(new, stored.message["role"])
        manager.update_message("session", "default", stored)

    def requests(self, operation):
        return [request for request in self.fake.requests if request.operation == operation]

    def stored(self):
        return repr(self.fake.events())

    def states(self):
        return [event for event in self.fake.events() if "agentId" in event.get("metadata", {})]

    def extracted(self):
        """Every conversational item that the service took without being told to skip it."""
        writes = [request.params for request in self.requests("CreateEvent") if request.status == 201]
        items = [item for write in writes if write.get("extractionMode") != "SKIP" for item in write["payload"]]
        return repr([item for item in items if "conversational" in item])

    def hide_new_events(self):
        """Lists trail from now on, for clients that are made later. Clear the result to end that."""
        listed, is_trailing = {event["eventId"] for event in self.fake.events()}, threading.Event()

        def trail(parsed, **_):
            if is_trailing.is_set():
                parsed["events"] = [event for event in parsed["events"] if event["eventId"] in listed]

        is_trailing.set()
        self.boto.events.register("after-call.*.ListEvents", trail)
        return is_trailing

    def requests_elsewhere(self, count, **arguments):
        """Serve so many requests, each with a new agent that sets a key of its own."""
        for number in range(count):
            agent = self.agent(**arguments)
            agent.state.set(f"other {number}", number)
            agent(f"other {number}")

    def hold_back(self, manager, is_held, meanwhile):
        """The manager's first write whose body passes the test arrives only after `meanwhile` has run."""
        once = threading.Lock()

        def hold(params, **_):
            if is_held(params["body"].decode()) and once.acquire(blocking=False):
                meanwhile()

        manager.memory_client.gmdp_client.meta.events.register("before-call.*.CreateEvent", hold)
        return manager

    def rewrite(self, event, change):
        """Change the JSON of an event's first item, as someone might by hand."""
        (item, *_), client = event["payload"], self.boto.client("bedrock-agentcore")
        holder, key = (item, "blob") if "blob" in item else (item["conversational"]["content"], "text")
        change(data := json.loads(holder[key]))
        holder[key] = json.dumps(data)
        self.delete(lambda each: each["eventId"] == event["eventId"])
        client.create_event(**{key: value for key, value in event.items() if key not in ("eventId", "branch")})

    def in_a_thread(self, action):
        """For a request that is served while another one's loop is running."""
        with ThreadPoolExecutor(1) as thread:
            thread.submit(action).result()

    def delete(self, is_doomed):
        client = self.boto.client("bedrock-agentcore")
        for event in filter(is_doomed, self.fake.events()):
            client.delete_event(**{key: event[key] for key in ("memoryId", "actorId", "sessionId", "eventId")})


def text(words, role="user"):
    return {"role": role, "content": [{"text": words}]}


def message(words, role="user"):
    return SessionMessage(text(words, role), 0)


def turns(count):
    return [text(f"m{n}.", ("user", "assistant")[n % 2]) for n in range(count * 2)]


def words(messages):
    return [block["text"] for message in messages for block in message["content"] if "text" in block]


def is_valid(messages):
    """Whether a model accepts this history."""
    return messages[0]["role"] == "user" and not differences.invalidities(messages, must_alternate=True)


def ask_first(agent):
    """Make every tool call an interrupt."""
    agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.interrupt("approval"))
    return agent


def approval(result):
    return [{"interruptResponse": {"interruptId": each.id, "response": "yes"}} for each in result.interrupts]


@pytest.fixture
def session(monkeypatch):
    fake = FakeMemory()
    monkeypatch.setattr(time, "sleep", fake.clock.advance)  # backoff in virtual time
    return Session(fake)
