"""The stage: get a belief, extract the tags, and audit or enforce the action."""

import asyncio
import contextlib
import dataclasses
from functools import partial

from cotgate import CallNext, Event, Events, Finish, Flow, Refusal, Request, parse_options
from cotgate.errors import GatewayError
from cotgate.plugin import with_addition, with_instruction
from cotgate.text import Json
from cotgate_plugins.beliefs import casino
from cotgate_plugins.beliefs.parsing import ReplyParser
from cotgate_plugins.beliefs.planner import Action, CasinoPlanner, Planner, TablePlanner
from cotgate_plugins.beliefs.posterior import Belief
from cotgate_plugins.beliefs.settings import NAME, BeliefOptions, BeliefSettings
from cotgate_plugins.beliefs.tags import POSTERIOR
from cotgate_plugins.beliefs.teachers.client import TeacherClient
from cotgate_plugins.beliefs.teachers.teacher import Teacher
from cotgate_plugins.beliefs.trajectory import Trajectory
from cotgate_plugins.beliefs.verdict import Verdict

_INLINE_CHARACTERS = 1000


class BeliefStage:
    def __init__(self, settings: BeliefSettings) -> None:
        self._settings = settings
        self._teacher = None if settings.source == "tags" else Teacher(settings)

    async def __call__(self, flow: Flow, request: Request, call_next: CallNext) -> Events:
        run = _StageRun(self._settings, flow, request, _planner(self._settings, flow, request))
        try:
            await run.begin(self._teacher)
            async with contextlib.aclosing(run.reply(call_next)) as events:
                async for event in events:
                    yield event
        finally:
            await run.close()


def _planner(settings: BeliefSettings, flow: Flow, request: Request) -> Planner | None:
    options = parse_options(BeliefOptions, flow.options.get(NAME) or {}, NAME)
    if not settings.preset:
        if options.model_fields_set:
            raise _invalid("is only for a policy with `preset: casino`")
        return TablePlanner(settings.utilities, settings.slack) if settings.utilities else None
    if settings.priorities and options.priorities not in (None, settings.priorities):
        raise _invalid('can\'t change the "priorities" that the policy sets')
    if priorities := settings.priorities or options.priorities:
        last = request.messages[-1:]
        written = casino.offer_in(last[0].text) if last and last[0].role == "user" else None
        return CasinoPlanner(priorities, options.offer or written, settings.regard, settings.slack)
    if settings.planner == "enforce":
        raise _invalid('needs "priorities", since the policy enforces a plan and names none')
    return None


def _invalid(problem: str) -> GatewayError:
    return GatewayError(400, "invalid_request", f'"cotgate.{NAME}" {problem}.')


