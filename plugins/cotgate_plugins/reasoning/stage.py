"""The stage: what of a reply's reasoning the client gets, and in what form."""

import logging
from typing import Literal

import pydantic

from cotgate import CallNext, Events, Finish, Flow, Reasoning, Request, StageSettings, ToolCall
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
        calls: dict[int, dict[int, str]] = {}
        size, marked = 0, False
        async for event in self._reply(flow, await self._prepared(flow, request), call_next):
            if isinstance(event, Reasoning):
                if event.choice not in traces:
                    marked = event.form != "tags" or bool(event.tag)
                    flow.decide(NAME, "hid" if hides else "converted")
                trace = traces.setdefault(event.choice, [])
                if request.body.get("tools"):
                    trace.append(event.replace(source=None))
                    flow.services.require_room(size := size + len(event.text) + 1)
            elif isinstance(event, ToolCall) and event.id:
                calls.setdefault(event.choice, {})[event.block] = event.id
            elif isinstance(event, Finish) and traces.get(event.choice) and event.choice in calls:
                ids = list(calls[event.choice].values())
                await tool_loops.keep(flow, request, ids, traces[event.choice])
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
            return bare.opened(events)
        if not request.stream or request.model in self._closes_bare:
            return bare.split_when_whole(events, flow.services.require_room)
        return events

    def _learn(self, flow: Flow, model: str) -> None:
        """Streamed text can't be taken back, but this model's later streams can wait."""
        attempt = flow.exchange.attempt if flow.exchange.attempts else None
        found = attempt and attempt.reasoning_mode == "auto" and attempt.reply.first.reasoning
        if found and model not in self._closes_bare and len(self._closes_bare) < _MAX_MODELS:
            self._closes_bare.add(model)
            log.warning(
                "the model %r needs `reasoning: open_tags`; its streams are now held", model
            )
