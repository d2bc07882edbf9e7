"""What apps' subclasses do to a session manager, as mixins for any manager."""

from codecs import encode
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from typing import Any

_CIPHER = "rot13:"


class Copies:
    """Keeps upstream's signatures without `**kwargs`, and hands on copies."""

    def append_message(self: Any, message: Any, agent: Any) -> None:
        copy = {key: deepcopy(value) for key, value in message.items() if key != "tracking_id"}
        _base(Copies, self).append_message(copy, agent)

    def update_agent(self: Any, session_id: str, session_agent: Any) -> None:
        _base(Copies, self).update_agent(session_id, deepcopy(session_agent))


class Threads:
    """Writes on another thread, as one that wants a timeout does."""

    def create_message(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _on_a_thread(_base(Threads, self).create_message, *arguments, **keywords)

    def update_agent(self: Any, *arguments: Any, **keywords: Any) -> None:
        _on_a_thread(_base(Threads, self).update_agent, *arguments, **keywords)


class Encrypts:
    """The text of a message must never be stored as it was said."""

    def create_message(self: Any, session_id: str, agent_id: str, stored: Any, **keywords: Any) -> Any:
        hidden = _with_text(stored, encrypted)
        return _base(Encrypts, self).create_message(session_id, agent_id, hidden, **keywords)

    def list_messages(self: Any, *arguments: Any, **keywords: Any) -> list[Any]:
        def reveal(text: str) -> str:
            return encode(text.removeprefix(_CIPHER), "rot13") if text.startswith(_CIPHER) else text

        return [_with_text(stored, reveal) for stored in _base(Encrypts, self).list_messages(*arguments, **keywords)]


OVERRIDES = {"copies": Copies, "threads": Threads, "encrypts": Encrypts}


def encrypted(text: str) -> str:
    return _CIPHER + encode(text, "rot13") if text else text


def _base(mixin: Any, manager: Any) -> Any:
    return super(mixin, manager)


def _on_a_thread(method: Any, *arguments: Any, **keywords: Any) -> Any:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(method, *arguments, **keywords).result()


def _with_text(stored: Any, change: Any) -> Any:
    message = stored.to_message()
    content = [block | {"text": change(block["text"])} if "text" in block else block for block in message["content"]]
    return replace(stored, message=message | {"content": content}, redact_message=None)
