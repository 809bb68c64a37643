"""Small plugins for tests."""

from cotgate import CheckSpec, Phase, Reasoning, StageSpec, hookimpl


def plugin(**hooks):
    """A plugin whose hooks return the given lists: `plugin(stages=[...])`."""

    def returning(value):
        return hookimpl(lambda self: value)

    return type("Plugin", (), {f"cotgate_{name}": returning(v) for name, v in hooks.items()})()


def stage(function, phase=Phase.PRESENT, name=None, **options):
    return plugin(
        stages=[StageSpec(name or function.__name__, phase, lambda _: function, **options)]
    )


def check(function, labels=("fine",), **options):
    return plugin(checks=[CheckSpec(function.__name__, lambda _: function, labels, **options)])


async def watch(flow, request, call_next):
    async for event in call_next(request):
        yield event


async def hold(flow, request, call_next):
    for event in [event async for event in call_next(request)]:
        yield event


async def copy(flow, request, call_next):
    async for event in call_next(request):
        yield event.replace()


async def hide(flow, request, call_next):
    async for event in call_next(request):
        if not isinstance(event, Reasoning):
            yield event


COMMON = [stage(watch), stage(hold, Phase.GATE), stage(copy), stage(hide)]
