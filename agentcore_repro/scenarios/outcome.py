"""What came of a play."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from .differences import Difference, Holdings, Json


@dataclass
class Outcome:
    """The counts are from the scenario's last restore, so that those of any two runs of it can be compared.

    They are None if the play did not get that far. The holdings are from the first restore that differed, if one did.
    """

    found: list[Difference] = field(default_factory=list)
    restored: int | None = None
    unfiltered: int | None = None
    expected: int | None = None
    holdings: tuple[Holdings, Holdings] | None = None  # the restored agent's and the twin's
    held_at: str = ""  # the step of that restore
    facts: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    trace: list[Json] = field(default_factory=list)  # the requests
    events: list[Json] = field(default_factory=list)  # what is stored at the end, oldest first

    @property
    def differences(self) -> list[str]:
        return list(map(str, self.found))

    @property
    def request_counts(self) -> dict[str, int]:
        return dict(Counter(request["operation"] for request in self.trace))

    def __repr__(self) -> str:
        verdict = "fail: the agent differs from" if self.found else "pass: the agent equals"
        lines = [f"{verdict} its twin, which never restarted", *(f"  {line}" for line in self.differences)]
        if self.restored is not None:
            lines.append(f"messages at the last restore: {self.restored} restored, {self.unfiltered} stored")
        return "\n".join(lines)
