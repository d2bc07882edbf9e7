"""From what a user asks for to the cases to play, each at one gap and batch size."""

import runpy
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from traceback import extract_tb
from typing import Any
from unittest import mock
from zlib import crc32

from .. import scenarios as package
from ..errors import UsageError, checked, require_known
from .bugs import Bug, Case, CaseClass
from .catalog import BUGS
from .classes import one_line
from .differences import Kind
from .source import scenario_in
from .steps import BatchSize, Scenario, Seconds, Seed

# A name from the catalog, `NAME/CASE`, a file that defines scenarios, a value, or values by their names.
Choice = str | Path | Scenario | Bug | Mapping[str, Scenario]
Choices = Choice | Iterable[Choice] | None

OWN = "own"  # what scenarios are called that come as bare values


@dataclass(frozen=True)
class Trial:
    """One row of results, short of the SDK and the manager."""

    bug: str
    case: str
    scenario: Scenario
    case_class: CaseClass
    symptom: tuple[Kind, ...]
    seed: int
    by_chance: bool = False
    is_own: bool = False  # not from the catalog, so its row carries it

    @property
    def columns(self) -> dict[str, Any]:
        settings = {"batch_size": self.scenario.batch_size, "gap_seconds": float(self.scenario.gap), "seed": self.seed}
        facts = {"scenario": repr(self.scenario), "symptom": list(self.symptom)} if self.is_own else {}
        return {"scenario": self.bug, "case": self.case, "class": self.case_class.value, **settings, "facts": facts}


def choose(
    scenarios: Choices = None, gaps: Any = None, batch_sizes: Any = None, seeds: Any = 0, classes: Any = None
) -> list[Trial]:
    """The gaps and batch sizes go for all that is named. In the whole catalog, they go for the cases that vary them."""
    named, classes = listed(scenarios), listed(classes) or list(CaseClass)
    require_known("class", classes, list(CaseClass))
    gaps, sizes = _each("a gap", gaps, Seconds), _each("a batch size", batch_sizes, BatchSize)
    return [
        _trial(bug, name, gap, size, seed)
        for seed in _each("the seed", seeds, Seed) or [0]
        for bug in bugs(named).values()
        for name, case in bug.cases.items()
        if case.case_class in classes
        for size in _values(sizes, case.batch_sizes, case.scenario.batch_size, bool(named))
        for gap in _values(gaps, case.gaps, case.scenario.gap, bool(named))
    ]


def trial_of(row: Mapping[Any, Any], scenarios: Choices = None) -> Trial:
    """What a row of results ran. The `scenarios` that were swept are needed only if it does not carry its own."""
    if missing := [name for name in ("scenario", "case", "batch_size", "gap_seconds", "seed") if name not in row]:
        raise UsageError(f"this is no row of a sweep, as it has no {missing[0]}; pick one, as in results.loc[0]")
    if source := row.get("facts", {}).get("scenario"):
        symptom = checked("a symptom", row["facts"]["symptom"], tuple[Kind, ...])
        case_class = checked("a class", row["class"], CaseClass)
        return Trial(
            row["scenario"], row["case"], scenario_in(source), case_class, symptom, int(row["seed"]), is_own=True
        )
    [bug] = bugs_of([row], scenarios).values()
    require_known("case", [row["case"]], bug.cases)
    return _trial(bug, row["case"], row["gap_seconds"], row["batch_size"], int(row["seed"]))


def bugs_of(rows: Iterable[Mapping[Any, Any]], scenarios: Choices = None) -> dict[str, Bug]:
    """Return the bugs that rows of results ran. Without the `scenarios` that were swept, one's own have no words."""
    known, names = BUGS | bugs(scenarios), []
    for row in rows:
        names.append(name := row["scenario"])
        bug = known.get(name) or _own(name, {})
        if row["case"] not in bug.cases and "scenario" in row.get("facts", {}):
            known[name] = replace(bug, cases={**bug.cases, row["case"]: Case("", trial_of(row).scenario)})
    require_known("scenario", names, known)
    return {name: known[name] for name in names}


def bugs(scenarios: Choices) -> dict[str, Bug]:
    """By name, each with only its chosen cases. The whole catalog if nothing is chosen."""
    found: dict[str, Bug] = {}
    for number, choice in enumerate(listed(scenarios), 1):
        for bug in _bugs_in({f"scenario-{number}": choice} if isinstance(choice, Scenario) else choice):
            earlier = found.get(bug.name, bug)
            if clash := [name for name, case in bug.cases.items() if earlier.cases.get(name, case) != case]:
                raise UsageError(f"two different cases are called {bug.name}/{clash[0]}")
            found[bug.name] = replace(earlier, cases={**earlier.cases, **bug.cases})
    return found or dict(BUGS)


