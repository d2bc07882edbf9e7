"""One agent id in a play: its twin, its present agent, and what the manager has promised about it so far."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from strands.agent.state import AgentState

from . import agents, differences, edits
from .differences import Holdings, Json
from .steps import UNSTORABLE


@dataclass
class Twins:
    twin: Any
    agent: Any = None
    said: dict[int, list[Json]] = field(default_factory=lambda: defaultdict(list))  # every version, by position
    said_at: dict[int, float] = field(default_factory=dict)
    seen: list[Holdings] = field(default_factory=list)  # the last that was acknowledged, and all since
    is_acknowledged: bool = True
    is_rearranged: bool = False  # so that a message's position is no longer its place among all that was said
    is_rewound: bool = False  # just before the present turn
    earlier: Any = None  # Strands' snapshot of the twin before its last turn

    def note(self) -> None:
        now = agents.holdings(self.agent)
        self.seen.append(now)
        for position, message in enumerate(now.messages, now.removed):
            if message not in self.said[position]:
                self.said[position].append(message)
        self.is_rearranged |= self.has_blank_reply() or _has_unstorable(now.messages[-1:])

    def all_said(self) -> list[Json]:
        """Return the agent's messages so far, each in all of its versions."""
        return [message for versions in self.said.values() for message in versions]

    def hear(self, messages: list[Json], state: Json) -> None:
        """Let the twin go on from a voice call, which another kind of agent has taken."""
        self.twin.messages += messages
        self.twin.state = AgentState(state)
        self.agent = self.twin
        self.note()
        self.agent = None
        self.acknowledge()

    def acknowledge(self) -> None:
        self.seen, self.is_acknowledged = [agents.holdings(self.twin)], True

    def edit(self, kind: str | None, label: str, may_rewind: bool) -> None:
        """Before a turn. An agent that has yet to catch up is left alone: it would edit another history."""
        self.is_rewound = kind == "rewind"
        is_same = len(self.agent.messages) == len(self.twin.messages)
        if kind and is_same and agents.holdings(self.agent) == agents.holdings(self.twin):
            for each in (self.twin, self.agent):
                edits.edit(each, kind, label, self.earlier)
            self.is_rearranged = True
            self.note()
        if may_rewind and hasattr(self.twin, "take_snapshot") and not self.is_interrupted():
            self.earlier = self.twin.take_snapshot(preset="session")

    def note_times(self, now: float) -> None:
        """When the twin's new messages were said."""
        for position in reversed(range(self.twin.conversation_manager.removed_message_count + len(self.twin.messages))):
            if position in self.said_at:
                break
            self.said_at[position] = now

    def expire(self, until: float) -> None:
        """The twin forgets what the service has."""
        window = self.twin.conversation_manager
        while self.twin.messages and self.said_at[window.removed_message_count] <= until:
            del self.twin.messages[0]
            window.removed_message_count += 1

    def is_interrupted(self) -> bool:
        return bool(agents.interrupts_of(self.twin))

    def has_met_unstorable(self, since: int) -> bool:
        """Whether the turn that began at this place in `seen` said what cannot be stored, or came with it put back."""
        is_put_back = self.is_rewound and _has_unstorable(self.seen[since - 1].messages)
        return is_put_back or any(_has_unstorable(each.messages[-1:]) for each in self.seen[since:])

    def has_blank_reply(self) -> bool:
        return any(map(differences.is_blank, self.twin.messages))


def _has_unstorable(messages: list[Json]) -> bool:
    return any(UNSTORABLE in word for message in messages for word in differences.words(message))
