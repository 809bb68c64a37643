"""A wait for the store never keeps a gateway from stopping."""

import asyncio

import pytest

from cotgate.background import within


@pytest.mark.parametrize("turns", range(3))
async def test_a_cancellation_that_comes_as_the_work_ends_is_not_lost(turns):
    work = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(within(60, work))
    await asyncio.sleep(0)
    work.set_result(1)
    for _ in range(turns):
        await asyncio.sleep(0)
    was_running = waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled() == was_running


async def test_work_that_is_late_is_cancelled():
    work = asyncio.get_running_loop().create_future()
    with pytest.raises(TimeoutError):
        await within(0, work)
    assert work.cancelled()
