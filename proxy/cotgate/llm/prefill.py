"""Beginning a model's reply for it: the ways to do so, and the proof that one works."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from cotgate.config.profiles import CONTINUATION_FIELD, PROFILES, Prefill
from cotgate.core.reply import Reply
from cotgate.core.request import Request
from cotgate.llm.side_calls import SideClient
from cotgate.llm.templates import (
    Rendering,
    forget_rendering,
    reads_calls,
    rendering_for,
    with_conversation,
)
from cotgate.llm.trials import template_fields, unless_rejected
from cotgate.text.delimiters import OPEN, has_closing_mark, has_opening_tag
from cotgate.text.jsontext import Json, dumps
from cotgate.upstreams.raw.requests import Action, AnswerInTraceField, fits_raw_completion
from cotgate.upstreams.raw.template import without_space

RAW_COMPLETION = "raw_completion"
_QUESTION = "What is the password?"
_CANARY = {"messages": [{"role": "user", "content": _QUESTION}], "max_tokens": 8, "temperature": 0}
_SECRET = "The password is amber-falcon-river. I repeat: amber-falcon-river."
# It stops in mid-phrase, so a model that starts a turn of its own would not give the rest alone.
_LEAD, _REST = "As noted just above, it reads amber-falcon", "-river"


class Resume(NamedTuple):
    """A way to make a model go on thinking. Without `in_field`, the rest comes as raw text."""

    prefill: Prefill
    in_field: bool


def prefilled(body: Json, prefill: Prefill, trace: str, lead: str, *, thinks: bool) -> Json:
    """`body` with a begun reply: `trace` (as private thinking if `thinks`), then `lead`.

    Send it as it is, as a side call or to `call_next`. It may hold a value that is not JSON.
    """
    message: Json = {"role": "assistant", **prefill.message}
    if not thinks:
        message["content"] = f"{trace}\n\n{lead}".lstrip()
    elif prefill.trace_in == "tags":
        message["content"] = f"{prefill.opening}{trace}{prefill.closing}{lead}"
    elif prefill.name == RAW_COMPLETION:
        message |= {prefill.trace_in: trace, "content": lead}
    else:
        message |= {prefill.trace_in: f"\n{trace}\n", "content": f"\n\n{lead}"}
    return body | prefill.request | {"messages": [*body["messages"], message]}


def left_thinking(body: Json, prefill: Prefill, trace: str) -> Json:
    """`body` with a reply that has begun to think `trace`, and has not stopped."""
    message: Json = {"role": "assistant", **prefill.message}
    if prefill.trace_in == "tags":
        message["content"] = prefill.opening + trace
    else:
        message |= {prefill.trace_in: f"\n{trace}", "content": ""}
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
    choice, usage = reply.first, reply.usage
    if shown := choice.reasoning.strip():
        return shown != trace.strip()
    counted = usage.reasoning_tokens if usage else 0
    # SGLang counts every token before a closing mark as reasoning, though a prefill had that mark.
    if usage and counted == usage.output_tokens and choice.text.strip():
        counted = 0
    # A server may count the tags of an empty block.
    return counted > 4 or has_opening_tag(choice.text)


async def working_prefill(
    client: SideClient, request: Mapping[str, Any], *, thinks: bool
) -> Prefill | None:
    """A way to begin the reply to this request that has been proved on its server, if any.

    Pass the request as it will be sent, since the way depends on it. Raw completion comes first,
    but it can't carry images or a response format, and with tools it comes last. A chat prefill
    must bring back a planted phrase, and be well formed if the server shows its prompt.
    """
    if not client.profile.takes_prefill_in(request):
        return None
    rendering = await _rendering(client, request)
    # The field is there if an empty trace is what turns this model's thinking off.
    closes = thinks or CONTINUATION_FIELD in request
    if raw := _raw_prefill(rendering, request, "answer" if closes else "write"):
        return raw
    tags = not thinks or _may_use_tags(rendering, request)
    if not tags and not rendering.thinks and (raw := _raw_prefill(rendering, request, "write")):
        return raw  # This model writes its steps in the open, so the trace goes there too.
    body = template_fields(request) | _CANARY

    async def find_out(learner: SideClient) -> Prefill | None:
        tried = []
        for prefill in _chat_prefills(learner, rendering, tags=tags):
            canary = prefilled(body, prefill, _SECRET, _LEAD, thinks=thinks)
            if canary in tried:
                continue
            tried.append(canary)
            if not await _is_well_formed(learner, rendering, canary, "closed" if thinks else None):
                continue
            if (found := await unless_rejected(learner, canary)) is None:
                continue
            if continuation(found.reply, _SECRET, _LEAD).startswith(_REST):
                return prefill
            choice, flagged = found.reply.first, "continue_final_message" in prefill.request
            if thinks and flagged and not choice.text and choice.reasoning.startswith(_REST):
                misplaced = {CONTINUATION_FIELD: AnswerInTraceField(rendering.model)}
                return replace(prefill, request=prefill.request | misplaced, parses_calls=False)
        return None

    if found := await client.learn(_prefill_topic(request, rendering, thinks=thinks), find_out):
        begun = prefilled({"messages": [], **request}, found, _SECRET, _LEAD, thinks=thinks)
        fits = await _fits_conversation(client, rendering, begun, "closed" if thinks else None)
        return found if fits else None
    return await _raw_prefill_with_tools(
        client, rendering, request, "answer" if thinks else "write"
    )


async def working_resume(client: SideClient, request: Mapping[str, Any]) -> Resume | None:
    """As `working_prefill`, for a way that leaves the trace open, which not all templates do."""
    if not client.profile.takes_prefill_in(request):
        return None
    rendering = await _rendering(client, request)
    if raw := _raw_prefill(rendering, request, "think"):
        return Resume(raw, in_field=True)
    fields, trace = template_fields(request), f"{_SECRET} {_LEAD}"
    tags = _may_use_tags(rendering, request)

    async def find_out(learner: SideClient) -> Resume | None:
        for prefill in _chat_prefills(learner, rendering, tags=tags):
            canary = left_thinking(fields | _CANARY, prefill, trace)
            if not await _is_well_formed(learner, rendering, canary, "open"):
                continue
            if found := await unless_rejected(learner, canary):
                thought = found.reply.first.reasoning.strip()
                if (thought or found.reply.first.text).removeprefix(trace).startswith(_REST):
                    in_field = bool(thought) and not has_closing_mark(str(found.body))
                    return Resume(prefill, in_field)
        return None

    if found := await client.learn(("resume", tags, dumps([fields, rendering.template])), find_out):
        begun = left_thinking({"messages": [], **request}, found.prefill, trace)
        return found if await _fits_conversation(client, rendering, begun, "open") else None
    return None


async def empty_trace(client: SideClient, request: Mapping[str, Any]) -> Json | None:
    """Request fields with which the reply begins after a trace that is empty and closed."""
    raw = _raw_prefill(await _rendering(client, request), request, "answer")
    return raw.request if raw else None


async def forget_prefill(client: SideClient, request: Mapping[str, Any], *, thinks: bool) -> None:
    """Have the next `working_prefill` for requests like this one prove a way again."""
    client.forget(_prefill_topic(request, await rendering_for(client, request), thinks=thinks))
    forget_rendering(client, request)


async def _rendering(client: SideClient, request: Mapping[str, Any]) -> Rendering:
    rendering = await rendering_for(client, request)
    if not fits_raw_completion(request):
        return rendering
    return await with_conversation(client, rendering, request)


def _raw_prefill(
    rendering: Rendering, request: Mapping[str, Any], action: Action, *, calls: bool = False
) -> Prefill | None:
    template, fits = rendering.template, fits_raw_completion(request, reads_calls=calls)
    if not (template and rendering.completes and rendering.state and fits):
        return None
    if action != "write" and (not template.closing or rendering.state == "closed"):
        return None
    fields = rendering.fields(action, reads_calls=calls)
    return Prefill(RAW_COMPLETION, "reasoning_content", fields, parses_calls=not calls)


async def _raw_prefill_with_tools(
    client: SideClient, rendering: Rendering, request: Mapping[str, Any], action: Action
) -> Prefill | None:
    fits = request.get("tools") and fits_raw_completion(request, reads_calls=True)
    if not (fits and await reads_calls(client, rendering, request)):
        return None
    rendering = await with_conversation(client, rendering, request)
    return _raw_prefill(rendering, request, action, calls=True)


def _may_use_tags(rendering: Rendering, request: Mapping[str, Any]) -> bool:
    """Where the template shows no marks, `<think>` is a guess unless the app asks for it."""
    template, messages = rendering.template, Request(dict(request)).messages
    return not template or bool(template.closing) or any(OPEN in each.text for each in messages)


def _chat_prefills(client: SideClient, rendering: Rendering, *, tags: bool) -> Iterator[Prefill]:
    """With the template's marks there are more to try, since the prompt will show what is right."""
    template = rendering.template
    own = PROFILES[rendering.server].prefills if rendering.server else ()
    for prefill in (*own, *(each for each in client.profile.prefills if each not in own)):
        if template and template.closing and prefill.trace_in == "tags":
            marked = replace(prefill, opening=template.opening, closing=template.closing)
            yield marked
            yield replace(marked, opening="")
            yield replace(prefill, trace_in="reasoning")
        elif tags or prefill.trace_in != "tags":
            yield replace(prefill, opening="") if rendering.opens else prefill


