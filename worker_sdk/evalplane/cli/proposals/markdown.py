"""A proposal as a pull request's comment, in which users' text stays text."""

import re
from collections.abc import Iterable, Mapping

from evalplane.cli.proposals import wording
from evalplane.cli.proposals.diff import diff_lines, folded
from evalplane.cli.report import sentence
from evalplane.cli.terminal import printable
from evalplane.v1 import proposals_pb2 as pb

# Five sections of this size, and the few other lines, fit GitHub's 65,536 characters.
_SECTION_BYTES = 11_000
_TEXT_CHARACTERS = 500
# It also bounds a run of backticks: GitHub takes no fence for longer than 255.
_BLOCK_WIDTH = 100

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#!]")
# GitHub links these after it has read the Markdown, escaped or not, except in code.
_LINKED = re.compile(r"@|#\d|://|www\.|\bGH-\d|:[\w+-]+:|\b(?=\d*[a-f])[0-9a-f]{7,40}\b", re.I)
_MARKS = {pb.GATE_OUTCOME_PASSED: "✅", pb.GATE_OUTCOME_WAITS: "⏸️", pb.GATE_OUTCOME_REJECTED: "❌"}


def summary(proposal: pb.Proposal, commands_by_purpose: Mapping[str, str]) -> str:
    facts = wording.facts(proposal)
    sections = [
        [f"### {wording.name(proposal)}: {as_text(proposal.title)}"],
        [f"**{wording.standing(proposal)}.** {as_text(wording.reason(proposal))}".rstrip()],
        _fitted(
            [
                *map(_gate, proposal.gates),
                *(f"- ⚠️ {as_text(sentence(warning))}" for warning in proposal.warnings),
            ]
        ),
        ["#### Evidence"],
        _fitted(f"- **{heading}** {as_text(fact)}" for heading, fact in facts.items()),
        _looks(proposal.evidence),
        wording.caveats(proposal),
        ["#### Change"],
        _fenced(diff_lines(proposal.diff, _BLOCK_WIDTH), "diff"),
        _fenced(
            (piece for line in proposal.body.splitlines() for piece in folded(line, _BLOCK_WIDTH)),
            "text",
        ),
        _fenced(
            (
                printable(f"{command}  # {why.lower()}")
                for why, command in commands_by_purpose.items()
            ),
            "sh",
        ),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _gate(gate: pb.Gate) -> str:
    mark, outcome = _MARKS.get(gate.outcome, "▫️"), wording.outcome_word(gate)
    return f"- {mark} **{outcome}** {as_text(gate.name)}: {as_text(gate.sentence)}"


def _looks(evidence: pb.Evidence) -> list[str]:
    rows = wording.look_rows(evidence)
    if not rows:
        return []
    table = [list(rows[0]), ["--:"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    lines = [f"| {' | '.join(cells)} |" for cells in table]
    return [f"The score {as_text(evidence.score)}, at each look:", "", *lines]


def as_text(text: str) -> str:
    """For use within a line, not at its start."""

    def inert(match: re.Match[str]) -> str:
        word = match[0]
        return f"`{word}`" if _LINKED.search(word) else _MARKUP.sub(r"\\\g<0>", word)

    shown = printable(text)
    if len(shown) > _TEXT_CHARACTERS:
        shown = shown[:_TEXT_CHARACTERS] + "…"
    return re.sub("[^ `]+|`", inert, shown)


def _fenced(lines: Iterable[str], language: str) -> list[str]:
    kept = _fitted(lines)
    longest = max(map(len, re.findall("`+", "\n".join(kept))), default=0)
    fence = "`" * max(3, longest + 1)
    return [fence + language, *kept, fence] if kept else []


def _fitted(lines: Iterable[str]) -> list[str]:
    kept: list[str] = []
    room = _SECTION_BYTES
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return [*kept, "… cut here; `evalplane proposal show` has the rest"]
        kept.append(line)
    return kept
