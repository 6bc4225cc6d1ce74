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
from tests.support.processes import environment_for

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]

RUNNABLE = ["python", "workers", "resolving", "tracing", "reading-traces", "workflows", "trials"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run(command, folder, environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=environment | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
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


@pytest.mark.parametrize("page", [f"docs/{name}.md" for name in RUNNABLE])
def test_python_examples_run(page, sqlite_endpoint, tmp_path):
    if page == "docs/workers.md":
        with evalplane.Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as plane:
            for tone in ("curt", "kind"):
                plane.create_version("harness:support-desk", {"tone": tone})
    examples = blocks(page, "python")
    assert examples
    (tmp_path / "examples.py").write_text("\n".join(examples))

    run([sys.executable, "examples.py"], tmp_path, environment_for(sqlite_endpoint))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_policies_are_read_and_differ_from_the_defaults():
    policies = [combine(toml) for page in PAGES for toml in blocks(page, "toml")]
    assert policies
    assert Policy() not in policies
