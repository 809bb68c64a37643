"""Accuracy against content latency, from the --results files of the two latency benchmarks.

It needs the `plots` extra.
"""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.bootstrap import bounds
from cotgate.stats import rate

_MARKERS = "osD^vP"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "cotgate", "font.size": 9}
    count = len(options.files)
    figure, panels = plt.subplots(1, count, figsize=(4.6 * count, 3.8), squeeze=False)
    for panel, file in zip(panels[0], options.files, strict=True):
        results = json.loads(file.read_text())
        for marker, (arm, runs) in zip(_MARKERS, results["arms"].items(), strict=False):
            wait, early, late = bounds([run["first_content"] for run in runs], statistics.fmean)
            solved = rate(sum(run["solved"] for run in runs), len(runs))
            spread = {
                "xerr": [[wait - early], [late - wait]],
                "yerr": [[solved.value - solved.low], [solved.high - solved.value]],
            }
            panel.errorbar(wait, solved.value, **spread, fmt=marker, lw=0.7, alpha=0.8, label=arm)
        panel.set(xlabel="Tokens before the first content", ylabel="Share solved", ylim=(0, 1.05))
        panel.set_xlim(left=0)
        panel.set_title(f"{results['model'].rpartition('/')[2]}, {len(runs)} items")
        panel.legend(fontsize=7)
    figure.tight_layout()
    figure.savefig(options.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
