"""Loading and saving models, on a GPU if there is one."""

import shutil
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers

from cotgate.commands import printable
from cotgate.errors import SetupError

# Their bars and advice would bury the names of bad rows.
datasets.disable_progress_bars()
transformers.logging.disable_progress_bar()
transformers.logging.set_verbosity_error()


def has_gpu() -> bool:
    return bool(torch.accelerator.is_available())


def uses_bfloat16(name: str) -> bool:
    """Only where the hardware has it: such a CPU trains twice as fast, any other far more slowly.

    A CPU has room for float32, so it never rounds a model that was saved in that, such as SFT's.
    """
    if has_gpu():
        cuda = torch.cuda
        return bool(cuda.is_available() and cuda.is_bf16_supported(including_emulation=False))
    able = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    saved_in = pretrained(transformers.AutoConfig, name).dtype
    return saved_in == torch.bfloat16 and bool(able.get("avx512_bf16") or able.get("amx_bf16"))


def pretrained(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = printable(str(error).strip().partition("\n")[0])
        raise SetupError(f"Cannot load {name}: {cause}") from None


def load(kind: Any, name: str, *, rounded: bool, **options: Any) -> Any:
    """Weights that will be trained must not be `rounded`, since bfloat16 loses small updates."""
    dtype = torch.bfloat16 if rounded and uses_bfloat16(name) else torch.float32
    model = pretrained(kind, name, dtype=dtype, **options)
    return model.to(torch.accelerator.current_accelerator()) if has_gpu() else model


def save(model: Any, tokenizer: Any, out: Path) -> None:
    """`out` appears only when it is whole."""
    draft = out.parent / "checkpoints" / f"{out.name}.draft"
    shutil.rmtree(draft, ignore_errors=True)
    model.save_pretrained(draft)
    tokenizer.save_pretrained(draft)
    shutil.rmtree(out, ignore_errors=True)
    draft.rename(out)
