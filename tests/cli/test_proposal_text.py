import json
import re

import pytest
from markdown_it import MarkdownIt

from evalplane.cli.proposals.diff import diff_lines
from evalplane.cli.proposals.markdown import summary
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_HELD, FieldChange, Proposal

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def diff(before, after, width=80):
    change = FieldChange(path=["a", "b.c"], before_json=json.dumps(before))
    change.after_json = json.dumps(after)
    return list(diff_lines([change], width))


def saying(text, times=1):
    """A proposal with `text` wherever a user's can be."""
    return Proposal(
        id=1,
        state=PROPOSAL_STATE_HELD,
        **dict.fromkeys(["subject", "title", "body", "reason", "decided_by"], text),
        warnings=[text] * times,
        gates=[{"name": text, "sentence": text}] * times,
        diff=[{"path": [text], "before_json": '""', "after_json": json.dumps(f"\n{text}")}] * times,
        evidence={"dataset": text, "score": text, "looks": [{"items": 20}]},
    )


def test_long_prompt_shows_the_changed_line_in_its_context():
    prompt = "\n".join(f"rule {n}" for n in range(100))

    assert diff(prompt, prompt.replace("rule 50", "be \x1b[1mkind")) == [
        '@@ a."b.c" @@',
        *("  …", "  rule 48", "  rule 49"),
        *("- rule 50", "+ be \\x1b[1mkind"),
        *("  rule 51", "  rule 52", "  …"),
    ]


def test_diff_tells_a_number_from_its_text_and_folds_without_loss():
    assert diff(1, "1")[1:] == ["- 1", '+ "1"']
    long = "word " * 40 + "x" * 70
    added = diff(None, long, width=30)[2:]
    assert max(map(len, added)) <= 30
    assert "".join(line.removeprefix("+ ") for line in added) == json.dumps(long)


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> <b>bold</b> <!-- &amp;",
        "[a](b) ![a](b) **a** _a_ ~~a~~ a | b \\",
        "@octocat `@octocat` \\`@a` a@b.example #12 GH-12 https://a.example www.a.example :tada:",
        "a\n```\n# b\n\n    c\r- d\n" + "`" * 300,
    ],
)
def test_users_text_stays_text_in_markdown(text):
    def shape(tokens):
        inline = [child.type for token in tokens for child in token.children or []]
        markup = [kind for kind in inline if kind not in ("text", "code_inline")]
        return [token.type for token in tokens], markup

    tokens = GITHUB.parse(summary(saying(text), {}))

    assert shape(tokens) == shape(GITHUB.parse(summary(saying("plain"), {})))
    prose = [c.content for token in tokens for c in token.children or [] if c.type == "text"]
    assert not re.search(r"@|#\d|GH-|://|www\.|:tada:", " ".join(prose))
    title = "".join(child.content for child in tokens[1].children)
    assert title == "Proposal 1: " + text.replace("\n", "\\n").replace("\r", "\\r")


def test_markdown_of_a_huge_proposal_fits_a_comment_and_keeps_its_end():
    text = summary(saying("<`😀@ " * 5_000, times=30), {"To go on": "evalplane proposal show 1"})

    assert len(text.encode()) < 65_536
    assert GITHUB.parse(text)[-1].content.startswith("evalplane proposal show 1")
