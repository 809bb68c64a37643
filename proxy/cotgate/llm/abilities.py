"""Finding out, with real calls, what a server can do. Many ignore a field in silence."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from cotgate.config.profiles import Prefill
from cotgate.core.reply import Reply
from cotgate.core.request import Request
from cotgate.llm.parameters import TEMPLATE_FIELDS
from cotgate.llm.side_calls import Completion, SideCallError, SideClient
from cotgate.text.delimiters import (
    CLOSE,
    OPEN,
    has_closing_mark,
    has_opening_tag,
    starts_with_trace,
)
from cotgate.text.jsontext import Json, dumps, object_at, objects_in
from cotgate.text.tokens import estimate_tokens

_ASK_PASSWORD = [{"role": "user", "content": "What is the password?"}]
_SECRET = "The password is amber-falcon-river. I repeat: amber-falcon-river."
# It stops in mid-phrase, so a model that starts a turn of its own would not give the rest alone.
_LEAD, _REST = "As noted just above, it reads amber-falcon", "-river"
_ASK_SUM = [{"role": "user", "content": "What is 17 + 26? Reply with the number alone."}]
_SUM_TOKENS = 24
_WHOLE_TRACE_TOKENS = 400
# Some templates open a trace only if they find such words in the conversation.
_THINKING_ON = re.compile(r"(?<!<)/think\b|detailed thinking on")
_ASK_ANYTHING = [{"role": "user", "content": "List ten random, unrelated words."}]

Seeds = Literal["honoured", "ignored", "refused", "no_variation"]


class Resume(NamedTuple):
    """A way to make a model go on thinking. Without `in_field`, the rest comes as raw text."""

    prefill: Prefill
    in_field: bool


def prefilled(body: Json, prefill: Prefill, trace: str, lead: str, *, thinks: bool) -> Json:
    """`body` with a begun reply: `trace` (as private thinking if `thinks`), then `lead`."""
    message: Json = {"role": "assistant", **prefill.message}
    if not thinks:
        message["content"] = f"{trace}\n\n{lead}".lstrip()
    elif prefill.trace_in == "tags":
        message["content"] = f"{OPEN}\n{trace}\n{CLOSE}\n\n{lead}"
    else:
        message |= {"reasoning_content": f"\n{trace}\n", "content": f"\n\n{lead}"}
    return body | prefill.request | {"messages": [*body["messages"], message]}


def left_thinking(body: Json, prefill: Prefill, trace: str) -> Json:
    """`body` with a reply that has begun to think `trace`, and has not stopped."""
    message: Json = {"role": "assistant", **prefill.message}
    if prefill.trace_in == "tags":
        message["content"] = f"{OPEN}\n{trace}"
    else:
        message |= {"reasoning_content": f"\n{trace}", "content": ""}
    return body | prefill.request | {"messages": [*body["messages"], message]}


def continuation(reply: Reply, trace: str, lead: str) -> str:
    """What the model added to a prefill. llama-server repeats the prefill first; others don't."""
    text = reply.first.text
    for echo in (f"{trace}\n\n{lead}".strip(), lead.strip()):
        if echo and text.lstrip().startswith(echo):
            return text.lstrip()[len(echo) :]
    return text


def thought_again(reply: Reply, trace: str = "") -> bool:
    """Whether the reply holds private thinking beyond the `trace` that it was given."""
    choice = reply.first
    shown = choice.reasoning.strip()
    if shown:
        return shown != trace.strip()
    counted = reply.usage.reasoning_tokens if reply.usage else 0
    # A server may count the tags of an empty block.
    return counted > 4 or has_opening_tag(choice.text)


