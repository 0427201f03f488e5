"""Makes sure that the summary of a long chat takes the place of what it summarises."""

from typing import Any

from .threads import Message

COMMAND = "/compact"
# An answer as the provider gave it, which Hermes sends again in place of the message's text.
REPLAYS = ("codex_message_items", "anthropic_content_blocks")


def fit(agent: Any) -> None:
    compress = agent.context_compressor.compress

    def compress_and_reveal(messages: list[Message], **options: Any) -> list[Message]:
        compressed: list[Message] = compress(messages, **options)
        reveal_summaries(compressed)
        return compressed

    agent.context_compressor.compress = compress_and_reveal


def reveal_summaries(history: list[Message]) -> None:
    """Hermes may join a summary to an answer's text, which the answer's replay would hide."""
    from agent.context_compressor import ContextCompressor

    for message in history:
        if ContextCompressor._is_context_summary_content(message.get("content")):
            for key in REPLAYS:
                message.pop(key, None)


def asked_for(message: str | list[Message]) -> str | None:
    """If the message is the command, what the summary is to dwell on, which may be nothing."""
    words = message.split() if isinstance(message, str) else []
    return " ".join(words[1:]) if words and words[0].lower() == COMMAND else None


def compact(agent: Any, history: list[Message], focus: str) -> dict[str, Any]:
    """A turn's result. Hermes's own command stores nothing, and calls any outcome a success."""
    compressor, before = agent.context_compressor, len(history)
    count = compressor.compression_count
    messages, _ = agent._compress_context(history, None, focus_topic=focus or None, force=True)
    if compressor.compression_count > count:
        answer = f"The chat is compacted: {before} messages are now {len(messages)}."
    elif error := compressor._last_summary_error:
        answer = f"The chat is as it was, because no summary could be made: {error}"
    else:
        answer = "The chat is too short to compact."
    return {"final_response": answer, "messages": messages}
