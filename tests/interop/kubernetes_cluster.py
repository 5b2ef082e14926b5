"""A real API server, scheduler, controller manager and kubelet: see kubernetes_cluster.sh."""

import json
from contextlib import closing

import pytest
from lab import BINARY, REPOSITORY, until
from sandbox import Sandbox

INSTALLED = REPOSITORY / "target/interop/kubernetes"
DEPLOY = REPOSITORY / "deploy/kubernetes"
IMAGE = "localhost/bare:1"
NAMESPACE = "allot"


class Kubernetes(Sandbox):
    """`env` gives the admin's rights. The file `kubeconfig` gives only those of rbac.yaml."""

    def __init__(self):
        super().__init__()
        programs = f"{INSTALLED}/conda/bin:{INSTALLED}/debian/usr/bin:{INSTALLED}/debian/usr/sbin"
        self.env["PATH"] = f"{programs}:{self.env['PATH']}"
        self.env["KUBECONFIG"] = str(self.folder / "kubeconfig")
        self.kubeconfig = self.folder / "least.kubeconfig"

    def start(self):
        [busybox] = INSTALLED.glob("debian/**/bin/busybox")
        super().start("kubernetes_cluster.sh", BUSYBOX=str(busybox))
        self.kubectl("apply", "--filename", DEPLOY / "rbac.yaml")
        until("pods can be made", lambda: "default" in self.names("serviceaccounts"))
        self.token = self.kubectl("create", "token", "allot-server", "--duration=24h")
        self.write_kubeconfig(self.kubeconfig, {"token": self.token})

    def write_kubeconfig(self, path, user, server="https://127.0.0.1:443"):
        cluster = {"server": server, "certificate-authority": str(self.folder / "authority.crt")}
        context = {"cluster": "lab", "user": "server", "namespace": NAMESPACE}
        config = {
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "server", "user": user}],
            "contexts": [{"name": "lab", "context": context}],
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, **options):
        return self.ok("kubectl", f"--namespace={NAMESPACE}", *arguments, **options)

    def get(self, kind):
        return json.loads(self.kubectl("get", kind, "--output=json"))["items"]

    def names(self, kind):
        return [item["metadata"]["name"] for item in self.get(kind)]

    def template(self, *folders):
        """A pod that has the machine's programs, `allot` in its PATH, the network that `enter`
        gives, and `folders` to write in. Save it as JSON for a pool's `template`."""
        shared = [("/usr", "/usr", True), (BINARY, "/opt/bin/allot", True)]
        shared += [(folder, folder, False) for folder in folders]
        volumes, mounts = [], []
        for index, (source, target, read_only) in enumerate(shared):
            volumes.append({"name": f"v{index}", "hostPath": {"path": str(source)}})
            mounts.append({"name": f"v{index}", "mountPath": str(target), "readOnly": read_only})
        agent = {"name": "agent", "image": IMAGE, "imagePullPolicy": "Never"}
        containers = [agent | {"volumeMounts": mounts}]
        return {"spec": {"hostNetwork": True, "containers": containers, "volumes": volumes}}

    def empty(self):
        self.kubectl("delete", "resourcequotas,pods", "--all", "--now")
        until("no Secret is left", lambda: not self.get("secrets"))


@pytest.fixture(scope="module")
def kubernetes_cluster():
    with closing(Kubernetes()) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def kubernetes(kubernetes_cluster):
    """A module's tests share one cluster, and each finds it idle."""
    yield kubernetes_cluster
    kubernetes_cluster.empty()
