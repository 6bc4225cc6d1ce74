"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evalplane
from evalplane_server.policies.policy import Policy, combine
from tests.console.reader import Reader, fields_of
from tests.support.postgres import free_port
from tests.support.processes import EVALPLANE, ServerProcess, environment_for

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for pattern in ("*.md", "docs/*.md", "examples/*/README.md")
    for page in sorted(ROOT.glob(pattern))
]

RUNNABLE = ["python", "workers", "resolving", "tracing", "workflows"]
FENCED = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)


def blocks(page, language, *sections):
    """The page's examples, or only those under these second-level headings."""
    text = (ROOT / page).read_text()
    if sections:
        text = "".join(text.split(f"\n## {name}\n")[1].split("\n## ")[0] for name in sections)
    return [code for kind, code in FENCED.findall(text) if kind == language]


def examples_for_pytest():
    return blocks("docs/workers.md", "python", "Testing", "Scorers")


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(command, folder, environment, exit_code=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=environment | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout


def test_readme_commands_print_what_the_readme_shows(tmp_path):
    folder = shutil.copytree(
        ROOT / "examples" / "quickstart",
        tmp_path / "quickstart",
        ignore=shutil.ignore_patterns(".evalplane"),
    )
    script = "".join(block for block in blocks("README.md", "sh") if block.startswith("evalplane"))

    printed = run(["sh", "-ec", script], folder, dict(os.environ))

    for shown in blocks("README.md", "text"):
        assert shown in printed
    assert blocks("README.md", "python")[0] in (folder / "agent.py").read_text()


def test_tutorial_leads_from_a_function_to_a_version_approved_in_the_console(tmp_path):
    page = "docs/tutorial.md"
    prepare, serve, load, work, compare, use, propose, link, use_again = blocks(page, "sh")
    compared, before, waits, after = blocks(page, "text")
    checkout, folder = tmp_path / "checkout", tmp_path / "desk"
    checkout.mkdir()
    (checkout / "examples").symlink_to(ROOT / "examples")

    def typed(commands, exit_code=0):
        return run(["sh", "-ec", commands], folder, dict(os.environ), exit_code)

    run(["sh", "-ec", prepare], checkout, dict(os.environ))
    for file in blocks(page, "python") + blocks(page, "toml"):
        (folder / file.split()[1]).write_text(file)  # its first line is "# NAME"

    assert serve == "evalplane serve\n"  # which is given free ports here
    http = f"127.0.0.1:{free_port()}"
    with ServerProcess(folder / ".evalplane", None, "--http-listen", http):
        typed(load)
        with subprocess.Popen([*EVALPLANE, *work.split()[1:]], cwd=folder) as worker:
            try:
                assert compared in typed(compare)
                assert typed(use) == before
                assert waits.strip() in typed(propose, exit_code=4)
            finally:
                worker.kill()

        with Reader(f"http://{http}") as browser:
            browser.sign_in(**fields_of(browser.read(typed(link).strip())))
            assert "Know more words" in browser.read("/")
            form = fields_of(browser.read("/proposals/1"))
            browser.send_form("/proposals/1/approve", reason="It is better", **form)
        assert typed(use_again) == after


@pytest.mark.parametrize("page", [f"docs/{name}.md" for name in RUNNABLE])
def test_python_examples_run(page, sqlite_endpoint, tmp_path):
    if page == "docs/workers.md":
        with evalplane.Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as plane:
            for tone in ("curt", "kind"):
                plane.create_version("harness:support-desk", {"tone": tone})
    examples = [code for code in blocks(page, "python") if code not in examples_for_pytest()]
    assert examples
    (tmp_path / "examples.py").write_text("\n".join(examples))

    run([sys.executable, "examples.py"], tmp_path, environment_for(sqlite_endpoint))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_readme_lists_every_page_of_the_manual():
    tables = prose(ROOT / "README.md").split("\n## Manual\n")[1]
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", tables)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_policies_are_read_and_differ_from_the_defaults():
    policies = [combine(toml) for page in PAGES for toml in blocks(page, "toml")]
    assert policies
    assert Policy() not in policies
