"""The script that runs inside an SDK's environment: a pickled request a line in, a JSON reply a line out."""

import gc
import importlib.util
import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any


def versions() -> dict[str, str]:
    """Load the SDK, and say which it is. Where it does not import, each case will say why."""
    gc.disable()  # an import makes many objects and hardly any garbage
    with suppress(Exception):
        import_module("bedrock_agentcore.memory.integrations.strands.session_manager")
    gc.freeze()  # what is loaded by now stays, so no later collection need walk it
    gc.enable()
    return {"agentcore": metadata.version("bedrock-agentcore"), "strands": metadata.version("strands-agents")}


def run_trial(**arguments: Any) -> Any:
    from agentcore_repro.scenarios import runner

    return runner.run_trial(**arguments)


def _load_our_package() -> None:
    """By its path: the folder around it may be the host's site-packages, with another SDK in it."""
    spec = importlib.util.spec_from_file_location("agentcore_repro", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def _listen(source: IO[str], requests: SimpleQueue[str]) -> None:
    for line in source:
        requests.put(line)
    os._exit(0)  # the sweep is gone, even if it was killed and a case hangs


def main(folder: str) -> None:
    # Keep the pipes to ourselves, so that a manager that prints or reads cannot garble them.
    source, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()
    _load_our_package()
    from agentcore_repro.scenarios.classes import NoSuchClass

    if folder:
        sys.path.insert(0, folder)
    while True:
        function, arguments = pickle.loads(bytes.fromhex(requests.get()))
        try:
            reply = json.dumps({"result": globals()[function](**arguments)})
        except NoSuchClass as error:
            reply = json.dumps({"refusal": str(error)})
        except Exception as error:
            reply = json.dumps({"error": f"{type(error).__name__}: {error}"})
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
