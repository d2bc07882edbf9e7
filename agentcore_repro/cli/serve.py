"""`agentcore-repro serve`: the fake on loopback, until Ctrl-C."""

import argparse
import ast
import os
import signal
from contextlib import ExitStack, suppress
from dataclasses import MISSING, fields
from time import sleep

from .. import fake
from ..errors import UsageError, require_known
from ..fake import FakeMemory, Fault
from ..fake.server import serving

FAULTS = {name: getattr(fake, name) for name in fake.__all__ if Fault in getattr(fake, name).__mro__[1:]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8765, help="0 takes a free port (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for ids and faults (default: %(default)s)")
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        help="""a fault as in Python, such as 'Misses(0.3, on="agent")'; may be repeated""",
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "faults:\n" + "\n".join(f"  {_signature(name)}\n      {FAULTS[name].__doc__}" for name in FAULTS)


def main(args: argparse.Namespace) -> int:
    if not 0 <= args.port <= 65535:
        raise UsageError(f"--port must be from 0 to 65535, not {args.port}")
    memory = FakeMemory(*map(_fault, args.fault), seed=args.seed)
    memory.recording = False  # nobody could read the log, and it would grow for ever
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        try:
            url = stack.enter_context(serving(memory, args.port))
        except OSError as error:
            raise UsageError(f"cannot listen on port {args.port}: {os.strerror(error.errno or 0)}") from None
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print("# Serving a fake AgentCore Memory; Ctrl-C stops it. In the client's shell:")
        print(f"export AWS_ENDPOINT_URL={url} AWS_DEFAULT_REGION={memory.region} MEMORY_ID={memory.memory_id}")
        print("export AWS_ACCESS_KEY_ID=fake AWS_SECRET_ACCESS_KEY=fake", flush=True)
        while True:
            sleep(3600)
    return 0


def _signature(name: str) -> str:
    parameters = (f.name if f.default is MISSING else f"{f.name}={f.default!r}" for f in fields(FAULTS[name]))
    return f"{name}({', '.join(parameters)})"


def _fault(text: str) -> Fault:
    """Read a call such as `FixedLag(30, on="agent")` without running it."""
    name, _, arguments = (part.strip() for part in text.partition("("))
    require_known("fault", [name], FAULTS)
    try:
        call = ast.parse(f"f({arguments or ')'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise SyntaxError
        return FAULTS[name](*map(_value, call.args), **{str(k.arg): _value(k.value) for k in call.keywords})
    except SyntaxError, TypeError:
        raise UsageError(f"cannot read the fault {text!r}; write it as {_signature(name)}") from None
    except ValueError as error:
        raise UsageError(str(error)) from None


def _value(node: ast.expr) -> object:
    """A literal, or a bare word, since shells eat quotes."""
    try:
        return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)
    except ValueError:
        raise SyntaxError from None
