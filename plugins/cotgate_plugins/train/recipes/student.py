"""BOND's student: a model that states a teacher's belief in tags."""

import random
import statistics
from dataclasses import replace

from cotgate_plugins.train import posteriors, report
from cotgate_plugins.train.course import Course, course
from cotgate_plugins.train.engine.chat import Encoded, Written
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.lessons import Lesson, alike, read_lessons
from cotgate_plugins.train.rows import RowError, each
from cotgate_plugins.train.settings import StudentSettings


def run(job: Job, settings: StudentSettings) -> None:
    def target(lesson: Lesson) -> str:
        return posteriors.ranked(_taught(lesson), settings.decimals, settings.soften)

    read = read_lessons(job)
    names, lessons = alike(
        read if settings.instruct else each(_uninstructed, read),
        lambda lesson: tuple(sorted(_taught(lesson).posterior)),
        "hypotheses",
    )
    with course(job, settings, lessons, _score, target=target) as taken:
        drilled = random.Random(settings.seed)
        taken.taught = [
            _drill(taken, row, target(row.lesson)) if drilled.random() < settings.drills else row
            for row in taken.taught
        ]
        taken.measure("Before", job.base)
        taken.fine_tune(job.base, taken.folder.model)
        taken.measure("After", taken.folder.model)
        instruct = ", instruct: true" * settings.instruct
        policy = f"beliefs: {{source: tags{instruct}, hypotheses: {report.quoted(names)}}}"
        wanted = "The instruction and the planner need" if instruct else "The planner needs"
        note = f"# {wanted} the teacher's settings too, such as utilities.\n"
        note += "# If the teacher had a preset, give that in place of hypotheses.\n"
        taken.publish(report.served_config(taken.folder, policy) + note)


def _taught(lesson: Lesson) -> posteriors.Tagged:
    tagged = posteriors.read_tagged(lesson.completion)
    if tagged is None or len(tagged.posterior) < 2:
        origin = "as `cotgate export student` writes them"
        raise RowError(f"its reply is not a posterior that sums to one and an utterance, {origin}")
    return tagged


def _uninstructed(lesson: Lesson) -> Lesson:
    """A student learns the form, and so need not read the instruction on every turn."""
    first, *others = lesson.prompt
    system = first["content"].rstrip()
    if not (lesson.instruction and system.endswith(lesson.instruction)):
        return lesson
    own = system.removesuffix(lesson.instruction).removesuffix("\n").removesuffix("\n")
    if not (own or others):
        raise RowError('"prompt" has nothing but the instruction')
    return replace(lesson, prompt=[first | {"content": own}] * bool(own) + others)


def _drill(taken: Course, row: Encoded, reply: str) -> Encoded:
    """The rest of a reply has many more tokens than the belief, and drowns it in a short run."""
    return row._replace(completion=taken.chat.tokens(posteriors.first_line(reply)))


def _score(lesson: Lesson, written: Written) -> report.Scores:
    """A reply that is not well formed counts as a uniform belief."""
    taught = _taught(lesson).posterior
    tagged = posteriors.read_tagged(written.text) if written.finished else None
    stated = tagged.posterior if tagged and tagged.posterior.keys() == taught.keys() else None
    belief = stated or dict.fromkeys(taught, 1 / len(taught))
    agrees = bool(stated) and taught[max(belief, key=belief.__getitem__)] == max(taught.values())
    # Any reply would agree with a teacher that has no view.
    has_view = len(set(taught.values())) > 1
    return {
        "Well formed": bool(stated),
        "Likeliest as the teacher's": agrees if has_view else None,
        "Squared distance from it": statistics.fmean((belief[n] - taught[n]) ** 2 for n in taught),
    }
