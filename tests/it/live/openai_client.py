"""Uses the proxy as a program would, through the official client: openai_client.py URL MODEL."""

import json
import sys

import openai
from openai.types.chat import (
    ChatCompletionFunctionToolParam,
    ChatCompletionMessageParam,
)

WEATHER: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}


def main(url: str, model: str) -> None:
    client = openai.OpenAI(base_url=url, api_key="local", max_retries=0)
    assert [listed.id for listed in client.models.list()] == [model]
    question: ChatCompletionMessageParam = {
        "role": "user",
        "content": "Weather in 北京?",
    }

    whole = client.chat.completions.create(
        model=model, messages=[question], tools=[WEATHER]
    )
    with client.chat.completions.stream(
        model=model,
        messages=[question],
        tools=[WEATHER],
        stream_options={"include_usage": True},
    ) as stream:
        streamed = stream.get_final_completion()

    for reply in (whole, streamed):
        assert reply.usage and reply.usage.prompt_tokens > 0
        assert reply.choices[0].finish_reason == "tool_calls"
        (call,) = reply.choices[0].message.tool_calls or []
        assert call.type == "function" and json.loads(call.function.arguments) == {
            "city": "北京"
        }
        history: list[ChatCompletionMessageParam] = [
            question,
            json.loads(reply.choices[0].message.model_dump_json()),
            {"role": "tool", "tool_call_id": call.id, "content": "sunny"},
        ]
        chunks = client.chat.completions.create(
            model=model, messages=history, tools=[WEATHER], stream=True
        )
        assert (
            "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
            == "It is sunny."
        )

    try:
        client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": "word " * 99_999}]
        )
    except openai.BadRequestError as error:
        print(error.code)


if __name__ == "__main__":
    main(*sys.argv[1:])
