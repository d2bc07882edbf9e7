"""What each fault costs an app, and where in the SDK it lies."""

from typing import NamedTuple


class Harm(NamedTuple):
    lost: str
    methods: tuple[str, ...]  # of the SDK's session manager, or of its converters


# The worst first: by how much is lost, and then by how ordinary the trigger is. The order is model-labelled.
HARMS = {
    "redaction": Harm("Nothing, but text that a guardrail removed stays stored", ("update_message",)),
    "batched-history": Harm("The whole history and the state, at every restore", ("_flush_agent_states_only",)),
    "failed-read": Harm("The whole history for one request, and the state for good", ("read_agent", "list_messages")),
    "lost-history": Harm("The whole history for one request, and the state for good", ("read_session", "read_agent")),
    "voice-transcripts": Harm("Every word of a voice call", ("register_hooks",)),
    "other-writers": Harm("The whole history, at every later restore", ("events_to_messages",)),
    "long-session": Harm("The newest messages, and in the end all", ("list_messages",)),
    "stale-state": Harm("What the last request did to the state, the window and an interrupt", ("read_agent",)),
    "expiry": Harm("Messages that have not expired", ("list_messages",)),
    "window-shift": Harm("The oldest messages of the window", ("list_messages",)),
    "limits": Harm("A whole batch, with an error", ("_flush_messages_only",)),
    "shutdown": Harm("The last turn", ("close",)),
    "tool-filtering": Harm("Messages of the window, or a pending interrupt", ("list_messages",)),
    "oldest-format": Harm("The newest state of an old session", ("read_agent",)),
    "converters": Harm("Tool results and images", ("message_to_payload",)),
    "clocks": Harm("The order of turns", ("_get_monotonic_timestamp",)),
    "retried-writes": Harm("Nothing, but a turn comes back twice", ("_flush_messages_only",)),
    "long-term-context": Harm("Recalled context, or the tag that fences it", ("retrieve_customer_context",)),
    "text": Harm("A long message, to long-term memory", ("message_to_payload",)),
    "several-agents": Harm("Each agent's own history", ("list_messages",)),
    "reading-api": Harm("Nothing, but a read raises or gives other messages", ("read_message", "list_messages")),
}
