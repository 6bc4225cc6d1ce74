"""Whatever users and agents write is shown as text, on a page of bounded size."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane import limits
from evalplane.v1.proposals_pb2 import FieldChange
from evalplane.v1.runs_pb2 import Score
from evalplane_server.console import diffing
from evalplane_server.console.charts import Axis
from evalplane_server.console.text import readable
from tests.console.reader import links_of, words_of
from tests.support.raw import SUBJECT, failure, item, result
from tests.support.spans import TRACE, export, of, send, span

MARKUP = "\"'><xss a=`b`>{{7*7}}"
UNSEEN = "\x1b\u202e\u2066\U000e0041"
PAGE_BYTES = limits.MIB

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def test_markup_and_controls_stay_text_on_every_page(api, admin):
    prose = MARKUP + UNSEEN
    value = {prose: f"{prose}\0\ud83d"}
    api.import_items([item(value, id=MARKUP, tags=[MARKUP], expected=value[prose])])
    api.CreateVersion(subject=SUBJECT, content_json=json.dumps(value), note=MARKUP, live=True)
    author = api.with_key(api.CreateKey(roles=["ROLE_APPROVER"], name=MARKUP).secret)
    proposal = author.SubmitProposal(
        subject=SUBJECT, changes_json=json.dumps({prose: prose}), title=prose, body=prose
    ).proposal
    author.RejectProposal(id=proposal.id, reason=prose)
    api.CreateExperiment(subject=SUBJECT, dataset="cases", candidate="2", baseline="1")
    said = json.dumps([{"role": prose, "content": value[prose]}])
    step = span(1, name=prose, **{prose: prose, "session.id": prose, "gen_ai.input.messages": said})
    step.status.MergeFrom(type(step.status)(code=2, message=prose))
    fields = {
        "output_json": json.dumps(value),
        "scores": [Score(name=MARKUP, value=1, comment=prose)],
        "spans_otlp": export(step).SerializeToString(),
    }
    api.worker(MARKUP, code_revision=MARKUP).finish(
        lambda run: (
            result(run, **fields)
            if run.version_id.endswith("@1")
            else failure(run, message=prose, final=True)
        )
    )
    send(api, step)

    pages, ahead = {}, ["/", f"/traces?session={MARKUP}", f"/sign-in?link={MARKUP}"]
    while ahead:
        if (path := ahead.pop()) not in pages:
            answer = admin.get(path)
            assert answer.status_code == 200, path
            is_page = answer.headers["content-type"].startswith("text/html")
            assert is_page or "attachment" in answer.headers["content-disposition"]
            pages[path] = answer.text if is_page else ""
            ahead += links_of(pages[path])

    assert [path for path, page in pages.items() if re.search(f"<xss|[\0{UNSEEN}]", page)] == []
    assert sum("&lt;xss" in page for page in pages.values()) > 20
    assert r"\x1b\u202e\u2066\U000e0041\x00\ud83d" in pages["/datasets/cases"]


@pytest.mark.parametrize(
    "huge",
    [
        lambda end: '"' + "a " * (limits.PAYLOAD_BYTES // 2 - 2) + end + '"',
        lambda end: "[" * 199 + "[]," * 100_000 + f'"{end}"' + "]" * 199,
    ],
    ids=["long", "deep"],
)
def test_huge_outputs_and_versions_make_small_pages_that_say_so(api, admin, huge):
    experiment, worker = api.experiment(1, baseline="1"), api.worker()
    for run in worker.claim_now():
        worker.complete(
            result(run, run.version_id[-1] == "1", output_json=huge(run.version_id[-1]))
        )
    api.CreateVersion(subject=SUBJECT, content_json=huge("x"), live=True)
    proposal = api.SubmitProposal(subject=SUBJECT, candidate_json=huge("y"), title="t").proposal

    path = f"/experiments/{experiment.id}"
    for page in (path, f"{path}?show=runs", f"{path}/runs/0", f"/proposals/{proposal.id}"):
        assert len(shown := admin.read(page)) < PAGE_BYTES
        assert "…" in shown
    assert "too long to show whole" in shown
    assert admin.read(f"/versions/{SUBJECT}@4.json") == huge("y")


def test_trace_of_the_most_spans_is_shown_in_pages(api, admin):
    last = limits.SPANS_PER_TRACE
    send(api, *(span(n, parent=n - 1, name=f"step {n}", **of(SUBJECT)) for n in range(1, last + 1)))

    first_page = admin.read(f"/traces/{TRACE.hex()}")

    assert len(first_page) < PAGE_BYTES
    assert "1 to 200 of 10,000" in words_of(first_page)
    assert f"step {last}" in admin.read(f"/traces/{TRACE.hex()}?span={last - 200}")


def test_numbers_and_keys_are_shown_as_they_were_sent():
    sent = '{"z":1.10,"a":9007199254740993,"z":1e400}'
    assert str(readable(sent, 100, indented=False)) == sent.replace(":", ": ").replace(",", ", ")
    assert [str(readable(text, 9)) for text in ('"219"', "219", '""')] == ['"219"', "219", '""']


@given(JSON, st.integers(1, 60), st.booleans())
def test_excerpt_is_the_start_of_the_whole_and_says_when_it_is_less(value, most, ascii_only):
    sent = json.dumps([value], ensure_ascii=ascii_only)
    whole, excerpt = (readable(sent, size, indented=False) for size in (10**6, most))
    assert json.loads(whole.text) == json.loads(sent)
    assert whole.text.startswith(excerpt.text)
    assert excerpt.is_cut == (excerpt.text != whole.text)


@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_diff_keeps_a_longest_common_subsequence(before, after):
    lengths = [0] * (len(after) + 1)
    for old in before:
        above = lengths.copy()
        for j, new in enumerate(after):
            lengths[j + 1] = above[j] + 1 if old == new else max(above[j + 1], lengths[j])

    pairs = diffing.shared(before, after)

    assert len(pairs) == lengths[-1]
    assert all(before[i] == after[j] for i, j in pairs)
    assert all(list(side) == sorted(set(side)) for side in zip(*pairs, strict=True))


def test_diff_compares_each_word_only_a_few_times():
    comparisons = 0

    class Word(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            nonlocal comparisons
            comparisons += 1
            return str.__eq__(self, other)

    words = diffing.MOST_COMPARED
    before, after = ([Word("abc"[n * step % 3]) for n in range(words)] for step in (1, 2))

    assert diffing.shared(before, after)
    assert comparisons < 10 * words


def changed_lines(diff):
    return [
        line.sign + "".join(p.text for p in line.pieces) for line in diff.lines if line.sign in "+-"
    ]


def test_long_change_hides_neither_a_short_one_nor_its_own_far_end():
    def change(before, after):
        return FieldChange(before_json=json.dumps(before), after_json=json.dumps(after))

    filler = "word " * 10_000
    flood, tools, far, kind = diffing.by_fields(
        [
            change("", "line\n" * 100_000),
            change("read", "delete"),
            change(f"{filler}never{filler}", f"{filler}always{filler}"),
            change("[]", []),
        ]
    )

    assert [diff.is_cut for diff in (flood, tools, far, kind)] == [True, False, False, False]
    assert changed_lines(tools) == ["-read", "+delete"]
    assert "always" in changed_lines(far)[1]
    assert changed_lines(kind) == ['-"[]"', "+[]"]


@given(st.lists(st.floats(), max_size=4))
def test_axis_takes_any_figures(values):
    axis = Axis.around(values)
    assert 1 <= len(axis.ticks) <= 6
    assert all(0 <= axis.share(value) <= 1 for value in values)
