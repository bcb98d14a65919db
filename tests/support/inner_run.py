"""Runs a file of tests again in another process, where they meet other surroundings."""

import subprocess
from xml.etree import ElementTree


def outcomes_of(pytest_command, report, **options):
    """Return whether each test has "passed" or was "skipped", by its name. None may fail."""
    command = [*pytest_command, "-q", "-p", "no:cacheprovider", f"--junitxml={report}"]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return {
        case.get("name"): "passed" if case.find("skipped") is None else "skipped"
        for case in ElementTree.parse(report).iter("testcase")
    }
