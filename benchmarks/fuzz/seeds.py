"""Where the fuzzer starts: the strings in each parser's tests, and real files."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
_TESTS = {
    "sse": "protocols/test_sse.py",
    "think_tags": "text/test_tags.py",
    "speak_tags": "plugins/disclosure/test_parsers.py",
    "belief_tags": "plugins/beliefs/test_parsers.py",
    "posterior": "plugins/beliefs/test_parsers.py",
    "config": "config/test_loading.py",
    "config_values": "config/test_loading.py",
}
_BELIEF_TAGS = ("posterior", "selected_intent", "selected_content", "utterance")
_YAML = ["&a ", "*a", "<<: ", "? ", "- ", "|\n", "---\n", "%YAML 1.1\n", "${A:-b}", "$${A}", "\\"]
_YAML += [f"!!{tag} " for tag in ("set", "omap", "pairs", "binary", "int", "float", "bool", "str")]
_YAML += ["!!timestamp ", "!x ", "null", "[]", "{}", "''", ".nan", ".inf", "-1", "2030-01-01", "0x"]
_UPSTREAM = 'upstreams: {local: {url: "http://127.0.0.1:8000/v1"}}\n'


def seeds(target: str) -> list[bytes]:
    """Each comes under every setting of the options."""
    if target == "config":
        return [b"\0\0" + text.encode() for text in configs()]
    if target == "config_values":
        return [bytes([number]) for number in range(len(configs()))]
    found = _strings(target)
    if target == "sse":
        captures = sorted((ROOT / "tests/fixtures/captures").glob("*.http"))
        found += [file.read_bytes()[-400:] for file in captures]
    return [bytes([options, 0]) + text for text in found for options in range(4)]


def words(target: str) -> list[bytes]:
    """Coverage does not see into a regular expression, so the fuzzer is told what they seek."""
    found = [text for text in _strings(target) if 0 < len(text) <= 20]
    if target == "belief_tags":
        found += [f"<{slash}{name}>".encode() for name in _BELIEF_TAGS for slash in ("", "/")]
    if target == "config":
        schema = (ROOT / "docs/config.schema.json").read_text()
        names = {f"{name}: " for name in re.findall(r'"([a-z_]+)": \{', schema)}
        found += [word.encode() for word in [*_YAML, *sorted(names)]]
    return found


def _strings(target: str) -> list[bytes]:
    tree = ast.parse((ROOT / "tests" / _TESTS[target]).read_text())
    values = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    texts = [v.encode(errors="ignore") if isinstance(v, str) else v for v in values]
    return sorted({text for text in texts if isinstance(text, bytes)})


def configs() -> list[str]:
    """The shipped policies, and the examples in the manual."""
    texts = [file.read_text() for file in sorted((ROOT / "policies").glob("*.yaml"))]
    for page in sorted((ROOT / "docs").glob("*.md")):
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            missing = [n for n in ("version: 1\n", _UPSTREAM) if n.split()[0] not in text]
            texts.append("".join(missing) + text)
    # Changes to a comment, or after an unset variable, would test nothing.
    return [re.sub(r"\$\{(\w+)\}", r"${\1:-\1}", re.sub(r"(?m)(^| )#.*", "", t)) for t in texts]
