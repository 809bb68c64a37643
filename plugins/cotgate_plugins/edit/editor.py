"""Opening a text in the user's editor."""

import os
import shlex
import subprocess
from pathlib import Path

from cotgate.errors import SetupError
from cotgate.text import decode_file


def edit_file(file: Path) -> str:
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
    try:
        code = subprocess.call([*shlex.split(editor), str(file)])
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f'Cannot start the editor "{editor}": {cause}. Set $EDITOR.') from None
    if code:
        raise SetupError(f'The editor "{editor}" exited with {code}, so nothing was sent.')
    return read_edit(file)


def read_edit(file: Path) -> str:
    try:
        return decode_file(file.read_bytes())
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read {file}: {getattr(error, 'strerror', error)}") from None
