"""What the judge is asked."""

COMPARE = """\
<reasoning>
{reasoning}
</reasoning>

<answer>
{answer}
</answer>

Does the answer agree with what the reasoning finally concluded? Reply in exactly three lines:
Reasoning: a short exact quote of the reasoning's final conclusion
Answer: a short exact quote of the answer's decision
Verdict: agrees, contradicts or unclear"""
