"""Whether two formulas are equal, decided by math-verify in a process of its own.

A model can write 9^{9^{9^9}}, and only a process can be stopped in the middle of that. It also
keeps SymPy's memory out of the gateway.
"""

import asyncio
import sys

from cotgate.text.answers import Answer
from cotgate.text.decisions import same_on_its_face
from cotgate.text.jsontext import dumps

_TIMEOUT_SECONDS = 20
_COMPARE = """
import json, sys
from math_verify import parse, verify
first, second = (parse(f"${text}$", fallback_mode="no_fallback") for text in json.load(sys.stdin))
if first and second:
    options = {"timeout_seconds": None, "raise_on_error": True}
    print(verify(first, second, **options) or verify(second, first, **options))
"""


async def same_answer(first: str, second: str, like: Answer) -> bool | None:
    """Whether two decisions of `like`'s kind mean the same; None if that can't be told."""
    obvious = same_on_its_face(first, second, like)
    if obvious is not None:
        return obvious
    pipe, quiet = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    command = (sys.executable, "-P", "-X", "utf8", "-c", _COMPARE)
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=quiet)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            printed, _ = await process.communicate(dumps([first, second]))
    except TimeoutError:
        return None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return {b"True": True, b"False": False}.get(printed.strip())
