# /// script
# requires-python = ">=3.11"
# dependencies = ["bedrock-agentcore==1.24.0", "strands-agents==1.62.0"]
# ///
"""With batching, an older state is restored: stale-state (counter, batch 10). Exits non-zero on the bug. It
needs no AWS account.

    uv run --with CHECKOUT_OR_GIT_URL THIS_FILE

agentcore-repro is on no package index: put the folder of its checkout, or git+URL, for CHECKOUT_OR_GIT_URL.
"""

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from agentcore_repro.scenarios import Restart, Say, Scenario, check

scenario = Scenario(
    [
        Say(),
        Restart(),
        Say(),
        Restart(),
        Say(),
        Restart(),
    ],
    batch_size=10,
)
check(scenario, AgentCoreMemorySessionManager)
