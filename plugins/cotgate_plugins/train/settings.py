"""What `--set` can say."""

from typing import Self

import pydantic
from pydantic import Field

from cotgate import Settings


class TrainSettings(Settings):
    epochs: float = Field(2, gt=0, le=1000)
    steps: int | None = Field(None, ge=1)
    batch_size: int = Field(8, ge=1)
    learning_rate: float = Field(2e-4, gt=0, lt=1)
    max_length: int = Field(4096, ge=8)
    held_out: float = Field(0.1, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**31)

    @pydantic.model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.steps and "epochs" in self.model_fields_set:
            raise ValueError('give "steps" or "epochs", but not both')
        return self

    def phase_spoilt_by(self, name: str, earlier: object) -> str | None:
        """The one phase that must start again, now that a setting has changed. None means all."""
        return None


class LanguageSettings(TrainSettings):
    micro_batch: int = Field(1, ge=1)
    lora_rank: int = Field(16, ge=0, le=1024)
    lora_layers: int | None = Field(None, ge=1)
    measured: int = Field(100, ge=1)
    reply_tokens: int | None = Field(None, ge=1)

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.batch_size % self.micro_batch:
            raise ValueError('"micro_batch" must divide "batch_size"')
        if self.lora_layers and not self.lora_rank:
            raise ValueError('"lora_layers" has no effect with "lora_rank" 0')
        return self


class InterleaveSettings(LanguageSettings):
    rl_steps: int = Field(100, ge=0)
    rl_questions: int = Field(2, ge=1)
    rl_learning_rate: float = Field(2e-5, gt=0, lt=1)
    generations: int = Field(8, ge=2)
    temperature: float = Field(0.8, gt=0, le=2)

    @pydantic.model_validator(mode="after")
    def _groups_divide(self) -> Self:
        if self.rl_steps and (self.rl_questions * self.generations) % self.micro_batch:
            raise ValueError('"micro_batch" must divide "rl_questions" times "generations"')
        return self

    def phase_spoilt_by(self, name: str, earlier: object) -> str | None:
        # With no GRPO, SFT's model is saved in another folder.
        moves_model = name == "rl_steps" and not (earlier and self.rl_steps)
        is_own = name in InterleaveSettings.model_fields.keys() - LanguageSettings.model_fields
        return "GRPO" if is_own and not moves_model else None


class StudentSettings(LanguageSettings):
    instruct: bool = False
    decimals: int = Field(2, ge=1, le=4)
    soften: float = Field(1, ge=1, le=100)
    drills: float = Field(0, ge=0, le=0.9)


class AugmentSettings(TrainSettings):
    epochs: float = Field(4, gt=0, le=1000)
    batch_size: int = Field(16, ge=1)
    learning_rate: float = Field(5e-5, gt=0, lt=1)
    max_length: int = Field(256, ge=8)
    held_out: float = Field(0.25, gt=0, lt=1)
