"""A scenario as a script that anyone can run."""

import re
from dataclasses import replace

from .. import fake, scenarios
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
