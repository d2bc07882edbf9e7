"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import agentcore_repro

PACKAGE = Path(agentcore_repro.__file__).parent
# Each may import only from later layers. Those of one layer do not import each other.
LAYERS = [
    {"cli"},
    {"report"},
    {"audit", "live", "sweep"},
    {"scenarios", "pytest_plugin"},
    {"access", "files", "pacing"},
    {"errors"},
    {"fake", "fixes", "manager"},
]
MANAGER_LAYERS = [
    "__init__",
    "session_manager",
    "repository",
    "adapter",
    "context",
    "agent",
    "service",
    "restore",
    "format",
    "compat",
]


def imports():
    """For each module, those of ours that it imports when it runs. Packages' own files only gather names."""
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    found = {}
    for name, path in paths.items():
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
        found[name] = set()
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level):
            source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            for alias in node.names:
                whole = f"{source}.{alias.name}"
                found[name].add(whole if whole in paths or f"{whole}.__init__" in paths else source)
    return found


def test_packages_import_only_from_lower_layers():
    depth = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    edges = {(name.split(".")[1], other.split(".")[1]) for name, others in imports().items() for other in others}
    assert [(a, b) for a, b in edges if a not in (b, "__init__") and depth[a] >= depth[b]] == []


def test_no_modules_form_a_circle():
    assert list(TopologicalSorter(imports()).static_order())


def test_the_managers_layers_import_only_from_lower_ones():
    depth = {part: number for number, part in enumerate(MANAGER_LAYERS)}
    inside = {name: others for name, others in imports().items() if name.startswith("agentcore_repro.manager.")}
    edges = {(name.split(".")[2], other.split(".")[2]) for name, others in inside.items() for other in others}
    assert [(a, b) for a, b in edges if depth[a] > depth[b]] == []
