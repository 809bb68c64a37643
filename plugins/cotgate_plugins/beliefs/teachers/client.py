"""A teacher's calls: thinking off where that is possible, and each kept as evidence."""

import dataclasses
from dataclasses import dataclass, field

from cotgate import SideClient
from cotgate.llm import gives_logprobs, thinking_switch, token_logprobs, without_thinking
from cotgate.text import Json

MOST_ALTERNATIVES = 20


@dataclass
class TeacherClient:
    client: SideClient
    model: str
    evidence: list[Json] = field(default_factory=list)

    async def has_logprobs(self) -> bool:
        """For the first tokens of an answer, which a model that must think would not reach."""
        learner = dataclasses.replace(self.client, model=self.model)
        return await thinking_switch(learner, {}) is not None and await gives_logprobs(learner, {})

    async def texts(
        self, prompt: str, max_tokens: int, temperature: float, n: int = 1, **fields: object
    ) -> list[str]:
        body = await self._body(prompt, max_tokens, temperature) | ({"n": n} if n > 1 else {})
        body |= fields
        reply = await self.client.complete(body, purpose="teacher")
        texts = [choice.text for choice in reply.choices] or [""]
        self.evidence.append({"prompt": prompt, "replies": texts})
        return texts

    async def tokens(self, prompt: str) -> list[Json]:
        """The answer's first few, each with its `top_logprobs`."""
        body = await self._body(prompt, 3, 0) | {
            "logprobs": True,
            "top_logprobs": MOST_ALTERNATIVES,
        }
        reply, raw = await self.client.complete_in_full(body, purpose="teacher")
        self.evidence.append({"prompt": prompt, "replies": [reply.first.text]})
        return token_logprobs(raw)

    async def _body(self, prompt: str, max_tokens: int, temperature: float) -> Json:
        body = await without_thinking(self.client, self.model, max_tokens, temperature=temperature)
        return {"model": self.model, "messages": [{"role": "user", "content": prompt}]} | body
