"""What the checks of a run came to."""

import sys

from benchmarks.overhead.records import query
from benchmarks.scale.deployment import Deployment
from benchmarks.scale.traffic import tally


async def require_checks_done(deployment: Deployment, seconds: float) -> tuple[int, int]:
    """The number of checks so far, and of their probes. One that was cut short costs too little."""
    if not await deployment.finishes_checks(seconds):
        sys.exit(f"The checks did not keep up: some were open {seconds:g} s after the traffic.")
    found = query(deployment.store, "SELECT status, reason, calls FROM findings")
    if odd := [
        f"{status} {reason}" for status, reason, calls in found if status != "done" or not calls
    ]:
        sys.exit(f"Some checks did not make their probes. {tally(odd)}")
    if deployment.workers and (queued := deployment.jobs_ever()) < len(found):
        sys.exit(f"Only {queued} of {len(found)} checks went to a worker.")
    return len(found), sum(calls for _, _, calls in found)
