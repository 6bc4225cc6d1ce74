"""`evalplane` with a flaw patched in, to show that the checker finds it.

python -m tests.robustness.flawed_server FLAW serve ...
"""

import sys

from evalplane import cli
from evalplane.v1.leases_pb2 import Ack, ServerFrame
from evalplane_server.leases.ledger import Ledger
from evalplane_server.leases.stream import Stream


def remove_the_fence():
    Ledger.claimed = lambda ledger, holder, key: ledger.open_run(key[1])


def ack_before_the_commit():
    def receive_and_ack(stream, frame, receive=Stream.receive):
        receive(stream, frame)
        if claims := [result.claim for result in frame.complete.results]:
            stream.send(ServerFrame(ack=Ack(stored=claims)))

    Stream.receive = receive_and_ack


FLAWS = {"no-fence": remove_the_fence, "early-ack": ack_before_the_commit}

if __name__ == "__main__":
    FLAWS[sys.argv.pop(1)]()
    cli.main()
