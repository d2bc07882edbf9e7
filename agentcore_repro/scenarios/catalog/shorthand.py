"""What the catalog's entries share."""

from collections.abc import Sequence
from typing import Any

from ...fake import Fault
from ..bugs import Case, CaseClass
from ..steps import Contract, Heal, Inject, Restart, Say, Scenario, Step

ASKS = Say(tools=("approve",))


def case(description: str, steps: Sequence[Step], **fields: Any) -> Case:
    """Takes the fields of a `Case` and of its `Scenario`. Only with `count=True` does a hook write to the state."""
    own = {name: fields.pop(name) for name in fields.keys() & Case.__dataclass_fields__.keys()}
    fields.setdefault("count", False)
    return Case(description, Scenario(steps, **fields), **own)


def control(description: str, steps: Sequence[Step], **fields: Any) -> Case:
    return case(description, steps, case_class=CaseClass.CONTROL, **fields)


def limit(description: str, steps: Sequence[Step], **fields: Any) -> Case:
    return case(description, steps, case_class=CaseClass.LIMIT, **fields)


def promise(description: str, steps: Sequence[Step], **fields: Any) -> Case:
    return case(description, steps, case_class=CaseClass.PROMISE, **fields)


def contract(description: str, name: str, **fields: Any) -> Case:
    return control(description, [Contract(name)], **fields)


def requests(count: int) -> list[Step]:
    """As a stateless server makes them: a new manager and agent for each."""
    return [Say(), Restart()] * count


def during(fault: Fault, *steps: Step) -> list[Step]:
    return [Inject(fault), *steps, Heal(fault)]
