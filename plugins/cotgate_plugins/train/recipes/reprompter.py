"""Deep Interaction's reprompter: a small model that shortens edited reasoning."""

import re

from cotgate.text import claimed_figures, grounded_values
from cotgate_plugins.train import report
from cotgate_plugins.train.engine.chat import Written
from cotgate_plugins.train.examples import Example, read_examples
from cotgate_plugins.train.experiment import experiment
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.rows import RowError, each, group_of
from cotgate_plugins.train.settings import LanguageSettings

_ASKED = re.compile(r"Question: (?P<question>.*?)\n\nReasoning:\n(?P<reasoning>.*)\n\n", re.DOTALL)
_BOLD = re.compile(r"\*\*(.+?)\*\*", re.DOTALL)
# The gateway asks a reprompter with its thinking off.
_AS_ASKED = {"enable_thinking": False}


def run(job: Job, settings: LanguageSettings) -> None:
    examples = each(_checked, read_examples(job))
    with experiment(
        job, settings, examples, _score, group=_question, template_options=_AS_ASKED
    ) as training:
        training.measure("Before", job.base)
        training.fine_tune(job.base, training.folder.model)
        training.measure("After", training.folder.model)
        policy = f"edit: {{strategy: reprompt, reprompter: {report.SERVED_AS}}}"
        note = "# Put the upstream of the model whose reasoning is edited before `local`.\n"
        training.publish(report.served_config(training.folder, policy) + note)


def _asked(example: Example) -> re.Match[str]:
    """The turns before the last are an example, the same in every row."""
    if found := _ASKED.match(example.prompt[-1]["content"]):
        return found
    origin = "as `cotgate export reprompter` writes them"
    raise RowError(f"its prompt does not end with a question and its reasoning, {origin}")


def _checked(example: Example) -> Example:
    _asked(example)
    return example


def _question(example: Example) -> str:
    return group_of(_asked(example)["question"])


def _score(example: Example, written: Written) -> report.Scores:
    asked, said = _asked(example), _bare(written.text)
    corrections = [_bare(passage) for passage in _BOLD.findall(asked["reasoning"])]
    known = grounded_values(asked[0]).__contains__
    return {
        "Keeps the correction": all(each in said for each in corrections) if corrections else None,
        "Adds no figure": all(figure.is_supported(known) for figure in claimed_figures(said)),
        "Is no longer": written.finished and 0 < len(said) <= len(_bare(asked["reasoning"])),
    }


def _bare(text: str) -> str:
    return " ".join(text.replace("**", "").split())
