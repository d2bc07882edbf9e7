"""What came of a play."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from .differences import Difference, Json


@dataclass
class Outcome:
    """The counts are of messages, at the first restore that differed, or else at the scenario's last."""

    found: list[Difference] = field(default_factory=list)
    restored: int | None = None
    unfiltered: int | None = None
    expected: int | None = None
    facts: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    trace: list[Json] = field(default_factory=list)  # the requests

    @property
    def differences(self) -> list[str]:
        return list(map(str, self.found))

    @property
    def request_counts(self) -> dict[str, int]:
        return dict(Counter(request["operation"] for request in self.trace))
