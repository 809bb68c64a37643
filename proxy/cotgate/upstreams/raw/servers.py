"""Each server's routes for showing a prompt and for completing raw text."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple

from cotgate.access.estimates import LIMIT_FIELDS
from cotgate.core.request import Request
from cotgate.errors import GatewayError
from cotgate.protocols.chat.usage import read_usage
from cotgate.text.jsontext import Json, object_at, objects_in
from cotgate.text.tokens import Tokens
from cotgate.upstreams.raw.requests import cannot_continue

Ask = Callable[[str, Json], Awaitable[Json]]
"""Posts JSON to a path, as `Upstream.post` takes it, and returns the reply's JSON."""

_CHAT = "chat/completions"
_LONG_REPLY = 16_384
# What says how to generate, and so has no bearing on the prompt.
_OF_THE_OUTPUT = frozenset(
    "stream stream_options n logprobs top_logprobs min_tokens stop seed temperature top_p "
    "max_tokens max_completion_tokens".split()
)
_OF_THE_PROMPT = frozenset(
    "messages chat_template_kwargs reasoning_effort thinking tools tool_choice parallel_tool_calls "
    "response_format echo add_generation_prompt continue_final_message".split()
)


class Prompt(NamedTuple):
    """A rendered conversation. Where a server gives its `tokens`, those are sent back, so the
    conversation is split just as it was for the live request. `cost` is that of rendering it.
    """

    text: str
    tokens: Sequence[int] = ()
    cost: Tokens = Tokens()


class RawServer:
    """`trace_field` is where its chat replies have a trace. With `renders_by_generating`, showing a
    prompt costs as much as a reply of one token. `unparsed` is for a server that appends a chat
    prefill to the live prompt: with those fields, a reply's trace stays in its text.
    """

    trace_field: ClassVar[str] = "reasoning_content"
    renders_by_generating: ClassVar[bool] = False
    completions_path: ClassVar[str] = "completions"
    unparsed: ClassVar[Json | None] = None

    def wrote(self, reply: Json) -> bool:
        """Whether a chat reply has a field that only this kind of server writes."""
        raise NotImplementedError

    async def render(self, ask: Ask, chat: Json) -> Prompt:
        """`chat` has passed `for_rendering`."""
        raise NotImplementedError

    async def completion(
        self, ask: Ask, chat: Json, prompt: Prompt, start: str, marks: Sequence[str]
    ) -> Json:
        """The request that goes on from `prompt` and `start`, and keeps `marks` in its output."""
        raise NotImplementedError

    def as_completion(self, data: Json) -> Json:
        """A reply or a chunk, in the shape of OpenAI's completions."""
        return data


class LlamaServer(RawServer):
    def wrote(self, reply: Json) -> bool:
        return "timings" in reply

    async def render(self, ask: Ask, chat: Json) -> Prompt:
        return Prompt(_text(await ask("/apply-template", chat), "prompt"))

    async def completion(
        self, ask: Ask, chat: Json, prompt: Prompt, start: str, marks: Sequence[str]
    ) -> Json:
        return _sampling(chat) | {"prompt": prompt.text + start, "preserved_tokens": list(marks)}


class Vllm(RawServer):
    """Its /tokenize takes messages too, but leaves out Harmony and `reasoning_effort`, and its
    /render is off by default. Only the chat route is sure to give the live prompt.
    """

    trace_field = "reasoning"
    renders_by_generating = True
    _tokenize = "/tokenize"

    def wrote(self, reply: Json) -> bool:
        return "prompt_token_ids" in reply

    async def render(self, ask: Ask, chat: Json) -> Prompt:
        reply = await ask(_CHAT, chat | {"max_tokens": 1, "return_token_ids": True})
        tokens = _tokens(reply, "prompt_token_ids")
        shown = await ask("/detokenize", {"model": chat.get("model"), "tokens": tokens})
        return Prompt(_text(shown, "prompt"), tokens, read_usage(reply) or Tokens(len(tokens), 1))

    async def completion(
        self, ask: Ask, chat: Json, prompt: Prompt, start: str, marks: Sequence[str]
    ) -> Json:
        text = start if prompt.tokens else prompt.text + start
        added = await ask(
            self._tokenize,
            {"model": chat.get("model"), "prompt": text, "add_special_tokens": False},
        )
        tokens = [*prompt.tokens, *(_tokens(added, "tokens") if text else ())]
        body = _sampling(chat) | {"prompt": tokens}
        if "max_tokens" not in body:  # Here the default is 16, where in chat it is all that fits.
            body["max_tokens"] = self._room(added.get("max_model_len"), len(tokens))
        return body | {"skip_special_tokens": False, "spaces_between_special_tokens": False}

    def _room(self, context: object, prompt: int) -> int:
        return max(1, context - prompt - 1) if type(context) is int and context > 0 else _LONG_REPLY


