import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from evalplane import Client
from evalplane.connection import Endpoint
from tests.support.processes import environment_for

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICKSTART = EXAMPLES / "quickstart"
WORKFLOW = (EXAMPLES / "ci/evalplane.yml").read_text()
SCRIPTS = [
    textwrap.dedent(script)
    for script in re.findall(r"run: (?:\|\n)?(.+\n(?: {10}.+\n)*)", WORKFLOW)
]
SUBJECT = re.search(r"SUBJECT: (.+)", WORKFLOW)[1]


def test_workflow_writes_no_expression_into_a_script():
    assert len(SCRIPTS) == WORKFLOW.count(" run:")
    assert not any("${{" in script for script in SCRIPTS)


def test_workflow_holds_on_the_pull_request_and_promotes_on_merge(sqlite_endpoint, tmp_path):
    propose, promote = (script for script in SCRIPTS if script.startswith("evalplane"))
    shutil.copy(QUICKSTART / "v2.json", tmp_path / "agent.json")
    title = 'Know "more" $WORDS, it\'s *time* ' * 8
    with Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as plane:
        plane.import_dataset(QUICKSTART / "tickets.csv", name="tickets", subject=SUBJECT)
        plane.create_version(SUBJECT, {"keywords": {}, "tone": "kind"}, live=True)
        proposer = Endpoint(sqlite_endpoint.address, plane.create_key("proposer").secret)
        environment = environment_for(proposer) | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SUBJECT": SUBJECT,
            "TITLE": title,
            "URL": "https://github.example/desk/pull/7",
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "step.md"),
        }

        def live_after(script):
            subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
            return plane.get_version(SUBJECT).number

        answer = runpy.run_path(QUICKSTART / "agent.py")["answer"]
        with plane.eval_worker(subjects=[SUBJECT], run=answer):
            assert [live_after(job) for job in (propose, propose, promote, promote)] == [1, 1, 2, 2]

        assert [proposal.title for proposal in plane.list_proposals()] == [title[:200]]
        assert "Proposal 1 is held" in (tmp_path / "summary.md").read_text()
