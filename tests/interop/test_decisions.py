"""The benchmark of decisions, unoptimised and on a small cluster. It audits both sides itself."""

import re
import subprocess

import pytest
from lab import REPOSITORY


@pytest.mark.parametrize("part", ["arrivals", pytest.param("backlog", marks=pytest.mark.short)])
def test_allot_and_yarn_place_the_same_stream(part):
    cargo = ["cargo", "test", "--workspace", "--locked", "--bench", "decisions"]
    output = subprocess.run(
        [*cargo, "--", part, "--nodes", "100", "--round", "100"],
        cwd=REPOSITORY,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    rows = re.findall(r"^  (allot|YARN)  .* ([\d.]+)% full", output, re.MULTILINE)
    assert [side for side, _ in rows] == ["allot", "YARN"], output
    assert all(80 < float(full) < 93 for _, full in rows), output
