# /// script
# requires-python = ">=3.11"
# dependencies = ["bedrock-agentcore==1.25.0", "strands-agents==1.72.0"]
# ///
"""A filtered read misses, and the history is dropped: lost-history (fixed-lag, batch 1, gap 150 s). Exits non-
zero on the bug. It needs no AWS account.

    uv run --with CHECKOUT_OR_GIT_URL THIS_FILE

agentcore-repro is on no package index: put the folder of its checkout, or git+URL, for CHECKOUT_OR_GIT_URL.
"""

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from agentcore_repro.fake import FixedLag
from agentcore_repro.scenarios import Inject, Say, Scenario, check

scenario = Scenario(
    [
        Say(prompt='My lucky number is 73.'),
        Inject(FixedLag(seconds=300, on='both')),
    ],
    count=False, gap=150,
)
check(scenario, AgentCoreMemorySessionManager)
