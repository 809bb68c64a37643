"""BOND's student: a model that states a teacher's belief in tags."""

import random
import statistics
from dataclasses import replace

from cotgate_plugins.train import posteriors, report
from cotgate_plugins.train.engine.chat import Encoded, Written
from cotgate_plugins.train.examples import Example, alike, read_examples
from cotgate_plugins.train.experiment import Experiment, experiment
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.rows import RowError, each
from cotgate_plugins.train.settings import StudentSettings


def run(job: Job, settings: StudentSettings) -> None:
    def target(example: Example) -> str:
        return posteriors.ranked(_taught(example), settings.decimals, settings.soften)

    read = read_examples(job)
    names, examples = alike(
        read if settings.instruct else each(_uninstructed, read),
        lambda example: tuple(sorted(_taught(example).posterior)),
        "hypotheses",
    )
    with experiment(job, settings, examples, _score, target=target) as training:
        drilled = random.Random(settings.seed)
        training.training_rows = [
            _drill(training, row, target(row.example))
            if drilled.random() < settings.drills
            else row
            for row in training.training_rows
        ]
        training.measure("Before", job.base)
        training.fine_tune(job.base, training.folder.model)
        training.measure("After", training.folder.model)
        instruct = ", instruct: true" * settings.instruct
        policy = f"beliefs: {{source: tags{instruct}, hypotheses: {report.quoted(names)}}}"
        wanted = "The instruction and the planner need" if instruct else "The planner needs"
        note = f"# {wanted} the teacher's settings too, such as utilities.\n"
        note += "# If the teacher had a preset, give that in place of hypotheses.\n"
        training.publish(report.served_config(training.folder, policy) + note)


def _taught(example: Example) -> posteriors.Tagged:
    tagged = posteriors.read_tagged(example.completion)
    if tagged is None or len(tagged.posterior) < 2:
        origin = "as `cotgate export student` writes them"
        raise RowError(f"its reply is not a posterior that sums to one and an utterance, {origin}")
    return tagged


def _uninstructed(example: Example) -> Example:
    """A student learns the form, and so need not read the instruction on every turn."""
    first, *others = example.prompt
    system = first["content"].rstrip()
    if not (example.instruction and system.endswith(example.instruction)):
        return example
    own = system.removesuffix(example.instruction).removesuffix("\n").removesuffix("\n")
    if not (own or others):
        raise RowError('"prompt" has nothing but the instruction')
    return replace(example, prompt=[first | {"content": own}] * bool(own) + others)


def _drill(training: Experiment, row: Encoded, reply: str) -> Encoded:
    """The rest of a reply has many more tokens than the belief, and drowns it in a short run."""
    return row._replace(completion=training.chat.tokens(posteriors.first_line(reply)))


def _score(example: Example, written: Written) -> report.Scores:
    """A reply that is not well formed counts as a uniform belief."""
    teacher = _taught(example).posterior
    tagged = posteriors.read_tagged(written.text) if written.finished else None
    stated = tagged.posterior if tagged and tagged.posterior.keys() == teacher.keys() else None
    belief = stated or dict.fromkeys(teacher, 1 / len(teacher))
    agrees = bool(stated) and teacher[max(belief, key=belief.__getitem__)] == max(teacher.values())
    # Any reply would agree with a teacher that has no view.
    has_view = len(set(teacher.values())) > 1
    return {
        "Well formed": bool(stated),
        "Likeliest as the teacher's": agrees if has_view else None,
        "Squared distance from it": statistics.fmean(
            (belief[n] - teacher[n]) ** 2 for n in teacher
        ),
    }
