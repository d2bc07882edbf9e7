"""Which of the catalog's cases can be played on a real memory."""

from dataclasses import replace
from typing import Any

from ..errors import UsageError
from ..scenarios.catalog import SCENARIOS, Case
from ..scenarios.steps import Call, Image, Inject, Remember, Repeat, Say, Scenario, Step, Stored, Wait, text_of
from ..sweep.jobs import choose_cases, listed

GAPS = (0, 10, 60, 150, 900)
BATCH_SIZES = (1, 10)
_LARGE = 1_000_000  # bytes in one message


def live_cases(scenarios: Any = None, gaps: Any = None, batch_sizes: Any = None) -> list[Case]:
    """A case with a gap is run at every gap."""
    gaps = listed(gaps) or list(GAPS)
    chosen = [
        replace(case, gap_seconds=float(gap))
        for case in choose_cases(scenarios, gaps, listed(batch_sizes) or BATCH_SIZES)
        if _is_live(scenario := SCENARIOS[case.scenario].cases[case.case])
        for gap in (gaps if Wait(0) in scenario.steps else [0])
    ]
    for name in listed(scenarios) or []:
        if all(case.scenario != name for case in chosen):
            choices = [other for other, entry in SCENARIOS.items() if any(map(_is_live, entry.cases.values()))]
            raise UsageError(f"{name} needs the fake, so it cannot run live; choose from {', '.join(choices)}")
    return chosen


def _is_live(scenario: Scenario) -> bool:
    """A flush timer is judged by the threads that it leaves, which takes a process to itself."""
    return not scenario.flush_interval and all(map(_is_live_step, scenario.steps))


def _is_live_step(step: Step) -> bool:
    match step:
        case Inject() | Remember() | Stored() | Call(slow_writes=True):
            return False
        case Say(prompt=prompt, reply=reply):
            return all(_size(part) < _LARGE for part in (*(prompt if isinstance(prompt, tuple) else [prompt]), reply))
    return True


def _size(part: str | Repeat | Image | None) -> int:
    return part.size if isinstance(part, Image) else len(text_of(part or ""))
