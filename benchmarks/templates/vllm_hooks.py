"""Loaded by vLLM, in its own environment, through --middleware and --logits-processors."""

from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.v1.sample.logits_processor import AdapterLogitsProcessor


async def change_template(request, call_next):
    """Runs vLLM's own start-up of its HTTP layer again, since a new engine takes minutes."""
    if request.url.path == "/health" and (wanted := request.query_params):
        state = request.app.state
        state.args.chat_template = wanted["template"]
        state.args.structured_outputs_config.reasoning_parser = wanted["parser"]
        await init_app_state(state.engine_client, state, state.args, ("generate",))
    return await call_next(request)


class Steering(AdapterLogitsProcessor):
    """Makes the model write the tokens that a request lists."""

    def is_argmax_invariant(self):
        return False

    def new_req_logits_processor(self, params):
        if not (tokens := (params.extra_args or {}).get("steer")):
            return None

        def steer(written, logits):
            logits.fill_(-100)
            logits[tokens[min(len(written), len(tokens) - 1)]] = 0
            return logits

        return steer
