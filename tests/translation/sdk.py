"""Has an official SDK stream an answer with tool calls, and send it back with their results.

Each line of stdin is a job, and gets the two answers as a line of stdout. The SDKs let a missing
field pass unless they are told to be strict.
"""

import json
import sys
from typing import Any

import anthropic
import ollama
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

Json = dict[str, Any]
RESULT = "Seen."


def messages(url: str, key: str, request: Json) -> Json:
    client = anthropic.Anthropic(base_url=url, api_key=key, _strict_response_validation=True)
    with client.messages.stream(**request) as stream:
        answer = stream.get_final_message()
    calls = [block for block in answer.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": it.id, "content": RESULT} for it in calls]
    request["messages"] += [
        {"role": "assistant", "content": answer.content},
        {"role": "user", "content": results},
    ]
    usage = answer.usage
    return {
        "text": "".join(block.text for block in answer.content if block.type == "text"),
        "calls": [[call.name, call.input] for call in calls],
        "tokens": [usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens],
    }


def responses(url: str, key: str, request: Json) -> Json:
    client = openai.OpenAI(base_url=url, api_key=key, _strict_response_validation=True)
    with client.responses.stream(**request) as stream:
        answer = stream.get_final_response()
    calls = [item for item in answer.output if item.type == "function_call"]
    request["input"] += answer.output
    request["input"] += [
        {"type": "function_call_output", "call_id": it.call_id, "output": RESULT} for it in calls
    ]
    return {
        "text": answer.output_text,
        "calls": [[call.name, json.loads(call.arguments)] for call in calls],
        "tokens": [answer.usage.input_tokens, answer.usage.output_tokens],
    }


def chat(url: str, key: str, request: Json) -> Json:
    client = openai.OpenAI(base_url=url, api_key=key, _strict_response_validation=True)
    # Its own `stream` takes only strict tools, so the chunks are fed to what that is built on.
    state = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**request, stream=True):
        state.handle_chunk(chunk)
    answer = state.get_final_completion()
    said = answer.choices[0].message
    calls = said.tool_calls or []
    request["messages"] += [said]
    request["messages"] += [
        {"role": "tool", "tool_call_id": it.id, "content": RESULT} for it in calls
    ]
    return {
        "text": said.content,
        "calls": [[it.function.name, json.loads(it.function.arguments)] for it in calls],
        "tokens": [answer.usage.prompt_tokens, answer.usage.completion_tokens],
    }


def native(url: str, key: str, request: Json) -> Json:
    client = ollama.Client(url, headers={"authorization": f"Bearer {key}"})
    parts = list(client.chat(**request, stream=True))
    text = "".join(part.message.content for part in parts)
    calls = [call for part in parts for call in part.message.tool_calls or []]
    request["messages"] += [{"role": "assistant", "content": text, "tool_calls": calls}]
    request["messages"] += [{"role": "tool", "content": RESULT} for _ in calls]
    return {
        "text": text,
        "calls": [[call.function.name, call.function.arguments] for call in calls],
        "tokens": [parts[-1].prompt_eval_count, parts[-1].eval_count],
    }


APIS = {
    "anthropic-messages": messages,
    "openai-responses": responses,
    "openai-chat": chat,
    "ollama": native,
}

for line in sys.stdin:
    job = json.loads(line)
    del job["request"]["stream"]
    answers = [APIS[job["api"]](job["url"], job["key"], job["request"]) for _ in range(2)]
    print(json.dumps(answers), flush=True)
