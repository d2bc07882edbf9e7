"""The served fake as a stand-in for AWS, for code that makes its own boto3 sessions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from .memory import FakeMemory
from .server import serving


@contextmanager
def on_loopback(fake: FakeMemory) -> Iterator[FakeMemory]:
    """Serve the fake, and let boto3 find nothing else: no account's credentials, and no other endpoint."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with serving(fake) as url:
        settings = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "practice",
            "AWS_SECRET_ACCESS_KEY": "practice",
            "AWS_DEFAULT_REGION": fake.region,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        with mock.patch.dict(os.environ, others | settings, clear=True):
            yield fake
