"""A suite's report for a terminal, and as Markdown, JSON and JUnit. Agents' text stays text."""

import json
from dataclasses import asdict
from xml.etree import ElementTree

from evalplane.cli.proposals.markdown import as_text as as_markdown_text
from evalplane.cli.suites import wording
from evalplane.cli.suites.figures import Report
from evalplane.cli.tables import print_table
from evalplane.cli.terminal import printable, say, say_wrapped


def print_report(report: Report) -> None:
    say_wrapped(wording.title(report))
    if caveat := wording.caveat(report.results.plan):
        say_wrapped(caveat)
    for tier in report.tiers:
        say()
        say(wording.tier_heading(report, tier))
        print_table(wording.rows(report, tier))
    for task in report.results.tasks:
        if problems := wording.problems(task):
            say()
            say(task.name)
            for problem in problems:
                say_wrapped(problem, "  - ")
    say()
    for line in [*wording.notes(report), wording.verdict(report)]:
        say_wrapped(line)


def as_markdown(report: Report) -> str:
    sections = [
        f"### {as_markdown_text(wording.title(report))}",
        f"**{as_markdown_text(wording.verdict(report))}**",
        wording.caveat(report.results.plan),
    ]
    for tier in report.tiers:
        rows = wording.rows(report, tier)
        cells = [[_cell(str(cell)) for cell in row.values()] for row in rows]
        table = [list(map(_cell, rows[0])), ["---", *["--:"] * (len(rows[0]) - 1)], *cells]
        sections.append(f"#### {as_markdown_text(wording.tier_heading(report, tier))}")
        sections.append("\n".join(f"| {' | '.join(row)} |" for row in table))
    bullets = [
        f"- **{as_markdown_text(task.name)}**: {as_markdown_text(problem)}"
        for task in report.results.tasks
        for problem in wording.problems(task)
    ]
    sections.append("\n".join(bullets))
    sections += [f"Note: {as_markdown_text(note)}" for note in wording.notes(report)]
    return "\n\n".join(filter(None, sections)) + "\n"


def _cell(text: str) -> str:
    # A bar ends a cell even inside code.
    return as_markdown_text(text.replace("|", "¦"))


def as_json(report: Report) -> str:
    change = report.change and report.change.comparison
    document = {
        "exit_code": report.exit_code,
        "verdict": wording.verdict(report),
        "caveat": wording.caveat(report.results.plan) or None,
        "tiers": {
            tier: {
                "tasks": summary.items,
                "invalid": summary.invalid,
                "pass_rate": summary.mean,
                "interval": summary.interval and asdict(summary.interval),
            }
            for tier, summary in report.tiers.items()
        },
        "change": change and asdict(change) | {"finding": change.finding.name.lower()},
        "suggested_tiers": {
            task.name: task.suggested_tier for task in wording.suggested_moves(report)
        },
        "plan": asdict(report.results.plan),
        "shards": report.results.shards,
        "tasks": [
            asdict(figures) | asdict(trials)
            for figures, trials in zip(report.tasks, report.results.tasks, strict=True)
        ],
    }
    return json.dumps(document) + "\n"


def as_junit(report: Report) -> str:
    """A test case is a task. A frontier task that falls short is skipped, as it never gates."""
    plan = report.results.plan
    trials = {task.name: task for task in report.results.tasks}
    root = ElementTree.Element("testsuites", name=printable(wording.title(report)))
    for tier in report.tiers:
        name = printable(f"{plan.suite}.{tier}")
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for task in report.of(tier):
            seconds = f"{task.seconds.total if task.seconds else 0:.3f}"
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=printable(task.name), time=seconds
            )
            outcome = f"passed {task.passed} of {task.valid} valid trials; {task.invalid} invalid"
            if task.fell_short or not task.valid:
                kind = "skipped" if tier == "frontier" else "failure" if task.valid else "error"
                problems = "\n".join(map(printable, wording.problems(trials[task.name])))
                ElementTree.SubElement(case, kind, message=outcome).text = problems
            ElementTree.SubElement(case, "system-out").text = f"{outcome}\n{wording.caveat(plan)}"
        counts = {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }
        for attribute, tag in counts.items():
            suite.set(attribute, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
