"""Does an audit of 100,000 events take no more than ten times what one of 10,000 does?

Times reading the file and auditing it, without the interpreter's start, which would flatter the ratio.
"""

import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from agentcore_repro.audit import audit, read_file

START = datetime(2026, 1, 1, tzinfo=UTC)


def event(number: int) -> dict[str, object]:
    """Upstream's format at batch size 1: the marker, then a question, an answer and a state for each turn."""
    at = (START + timedelta(seconds=number)).isoformat()
    dates = {"created_at": START.isoformat(), "updated_at": at}
    kind = ("AGENT", "user", "assistant")[number % 3] if number else "SESSION"
    if kind == "SESSION":
        item, metadata = (
            {"blob": json.dumps({"session_id": "s", "session_type": "AGENT", **dates})},
            {"stateType": kind},
        )
    elif kind == "AGENT":
        window = {"removed_message_count": max(number // 3 * 2 - 40, 0)}
        agent = {"agent_id": "default", "state": {"turn": number}, "conversation_manager_state": window, **dates}
        item, metadata = {"blob": json.dumps(agent)}, {"stateType": kind, "agentId": "default"}
    else:
        message = {"message": {"role": kind, "content": [{"text": "word " * 40}]}, "message_id": 0, "created_at": at}
        item, metadata = {"conversational": {"content": {"text": json.dumps(message)}, "role": kind.upper()}}, {}
    labels = {key: {"stringValue": value} for key, value in metadata.items()}
    return {"eventId": f"{number:019d}#00000000", "eventTimestamp": at, "payload": [item], "metadata": labels}


def seconds(path: Path) -> float:
    start = time.process_time()
    [session] = read_file(path)
    result = audit(session)
    assert len(result.agents[0].ours.messages) == 40 and result.agents[0].upstream
    return time.process_time() - start


def main() -> None:
    with TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.json") for size in (10_000, 100_000)}
        for size, path in paths.items():
            path.write_text(json.dumps({"events": [event(number) for number in reversed(range(size))]}, indent=4))
        seconds(paths[10_000])  # loads botocore's models
        rounds = [[seconds(path) for path in paths.values()] for _ in range(3)]
        small, large = map(median, zip(*rounds, strict=True))
        for (size, path), took in zip(paths.items(), (small, large), strict=True):
            print(f"{size:7,} events, {path.stat().st_size / 1e6:3.0f} MB: {took:5.2f} s of CPU")
        print(f"ratio {large / small:.1f}, goal at most 10")


if __name__ == "__main__":
    main()
