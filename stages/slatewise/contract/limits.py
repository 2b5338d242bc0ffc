"""The largest inputs that are served. Anything past them is refused before the work is done."""

BODY_BYTES = 64 * 2**20
CANDIDATES = 10_000
DIMENSIONS = 4_096
K = 1_000
ID_LENGTH = 256
IDS_IN_LIST = 10_000
SHOWN = 1_000
ATTRIBUTES = 128
LABELS_PER_ITEM = 64
DEADLINE_MS = 60_000
FEEDBACK_EVENTS = 10_000
