"""Reports get posted, so none may carry a home folder, an account id or a credential."""

import os
import re
from pathlib import Path
from typing import Any

from ..errors import without_credentials

_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
_ANY_HOME = r"(?:(?<![\w.~-])/(?:home|Users)/|[A-Z]:\\+Users\\+)[\w.@-]+"
_ACCESS_KEY = r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
# Twelve digits, unless they are a seed, a fraction or the end of a UUID.
_ACCOUNT = r"(?<![\dA-Za-z])(?<!\d\.)(?<!seed[= ])(?<!-[0-9a-f]{4}-)\d{12}(?![\dA-Za-z])"
_TOKEN_IN_URL = r"(?i)([?&][\w-]*(?:token|signature|credential|key)=)[^&\s'\"`]+"


def scrub(text: str) -> str:
    for secret in (os.environ.get(name, "") for name in _SECRET_VARIABLES):
        if len(secret) >= 16:  # a dummy such as "testing" is an ordinary word too
            text = text.replace(secret, "REDACTED")
    home = Path.home()
    if home.name:
        text = re.sub(rf"(?<![\w.~-]){re.escape(str(home))}(?![\w-])", "~", text)
    text = re.sub(_ANY_HOME, "~", without_credentials(text))
    return re.sub(f"{_ACCESS_KEY}|{_ACCOUNT}", "REDACTED", re.sub(_TOKEN_IN_URL, r"\1REDACTED", text))


def scrub_all(node: Any) -> Any:
    """A copy of a notebook or of any JSON, with every text scrubbed. Pictures and colour codes are no text."""
    if isinstance(node, str):
        parts = re.split(r"(data:image/png;base64,[\w+/=]+)", re.sub(r"\x1b\[[\d;]*m", "", node))
        return "".join(part if index % 2 else scrub(part) for index, part in enumerate(parts))
    if isinstance(node, dict):
        return type(node)({key: value if key == "image/png" else scrub_all(value) for key, value in node.items()})
    return list(map(scrub_all, node)) if isinstance(node, list) else node
