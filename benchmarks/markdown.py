"""Markdown tables, a line at a time."""


def header(*titles):
    print()
    line(*titles)
    print("|---" * len(titles) + "|", flush=True)


def line(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
