"""Every setting outside a stage."""

from typing import Annotated, Any, Literal

import pydantic
import yarl
from pydantic import Field, SecretStr

from cotgate.pipeline.events import ReasoningMode
from cotgate.pipeline.stages import Settings
from cotgate.upstreams.profiles import PROFILES

MIB = 1024 * 1024


def _header_safe(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not value or not value.isascii() or not value.isprintable():
        raise ValueError("must be printable ASCII, and not empty")
    return SecretStr(value)


Secret = Annotated[SecretStr, pydantic.AfterValidator(_header_safe)]


class UpstreamConfig(Settings):
    url: str
    api_key: Secret | None = None
    profile: str | None = None
    stream_usage: bool = True
    connect_timeout: float = Field(10, gt=0)
    read_timeout: float = Field(600, gt=0)

    @pydantic.field_validator("url")
    @classmethod
    def _is_http(cls, text: str) -> str:
        url = yarl.URL(text.strip())
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("must be an http or https address, such as http://127.0.0.1:8000/v1")
        if url.user or url.password:
            raise ValueError("must not hold credentials; use api_key")
        path = url.raw_path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return str(url.with_path(path, encoded=True, keep_query=True))

    @pydantic.field_validator("profile")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and name not in PROFILES:
            raise ValueError(f"must be one of: {', '.join(PROFILES)}")
        return name


class ModelConfig(Settings):
    upstream: str | None = None
    name: str | None = None
    reasoning: ReasoningMode = "auto"
    policy: str | None = None


class KeyConfig(Settings):
    name: str = Field(min_length=1)
    key: Secret
    policy: str | None = None
    models: list[str] | None = None
    routes: list[str] = ["models", "embeddings", "completions"]


class Limits(Settings):
    request_body: int = Field(32 * MIB, gt=0)
    json_depth: int = Field(128, gt=0, le=500)
    sse_event: int = Field(16 * MIB, gt=0)
    reply_body: int = Field(256 * MIB, gt=0)
    held_text: int = Field(8 * MIB, gt=0)
    silence: float = Field(10, gt=0)


class ChecksConfig(Settings):
    concurrency: int = Field(2, gt=0)
    queue: int = Field(256, gt=0)
    call_timeout: float = Field(300, gt=0)
    gate_concurrency: int = Field(32, gt=0)
    gate_queue: int = Field(256, gt=0)
    gate_timeout: float = Field(600, gt=0)


class Config(Settings):
    version: Annotated[Literal[1], pydantic.BeforeValidator(lambda v: 1 if v == "1" else v)]
    upstreams: dict[str, UpstreamConfig] = Field(min_length=1)
    store: str = "sqlite:///cotgate.db"
    record: Literal["none", "checked", "all"] = "checked"
    retention_days: float = Field(30, gt=0)
    admin_key: Secret | None = None
    allow_anonymous: bool = False
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    models: dict[str, ModelConfig] = {}
    policies: dict[str, list[Any]] = {}
    keys: list[KeyConfig] = []
    limits: Limits = Limits()
    checks: ChecksConfig = ChecksConfig()
