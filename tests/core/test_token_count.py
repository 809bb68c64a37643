import base64
import random

import pytest

from cotgate.core.token_count import count_tokens

NOISE = random.Random(0).randbytes(1500)
# Each text, and its length in the cl100k_base tokenizer.
TEXTS = {
    "prose": ("The committee approved the application after a short discussion. " * 20, 201),
    "maths": ("So 17 * 23 = 391, and then we subtract 45 to get 346. " * 20, 421),
    "code": ("def total(rows):\n    return sum(row.price * row.count for row in rows)\n" * 20, 340),
    "numbers": (" ".join(str(number * 37) for number in range(500)), 1471),
    "base64": (base64.b64encode(NOISE).decode(), 1447),
    "hex": (NOISE.hex(), 1709),
    "chinese": ("首先，我们需要计算每个人分到多少个苹果。" * 20, 380),
    "russian": ("Сначала нужно посчитать, сколько яблок получит каждый. " * 20, 421),
    "emoji": ("😀😎😡" * 100, 600),
    "long": ("So 17 * 23 = 391, and then we subtract 45 to get 346. " * 20_000, 420001),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_the_estimate_is_near_a_tokenizers_count_and_never_far_below(kind):
    text, tokens = TEXTS[kind]
    assert 0.9 * tokens <= count_tokens(text) <= 1.5 * tokens


def test_empty_text_and_half_a_character_are_counted():
    assert (count_tokens(""), count_tokens("\ud83d")) == (0, 1)