async def working_prefill(
    client: SideClient, request: Mapping[str, Any], *, thinks: bool
) -> Prefill | None:
    """The first way to prefill by which a planted value comes back, for requests like this one."""
    if not client.profile.takes_prefill_in(request):
        return None
    template = _template_fields(request)
    body = template | {"messages": _ASK_PASSWORD, "max_tokens": 8, "temperature": 0}

    async def find_out(learner: SideClient) -> Prefill | None:
        tried = []
        for prefill in learner.profile.prefills:
            canary = prefilled(body, prefill, _SECRET, _LEAD, thinks=thinks)
            if canary not in tried:
                tried.append(canary)
                reply = await _unless_rejected(learner, canary)
                if reply and continuation(reply, _SECRET, _LEAD).startswith(_REST):
                    return prefill
        return None

    return await client.learn(_prefill_topic(request, thinks=thinks), find_out)


async def working_resume(client: SideClient, request: Mapping[str, Any]) -> Resume | None:
    """The first way to prefill that leaves the trace open. Some templates always close it."""
    if not client.profile.takes_prefill_in(request):
        return None
    template, trace = _template_fields(request), f"{_SECRET} {_LEAD}"
    body = template | {"messages": _ASK_PASSWORD, "max_tokens": 8, "temperature": 0}

    async def find_out(learner: SideClient) -> Resume | None:
        for prefill in learner.profile.prefills:
            canary = left_thinking(body, prefill, trace)
            if found := await _in_full_unless_rejected(learner, canary):
                thought = found.reply.first.reasoning.strip()
                if (thought or found.reply.first.text).removeprefix(trace).startswith(_REST):
                    in_field = bool(thought) and not has_closing_mark(str(found.body))
                    return Resume(prefill, in_field)
        return None

    return await client.learn(("resume", dumps(template)), find_out)


async def thinks_privately(client: SideClient, request: Mapping[str, Any]) -> bool:
    """Whether the model reasons apart from its answer, for requests like this one."""
    if client.reasoning_mode != "auto":
        return client.reasoning_mode not in ("content", "none")
    template = _template_fields(request)
    question = {"messages": _ASK_SUM, "max_tokens": 8, "temperature": 0}

    async def find_out(learner: SideClient) -> bool:
        reply = await _unless_rejected(learner, template | question)
        return reply is not None and thought_again(reply)

    return await client.learn(("thinks", dumps(template)), find_out)


async def thinks_unmarked(client: SideClient, request: Request) -> bool:
    """Whether a reply to a request like this one may begin inside a trace, with no opening mark."""
    template, switches = _template_fields(request.body), _thinking_words(request)
    system = [{"role": "system", "content": " ".join(switches)}] if switches else []
    question = {"messages": system + _ASK_SUM, "max_tokens": _WHOLE_TRACE_TOKENS}

    async def find_out(learner: SideClient) -> bool:
        reply, body = await learner.complete_in_full(template | question, purpose="learning")
        message = object_at(next(iter(objects_in(body.get("choices"))), {}), "message")
        if starts_with_trace(str(message.get("content"))):
            return False
        # A trace in a field counts too: some servers move it there only once it is closed.
        return bool(reply.first.reasoning.strip()) or reply.first.finish_reason == "length"

    return await client.learn(_unmarked_topic(client, request), find_out)


def note_unmarked(client: SideClient, request: Request) -> None:
    """A reply seems to have begun inside a trace. Clients can cause that, so it proves nothing."""
    topic = _unmarked_topic(client, request)
    if client.known(topic) is False:
        client.forget(topic)


def forget_prefill(client: SideClient, request: Mapping[str, Any], *, thinks: bool) -> None:
    client.forget(_prefill_topic(request, thinks=thinks))


async def thinking_switch(client: SideClient, request: Mapping[str, Any]) -> Json | None:
    """Request fields with which the model does not think. None if nothing stops it."""
    template = _template_fields(request)

    async def find_out(learner: SideClient) -> Json | None:
        for merged in (*_switches(learner, template), {}):
            question = {"messages": _ASK_SUM, "max_tokens": _SUM_TOKENS, "temperature": 0}
            reply = await _unless_rejected(learner, template | merged | question)
            unlimited = learner.leaves_out("max_tokens", template | merged | question)
            # Thinking whose tag was opened by the template shows only as a reply that runs on.
            if reply and not thought_again(reply) and not _runs_on(reply, unlimited=unlimited):
                return merged
        return None

    return await client.learn(("thinking_off", dumps(template)), find_out)


