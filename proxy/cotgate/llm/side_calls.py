"""The calls that a check makes: probes, judges and generators."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from cotgate.access.caps import RunningCost
from cotgate.access.meter import Meter
from cotgate.background import off_loop_if_long
from cotgate.config.profiles import Profile
from cotgate.config.schema import Config
from cotgate.core.events import ReasoningMode
from cotgate.core.exchange import Exchange
from cotgate.core.flow import FlowState, HttpContext
from cotgate.core.reply import Reply
from cotgate.core.request import Request
from cotgate.core.screening import NO_SCREENS, Screens, StageDecisions
from cotgate.errors import GatewayError, LimitReached, Refusal
from cotgate.llm.outages import Outage
from cotgate.llm.parameters import Parameters, cut_at_stop, trial_for
from cotgate.telemetry.tracing import Span
from cotgate.text.jsontext import Json, dumps, loads_object, objects_in
from cotgate.text.tokens import Tokens
from cotgate.upstreams.call import UpstreamCall
from cotgate.upstreams.failover import LONGEST_WAIT, may_pass, retry_after
from cotgate.upstreams.routing import Router, Target

Learned = TypeVar("Learned")
_RETRY_DELAYS = (0.2, 1.0)
_MAX_REMEMBERED = 256
_GREETING = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
# The second tells OpenAI that the body has Codex's own layout, which a side call's does not.
_OF_ONE_REQUEST = ("idempotency-key", "x-openai-internal-codex-responses-lite")
_SERVER_TOOL_FIELDS = ("web_search_options", "search_parameters", "plugins", "mcp_servers")


class SideCallError(Exception):
    """One call failed, retries included. `status` is the upstream's, or the gateway's own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def rejected(self) -> bool:
        """Whether the server turned this request down, as opposed to being unavailable."""
        return self.status in (400, 404, 413, 415, 422, 501)


class StopCheck(Exception):
    """No further call can be made. Left uncaught, it makes the finding `skipped`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Completion(NamedTuple):
    """`body` is the server's own JSON, for what a `Reply` leaves out, such as logprobs."""

    reply: Reply
    body: Json


class CallQueue:
    """Side calls to one upstream that wait for one another.

    Gates have their own, so no backlog holds them up. There is a lock for calls that wait out an
    outage and one for those that do not, since the former may hold theirs for hours.
    """

    def __init__(self, concurrency: int) -> None:
        self.slots = asyncio.Semaphore(concurrency)
        self.learning = defaultdict[bool, asyncio.Lock](asyncio.Lock)
        # Apart from `learning`, since a call made under that lock may have a parameter refused.
        self.trying_parameters = defaultdict[bool, asyncio.Lock](asyncio.Lock)


@dataclass
class SideChannel:
    """What all of a gateway's side calls share. `book` records the cost of learning a server."""

    config: Config
    router: Router
    book: Callable[[str, int, Tokens], None]
    learned: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        background, gates = self.config.checks.concurrency, self.config.checks.gate_concurrency
        self.background = defaultdict[str, CallQueue](lambda: CallQueue(background))
        self.gates = defaultdict[str, CallQueue](lambda: CallQueue(gates))
        self._next: SideChannel | None = None

    @property
    def newest(self) -> "SideChannel":
        """The one for the config of this moment."""
        channel = self
        while channel._next:
            channel = channel._next
        return channel

    def under(self, config: Config, router: Router) -> "SideChannel":
        """After a reload. Calls under the old config and the new share one cap on concurrency."""
        channel = SideChannel(
            config, router, self.book, self.learned if router is self.router else {}
        )
        channel.background, channel.gates = self.background, self.gates
        self._next = channel
        return channel

    def remember(self, key: Hashable, known: object) -> None:
        self.learned[key] = known
        if len(self.learned) > _MAX_REMEMBERED:
            del self.learned[next(iter(self.learned))]


class ModelAccess(NamedTuple):
    """How one exchange calls models: under the config that it began with, at its key's cost."""

    channel: SideChannel
    meter: Meter | None = None


