"""Long-term memory: the records that bear on a prompt, as one block of text for the model."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

logger = logging.getLogger(__name__)

_MAX_QUERY, _MAX_RECORDS = 10_000, 100  # the service's limits


def recall(memory_client: Any, config: Any, query: str) -> str | None:
    """The records of every configured namespace inside the context tag. A turn goes on without those that fail."""

    def search(namespace: str) -> list[str]:
        wanted = config.retrieval_config[namespace]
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
        text = "\n".join(text for texts in pool.map(search, config.retrieval_config) for text in texts)
    if not text:
        return None
    tag = config.context_tag
    inert = re.sub(rf"<(?=[\s/]*{re.escape(tag)})", "&lt;", text, flags=re.IGNORECASE)
    return f"<{tag}>{inert}</{tag}>"
