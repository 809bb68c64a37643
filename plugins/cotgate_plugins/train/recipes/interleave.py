"""Side-by-Side's model: SFT on aligned trajectories, then GRPO."""

from functools import partial

from cotgate_plugins.train import report, rewards
from cotgate_plugins.train.engine import language
from cotgate_plugins.train.engine.chat import Written
from cotgate_plugins.train.examples import Example, alike, read_examples
from cotgate_plugins.train.experiment import Experiment, experiment
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.rows import RowError
from cotgate_plugins.train.settings import InterleaveSettings
from cotgate_plugins.train.trajectory import Tags


def run(job: Job, settings: InterleaveSettings) -> None:
    usual, examples = alike(read_examples(job), _tags, "tags")
    tags = usual or Tags()
    with experiment(job, settings, examples, partial(_score, tags)) as training:
        folder = training.folder
        tuned = folder.path / "sft" if settings.rl_steps else folder.model
        training.measure("Before", job.base)
        training.fine_tune(job.base, tuned)
        training.measure("After SFT", tuned)
        if settings.rl_steps:
            folder.once("GRPO", partial(_reinforce, training, settings, tags, str(tuned)))
            training.measure("After GRPO", folder.model)
        named = "" if tags == Tags() else f", tags: {report.quoted(tags._asdict())}"
        policy = f"disclosure: {{mode: native{named}}}"
        training.publish(report.served_config(folder, policy))


def _tags(example: Example) -> Tags:
    tags = Tags.used_in(example.completion)
    if tags is None or not tags.rounds(example.completion):
        origin = "as `cotgate disclosure align` writes them"
        raise RowError(f"its reply is not think and speak blocks in turn, {origin}")
    return tags


def _reinforce(
    training: Experiment, settings: InterleaveSettings, tags: Tags, tuned: str
) -> object:
    return language.reinforce(
        tuned,
        training.chat,
        [row.example for row in training.training_rows],
        lambda example, written: _reward_parts(tags, example, written).reward,
        settings,
        training.reply_tokens,
        training.folder.checkpoints("GRPO"),
        training.folder.model,
    )


def _reward_parts(tags: Tags, example: Example, written: Written) -> rewards.RewardParts:
    return rewards.score(example, tags, written.text, finished=written.finished)


def _score(tags: Tags, example: Example, written: Written) -> report.Scores:
    parts = _reward_parts(tags, example, written)
    return {
        "Well formed": parts.well_formed,
        "Right answer": parts.right,
        "Early supported content": parts.early > 0,
        "Reward": parts.reward,
    }
