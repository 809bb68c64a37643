"""The generator: it proposes an edit, and refines it from feedback."""

from dataclasses import dataclass

from cotgate import SideClient, ask_judge
from cotgate.llm import excerpt, without_thinking
from cotgate.text import estimate_tokens
from cotgate_plugins.counterfactual import prompts
from cotgate_plugins.counterfactual.attribution import important_words
from cotgate_plugins.counterfactual.edits import ARROW
from cotgate_plugins.counterfactual.explained import Explained
from cotgate_plugins.counterfactual.settings import CounterfactualSettings
from cotgate_plugins.counterfactual.subject import Subject

_SAMPLING = {"temperature": 0.9, "top_p": 0.95}
_CRITIQUE_TOKENS = 60
_MOST_REPLACEMENT_TOKENS = 160
_CONTEXT_CHARACTERS = 2000


@dataclass
class Candidate:
    """`result` is one of `prompts.RESULTS`."""

    prompt: str
    reply: str
    text: str
    result: str = "same"
    decision: str | None = None


class Generator:
    def __init__(
        self,
        settings: CounterfactualSettings,
        client: SideClient,
        model: Explained,
        subject: Subject,
        label: str,
        target: str | None,
    ) -> None:
        self._settings = settings
        self._client = client
        self._model = model
        self._original = subject.text
        self._label = label
        self._name = settings.generator or client.model
        self._first_confidence: float | None = None
        self._important: list[str] | None = None
        others = [target] if target else [other for other in model.labels if other != label]
        wanted = " or ".join(f'"{other}"' for other in others) or prompts.ANY_OTHER
        around = [m["content"] for m in subject.messages[:1] if m.get("role") == "system"]
        around += [subject.message_text("<text>")] if subject.before or subject.after else []
        whole = excerpt("\n".join(map(str, around)), _CONTEXT_CHARACTERS)
        context = prompts.CONTEXT.format(whole=whole) if whole else ""
        self._task = prompts.TASK.format(
            context=context, text=subject.text, label=label, wanted=wanted
        )

    async def propose(self, last: Candidate | None) -> tuple[str, str]:
        """The prompt and the reply. With no kind of feedback, a retry is blind."""
        settings = self._settings
        told = [await self._feedback(last)] if last and settings.feedback else []
        prompt = "\n\n".join([self._task, *told, prompts.FORMS[settings.edits]])
        room = 2 * estimate_tokens(self._original) + 24
        room = min(room, _MOST_REPLACEMENT_TOKENS) if settings.edits == "replacements" else room
        fields = await without_thinking(self._client, self._name, room, **_SAMPLING)
        messages = [*prompts.EXAMPLE_TURNS[settings.edits], {"role": "user", "content": prompt}]
        body = {"model": self._name, "messages": messages}
        choice = (await self._client.complete(body | fields, purpose="generator")).first
        # A line that was cut off would replace words with half a phrase, or drop the text's end.
        cut = choice.finish_reason == "length"
        whole_lines = choice.text.rpartition("\n")[0] if ARROW.search(choice.text) else ""
        return prompt, (whole_lines if cut else choice.text).strip()

    async def _feedback(self, last: Candidate) -> str:
        settings, model, label = self._settings, self._model, self._label
        result = prompts.RESULTS[last.result].format(decision=last.decision)
        lines = [prompts.LAST_TRY.format(text=last.text, result=result)]
        if "confidence" in settings.feedback and last.text != self._original:
            if self._first_confidence is None:
                self._first_confidence = await model.confidence(self._original, label)
            chances = {
                "before": self._first_confidence,
                "after": await model.confidence(last.text, label),
            }
            lines.append(prompts.CONFIDENCE.format(label=label, **chances))
        if "attribution" in settings.feedback and (words := await self._words(last.text)):
            lines.append(prompts.ATTRIBUTION.format(words=", ".join(f'"{word}"' for word in words)))
        if "critique" in settings.feedback:
            prompt = "\n\n".join([self._task, lines[0], prompts.ASK_CRITIQUE])
            said = await ask_judge(
                self._client, self._name, prompt, _CRITIQUE_TOKENS, purpose="critique"
            )
            lines.append(prompts.CRITIQUE.format(critique=said))
        return "\n".join(lines)

    async def _words(self, last_candidate: str) -> list[str]:
        """Afresh for each try where that costs no calls; else once, for the original."""
        settings, free = self._settings, self._settings.classifier is not None
        if self._important is None or free:
            text, how = last_candidate if free else self._original, settings.attribution
            calls = settings.attribution_calls
            self._important = await important_words(self._model, text, self._label, how, calls)
        return self._important
