"""A line of upstream's manager, looked up in an installed release."""

import ast

from ..sweep import environment
from ..sweep.interpreters import Interpreter
from ..sweep.pairs import sides
from .blocks import code

_FILE = "bedrock_agentcore/memory/integrations/strands/session_manager.py"
_SOURCE = "https://github.com/aws/bedrock-agentcore-sdk-python/blob"


def line_of(method: str, text: str, sdk: str) -> str:
    """A link in Markdown to the method's first line that holds the text, in the pair `AGENTCORE/STRANDS`."""
    version, _ = sides(sdk)
    paths = (folder / _FILE for folder in Interpreter(environment(sdk)).import_path())
    source = next(filter(lambda path: path.exists(), paths)).read_text(encoding="utf-8")
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef) and node.name == method:
            for number in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                if text in lines[number - 1]:
                    url = f"{_SOURCE}/v{version}/src/{_FILE}#L{number}"
                    return f"{code(method)} ([session_manager.py:{number}]({url}) in {version})"
    return f"{code(method)} (in other releases than {version})"
