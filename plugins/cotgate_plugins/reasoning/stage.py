"""The stage: what of a reply's reasoning the client gets, and in what form."""

import logging
from typing import Literal

import pydantic

from cotgate import (
    CallNext,
    Events,
    Finish,
    Flow,
    Json,
    Reasoning,
    Request,
    StageSettings,
    ToolCall,
)
from cotgate_plugins.reasoning import bare, tool_loops
from cotgate_plugins.reasoning.forms import Converter

log = logging.getLogger("cotgate")
NAME = "reasoning"
_MAX_MODELS = 256
# Values with which a server would leave the trace in the answer, where it might go unrecognised.
_UNPARSED: dict[str, tuple[object, ...]] = {
    "reasoning_format": ("none", "raw", "deepseek-legacy"),
    "separate_reasoning": (False,),
}


class ReasoningSettings(StageSettings):
    show: bool = True
    format: Literal["tags", "reasoning_content", "reasoning"] | None = None

    @pydantic.model_validator(mode="after")
    def _formats_what_is_shown(self) -> "ReasoningSettings":
        if self.format and not self.show:
            raise ValueError('"format" has no effect with `show: false`')
        return self


class ReasoningStage:
    def __init__(self, settings: ReasoningSettings) -> None:
        self._settings = settings
        self._closes_bare: set[str] = set()

    async def __call__(self, flow: Flow, request: Request, call_next: CallNext) -> Events:
        form, hides = self._settings.format, not self._settings.show
        # The other protocols have one place for reasoning.
        if not hides and (form is None or (form == "tags" and flow.exchange.protocol != "chat")):
            async for event in call_next(request):
                yield event
            return
        flow.conceals |= hides
        converters: dict[int, Converter] = {}
        traces: dict[int, list[Reasoning]] = {}
        calls: dict[int, dict[int, Json]] = {}
        size, marked = 0, False
        async for event in self._reply(flow, await self._prepared(flow, request), call_next):
            if isinstance(event, Reasoning):
                if event.choice not in traces:
                    marked = event.form != "tags" or bool(event.tag)
                    flow.decide(NAME, "hid" if hides else "converted")
                trace = traces.setdefault(event.choice, [])
                if request.body.get("tools") and not flow.shadow:
                    trace.append(event.replace(source=None))
                    flow.services.require_room(size := size + len(event.text) + 1)
            elif isinstance(event, ToolCall) and event.id:
                calls.setdefault(event.choice, {})[event.block] = {
                    "id": event.id,
                    "name": event.name,
                }
            elif isinstance(event, Finish) and traces.get(event.choice) and event.choice in calls:
                made = list(calls[event.choice].values())
                await tool_loops.keep(flow, request, made, traces[event.choice])
            if event.choice not in converters:
                converters[event.choice] = Converter(form)
            for converted in converters[event.choice].feed(event):
                yield converted
        if not marked:
            self._learn(flow, request.model)

    async def _prepared(self, flow: Flow, request: Request) -> Request:
        if flow.shadow:
            return request
        unparsed = [name for name, values in _UNPARSED.items() if request.body.get(name) in values]
        return await tool_loops.restored(flow, request.without(*unparsed) if unparsed else request)

    def _reply(self, flow: Flow, request: Request, call_next: CallNext) -> Events:
        events, last = call_next(request), request.messages[-1:]
        if any(
            m.role == "assistant" and m.text.rfind("<think>") > m.text.rfind(bare.CLOSE)
            for m in last
        ):
            return bare.scanned(events, opened=True)
        suspected = request.model in self._closes_bare
        if suspected or not request.stream:
            return bare.split_when_whole(events, flow.services.require_room, suspected=suspected)
        return bare.scanned(events, opened=False)

    def _learn(self, flow: Flow, model: str) -> None:
        """Streamed text can't be taken back, but the model's next stream can wait.

        One whole reply with no trace ends that, since an answer may only have quoted the tag.
        """
        attempt = flow.exchange.attempt if flow.exchange.attempts else None
        if attempt is None or attempt.reasoning_mode != "auto":
            return
        choice = attempt.reply.first
        if not choice.reasoning and choice.finish_reason != "length":
            self._closes_bare.discard(model)
        elif (
            choice.reasoning
            and model not in self._closes_bare
            and len(self._closes_bare) < _MAX_MODELS
        ):
            self._closes_bare.add(model)
            log.warning("the model %r seems to need `reasoning: open_tags`", model)