def public(scenarios: Choices = None) -> list[Bug]:
    """For a report, which gets posted: a leak only if it is named."""
    return [bug for bug in bugs(scenarios).values() if listed(scenarios) or not bug.is_leak]


def once(scenarios: Choices) -> list[Bug]:
    """With each case at its own batch size, and at its first gap."""
    return [
        replace(
            bug, cases={name: replace(case, gaps=case.gaps[:1], batch_sizes=()) for name, case in bug.cases.items()}
        )
        for bug in bugs(scenarios).values()
    ]


def is_choice(text: str) -> bool:
    """Whether a word on the command line names scenarios."""
    return text.endswith(".py") or (text.partition("/")[0] in BUGS and not Path(text, "pyproject.toml").exists())


def listed(values: Any) -> list[Any]:
    """An argument that takes several values, one or none, as a list."""
    if values is None:
        return []
    is_one = isinstance(values, str | Real | Path | Mapping) or not isinstance(values, Iterable)
    return [values] if is_one else list(values)


def _each(name: str, values: Any, wanted: Any) -> list[Any]:
    return list(dict.fromkeys(checked(name, value, wanted) for value in listed(values)))


def _values(asked: list[Any], usual: tuple[Any, ...], own: Any, is_named: bool) -> Iterable[Any]:
    return asked if asked and (is_named or usual) else usual or [own]


def _trial(bug: Bug, name: str, gap: float, size: int, seed: int) -> Trial:
    """A case of chance draws its own luck at each setting, and the same on every release and manager."""
    case = bug.cases[name]
    luck = crc32(f"{seed} {size} {gap:g}".encode()) if case.by_chance else seed or case.scenario.seed
    scenario = replace(case.scenario, batch_size=size, gap=int(gap) if gap == int(gap) else gap, seed=luck)
    known = BUGS[bug.name].cases.get(name) if bug.name in BUGS else None
    is_own = known is None or known.scenario != case.scenario
    return Trial(bug.name, name, scenario, case.case_class, case.symptom or bug.symptom, seed, case.by_chance, is_own)


def _bugs_in(choice: object) -> Iterator[Bug]:
    if isinstance(choice, Bug):
        yield choice
    elif isinstance(choice, Mapping):
        yield _own(OWN, checked("a scenario", dict(choice), dict[str, Scenario]))
    elif isinstance(choice, Path) or (isinstance(choice, str) and choice.endswith(".py")):
        yield from _defined_in(Path(choice))
    elif isinstance(choice, str):
        name, slash, case = choice.partition("/")
        if name not in BUGS and (owners := [f"{bug.name}/{name}" for bug in BUGS.values() if name in bug.cases]):
            raise UsageError(f"{name!r} is a case; name it with its scenario: {' or '.join(owners)}")
        require_known("scenario", [name], BUGS)
        require_known(f"case of {name}", [case] if slash else [], BUGS[name].cases)
        yield BUGS[name].only(case) if slash else BUGS[name]
    else:
        raise UsageError(f"{choice!r:.60} is no scenario; give a name, a file, a Scenario or a Bug")


def _own(name: str, scenarios: Mapping[str, Scenario]) -> Bug:
    cases = {case: Case("", scenario) for case, scenario in scenarios.items()}
    return Bug(name, "A restored agent differs from its twin", cases)


def _defined_in(path: Path) -> list[Bug]:
    """Each `Bug` that a variable of the file holds, and as one more its other scenarios."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        # The file may also be a script, which imports its neighbours and calls `check`.
        nearby = mock.patch("sys.path", [str(path.resolve().parent), str(Path.cwd()), *sys.path])
        with nearby, mock.patch.dict(vars(package), check=lambda *_, **__: None):
            variables = runpy.run_path(str(path))
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, UsageError) else one_line(error)
        raise UsageError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from None
    found = [value for value in variables.values() if isinstance(value, Bug)]
    in_bugs = [case.scenario for bug in found for case in bug.cases.values()]
    public = {name: value for name, value in variables.items() if not name.startswith("_")}
    if bare := {name: value for name, value in public.items() if isinstance(value, Scenario) and value not in in_bugs}:
        found.append(_own(path.stem, bare))
    if not found:
        raise UsageError(f"{path} defines no scenario; give a variable a Scenario or a Bug")
    return found
