"""The served fake as a stand-in for AWS, for code that makes its own boto3 sessions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from .environment import without_aws
from .memory import FakeMemory
from .server import serving


@contextmanager
def on_loopback(fake: FakeMemory) -> Iterator[FakeMemory]:
    """Serve the fake, and let boto3 find nothing else: no account's credentials, and no other endpoint."""
    with serving(fake) as url, mock.patch.dict(os.environ, without_aws(url), clear=True, no_proxy="127.0.0.1"):
        yield fake
