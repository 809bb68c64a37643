"""Side-by-Side's model: SFT on aligned trajectories, then GRPO."""

from functools import partial

from cotgate_plugins.train import report, rewards
from cotgate_plugins.train.course import Course, course
from cotgate_plugins.train.engine import language
from cotgate_plugins.train.engine.chat import Written
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.lessons import Lesson, alike, read_lessons
from cotgate_plugins.train.rows import RowError
from cotgate_plugins.train.settings import InterleaveSettings
from cotgate_plugins.train.trajectory import Tags


def run(job: Job, settings: InterleaveSettings) -> None:
    usual, lessons = alike(read_lessons(job), _tags, "tags")
    tags = usual or Tags()
    with course(job, settings, lessons, partial(_score, tags)) as taken:
        folder = taken.folder
        tuned = folder.path / "sft" if settings.rl_steps else folder.model
        taken.measure("Before", job.base)
        taken.fine_tune(job.base, tuned)
        taken.measure("After SFT", tuned)
        if settings.rl_steps:
            folder.once("GRPO", partial(_reinforce, taken, settings, tags, str(tuned)))
            taken.measure("After GRPO", folder.model)
        named = "" if tags == Tags() else f", tags: {report.quoted(tags._asdict())}"
        policy = f"disclosure: {{mode: native{named}}}"
        taken.publish(report.served_config(folder, policy))


def _tags(lesson: Lesson) -> Tags:
    tags = Tags.used_in(lesson.completion)
    if tags is None or not tags.rounds(lesson.completion):
        origin = "as `cotgate disclosure align` writes them"
        raise RowError(f"its reply is not think and speak blocks in turn, {origin}")
    return tags


def _reinforce(taken: Course, settings: InterleaveSettings, tags: Tags, tuned: str) -> object:
    return language.reinforce(
        tuned,
        taken.chat,
        [row.lesson for row in taken.taught],
        lambda lesson, written: _marks(tags, lesson, written).reward,
        settings,
        taken.reply_tokens,
        taken.folder.checkpoints("GRPO"),
        taken.folder.model,
    )


def _marks(tags: Tags, lesson: Lesson, written: Written) -> rewards.Marks:
    return rewards.mark(lesson, tags, written.text, finished=written.finished)


def _score(tags: Tags, lesson: Lesson, written: Written) -> report.Scores:
    marks = _marks(tags, lesson, written)
    return {
        "Well formed": marks.well_formed,
        "Right answer": marks.right,
        "Early supported content": marks.early > 0,
        "Reward": marks.reward,
    }
