"""One module per noun. It has `verbs`, a Typer app, or else a single `command`."""
