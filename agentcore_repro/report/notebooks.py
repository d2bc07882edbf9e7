"""The notebooks that ship with the package, and their parameters."""

import ast
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from ..errors import UsageError, require_known

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
FOLDER = (_PACKAGE.parent if (_PACKAGE.parent / "pyproject.toml").exists() else _PACKAGE) / "notebooks"


@dataclass(frozen=True)
class Notebook:
    path: Path
    title: str
    preset: dict[str, Any]  # what a default run sets, whatever is saved in the parameters cell
    defaults: dict[str, Any]
    runs_alone: bool  # before the others of a run
    numeric: set[str]  # the parameters whose empty default is annotated as a list of numbers

    @classmethod
    def read(cls, path: Path, is_named: bool = True) -> Notebook:
        try:
            notebook = nbformat.read(path, as_version=4)
            title = notebook.cells[0].source.partition("\n")[0].lstrip("# ")
        except AttributeError, IndexError, ValueError, nbformat.ValidationError:
            raise UsageError(f"{path.name} is empty, or no notebook") from None
        source = "\n".join(cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
        try:
            lines: list[Any] = ast.parse(source).body
            names = [(line.target if hasattr(line, "target") else line.targets[0]).id for line in lines]
            defaults = {name: ast.literal_eval(line.value) for name, line in zip(names, lines, strict=True)}
        except AttributeError, SyntaxError, ValueError:
            raise UsageError(f"the parameters cell of {path.name} may hold only `name = literal` lines") from None
        numeric = set(re.findall(r"^(\w+): list\[(?:int|float)\]", source, re.MULTILINE))
        settings = _settings(path)
        preset = {} if is_named else settings.get("preset", {})
        return cls(path, title, preset, defaults, bool(settings.get("first")), numeric)

    @property
    def name(self) -> str:
        return self.path.stem

    def take(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Those that this notebook has, with text read as the type of its default."""
        return self.preset | {
            name: _typed(name, value, self.defaults[name], 0 if name in self.numeric else "")
            for name, value in parameters.items()
            if name in self.defaults and value is not None
        }

    def command(self, parameters: Mapping[str, Any]) -> str:
        """The shell command that runs it with these parameters. The saved ones may have been edited, so it has all."""
        words = ["agentcore-repro", "run", self.name]
        for name, value in (self.defaults | dict(parameters)).items():
            if value not in ("", [], None):
                words += ["-p", name, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
        return shlex.join(words)


def choose(names: Iterable[str] | None) -> list[Notebook]:
    """The named notebooks, or else those of the default run."""
    paths = {path.stem: path for path in sorted(FOLDER.glob("*.ipynb"))}
    named = list(
        dict.fromkeys(Path(name).name.removesuffix(".ipynb") if _is_ours(name) else name for name in names or [])
    )
    require_known("notebook", named, paths)
    if named:
        return [Notebook.read(paths[name]) for name in named]
    default = [path for path in paths.values() if _settings(path).get("default")]
    return [Notebook.read(path, is_named=False) for path in default]


def _settings(path: Path) -> dict[str, Any]:
    """Ours among a notebook's metadata. A new or broken file in the folder has none."""
    try:
        return dict(json.loads(path.read_bytes())["metadata"]["agentcore_repro"])
    except LookupError, TypeError, ValueError:
        return {}


def _is_ours(path: str) -> bool:
    return Path(path).resolve().parent == FOLDER.resolve()


def _typed(name: str, value: Any, default: Any, sample_item: Any = "") -> Any:
    if isinstance(default, list):
        if isinstance(value, str):  # `0,150`, or a list as Python writes it
            value = [item for part in value.split(",") if (item := part.strip(" []'\""))]
        items = list(value) if isinstance(value, Iterable) else [value]
        if default and not items:
            raise UsageError(f"the parameter {name} needs at least one value")
        return list(dict.fromkeys(_typed(name, item, default[0] if default else sample_item) for item in items))
    if isinstance(value, str) and isinstance(default, bool):
        require_known(f"value of {name}", [value.lower()], ("true", "false"))
        return value.lower() == "true"
    if isinstance(value, str) and isinstance(default, int | float):
        try:
            return int(value) if value.lstrip("-").isdecimal() else float(value)
        except ValueError:
            raise UsageError(f"the parameter {name} takes a number, not {value!r}") from None
    return value
