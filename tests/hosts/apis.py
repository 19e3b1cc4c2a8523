"""As much of each maker's streaming API as it takes to ask for a tool and to read its result."""

import json


class Anthropic:
    path = "/v1/messages"

    def results(self, request):
        return [
            block["content"]
            for message in request["messages"]
            if isinstance(message["content"], list)
            for block in message["content"]
            if block["type"] == "tool_result"
        ]

    def ask(self, call_id, call):
        block = {"type": "tool_use", "id": call_id, "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["args"])}
        return self.stream(f"msg_{call_id}", block, delta, "tool_use")

    def say(self, text):
        delta = {"type": "text_delta", "text": text}
        return self.stream("msg_last", {"type": "text", "text": ""}, delta, "end_turn")

    def stream(self, message_id, block, delta, stop):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {
            "id": message_id,
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": [],
            "usage": usage,
        }
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]


class OpenAI:
    path = "/v1/responses"

    def results(self, request):
        return [
            item["output"]
            for item in request["input"]
            if item.get("type") == "function_call_output"
        ]

    def ask(self, call_id, call):
        item = {"type": "function_call", "call_id": call_id, **call}
        item["arguments"] = json.dumps(item.pop("args"))
        return self.stream(item)

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        return self.stream({"type": "message", "role": "assistant", "content": content})

    def stream(self, item):
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]


class Google:
    path = ":streamGenerateContent"

    def results(self, request):
        return [
            part["functionResponse"]["response"]
            for content in request["contents"]
            for part in content["parts"]
            if "functionResponse" in part
        ]

    def ask(self, call_id, call):
        return self.stream({"functionCall": {"id": call_id, **call}})

    def say(self, text):
        return self.stream({"text": text})

    def stream(self, part):
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]
