"""How a command ends. Typer gives a usage error 2."""

DONE = 0
ERROR = 1
INTERRUPTED = 130
