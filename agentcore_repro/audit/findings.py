"""What an audit finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Damage is proved by the log. A warning is a risk, or a trace that the app itself could have left."""

    kind: str
    event_id: str
    detail: str
    is_damage: bool = True
    agent_id: str | None = None
    good_event_id: str | None = None  # holds the state that was lost here
    is_repaired: bool = False

    @property
    def needs_repair(self) -> bool:
        return self.is_damage and not self.is_repaired

    @property
    def level(self) -> str:
        return "repaired" if self.is_repaired else "damage" if self.is_damage else "warning"
