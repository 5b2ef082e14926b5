import pytest
from browser import chromium, page  # noqa: F401
from kubernetes_cluster import kubernetes, kubernetes_cluster  # noqa: F401
from lab import Lab
from network import network  # noqa: F401
from pool_driver import pools  # noqa: F401
from slurm_cluster import slurm, slurm_cluster  # noqa: F401
from spark_driver import spark  # noqa: F401
from yarn_cluster import yarn  # noqa: F401


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
