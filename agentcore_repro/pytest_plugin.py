"""The `fake_memory` fixture. pytest loads this on every run, so boto3 is imported only once a test asks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .fake import FakeMemory


@pytest.fixture
def fake_memory() -> Iterator[FakeMemory]:
    """An empty fake AgentCore Memory that catches every AgentCore client for the length of the test."""
    from .fake import FakeMemory

    with FakeMemory() as fake:
        yield fake
