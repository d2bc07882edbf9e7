# /// script
# requires-python = ">=3.11"
# dependencies = ["bedrock-agentcore==1.25.0", "strands-agents==1.72.0"]
# ///
"""A voice call is not stored: voice-transcripts (in-order, batch 1). Exits non-zero on the bug. It needs no AWS
account.

    uv run --with CHECKOUT_OR_GIT_URL THIS_FILE

agentcore-repro is on no package index: put the folder of its checkout, or git+URL, for CHECKOUT_OR_GIT_URL.
"""

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from agentcore_repro.scenarios import Call, Scenario, Turn, check

scenario = Scenario(
    [
        Call((Turn('user', 'Is the pool open?', 0, 2), Turn('assistant', 'Until nine tonight.', 3, 5), Turn('user', 'Book a lane for me.', 6, 8), Turn('assistant', 'Lane four is yours.', 9, 11))),
    ],
    count=False,
)
check(scenario, AgentCoreMemorySessionManager)
