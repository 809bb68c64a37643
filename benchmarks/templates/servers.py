"""The real servers: starting each on a template, reading its prompts, and steering its model."""

import asyncio
import contextlib
import hashlib
import sys
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.overhead.processes import launch, log_tail, require_loopback, stop
from benchmarks.overhead.waiting import eventually
from benchmarks.templates import weights
from benchmarks.templates.families import Family
from cotgate_plugins.demo.processes import claim_port

Json = dict[str, Any]

MODEL = "small"
CHAT = "/v1/chat/completions"
_START_SECONDS = 900
_END_TOKEN = 2


class Server:
    """`generating` are the routes on which its model writes."""

    generating: tuple[str, ...]
    can_steer = True

    def __init__(self, session: aiohttp.ClientSession, cache: Path, log: Path) -> None:
        self.session, self.cache, self.log = session, cache, log
        self.port, self.process = claim_port(0), None
        self.url = f"http://127.0.0.1:{self.port}"
        self.llama = max(cache.glob("llama-cpp-python-*"))

    def has(self, family: Family) -> bool:
        return family.template is not None

    def thinking_on(self, family: Family) -> Json:
        return {"chat_template_kwargs": family.switches} if family.switches else {}

    async def load(self, family: Family) -> None:
        raise NotImplementedError

    async def prompt(self, path: str, body: Json) -> tuple[str, int | None]:
        """What the model gets for this request, and how many tokens that is."""
        raise NotImplementedError

    async def steering(self, text: str) -> Json:
        """Request fields that make the model write `text`, and stop."""
        raise NotImplementedError

    async def stop(self) -> None:
        if self.process:
            await asyncio.to_thread(stop, self.process)

    async def _post(self, path: str, body: Json) -> Any:
        async with self.session.post(self.url + path, json=body) as reply:
            if not reply.ok:
                raise RefusedError(await reply.text())
            return await reply.json()

    async def _start(self, command: list[object], ready_path: str, **variables: object) -> None:
        settings = [f"{name}={value}" for name, value in variables.items()]
        process = self.process = launch(["env", *settings, *map(str, command)], None, self.log)

        async def is_ready() -> bool:
            if process.poll() is not None:
                sys.exit(f"The server stopped:\n{log_tail(self.log)}")
            # During a long start, another program may take the port.
            if not any(each.laddr.port == self.port for each in process.net_connections()):
                return False
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with self.session.get(self.url + ready_path) as reply:
                    return reply.ok
            return False

        if not await eventually(is_ready, _START_SECONDS, every=0.5):
            sys.exit(f"The server did not start:\n{log_tail(self.log)}")
        require_loopback(process)


class RefusedError(Exception):
    pass


class Vllm(Server):
    generating = (CHAT, "/v1/completions")

    async def load(self, family: Family) -> None:
        if not self.process:
            await self._start_engine()
        wanted = {"template": str(family.template_file(self.llama)), "parser": family.vllm or ""}
        async with self.session.get(f"{self.url}/health", params=wanted) as reply:
            if not reply.ok:
                sys.exit(f"vLLM refused {family.name}: {await reply.text()}")

    async def prompt(self, path: str, body: Json) -> tuple[str, int | None]:
        rendered = await self._post(f"{path}/render", body)
        tokens = (rendered if path == CHAT else rendered[0])["token_ids"]
        return (await self._post("/detokenize", {"tokens": tokens}))["prompt"], len(tokens)

    async def steering(self, text: str) -> Json:
        found = await self._post("/tokenize", {"prompt": text, "add_special_tokens": False})
        return {"vllm_xargs": {"steer": [*found["tokens"], _END_TOKEN]}}

    async def _start_engine(self) -> None:
        command = [self.cache / "vllm-venv/bin/vllm", "serve", weights.with_delimiters(self.cache)]
        command += [f"--served-model-name={MODEL}", "--host=127.0.0.1", f"--port={self.port}"]
        command += ["--dtype=float32", "--enforce-eager", "--max-model-len=2048"]
        command += ["--max-num-seqs=4", "--enable-scale-out"]
        command += ["--middleware=vllm_hooks.change_template"]
        command += ["--logits-processors=vllm_hooks:Steering"]
        await self._start(
            command,
            "/health",
            PYTHONPATH=Path(__file__).parent,
            VLLM_NO_USAGE_STATS=1,
            DO_NOT_TRACK=1,
            HF_HUB_OFFLINE=1,
            VLLM_HOST_IP="127.0.0.1",
            GLOO_SOCKET_IFNAME="lo",
            VLLM_CPU_KVCACHE_SPACE=1,
            VLLM_CPU_OMP_THREADS_BIND="nobind",
            OMP_NUM_THREADS=1,
            # Even an eager engine compiles its sampler, at the first request that needs it.
            TORCH_COMPILE_DISABLE=1,
        )