class Sglang(Vllm):
    trace_field = "reasoning_content"
    renders_by_generating = False
    unparsed: ClassVar[Json | None] = {"separate_reasoning": False}
    _tokenize = "tokenize"

    def wrote(self, reply: Json) -> bool:
        return any("matched_stop" in choice for choice in objects_in(reply.get("choices")))

    async def render(self, ask: Ask, chat: Json) -> Prompt:
        tokens = _tokens(await ask(self._tokenize, chat), "tokens")
        asked = {"model": chat.get("model"), "tokens": tokens, "skip_special_tokens": False}
        return Prompt(_text(await ask("detokenize", asked), "text"), tokens)

    def _room(self, context: object, prompt: int) -> int:
        """It gives its tokenizer's limit, which can be far above its own."""
        return min(super()._room(context, prompt), _LONG_REPLY)


class Ollama(RawServer):
    """Its /v1/completions applies the template, so only its own API is raw."""

    trace_field = "reasoning"
    completions_path = "/api/generate"

    def wrote(self, reply: Json) -> bool:
        return reply.get("system_fingerprint") == "fp_ollama"

    async def render(self, ask: Ask, chat: Json) -> Prompt:
        # A version that does not know the field generates a reply.
        reply = await ask(_CHAT, chat | {"_debug_render_only": True, "max_tokens": 1})
        return Prompt(_text(object_at(reply, "_debug_info"), "rendered_template"))

    async def completion(
        self, ask: Ask, chat: Json, prompt: Prompt, start: str, marks: Sequence[str]
    ) -> Json:
        given = _sampling(chat)
        # Its chat route has these defaults, whatever the model's own are.
        options: Json = {"temperature": 1.0, "top_p": 1.0}
        names = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")
        options |= {name: given[name] for name in names if name in given}
        if stop := given.get("stop"):
            options["stop"] = [stop] if isinstance(stop, str) else stop
        if "max_tokens" in given:
            options["num_predict"] = given["max_tokens"]
        body = {"model": chat.get("model"), "prompt": prompt.text + start, "options": options}
        body |= {name: chat[name] for name in ("logprobs", "top_logprobs") if chat.get(name)}
        # With `think`, it would take the marks out of the text.
        return body | {"raw": True, "think": False, "stream": chat.get("stream") is True}

    def as_completion(self, data: Json) -> Json:
        if "response" not in data:
            return data
        choice = {"index": 0, "text": data["response"], "finish_reason": data.get("done_reason")}
        choice["logprobs"] = data.get("logprobs") and {"content": data["logprobs"]}
        read, written = data.get("prompt_eval_count"), data.get("eval_count", 0)
        usage = None
        if type(read) is int and type(written) is int:
            usage = {"prompt_tokens": read, "completion_tokens": written}
            usage["total_tokens"] = read + written
        return {"model": data.get("model"), "choices": [choice], "usage": usage}


RAW_SERVERS: dict[str, RawServer] = {
    "llama-server": LlamaServer(),
    "sglang": Sglang(),
    "vllm": Vllm(),
    "ollama": Ollama(),
}
"""By the name of the profile."""


def for_rendering(chat: Json) -> Json:
    return {name: value for name, value in chat.items() if name not in _OF_THE_OUTPUT}


def _sampling(chat: Json) -> Json:
    """All of a chat request but its prompt, as a completions route spells it."""
    dropped = _OF_THE_PROMPT.union(LIMIT_FIELDS, ("logprobs", "top_logprobs"))
    body = {n: value for n, value in chat.items() if n not in dropped and value is not None}
    if limit := Request(chat).output_limit:
        body["max_tokens"] = limit
    if chat.get("logprobs"):
        body["logprobs"] = chat.get("top_logprobs") or 1
    return body


def _text(reply: Json, name: str) -> str:
    if isinstance(text := reply.get(name), str) and text:
        return text
    raise _not_shown()


def _tokens(reply: Json, name: str) -> list[int]:
    if isinstance(tokens := reply.get(name), list) and tokens:
        return tokens
    raise _not_shown()


def _not_shown() -> GatewayError:
    return cannot_continue("the server does not show its prompt")
