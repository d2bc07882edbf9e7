"""From the targets of `verify` to two things to run: the candidate, and the baseline to compare it with."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError, without_credentials
from ..scenarios.managers import MANAGERS, names_a_class
from .interpreters import INSTALLED, Interpreter, Sdk

# `releases` and `environments` need the [workbook] extra, so only the targets that install something import them.


@dataclass(frozen=True)
class Subject:
    label: str
    sdk: Sdk
    manager: str = "upstream"
    release: str = ""  # the pair that it is, or that it says it is a patch of


_INSTALLED = Subject("the installed SDK", INSTALLED)


@contextmanager
def prepare(target: str | None, against: str | None) -> Iterator[tuple[Subject, Subject | None]]:
    """The candidate and its baseline, if it has one. A patch gets its baseline's Strands, so that only it differs."""
    with ExitStack() as stack:
        baseline = None if against is None else _subject(against, "", stack)
        candidate = _INSTALLED if target is None else _subject(target, baseline.release if baseline else "", stack)
        yield candidate, baseline or _usual_baseline(candidate)


def _subject(target: str, beside: str, stack: ExitStack) -> Subject:
    if target in MANAGERS or names_a_class(target):
        return Subject(target, INSTALLED, target)
    if target and (source := _source(target)):
        from .patches import patched_environment

        python, release = stack.enter_context(patched_environment(source, beside))
        return Subject(without_credentials(target), Interpreter(python), release=release)
    if re.match(r"v?\d+\.\d|latest", target):
        return _released(target)
    raise UsageError(
        f"{target!r} is not a target; give module:Class, a folder with the SDK's pyproject.toml, a wheel, "
        f"a git URL, a version, or one of {', '.join(MANAGERS)}"
    )


def _usual_baseline(candidate: Subject) -> Subject | None:
    if not candidate.release:
        return None if candidate is _INSTALLED else _INSTALLED
    if isinstance(candidate.sdk, Interpreter):
        return _released(candidate.release)
    from .releases import newest_release

    previous = newest_release(f"<{candidate.sdk.versions()['agentcore']}")
    return _released(previous) if previous else None


def _released(sdk: str) -> Subject:
    from .releases import resolve_one

    pair = resolve_one(sdk)
    return Subject("the released SDK", pair, release=str(pair))


def _source(target: str) -> str | Path | None:
    """The folder of a checkout, or the URL to install a wheel or a git ref from."""
    path = Path(target).expanduser()
    if re.match(r"[\w+]+://", target):
        is_archive = re.search(r"\.(whl|tar\.gz|zip)($|[?#])", target)
        return target if target.startswith("git+") or is_archive else f"git+{target}"
    if scp := re.fullmatch(r"(\w+@[\w.-]+):(.+)", target):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    if (path / "pyproject.toml").is_file():
        return path.resolve()
    return path.resolve().as_uri() if path.is_file() and target.endswith((".whl", ".tar.gz")) else None
