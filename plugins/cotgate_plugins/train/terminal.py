"""Progress for the person who waits, and their wish to stop."""

import sys
import threading

from cotgate.commands import printable

# Set by a Ctrl-C that came in a phase's last step, so that the phase is kept.
stop_after_phase = threading.Event()


def log(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