@dataclass
class SideClient:
    """Calls models for one check. It skips the stages, never runs a tool, and counts the cost.

    `http` is None when the client's credential is gone, as it is after a restart. A check may set
    `max_calls`, which bounds `calls`, retries included; learning a server is not counted in it.
    `replica` names a model and the upstream whose reply is being checked. Up to the time
    `waits_until`, a call waits for an upstream that is down, and those tries are not counted.
    Calls pass `screens` and are charged to `meter`, which are those of the exchange.
    """

    channel: SideChannel
    model: str
    http: HttpContext | None
    span: Span
    running_cost: RunningCost | None = None
    calls: int = 0
    usage: Tokens = field(default_factory=Tokens)
    max_calls: int | None = None
    for_gate: bool = False
    screens: Screens = NO_SCREENS
    replica: tuple[str, str] | None = None
    waits_until: float = 0
    meter: Meter | None = None

    @property
    def profile(self) -> Profile:
        return self.channel.router.resolve(self.model).upstream.profile

    @property
    def reasoning_mode(self) -> ReasoningMode:
        """What the config says of the model's `reasoning`."""
        return self.channel.router.resolve(self.model).reasoning

    async def complete(self, body: Json, *, purpose: str = "probe") -> Reply:
        """Send a chat request, to the checked model unless `body` names another.

        A temperature, `top_p`, `stop` or token limit that the model refuses is left out, unless
        the purpose is "audit": the user chose those, and must hear that they were refused.

        Raises SideCallError if it fails, and StopCheck if the check may not go on.
        """
        return (await self.complete_in_full(body, purpose=purpose)).reply

    async def complete_in_full(self, body: Json, *, purpose: str = "probe") -> Completion:
        """As `complete`, with the server's own JSON beside the reply."""
        try:
            size = len(dumps(body)) if self.screens else 0
            body = await off_loop_if_long(size, self.screens.admit, body, StageDecisions())
        except Refusal:
            raise StopCheck("policy_violation", "The policy denies a text that it needs.") from None
        body = self._harmless(self._addressed(body))
        if purpose == "audit":
            return await self._send(Request(body), purpose)
        sent = self._parameters(body).adapted(body)
        try:
            found = await self._send(Request(sent), purpose)
        except SideCallError as error:
            if error.status not in (400, 422):
                raise
            await self._try_parameters(body)
            refused, sent = sent, self._parameters(body).adapted(body)
            if sent == refused:
                raise
            # The refused call was part of learning the server, so the check does not pay for it.
            self.calls -= 1
            self.channel.book(body.get("model", ""), 1, Tokens())
            found = await self._send(Request(sent), purpose)
        if "stop" in body and "stop" not in sent:
            return found._replace(reply=cut_at_stop(found.reply, body))
        return found

    def leaves_out(self, name: str, body: Json) -> bool:
        """Whether this parameter of `body` is not sent, since the model has refused it."""
        body = self._addressed(body)
        return name in body and name not in self._parameters(body).adapted(body)

    async def learn(
        self, topic: Hashable, find_out: Callable[["SideClient"], Awaitable[Learned]]
    ) -> Learned:
        """Find something out once per model. Its calls are booked apart from the check's."""
        channel, key = self.channel, (self.model, topic)
        if key not in channel.learned:
            async with self._queue(self.model).learning[bool(self.waits_until)]:
                if key not in channel.learned:
                    with self._learner(self.model) as learner:
                        channel.remember(key, await find_out(learner))
        known: Learned = channel.learned[key]
        return known

    def forget(self, topic: Hashable) -> None:
        self.channel.learned.pop((self.model, topic), None)

    def _queue(self, model: str) -> CallQueue:
        """That of the model's first replica, unless another gave the reply."""
        replica = self.replica if self.replica and self.replica[0] == model else (model, None)
        return self._queue_at(self.channel.router.resolve(*replica))

    def _queue_at(self, target: Target) -> CallQueue:
        queues = self.channel.gates if self.for_gate else self.channel.background
        return queues[target.upstream.name]

    def _require_budget(self) -> None:
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise StopCheck("out_of_budget", f"The check has made its {self.max_calls} calls.")

    def _harmless(self, body: Json) -> Json:
        """Without the tools that a server would run itself, and in the server's own spelling."""
        body = {name: value for name, value in body.items() if name not in _SERVER_TOOL_FIELDS}
        given = objects_in(body.pop("tools", None))
        if tools := [tool for tool in given if tool.get("type") in ("function", "custom")]:
            body["tools"] = tools
        else:
            body.pop("tool_choice", None)
        if "max_tokens" in body:
            profile = self.channel.router.resolve(body.get("model", "")).upstream.profile
            body[profile.token_limit_field] = body.pop("max_tokens")
        return body

    def _addressed(self, body: Json) -> Json:
        return ({"model": self.model} if self.model else {}) | body

    @contextmanager
    def _learner(self, model: str) -> Iterator["SideClient"]:
        learner = SideClient(self.channel, model, self.http, self.span, self.running_cost)
        learner.for_gate, learner.replica = self.for_gate, self.replica
        learner.waits_until = self.waits_until
        try:
            yield learner
        finally:
            if learner.calls:
                self.channel.book(model, learner.calls, learner.usage)

    def _parameters(self, body: Json) -> Parameters:
        return self.channel.learned.get(_parameters_topic(body)) or Parameters()

    async def _try_parameters(self, body: Json) -> None:
        """With a greeting, so that a refused prefill or a long prompt is not blamed on them."""
        if not self._parameters(body).has_untried(body):
            return
        async with self._queue(body.get("model", "")).trying_parameters[bool(self.waits_until)]:
            if (known := self._parameters(body)).has_untried(body):
                with self._learner(body.get("model", "")) as learner:
                    await known.try_out(body, lambda some: learner._takes(trial_for(body) | some))
                self.channel.remember(_parameters_topic(body), known)

    async def _takes(self, body: Json) -> bool:
        try:
            await self._send(Request(body), "learning")
        except SideCallError as error:
            if error.rejected:
                return False
            raise
        return True

    async def _send(self, request: Request, purpose: str) -> Completion:
        outage = Outage(self.waits_until, lambda: self._answers(request.model))
        delays, failed = list(_RETRY_DELAYS), 0
        while True:
            self._require_budget()
            try:
                return await self._call_when_affordable(request, purpose)
            except GatewayError as error:
                self._stop_if_barred(error)
                failed += 1
                passing = error.status in (408, 429, 500, 502, 503, 529)
                # An outage must never end as a budget that merely ran out.
                at_limit = self.calls == self.max_calls
                if delays and passing and not at_limit:
                    await asyncio.sleep(max(delays.pop(0), min(retry_after(error), LONGEST_WAIT)))
                    continue
                found = await outage.wait(error)
                if found == "give_up":
                    status = error.status if error.status >= 400 else 502
                    raise SideCallError(status, error.message) from error
                if found == "was_down" or at_limit:
                    self.calls, failed = self.calls - failed, 0
                self.channel = self.channel.newest

    def _stop_if_barred(self, error: GatewayError) -> None:
        if isinstance(error, LimitReached) or error.code == "model_not_priced":
            raise StopCheck("key_budget", error.message) from error
        if error.status in (401, 403) and self.http is None:
            message = "The client's credential is not kept across a restart."
            raise StopCheck("credential_unavailable", message) from error

    async def _answers(self, model: str) -> bool:
        """At the address that the config now has, which may be what ends the outage."""
        self.channel = self.channel.newest
        with self._learner(model) as learner:
            try:
                await learner._call(
                    Request(self._harmless(_GREETING | {"model": model})), "learning"
                )
            except GatewayError as error:
                learner.calls = 0
                return not may_pass(error)
        return True

    async def _call_when_affordable(self, request: Request, purpose: str) -> Completion:
        """What the key's open requests hold of its budget mostly comes back in a moment."""
        give_up = time.monotonic() + LONGEST_WAIT
        while True:
            try:
                return await self._call(request, purpose)
            except LimitReached as error:
                self.calls -= 1
                if error.code != "budget_reserved" or time.monotonic() > give_up:
                    raise
            await asyncio.sleep(_RETRY_DELAYS[0])

    def _target(self, model: str) -> Target:
        """Replicas may differ, and only the one that replied has the prompt in its cache."""
        router, replica = self.channel.router, self.replica
        return router.resolve(*replica) if replica and replica[0] == model else router.pick(model)

    async def _call(self, request: Request, purpose: str) -> Completion:
        config = self.channel.config
        span = self.span.child_call(request.model, purpose)
        origin = self.http or HttpContext([("content-type", "application/json")])
        headers = [header for header in origin.request_headers if header[0] not in _OF_ONE_REQUEST]
        meter = self.meter and replace(self.meter, live=False)
        http = HttpContext(span.propagate(headers), origin.query, protocol=origin.protocol)
        http.meant_for = origin.meant_for
        flow = FlowState(Exchange(request), http)
        # Whatever the model's mode, a reply to a prefill or with thinking off has no open tag.
        target = self._target(request.model)._replace(reasoning="auto")
        call = UpstreamCall(target, config.limits, flow, request, meter)
        self.calls += 1
        frame = None
        try:
            async with (
                self._queue_at(target).slots,
                asyncio.timeout(config.checks.call_timeout),
                aclosing(call.events()) as events,
            ):
                async for event in events:
                    frame = event.source
        except TimeoutError:
            call.attempt.error = "upstream_timeout"
            waited = f"{config.checks.call_timeout:g} s (checks.call_timeout)"
            raise GatewayError(504, "upstream_timeout", f"No reply in {waited}.") from None
        finally:
            spent = call.attempt.usage
            self.usage += spent
            if self.running_cost:
                self.running_cost.add(spent.total)
            span.end_call(flow.exchange, call.attempt.error)
        if call.attempt.error:
            raise GatewayError(502, call.attempt.error, "The upstream gave up on the reply.")
        body = loads_object(frame.raw) if frame and not frame.streamed else None
        return Completion(call.attempt.reply, body or {})


def _parameters_topic(body: Json) -> Hashable:
    return "parameters", dumps(trial_for(body))
