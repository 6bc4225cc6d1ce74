"""How a command ends. Typer gives a usage error 2."""

DONE = 0
ERROR = 1
REJECTED = 3
WAITS_FOR_A_PERSON = 4
INTERRUPTED = 130
