"""The limits that the SDK and the server both enforce."""

MIB = 1024 * 1024

PAYLOAD_BYTES = 16 * MIB  # an item, a version or an output
NESTING = 200
SCORES_PER_RUN = 256
ERROR_CHARACTERS = 10_000
NAME_CHARACTERS = 200
SPANS_PER_TRACE = 10_000
CREDIT = 10_000

# Batches stay below gRPC's default receive limit of 4 MiB, unless one element alone is larger.
BATCH_BYTES = 2 * MIB
FRAME_BYTES = 64 * MIB
