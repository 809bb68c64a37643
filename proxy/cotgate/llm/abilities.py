"""Finding out, with real calls, what a server can do. Many ignore a field in silence."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from cotgate.core.reply import Reply
from cotgate.core.request import Request
from cotgate.llm.prefill import empty_trace, thought_again
from cotgate.llm.side_calls import SideClient
from cotgate.llm.trials import (
    ASK_SUM,
    first_message,
    plain_reply,
    switches,
    template_fields,
    unless_rejected,
)
from cotgate.text.delimiters import starts_with_trace
from cotgate.text.jsontext import Json, dumps, object_at, objects_in
from cotgate.text.tokens import estimate_tokens

_SUM_TOKENS = 24
_WHOLE_TRACE_TOKENS = 400
# Some templates open a trace only if they find such words in the conversation.
_THINKING_ON = re.compile(r"(?<!<)/think\b|detailed thinking on")
_ASK_ANYTHING = [{"role": "user", "content": "List ten random, unrelated words."}]

Seeds = Literal["honoured", "ignored", "refused", "no_variation"]


async def thinks_privately(client: SideClient, request: Mapping[str, Any]) -> bool:
    """Whether the model reasons apart from its answer, for requests like this one."""
    if client.reasoning_mode != "auto":
        return client.reasoning_mode not in ("content", "none")
    found = await plain_reply(client, request)
    return found is not None and thought_again(found.reply)


async def thinks_unmarked(client: SideClient, request: Request) -> bool:
    """Whether a reply to a request like this one may begin inside a trace, with no opening mark."""
    template, words = template_fields(request.body), _thinking_words(request)
    system = [{"role": "system", "content": " ".join(words)}] if words else []
    question = {"messages": system + ASK_SUM, "max_tokens": _WHOLE_TRACE_TOKENS}

    async def find_out(learner: SideClient) -> bool:
        reply, body = await learner.complete_in_full(template | question, purpose="learning")
        if starts_with_trace(str(first_message(body).get("content"))):
            return False
        # A trace in a field counts too: some servers move it there only once it is closed.
        return bool(reply.first.reasoning.strip()) or reply.first.finish_reason == "length"

    return await client.learn(_unmarked_topic(client, request), find_out)


def note_unmarked(client: SideClient, request: Request) -> None:
    """A reply seems to have begun inside a trace. Clients can cause that, so it proves nothing."""
    topic = _unmarked_topic(client, request)
    if client.known(topic) is False:
        client.forget(topic)


async def thinking_switch(client: SideClient, request: Mapping[str, Any]) -> Json | None:
    """Request fields with which the model does not think. None if nothing stops it.

    If no setting does, the fields begin the reply after an empty trace, by raw completion. They
    then hold a value that is not JSON, and suit no request with tools, images or a response format.
    """
    template = template_fields(request)
    question = {"messages": ASK_SUM, "max_tokens": _SUM_TOKENS, "temperature": 0}

    async def stops(learner: SideClient, fields: Json) -> bool:
        found = await unless_rejected(learner, template | fields | question)
        unlimited = learner.leaves_out("max_tokens", template | fields | question)
        # Thinking whose tag was opened by the template shows only as a reply that runs on.
        return found is not None and not (
            thought_again(found.reply) or _runs_on(found.reply, unlimited=unlimited)
        )

    async def find_out(learner: SideClient) -> Json | None:
        for merged in (*switches(learner, template), {}):
            if await stops(learner, merged):
                return merged
        return None

    switch = await client.learn(("thinking_off", dumps(template)), find_out)
    if switch is not None or (closed := await empty_trace(client, request)) is None:
        return switch
    topic = "empty_trace", dumps([template, closed])
    return closed if await client.learn(topic, lambda learner: stops(learner, closed)) else None


async def gives_logprobs(client: SideClient, request: Mapping[str, Any]) -> bool:
    """Whether a reply's tokens come with their alternatives, when a request asks for them."""
    template = template_fields(request)
    question = {"messages": ASK_SUM, "max_tokens": 4, "logprobs": True, "top_logprobs": 2}

    async def find_out(learner: SideClient) -> bool:
        found = await unless_rejected(learner, template | question)
        if found and not token_logprobs(found.body) and thought_again(found.reply):
            # Some servers give them for the answer alone, which a thinking model has not reached.
            for switch in switches(learner, template):
                found = await unless_rejected(learner, template | switch | question)
                if found and not thought_again(found.reply):
                    break
        tokens = token_logprobs(found.body) if found else []
        return bool(tokens and objects_in(tokens[0].get("top_logprobs")))

    return await client.learn(("logprobs", dumps(template)), find_out)


def token_logprobs(body: Json) -> list[Json]:
    """The first choice's tokens in a server's reply, each with its `token` and `logprob`."""
    choice = next(iter(objects_in(body.get("choices"))), {})
    tokens = objects_in(object_at(choice, "logprobs").get("content"))
    return [token for token in tokens if isinstance(token.get("logprob"), int | float)]


async def seed_support(client: SideClient, request: Mapping[str, Any]) -> Seeds:
    """Seeds are `honoured` if each of two repeats its own reply, and the two replies differ."""
    template = template_fields(request)
    # Traces all open alike, so a few tokens of one would hide any variation.
    switch = await thinking_switch(client, request)
    question = {"messages": _ASK_ANYTHING, "temperature": 1}
    question |= {"max_tokens": 48 if switch is None else 16}

    async def find_out(learner: SideClient) -> Seeds:
        texts: dict[int, str] = {}
        for seed in (1, 1, 2, 2):
            body = template | (switch or {}) | question | {"seed": seed}
            if (found := await unless_rejected(learner, body)) is None:
                return "refused"
            text = found.reply.first.reasoning + found.reply.first.text
            if texts.setdefault(seed, text) != text:
                return "ignored"
        return "no_variation" if texts[1] == texts[2] else "honoured"

    return await client.learn(("seeds", dumps(template)), find_out)


def _runs_on(reply: Reply, *, unlimited: bool) -> bool:
    """A server that takes no token limit lets such a reply finish, so its length counts too."""
    tokens = reply.usage.output_tokens if reply.usage else estimate_tokens(reply.first.text)
    return reply.first.finish_reason == "length" or (unlimited and tokens > _SUM_TOKENS)


def _unmarked_topic(client: SideClient, request: Request) -> tuple[str, bytes]:
    fields = template_fields(request.body)
    return "unmarked", dumps([client.replica, fields, _thinking_words(request)])


def _thinking_words(request: Request) -> list[str]:
    return sorted({word for said in request.messages for word in _THINKING_ON.findall(said.text)})
