"""Short trajectories from GSM8K's worked solutions, aligned by `cotgate disclosure align`.

The reasoning is a solution's sums. The answer is its sentences less their sums, then the result.
The first problems of FILE are left out, since the trained model is measured on them.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from cotgate.text import Json

KEPT_FOR_MEASURING = 160
_CALCULATION = re.compile(r"<<([^>]*)>>")
_SUM = re.compile(r"[$(]*\.?\d[\d\s.,$%()*/+x×–-]*= *(\$?)<<[^>]*>>")
_ORDINALS = ("First", "Second", "Third")


def trace(row: Json) -> Json | None:
    """None unless it has two to four steps, each with one sum.

    A model this small repeats itself for ever if an update copies its thought, or if nothing
    counts the steps.
    """
    solution, _, result = (part.strip() for part in row["answer"].rpartition("####"))
    steps = [line.strip().rstrip(".") + "." for line in solution.splitlines() if "<<" in line]
    sums = _CALCULATION.findall(solution)
    said = (_SUM.sub(r"\1", step) for step in steps[:-1])
    updates = [each for each in said if "=" not in each and len(each.split()) > 2]
    if not updates or len(sums) != len(steps) or len(steps) > len(_ORDINALS) + 1:
        return None
    leads = [*_ORDINALS[: len(sums) - 1], "Finally"]
    return {
        "question": row["question"],
        "reasoning": "\n".join(f"{lead}, {each}." for lead, each in zip(leads, sums, strict=True)),
        "answer": " ".join([*updates, f"The answer is {result}."]),
        "expected": result,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="GSM8K as JSON Lines")
    parser.add_argument("out", type=Path, help="the file to write")
    options = parser.parse_args()
    lines = options.file.read_text(encoding="utf-8").splitlines()[KEPT_FOR_MEASURING:]
    traces = filter(None, (trace(json.loads(line)) for line in lines))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "traces.jsonl")
        file.write_text("".join(json.dumps(each) + "\n" for each in traces))
        align = ["disclosure", "align", str(file), "--gate=numbers", f"--out={options.out}"]
        subprocess.run([sys.executable, "-m", "cotgate", *align], check=True)


if __name__ == "__main__":
    main()
