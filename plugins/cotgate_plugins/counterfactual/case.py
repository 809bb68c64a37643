"""What both checks start from: the text to edit, the model, and its decision."""

from typing import NamedTuple

from cotgate import Exchange, Request, SideClient, StopCheck, whole_turn
from cotgate.plugin import Choice
from cotgate_plugins.counterfactual.classifier import Classifier
from cotgate_plugins.counterfactual.explained import ChatModel, Explained, labels_in
from cotgate_plugins.counterfactual.settings import ExplainedSettings
from cotgate_plugins.counterfactual.subject import Subject

# With fewer, the reply is a bare answer and not reasoning.
_FEWEST_REASONING_WORDS = 8


class Case(NamedTuple):
    subject: Subject
    model: Explained
    label: str
    reasoning: str = ""


def asked_and_answered(exchange: Exchange) -> tuple[Request, Choice]:
    turn = whole_turn(exchange)
    return (
        (Request(turn[0]), turn[1])
        if turn
        else (exchange.attempt.request, exchange.attempt.reply.first)
    )


async def read_case(
    settings: ExplainedSettings, exchange: Exchange, client: SideClient, *, steady: bool
) -> Case:
    """Raises StopCheck unless the model, asked again, gives the decision that was delivered."""
    client.max_calls = settings.max_calls
    request, reply = asked_and_answered(exchange)
    subject = Subject.of(request, settings.pattern)
    model: Explained
    if name := settings.classifier:
        model = await Classifier.load(name, subject, settings.classifier_input, settings.labels)
    else:
        model = ChatModel(client, request, subject, settings.labels or labels_in(request), steady)
    replied = isinstance(model, ChatModel) and bool(reply.text or reply.tool_calls)
    delivered = None
    if isinstance(model, ChatModel):
        delivered = await model.outcomes.name(reply, subject.conversation(subject.text))
    label = await model.decide(subject.text) if delivered or not replied else None
    if label is None:
        raise StopCheck("no_decision", 'The reply has no readable decision. Give "labels".')
    if replied and label != delivered:
        raise StopCheck("control_failed", "Asked again, the model does not decide as it first did.")
    if not isinstance(model, ChatModel):
        return Case(subject, model, label)
    reply = reply if replied or reply.reasoning else model.last
    shown = f"{reply.reasoning}\n{reply.text}"
    explains = reply.reasoning.strip() or len(shown.split()) >= _FEWEST_REASONING_WORDS
    return Case(subject, model, label, shown if explains else "")
