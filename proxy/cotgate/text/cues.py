"""Words that let a rule do what would otherwise take a judge.

No language depends on being listed here: where a cue is missed, a reply is read by its layout or
by the judge.
"""

import re

from cotgate.text.labels import normalise
from cotgate.text.languages import LETTER

_START, _END = r"(?<![A-Za-zÀ-ÿа-я])", r"(?![A-Za-zÀ-ÿа-я])"

ANSWER_LABEL = (
    rf"{_START}(?:answers?|result|label|sentiment|category|topic|verdict|decision|classification"
    r"|conclusion|bottom line|recommendation|(?:final|my) (?:position|stance|choice)"
    r"|score|rating|grade|antwort|ergebnis|entscheidung|bewertung|fazit|réponse|résultat|décision"
    r"|respuesta|resultado|decisión|puntuación|resposta|risposta|ответ|оценка|jibu"
    rf"|정답|答案|答え|回答|结论|結論|评分|評分|评价|評価|คำตอบ|উত্তর|సమాధానం){_END}"
)
SCORE_LABEL = re.compile("score|rating|grade|bewertung|puntuación|оценка|[评評][分价価]", re.I)
# What these name explains a decision or qualifies it, and is no part of it.
COMMENTARY = re.compile(
    r"\b(?:reason(?:s|ing)?|explanation|rationale|justification|summary|comments?|notes?|why"
    r"|thoughts?|thinking|analysis|steps?|scratchpad|feedback|critique|confidence(?: \w+)?"
    r"|observation|begr(?:ü|ue)ndung|hinweis)$|^(?:理由|原因|分析|解释|解析)$",
    re.IGNORECASE,
)
CONNECTIVE = re.compile(
    r"[\s*_>]*(?:(?:so|thus|therefore|hence|overall|ultimately|in (?:conclusion|total|short)"
    r"|consequently|accordingly|as a result|(?:that|this) means|also(?= [^,]*\b(?:ist|sind|hat)\b)"
    r"|daher|somit|deshalb|folglich|insgesamt|donc|ainsi|par conséquent|por (?:lo )?tanto|así que"
    rf"|entonces|итак|значит|таким образом|следовательно|поэтому|kwa hivyo|অতএব|সুতরাং|కాబట్టి){_END}"
    r"|所以|因此|综上(?:所述)?|したがって|よって|だから|ดังนั้น)[,，、:]?",
    re.IGNORECASE,
)
"""A compiled pattern for a word that opens a conclusion, such as "Therefore,".

Use `match`: it takes in the Markdown marks before the word and a comma after it.
"""
REASON = re.compile(
    rf",? (?:because|since|weil|parce que|porque|потому что){_END}|[,，]?因为", re.IGNORECASE
)
SECOND_THOUGHT = re.compile(
    r"(?:(?<![a-z] )|but )\b(?:wait|actually|moment)[,.!—…:]|\b(?:correction|on second thoughts?"
    r"|i was wrong|my mistake|oops|recheck\w*|reconsider\w*|korrektur|is actually)\b"
    r"|等等|不对|更正",
    re.IGNORECASE,
)
HEDGE = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|maybe|perhaps|might|either|guess|initial\w*"
    r"|tentative\w*|provisional\w*|preliminary|draft|proposed|given|claimed|student|expected"
    r"|reference|previous|at first)\b|[?？]",
    re.IGNORECASE,
)
NEGATION = re.compile(
    rf"{_START}(?:not|no|never|neither|nor|cannot|without|nicht|kein(?:e[mnrs]?)?|nie|pas|non"
    rf"|nunca|не|нет|না){_END}|n['’]t\b|"
    r"[不没非未无無]|ない|ません|ไม่",
    re.IGNORECASE,
)
"""A compiled pattern for a word of negation, such as "not" or "kein". Use `search`."""
# Beside an amount, these are part of it.
DIRECTION = re.compile(
    r"\b(?:los(?:s|es|t)|gain\w*|profit|ow(?:es?|ed)|debt|(?:in|de)creas\w+|ris(?:es?|en)|rose|f[ae]lls?"
    r"|drops?|north|south|east|west|earl(?:y|ier)|later?)\b(?! (?:to|is|was|of)\b)",
    re.IGNORECASE,
)
MINUS = rf"{_START}(?i:negative|minus|moins|menos|минус) |[负負]|零下|マイナス"
ASKS_QUANTITY = re.compile(
    r"\bhow (?:many|much|long|old|far|fast|tall|high)\b|\b(?:calculate|compute|solve)\b"
    r"|\b(?:what|find)\b[^.?\n]{0,80}\b(?:total|sum|number of|cost|price|value|average|percent\w*"
    r"|difference|product|area|probability|amount|profit|age|speed|dose|time|temperature)\b"
    r"|\bwhat(?:['’]s| is) \W{0,3}\d|\d ?[+*×÷] ?\d"
    r"|wie ?viel|wie (?:lange?|alt|weit|hoch)|combien|cuánt|quant[oa]s?\b|скольк|ngapi|kiasi gani"
    r"|多少|几|计算|いく[つら]|何[個人円歳枚本回分時]|กี่|เท่า(?:ไร|ไหร่|ใด)|কত|ఎంత|ఎన్ని",
    re.IGNORECASE,
)
_PLEASANTRY = re.compile(
    r"\W{0,4}(?:(?:sure|certainly|of course|okay|ok|alright|great question)\W{0,4}$"
    r"|let me know|feel free|(?:so,? )?good luck|(?:best|kind) regards"
    r"|(?:i )?hope (?:this|that)|would you like|if you (?:have|need|want))",
    re.IGNORECASE,
)
# They add nothing to a decision, wherever they stand in it.
IDLE_WORDS = frozenset(
    "the an so thus therefore hence final finally answer is are it that this overall".split()
)
_CONCLUDES = re.compile(
    r"=|\b(?:so|thus|therefore|total|answer|result|hence|leaves|left|gives|makes|means|overall"
    r"|should|must|best|final|decision)\b|答案",
    re.IGNORECASE,
)
_COMMON = frozenset(
    "that this with from have they their there will would about what which your".split()
)
_WORD = re.compile(rf"{LETTER}+")


def is_pleasantry(sentence: str) -> bool:
    """Whether a sentence is only polite, as "Sure!" or "Let me know if that helps" is."""
    return bool(_PLEASANTRY.match(sentence))


def concludes(step: str) -> bool:
    """Whether a step is worded as a conclusion, as "So it is 7" is."""
    return bool(_CONCLUDES.search(step) or CONNECTIVE.match(step))


def echoes(step: str, statement: str) -> bool:
    """Whether a step shares much of a statement's vocabulary.

    Words are compared by their first five letters, and short or common ones are ignored. It takes
    two shared words, or half of the words of the shorter text.
    """
    ours, theirs = (
        {w[:5] for w in normalise(t).split() if len(w) > 3} - _COMMON for t in (step, statement)
    )
    shared = len(ours & theirs)
    return shared >= 2 or (shared > 0 and 2 * shared >= min(len(ours), len(theirs)))


def is_commentary(name: str) -> bool:
    """Whether a field, a tag or a label of this name only explains."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return bool(COMMENTARY.search(" ".join(_WORD.findall(spaced))))
