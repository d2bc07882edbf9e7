"""A bug as a value: its symptom, and the cases that look for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from .differences import PROMISED, Kind
from .steps import BatchSize, Scenario, Seconds, Value


class CaseClass(StrEnum):
    CONTROL = "control"  # upstream's manager gets it right, and a patch must too
    DEFECT = "defect"
    LIMIT = "limit"  # upstream documents it, or fails loudly
    PROMISE = "promise"  # a stricter one of ours


OWED = (CaseClass.CONTROL, CaseClass.DEFECT)  # only these count against upstream's manager or a patch of it


@dataclass(frozen=True)
class Case(Value):
    """One thing that is tested. Unless others are asked for, it runs at these gaps and batch sizes, or at its own."""

    description: str
    scenario: Scenario
    case_class: CaseClass = CaseClass.DEFECT
    symptom: tuple[Kind, ...] = ()  # where it is not the bug's
    gaps: tuple[Seconds, ...] = ()
    batch_sizes: tuple[BatchSize, ...] = ()
    by_chance: bool = False  # one run can pass by luck, so it dates no fault
    is_slow: bool = False  # it takes seconds, so a default run spares it


@dataclass(frozen=True)
class Bug(Value):
    name: str
    title: str
    cases: Mapping[str, Case]
    symptom: tuple[Kind, ...] = tuple(kind for kind in Kind if kind not in PROMISED)
    link: str = ""  # to its upstream issue
    is_leak: bool = False  # a finding goes to AWS's security contact before any public issue

    def only(self, case: str) -> Bug:
        return replace(self, cases={case: self.cases[case]})

    def sure_and_quick(self) -> Bug:
        """Return it without the cases that can pass by luck or take seconds."""
        cases = {name: case for name, case in self.cases.items() if not (case.by_chance or case.is_slow)}
        return replace(self, cases=cases)

    @property
    def plainest(self) -> str | None:
        """The case that dates the bug: its first defect, or else its first that is no control."""
        faulty = [name for name, case in self.cases.items() if case.case_class != CaseClass.CONTROL]
        defects = [name for name in faulty if self.cases[name].case_class == CaseClass.DEFECT]
        return next(iter(defects or faulty), None)
