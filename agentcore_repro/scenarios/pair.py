"""One agent id in a play: its twin, its present agent, and what the manager has promised about it so far."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from . import agents, checker, edits
from .checker import Json, Snapshot
from .steps import UNSTORABLE


@dataclass
class Pair:
    twin: Any
    agent: Any = None
    said: dict[int, list[Json]] = field(default_factory=lambda: defaultdict(list))  # every version, by position
    said_at: dict[int, float] = field(default_factory=dict)
    seen: list[Snapshot] = field(default_factory=list)  # the last one acknowledged, and all since
    is_acknowledged: bool = True
    is_rearranged: bool = False  # so that a message's position is no longer its place among all that was said
    is_rewound: bool = False  # just before the present turn
    earlier: Any = None  # Strands' snapshot of the twin before its last turn

    def note(self) -> None:
        now = agents.snapshot(self.agent)
        self.seen.append(now)
        for position, message in enumerate(now.messages, now.removed):
            if message not in self.said[position]:
                self.said[position].append(message)
        self.is_rearranged |= self.has_blank_reply() or UNSTORABLE in repr(now.messages[-1:])

    def acknowledge(self) -> None:
        self.seen, self.is_acknowledged = [agents.snapshot(self.twin)], True

    def edit(self, kind: str | None, label: str) -> None:
        """Before a turn. An agent that has yet to catch up is left alone: it would edit another history."""
        self.is_rewound = kind == "rewind"
        is_same = len(self.agent.messages) == len(self.twin.messages)
        if kind and is_same and agents.snapshot(self.agent) == agents.snapshot(self.twin):
            for each in (self.twin, self.agent):
                edits.edit(each, kind, label, self.earlier)
            self.is_rearranged = True
            self.note()
        if hasattr(self.twin, "take_snapshot") and not self.is_interrupted():
            self.earlier = self.twin.take_snapshot(preset="session")

    def differences(self, filters_tools: bool, has_expired: bool) -> list[str]:
        """Of an agent that has just been restored."""
        restored, twin = agents.snapshot(self.agent), agents.snapshot(self.twin)
        if not self.is_acknowledged and self.is_rearranged:
            return checker.unacknowledged_edit_differences(restored, self.seen)
        if not self.is_acknowledged:
            return checker.unacknowledged_differences(restored, self.said, self.seen)
        if filters_tools:
            return checker.filtered_differences(restored, twin)
        return checker.differences(restored, twin, offset=not has_expired)

    def is_interrupted(self) -> bool:
        return bool(agents.snapshot(self.twin).interrupts)

    def has_met_unstorable(self, since: int) -> bool:
        """Whether the turn that began at this place in `seen` said what cannot be stored, or came with it put back."""
        is_put_back = self.is_rewound and UNSTORABLE in repr(self.seen[since - 1].messages)
        return is_put_back or any(UNSTORABLE in repr(each.messages[-1:]) for each in self.seen[since:])

    def has_blank_reply(self) -> bool:
        return any(map(checker.is_blank, self.twin.messages))