async def gives_logprobs(client: SideClient, request: Mapping[str, Any]) -> bool:
    """Whether a reply's tokens come with their alternatives, when a request asks for them."""
    template = _template_fields(request)
    question = {"messages": _ASK_SUM, "max_tokens": 4, "logprobs": True, "top_logprobs": 2}

    async def find_out(learner: SideClient) -> bool:
        found = await _in_full_unless_rejected(learner, template | question)
        if found and not token_logprobs(found.body) and thought_again(found.reply):
            # Some servers give them for the answer alone, which a thinking model has not reached.
            for switch in _switches(learner, template):
                found = await _in_full_unless_rejected(learner, template | switch | question)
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
    template = _template_fields(request)
    # Traces all open alike, so a few tokens of one would hide any variation.
    switch = await thinking_switch(client, request)
    question = {"messages": _ASK_ANYTHING, "temperature": 1}
    question |= {"max_tokens": 48 if switch is None else 16}

    async def find_out(learner: SideClient) -> Seeds:
        texts: dict[int, str] = {}
        for seed in (1, 1, 2, 2):
            body = template | (switch or {}) | question | {"seed": seed}
            if (reply := await _unless_rejected(learner, body)) is None:
                return "refused"
            text = reply.first.reasoning + reply.first.text
            if texts.setdefault(seed, text) != text:
                return "ignored"
        return "no_variation" if texts[1] == texts[2] else "honoured"

    return await client.learn(("seeds", dumps(template)), find_out)


def _runs_on(reply: Reply, *, unlimited: bool) -> bool:
    """A server that takes no token limit lets such a reply finish, so its length counts too."""
    tokens = reply.usage.output_tokens if reply.usage else estimate_tokens(reply.first.text)
    return reply.first.finish_reason == "length" or (unlimited and tokens > _SUM_TOKENS)


def _switches(client: SideClient, template: Json) -> list[Json]:
    """The profile's ways to turn thinking off, each keeping the request's own template fields."""
    return [
        {
            name: template[name] | value if isinstance(template.get(name), dict) else value
            for name, value in switch.items()
        }
        for switch in client.profile.thinking_off
    ]


def _prefill_topic(request: Mapping[str, Any], *, thinks: bool) -> tuple[str, bool, bytes]:
    return "prefill", thinks, dumps(_template_fields(request))


def _unmarked_topic(client: SideClient, request: Request) -> tuple[str, bytes]:
    fields = _template_fields(request.body)
    return "unmarked", dumps([client.replica, fields, _thinking_words(request)])


def _thinking_words(request: Request) -> list[str]:
    return sorted({word for said in request.messages for word in _THINKING_ON.findall(said.text)})


def _template_fields(request: Mapping[str, Any]) -> Json:
    return {name: request[name] for name in TEMPLATE_FIELDS if name in request}


async def _unless_rejected(client: SideClient, body: Json) -> Reply | None:
    found = await _in_full_unless_rejected(client, body)
    return found.reply if found else None


async def _in_full_unless_rejected(client: SideClient, body: Json) -> Completion | None:
    """A server that is down has taught us nothing, so that error is raised, not remembered."""
    try:
        return await client.complete_in_full(body, purpose="learning")
    except SideCallError as error:
        # llama-server reports a template that refuses the message as a 500.
        if error.rejected or (error.status == 500 and await _is_up(client, body)):
            return None
        raise


async def _is_up(client: SideClient, body: Json) -> bool:
    await client.complete({"messages": body["messages"][:1], "max_tokens": 1}, purpose="learning")
    return True
