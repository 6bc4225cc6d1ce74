"""A proposal in a terminal. The verdict comes last, where the eye is after a long diff."""

from evalplane.cli.proposals import wording
from evalplane.cli.proposals.diff import diff_lines
from evalplane.cli.tables import print_table
from evalplane.cli.terminal import say, say_wrapped, width
from evalplane.v1.proposals_pb2 import Proposal

_LABEL_WIDTH = len("undecided  ")


def print_proposal(proposal: Proposal) -> None:
    say_wrapped(f"{wording.name(proposal)}: {proposal.title}")
    for line in proposal.body.splitlines():
        say_wrapped(line, "  ")
    say()
    for line in diff_lines(proposal.diff, width()):
        say(line)
    say()
    for heading, fact in wording.facts(proposal).items():
        say_wrapped(fact, heading.ljust(_LABEL_WIDTH))
    if looks := wording.look_rows(proposal.evidence):
        say()
        say(f"{proposal.evidence.score}, at each look")
        print_table(looks)
    for caveat in wording.caveats(proposal):
        say_wrapped(caveat)
    if proposal.gates:
        say()
    for gate in proposal.gates:
        label = wording.outcome_word(gate).ljust(_LABEL_WIDTH)
        say_wrapped(f"{gate.name}: {gate.sentence}", label)
    say()
    say_wrapped(wording.verdict(proposal))
