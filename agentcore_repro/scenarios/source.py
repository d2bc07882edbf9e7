"""A scenario as Python, and back."""

import ast
import re
from dataclasses import is_dataclass, replace
from typing import Any

from .. import fake, scenarios
from ..errors import UsageError, checked
from . import steps
from .managers import MANAGERS
from .steps import Scenario


def as_python(scenario: Scenario, manager: str) -> str:
    """A script that plays the scenario, and exits non-zero with the differences from the twin if there are any."""
    module, _, name = MANAGERS.get(manager, manager).partition(":")
    listed = "".join(f"        {step!r},\n" for step in scenario.steps)
    settings = repr(replace(scenario, steps=())).removeprefix("Scenario(()").removeprefix(", ").removesuffix(")")
    body = f"scenario = Scenario(\n    [\n{listed}    ],\n" + (f"    {settings},\n" if settings else "") + ")\n"
    used = sorted(set(re.findall(r"\b([A-Z]\w+)\(", body)))
    imports = {
        module: [name],
        "agentcore_repro.fake": [word for word in used if word in fake.__all__],
        "agentcore_repro.scenarios": [*(word for word in used if word in scenarios.__all__), "check"],
    }
    header = "".join(f"from {source} import {', '.join(names)}\n" for source, names in imports.items() if names)
    return f"{header}\n{body}check(scenario, {name})\n"


def scenario_in(source: str) -> Scenario:
    """From its `repr`, which may come from anyone's CSV file: only steps and faults are made, and nothing is run."""
    makers = {name: maker for name, maker in (vars(fake) | vars(steps)).items() if is_dataclass(maker)}

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(func=ast.Name(id=name)) if callable(maker := makers.get(name)):
                return maker(*map(value, node.args), **{str(each.arg): value(each.value) for each in node.keywords})
            case ast.Tuple(elts=items):
                return tuple(map(value, items))
        return ast.literal_eval(node)

    try:
        scenario: Scenario = checked("a scenario", value(ast.parse(source, mode="eval").body), Scenario)
    except (SyntaxError, TypeError, ValueError) as error:
        raise UsageError(f"the row's scenario cannot be read: {error}") from None
    return scenario