class LlamaServer(Server):
    generating = (CHAT, "/v1/completions", "/completion", "/completions")

    async def load(self, family: Family) -> None:
        await self.stop()
        command = [self.llama / "build/bin/llama-server", "--jinja", "--offline", "--threads", 1]
        command += ["--model", weights.as_gguf(self.cache, self.llama), "--alias", MODEL]
        command += ["--chat-template-file", family.template_file(self.llama), "--ctx-size", 4096]
        await self._start([*command, "--host", "127.0.0.1", "--port", self.port], "/health")

    async def prompt(self, path: str, body: Json) -> tuple[str, int | None]:
        given = (await self._post("/apply-template", body) if path == CHAT else body)["prompt"]
        # Both routes add the start token to text, and none to a list of tokens.
        tokens = (await self._post("/tokenize", {"content": given, "add_special": True}))["tokens"]
        return (await self._post("/detokenize", {"tokens": tokens}))["content"], len(tokens)

    async def steering(self, text: str) -> Json:
        tokens = (await self._post("/tokenize", {"content": text}))["tokens"]
        return {"grammar": "root ::= " + " ".join(f"<[{token}]>" for token in tokens)}


class Ollama(Server):
    """It takes no grammar but JSON's, so its model writes freely."""

    generating = (CHAT, "/api/chat", "/api/generate", "/v1/completions")
    can_steer = False

    def has(self, family: Family) -> bool:
        return family.ollama is not None

    def thinking_on(self, family: Family) -> Json:
        return {}

    async def load(self, family: Family) -> None:
        if not self.process:
            await self._start_with_weights()
        renderer, parser = family.ollama
        model = {"model": MODEL, "files": {"small.gguf": self._digest}, "stream": False}
        model |= {"renderer": renderer, "parser": parser, "template": "{{ .Prompt }}"}
        await self._post("/api/create", model | {"parameters": {"num_thread": 1}})

    async def prompt(self, path: str, body: Json) -> tuple[str, int | None]:
        plain = {name: value for name, value in body.items() if name != "stream_options"}
        found = await self._post(path, plain | {"_debug_render_only": True, "stream": False})
        return found["_debug_info"]["rendered_template"], None

    async def _start_with_weights(self) -> None:
        home = self.cache / "ollama-home"
        home.mkdir(exist_ok=True)
        await self._start(
            [self.cache / "ollama/bin/ollama", "serve"],
            "/api/version",
            HOME=home,
            OLLAMA_HOST=f"127.0.0.1:{self.port}",
            OLLAMA_NO_CLOUD=1,
            OLLAMA_CONTEXT_LENGTH=2048,
        )
        data = weights.as_gguf(self.cache, self.llama).read_bytes()
        self._digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        blob = f"{self.url}/api/blobs/{self._digest}"
        async with self.session.head(blob) as known:
            if not known.ok:
                (await self.session.post(blob, data=data, raise_for_status=True)).release()


SERVERS = {"vllm": Vllm, "llama-server": LlamaServer, "ollama": Ollama}
