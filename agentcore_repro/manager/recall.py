"""Long-term memory: the records that bear on a prompt, as one block of text for the model."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor

from bedrock_agentcore.memory.client import MemoryClient
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from strands.types.content import Message

logger = logging.getLogger(__name__)

_MAX_QUERY, _MAX_RECORDS = 10_000, 100  # the service's limits


def recall(
    memory_client: MemoryClient, config: AgentCoreMemoryConfig, query: str, history: list[Message]
) -> str | None:
    """The records that the history does not hold yet, inside the context tag. A turn goes on without any that fail."""
    namespaces = config.retrieval_config or {}

    def search(namespace: str) -> list[str]:
        wanted = namespaces[namespace]
        try:
            records = memory_client.retrieve_memories(
                memory_id=config.memory_id,
                namespace_path=namespace.format(
                    actorId=config.actor_id, sessionId=config.session_id, memoryStrategyId=wanted.strategy_id or ""
                ),
                query=query[:_MAX_QUERY],
                top_k=min(wanted.top_k, _MAX_RECORDS),
            )
        except Exception as error:
            logger.error("Could not retrieve memories from %s: %s", namespace, error)
            return []
        relevant = [record for record in records if record.get("score", 0.0) >= wanted.relevance_score]
        return [text for record in relevant if (text := record["content"].get("text", "").strip())]

    with ThreadPoolExecutor() as pool:
        found = [text for texts in pool.map(search, namespaces) for text in texts]
    tag = re.escape(config.context_tag)
    inert = dict.fromkeys(re.sub(rf"<(?=[\s/]*{tag})", "&lt;", text, flags=re.IGNORECASE) for text in found)
    prompts = [block.get("text") or "" for each in history if each["role"] == "user" for block in each["content"]]
    opening, closing = f"<{config.context_tag}>", f"</{config.context_tag}>"
    held = "\n".join(prompt.partition(opening)[2].partition(closing)[0] for prompt in prompts)
    new = "\n".join(text for text in inert if f"\n{text}\n" not in f"\n{held}\n")
    return opening + new + closing if new else None