class _StageRun:
    def __init__(
        self, settings: BeliefSettings, flow: Flow, request: Request, planner: Planner | None
    ) -> None:
        self._settings = settings
        self._flow = flow
        self._planner = planner
        self._messages = request.messages
        self._request = request
        self._trajectory = Trajectory(flow.services, settings.known.names, request)
        self._work = flow.services.begin(NAME, request.model)
        self._teacher_client = TeacherClient(self._work.client, settings.teacher or request.model)
        self._teaching: asyncio.Task[Belief] | None = None
        self._earlier: list[Json] = []
        self._enforced: Action | None = None
        self._overruled: bool | None = None
        self._results: dict[int, Json] = {}

    async def begin(self, teacher: Teacher | None) -> None:
        """A teacher works beside the reply, which waits for it only at its end."""
        settings = self._settings
        self._earlier = await self._trajectory.earlier_turns()
        if teacher:
            last = self._earlier[-1]["posterior"] if self._earlier else None
            self._teaching = asyncio.create_task(
                teacher.believe(self._teacher_client, self._messages, last)
            )
            self._flow.checked = True
        messages = self._request.body.get("messages")
        if not (isinstance(messages, list) and messages and isinstance(messages[-1], dict)):
            raise GatewayError(400, "invalid_request", '"messages" must be a list of messages.')
        if settings.instruct and not self._request.wants_json:
            instruction = settings.instruction(with_posterior=teacher is None)
            self._request = self._request.replace(messages=with_instruction(messages, instruction))

    async def close(self) -> None:
        if self._teaching and not self._teaching.done():
            self._teaching.cancel()
            await asyncio.wait([self._teaching])

    async def reply(self, call_next: CallNext) -> Events:
        settings, belief = self._settings, None
        decides_first = settings.planner == "enforce" or settings.invalid == "refuse"
        if self._teaching and decides_first:
            belief = await self._teaching
            self._refuse_if_invalid(Verdict(belief, Action(), self._planner))
        elif not self._teaching and (decides_first or settings.retries):
            held, verdicts, parser = await self._first_valid(call_next)
            if self._may_stand(verdicts):
                for choice, verdict in enumerate(verdicts):
                    self._conclude(choice, self._as_enforced(verdict), parser)
                for event in held:
                    yield event
                return
            belief, self._overruled = verdicts[0].belief, True
            self._flow.exchange.attempts[-1].withheld = True
        request = (
            self._voicing(belief) if belief and settings.planner == "enforce" else self._request
        )
        parser = self._parser()
        async for event in call_next(request):
            for made in parser.take(event):
                if isinstance(made, Finish):
                    self._conclude(
                        made.choice, await self._judge(parser, made.choice, belief), parser
                    )
                yield made
        # Some servers give a plain reply no finish reason.
        for choice in sorted((parser.choices.keys() or {0}) - self._results.keys()):
            for made in parser.end(choice):
                yield made
            self._conclude(choice, await self._judge(parser, choice, belief), parser)

    def _parser(self) -> ReplyParser:
        awaits_utterance = self._settings.source == "tags" or self._settings.instruct
        awaits_utterance &= not self._request.wants_json
        return ReplyParser(self._flow.services.require_room, awaits_utterance=awaits_utterance)

    async def _first_valid(
        self, call_next: CallNext
    ) -> tuple[list[Event], list[Verdict], ReplyParser]:
        """Or else the last try. Raises Refusal if the policy does not deliver that."""
        flow = self._flow
        for tries_left in range(self._settings.retries, -1, -1):
            parser = self._parser()
            held = [made async for e in call_next(self._request) for made in parser.take(e)]
            choices = sorted(parser.choices) or [0]
            held += [made for choice in choices for made in parser.end(choice)]
            verdicts = [await self._judge(parser, choice, None) for choice in choices]
            # With the same key, a server would give the same reply again.
            headers = flow.http.request_headers
            flow.http.request_headers = [h for h in headers if h[0] != "idempotency-key"]
            if all(verdict.belief.posterior for verdict in verdicts):
                break
            if tries_left or self._settings.invalid == "refuse":
                flow.exchange.attempts[-1].withheld = True
        for verdict in verdicts:
            self._refuse_if_invalid(verdict)
        return held, verdicts, parser

    def _may_stand(self, verdicts: list[Verdict]) -> bool:
        """With no valid belief there is no plan to hold the model to."""
        planner = self._planner if self._settings.planner == "enforce" else None
        if planner is None or verdicts[0].belief.posterior is None:
            return True
        self._overruled = False
        return all(
            v.belief.posterior and planner.is_plan(v.own, v.belief.posterior) for v in verdicts
        )

    def _as_enforced(self, verdict: Verdict) -> Verdict:
        if self._overruled is None:
            return verdict
        return dataclasses.replace(verdict, enforced=verdict.own, overruled=False)

    def _voicing(self, belief: Belief) -> Request:
        if not (self._planner and belief.posterior):
            return self._request
        self._enforced = self._planner.best(belief.posterior)
        directive = self._planner.directive(self._enforced)
        return self._request.replace(
            messages=with_addition(self._request.body["messages"], directive)
        )

    async def _judge(self, parser: ReplyParser, choice: int, belief: Belief | None) -> Verdict:
        parsed = parser.choices[choice]
        if belief is None and self._teaching:
            belief = await self._teaching
        elif belief is None:
            long = len(parsed.extractor.block(POSTERIOR) or parsed.utterance) > _INLINE_CHARACTERS
            read = partial(parsed.belief, self._settings)
            belief = await asyncio.to_thread(read) if long else read()
        own = parsed.action(self._settings)
        return Verdict(belief, own, self._planner, self._enforced, self._overruled)

    def _refuse_if_invalid(self, verdict: Verdict) -> None:
        if verdict.belief.posterior is None and self._settings.invalid == "refuse":
            self._record(verdict)
            raise Refusal(
                f"The reply was refused: its belief is invalid ({verdict.belief.reason})."
            )

    def _conclude(self, choice: int, verdict: Verdict, parser: ReplyParser) -> None:
        self._results[choice] = verdict.result()
        if choice == 0:
            self._results[0]["trajectory"] = self._record(verdict)
            self._trajectory.remember(parser.choices[0].utterance)
            if note := verdict.swap_note(self._settings):
                self._flow.exchange.notes[NAME] = note
        results = [result for _, result in sorted(self._results.items())]
        self._flow.results[NAME] = results[0] | ({"choices": results} if results[1:] else {})

    def _record(self, verdict: Verdict) -> list[Json]:
        turns = [*self._earlier, verdict.turn(self._flow.exchange)]
        self._work.finding = verdict.finding(self._settings, turns)
        self._work.finding.detail["probes"] = self._teacher_client.evidence
        return turns
