"""Which of the catalog's cases can be played on a real memory."""

from typing import Any

from ..errors import UsageError
from ..scenarios import trials
from ..scenarios.catalog import BUGS
from ..scenarios.steps import Call, Contract, Image, Inject, Remember, Repeat, Say, Scenario, Step, Stored, text_of
from ..scenarios.trials import Choices, Trial, listed

GAPS = (0, 10, 60, 150, 900)
BATCH_SIZES = (1, 10)
_LARGE = 1_000_000  # bytes in one message
_LONG = 50  # steps, or rounds of tools in one


def live_trials(scenarios: Choices = None, gaps: Any = None, batch_sizes: Any = None) -> list[Trial]:
    """Gaps are really waited here, so in the catalog the settings go only for the cases that vary them."""
    chosen = []
    for bug in trials.bugs(scenarios).values():
        cases = {name: case for name, case in bug.cases.items() if _is_live(case.scenario)}
        if listed(scenarios) and not cases:
            live = [each.name for each in BUGS.values() if any(_is_live(case.scenario) for case in each.cases.values())]
            raise UsageError(f"{bug.name} needs the fake, so it cannot run live; choose from {', '.join(live)}")
        for name, case in cases.items():
            own_gaps = _values(gaps, GAPS, case.gaps, is_own=bug.name not in BUGS)
            own_sizes = _values(batch_sizes, BATCH_SIZES, case.batch_sizes, is_own=bug.name not in BUGS)
            chosen += trials.choose(bug.only(name), own_gaps, own_sizes)
    return chosen


def _values(asked: Any, usual: tuple[int, ...], varied: tuple[float, ...], is_own: bool) -> Any:
    if is_own:
        return asked
    return (listed(asked) or usual) if varied else None


def _is_live(scenario: Scenario) -> bool:
    """A flush timer is judged by the threads that it leaves, which takes a process to itself."""
    return not scenario.flush_interval and len(scenario.steps) < _LONG and all(map(_is_live_step, scenario.steps))


def _is_live_step(step: Step) -> bool:
    match step:
        case Contract() | Inject() | Remember() | Stored() | Call(slow_writes=True):
            return False
        case Say(tools=tools) if len(tools) >= _LONG:
            return False
        case Say(prompt=prompt, reply=reply):
            return all(_size(part) < _LARGE for part in (*(prompt if isinstance(prompt, tuple) else [prompt]), reply))
    return True


def _size(part: str | Repeat | Image | None) -> int:
    return part.size if isinstance(part, Image) else len(text_of(part or ""))
