"""Whatever one manager gets right, another must too, also where no twin can tell: in what other readers get."""

import json
from codecs import encode
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .differences import Json
from .managers import Unsupported
from .model import REDACTED
from .playing import play
from .stage import FakeStage, requests_of
from .steps import Erase, Inject, LateWrite, Say, Scenario, Step


@dataclass
class Baseline:
    manager: Any = "upstream"
    right: int = 0  # how many scenarios it has got right

    def shortfalls(self, scenario: Scenario, candidate: Any) -> list[str]:
        """Where the candidate differs from its twin, or else does worse than the baseline."""
        theirs, ours = FakeStage(scenario.seed), FakeStage(scenario.seed)
        if (found := play(scenario, candidate, ours).differences) or scenario.clocks:
            return found
        if not all(map(_is_comparable, scenario.steps)):
            return []
        try:
            if play(scenario, self.manager, theirs).differences:
                return []
        except Unsupported:
            return []
        self.right += 1
        said = _said(theirs.events())
        if _said(ours.events()) != said:
            found.append("other programs read another transcript than the baseline's")
        extracted = [_extracted(stage) for stage in (theirs, ours)]
        if missing := [each for each in said if each in extracted[0] and each not in extracted[1]]:
            found.append(f"long-term memory never gets {missing[0][:60]}")
        if doubled := [each for each in said if extracted[1].count(each) > extracted[0].count(each)]:
            found.append(f"long-term memory gets {doubled[0][:60]} more often")
        return found


def _is_comparable(step: Step) -> bool:
    """Faults never hit two managers alike, placeholders differ by design, and no check sees a redacted image stay."""
    if isinstance(step, Say):
        return "odd" not in step.tools and not (step.redact and "image" in step.tools)
    return not isinstance(step, Inject | LateWrite | Erase)


def _said(events: Iterable[Json]) -> list[str]:
    """The role and content of each message in a conversational item, unless it is redacted or only reasoning."""
    texts = [i["conversational"]["content"]["text"] for e in events for i in e["payload"] if "conversational" in i]
    marks = REDACTED, encode(REDACTED, "rot13")  # as the subclass that encrypts stores it
    records = [json.loads(text) for text in texts if text.startswith("{") and not any(mark in text for mark in marks)]
    messages = [record.get("message", record) for record in records]
    spoken = [message for message in messages if not _is_only_reasoning(message)]
    return [json.dumps([message["role"], message["content"]]) for message in spoken]


def _is_only_reasoning(message: Json) -> bool:
    return isinstance(message["content"], list) and all("reasoningContent" in block for block in message["content"])


def _extracted(stage: FakeStage) -> list[str]:
    writes = [request.params for request in requests_of(stage) if request.operation == "CreateEvent"]
    return _said(write for write in writes if write.get("extractionMode") != "SKIP")
