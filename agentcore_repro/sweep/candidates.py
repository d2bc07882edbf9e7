"""From the target of `verify` to two things to run: the candidate, and the released upstream to compare it with."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ..errors import UsageError
from ..scenarios.managers import MANAGERS
from .interpreters import AGENTCORE, INSTALLED, STRANDS, Interpreter, Sdk
from .jobs import names_a_class

# `releases` and `environments` need the [workbook] extra, so only the targets that install something import them.


@dataclass(frozen=True)
class Subject:
    label: str
    sdk: Sdk
    manager: str = "upstream"


@contextmanager
def prepare(target: str | None, against: str | None) -> Iterator[tuple[Subject, Subject | None]]:
    """The candidate and its baseline, if it has one. What was installed for the candidate is deleted afterwards."""
    baseline = _released(against) if against else None
    if target is None:
        yield Subject("the installed SDK", INSTALLED), baseline
    elif target in MANAGERS or names_a_class(target):
        yield Subject(target, INSTALLED, target), baseline or Subject("the installed SDK", INSTALLED)
    elif target and (source := _source(target)):
        with _built(target, source, against) as subjects:
            yield subjects
    elif re.match(r"v?\d+\.\d|latest", target):
        from .releases import newest_release

        candidate = _released(target)
        previous = None if baseline else newest_release(f"<{candidate.sdk.versions()['agentcore']}")
        yield candidate, _released(previous) if previous else baseline
    else:
        raise UsageError(
            f"{target!r} is not a target; give module:Class, a folder with the SDK's pyproject.toml, a wheel, "
            f"a git URL, a version, or one of {', '.join(MANAGERS)}"
        )


def _released(sdk: str) -> Subject:
    from .releases import resolve_one

    return Subject("the released SDK", resolve_one(sdk))


def _source(target: str) -> str | None:
    """The URL to install a checkout, a wheel or a git ref from."""
    path = Path(target).expanduser()
    if re.match(r"[\w+]+://", target):
        is_archive = re.search(r"\.(whl|tar\.gz|zip)($|[?#])", target)
        return target if target.startswith("git+") or is_archive else f"git+{target}"
    if scp := re.fullmatch(r"(\w+@[\w.-]+):(.+)", target):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    if (path / "pyproject.toml").is_file() or (path.is_file() and target.endswith((".whl", ".tar.gz"))):
        return path.resolve().as_uri()
    return None


@contextmanager
def _built(target: str, source: str, against: str | None) -> Iterator[tuple[Subject, Subject]]:
    """A patch is held against the release that it says it is, on the same Strands, so that only the patch differs."""
    from .environments import install, scratch_environment
    from .installer import without_credentials
    from .releases import newest_release

    with scratch_environment("candidate") as python:
        interpreter, requirement = Interpreter(python), f"{AGENTCORE} @ {source}"
        install(python, f"--reinstall-package={AGENTCORE}", requirement)  # never from uv's cache of an earlier edit
        [built] = metadata.distributions(name=AGENTCORE, path=[str(folder) for folder in interpreter.import_path()])
        baseline = _released(against or newest_release(f"<={built.version.partition('+')[0]}") or "latest")
        install(python, requirement, f"{STRANDS}=={baseline.sdk.versions()['strands']}")
        yield Subject(without_credentials(target), interpreter), baseline
