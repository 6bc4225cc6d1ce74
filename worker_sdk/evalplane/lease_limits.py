"""The limits that a Welcome announces. Kept out of `limits`, which loads no stubs."""

from evalplane import limits
from evalplane.v1 import leases_pb2 as pb

LEASE_LIMITS = pb.Limits(
    output_bytes=limits.PAYLOAD_BYTES,
    nesting=limits.NESTING,
    scores=limits.SCORES_PER_RUN,
    error_characters=limits.ERROR_CHARACTERS,
    batch_bytes=limits.BATCH_BYTES,
    frame_bytes=limits.FRAME_BYTES,
    credit=limits.CREDIT,
)
