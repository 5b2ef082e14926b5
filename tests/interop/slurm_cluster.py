"""Real slurmctld and slurmd: see slurm_cluster.sh."""

from contextlib import closing

import pytest
from lab import until
from sandbox import Sandbox


class Slurm(Sandbox):
    """Jobs do not see what a test puts in `unshared`."""

    def __init__(self):
        super().__init__()
        self.env["SLURM_CONF"] = str(self.folder / "slurm.conf")
        self.unshared = self.folder / "unshared"

    def jobs(self):
        """The ids of those that have not ended."""
        return self.ok("squeue", "--all", "--noheader", "--format=%i").split()

    def empty(self):
        if jobs := self.jobs():
            self.ok("scancel", "--quiet", *jobs)
        until("Slurm has no jobs", lambda: not self.jobs())


@pytest.fixture(scope="module")
def slurm_cluster():
    with closing(Slurm()) as cluster:
        cluster.start("slurm_cluster.sh")
        yield cluster


@pytest.fixture
def slurm(slurm_cluster):
    """A module's tests share one cluster, and each finds it idle."""
    yield slurm_cluster
    slurm_cluster.empty()