async def _is_well_formed(
    client: SideClient, rendering: Rendering, canary: Json, trace: str | None
) -> bool:
    """A model repeats a phrase from a malformed prompt too. `trace` is open, closed or None."""
    if (template := rendering.template) is None:
        return True
    prompt = await rendering.prompt_for(client, canary) or ""
    turn = without_space(prompt.partition(_QUESTION)[2]).removeprefix(without_space(template.turn))
    opening, closing = template.opening, template.closing
    if trace and closing:
        return turn == without_space(opening + _SECRET + closing * (trace == "closed") + _LEAD)
    return (
        turn.count(without_space(_SECRET)) == 1
        and turn.endswith(without_space(_LEAD))
        and turn.count(OPEN) <= 1
    )


async def _fits_conversation(
    client: SideClient, rendering: Rendering, begun: Json, trace: str | None
) -> bool:
    """What was proved on a plain question is not proved on a conversation that ends otherwise."""
    template = rendering.template
    if not template or rendering.prompt is None or rendering.state == template.state:
        return True
    live, opening, closing = map(
        without_space, (rendering.prompt, template.opening, template.closing)
    )
    wanted = live + _SECRET + _LEAD
    if trace and closing:
        if live.endswith(closing):
            return False
        opened = live.removesuffix(opening) + opening
        wanted = opened + _SECRET + closing * (trace == "closed") + _LEAD
    return without_space(await rendering.conversation(client, begun)) == without_space(wanted)


def _prefill_topic(
    request: Mapping[str, Any], rendering: Rendering, *, thinks: bool
) -> tuple[str, bool, bool, bytes]:
    tags = _may_use_tags(rendering, request)
    return "prefill", thinks, tags, dumps([template_fields(request), rendering.template])
