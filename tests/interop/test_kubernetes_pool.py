"""The Kubernetes back end, against a real cluster, with no rights but those of rbac.yaml."""

import json
import re
import secrets

import pytest
from kubernetes_cluster import DEPLOY, IMAGE, NAMESPACE
from lab import until
from pool_driver import AWKWARD, Refusal


@pytest.fixture
def template(kubernetes, pools):
    """A test may change it before it opens a pool."""
    return kubernetes.template(pools.folder)


@pytest.fixture
def open_pool(kubernetes, pools, template):
    def open_pool(keys=None, env=None, enter=None, **shape):
        path = pools.folder / f"{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(template))
        keys = {"kubeconfig": kubernetes.kubeconfig, "template": path} | (keys or {})
        env = {"PATH": kubernetes.env["PATH"], "HOME": str(pools.folder)} | (env or {})
        return pools.open(enter or kubernetes.enter, env, kubernetes=keys, **shape)

    return open_pool


def agent_of(template):
    return template["spec"]["containers"][0]


def stop_all(pool):
    for name in pool.agents():
        pool.stop(name)
    pool.wait_until_empty()


def test_agents_run_wait_for_gpus_and_leave_nothing(kubernetes, pools, open_pool):
    config = pools.folder / AWKWARD
    pool = open_pool(gpus=3, config=config)
    first = pool.start("p-1")
    pool.wait_for("p-1", "running")
    arguments = first.words("arguments")
    assert arguments[:3] == ["agent", "--pooled", "--name=p-1"]
    assert f"--config={config}" in arguments
    assert first.file("token").read_text() == first.token
    [pod] = kubernetes.get("pods")
    shape = {"cpu": "1", "memory": "128Mi", "nvidia.com/gpu": "3"}
    assert agent_of(pod)["resources"] == {"requests": shape, "limits": shape}
    assert not any(first.token in text for text in [str(pod), *kubernetes.logs().values()])

    second = pool.start("p-2")
    assert "Unschedulable" in pool.wait_for("p-2", "waiting", "Insufficient nvidia.com/gpu")
    pool.restart()
    assert pool.stages() == {"p-1": "running", "p-2": "waiting"}
    pool.stop("p-1")
    first.wait_until("terminated")
    second.wait_until("started")
    pool.stop("never-started")
    stop_all(pool)
    until("nothing is left", lambda: not kubernetes.get("pods,secrets"))
    assert list(pool.folder.iterdir()) == []


def test_a_pod_runs_allot_from_its_path(open_pool):
    pool = open_pool(program=None)
    # A program that is missing, or cannot be loaded, would end with a code above 125.
    pool.start("p-1", token="none")
    assert re.search("ended with exit code [12]: Error: .", pool.wait_for("p-1", "ended"))


def test_a_terminating_pod_is_listed_until_its_processes_are_gone(kubernetes, template, open_pool):
    template["spec"]["terminationGracePeriodSeconds"] = 600
    pool = open_pool()
    agent = pool.start("p-1")
    agent.file("lingers").touch()
    agent.wait_until("started")
    pool.wait_for("p-1", "running")
    pool.stop("p-1")
    agent.wait_until("terminated")
    assert "deletionTimestamp" in kubernetes.get("pods")[0]["metadata"]
    assert pool.stages() == {"p-1": "running"}
    agent.file("exits").touch()
    pool.wait_until_empty()


def test_an_agent_ends_once_although_a_sidecar_goes_on(kubernetes, template, open_pool):
    template["spec"] |= {"restartPolicy": "Always", "terminationGracePeriodSeconds": 1}
    template["spec"]["containers"] += [{"name": "side", "image": IMAGE, "imagePullPolicy": "Never"}]
    pool = open_pool()
    pool.start("p-1").file("exits").touch()
    assert pool.wait_for("p-1", "ended").endswith("exit code 3: Error: these are my last words")
    [pod] = kubernetes.get("pods")
    assert (pod["status"]["phase"], pod["spec"]["restartPolicy"]) == ("Running", "Never")
    stop_all(pool)


def test_delays_come_in_kubernetess_words(template, open_pool):
    # Nothing listens on this port of the cluster's own network.
    agent_of(template)["imagePullPolicy"] = "IfNotPresent"
    pool = open_pool({"image": "127.0.0.1:1/missing:1"})
    pool.start("p-1")
    assert "connection refused" in pool.wait_for("p-1", "waiting", "missing:1")
    stop_all(pool)

    template["spec"]["volumes"][-1]["hostPath"] = {"path": "/nowhere", "type": "Directory"}
    pool = open_pool()
    pool.start("p-2")
    assert "/nowhere is not a directory" in pool.wait_for("p-2", "waiting", "FailedMount")


@pytest.mark.parametrize("limit", ["requests.nvidia.com/gpu", "secrets"])
def test_a_quotas_refusal_is_passed_on_and_leaves_nothing(kubernetes, open_pool, limit):
    kubernetes.kubectl("create", "quota", "tight", f"--hard={limit}=0")
    until("the quota holds", lambda: kubernetes.get("quota")[0]["status"].get("used"))
    pool = open_pool(gpus=1)
    with pytest.raises(Refusal, match=f"exceeded quota: tight, requested: {limit}=1"):
        pool.start("p-1")
    pool.wait_until_empty()


def test_a_pod_whose_secret_was_never_made_counts_as_ended(kubernetes, template, open_pool):
    template["spec"]["schedulingGates"] = [{"name": "test"}]
    pool = open_pool()
    pool.start("p-1")
    pool.wait_for("p-1", "waiting", "SchedulingGated")
    kubernetes.kubectl("delete", "secrets", "--all")
    patch = '--patch={"spec": {"schedulingGates": []}}'
    kubernetes.kubectl("patch", "pod", *kubernetes.names("pods"), "--type=merge", patch)
    assert pool.wait_for("p-1", "ended").endswith("has no Secret with its token")
    assert kubernetes.get("secrets") == []


def test_a_pool_lists_all_its_pods_and_no_others(kubernetes, template, open_pool):
    template["spec"]["schedulingGates"] = [{"name": "test"}]
    ours, others = open_pool(), [open_pool(name="q"), open_pool(installation="0" * 12)]
    others[0].start("q-1")
    others[1].start("p-1")
    # More than a page.
    names = {ours.start(f"p-{serial}").name for serial in range(205)}
    assert set(ours.agents()) == names
    stop_all(ours)
    assert [list(pool.agents()) for pool in others] == [["q-1"], ["p-1"]]


def test_a_listing_fails_when_in_doubt(kubernetes, pools, template, open_pool):
    template["spec"]["schedulingGates"] = [{"name": "test"}]
    pool = open_pool()
    pool.start("p-1")
    path, user = pools.folder / "kubeconfig", {"token": kubernetes.token}
    doubter = open_pool({"kubeconfig": path}, folder=pool.folder)

    def fails(words):
        with pytest.raises(Refusal, match=words) as refusal:
            doubter.agents()
        assert kubernetes.token not in str(refusal.value)

    fails("cannot tell how to reach Kubernetes: .*kubeconfig")
    path.write_text(f"users: [{{name: a, user: {{token: {kubernetes.token}]")
    fails("cannot tell how to reach Kubernetes: .*line 1")
    kubernetes.write_kubeconfig(path, user, server="https://127.0.0.1:1")
    fails("cannot reach Kubernetes at https://127.0.0.1:1: .*Connection refused")
    kubernetes.write_kubeconfig(path, {"token": "expired"})
    fails("refused to list pods: Unauthorized")
    plugin = {"command": "sh", "args": ["-c", f"echo {kubernetes.token}; echo log in >&2; false"]}
    kubernetes.write_kubeconfig(path, {"exec": plugin})
    fails("the credential plugin ended with exit status: 1: log in")
    kubernetes.write_kubeconfig(path, user)
    assert doubter.stages() == {"p-1": "waiting"}

    doubter = open_pool({"namespace": "default"})
    fails('refused to list pods: .*cannot list resource "pods"')
    # The admin's context has another namespace.
    doubter = open_pool({"kubeconfig": None}, env=kubernetes.env, folder=pool.folder)
    fails(f"has pods in the namespace {NAMESPACE} .* now looks in the namespace default")


def test_an_api_server_that_hangs_is_given_up(kubernetes, open_pool):
    pool = open_pool()
    assert pool.agents() == {}
    pid = (kubernetes.folder / "kube-apiserver.daemon").read_text().strip()
    kubernetes.ok("sh", "-c", f"kill -STOP {pid}", enter=kubernetes.on_node)
    try:
        with pytest.raises(Refusal, match="did not answer within 30s"):
            pool.agents()
    finally:
        kubernetes.ok("sh", "-c", f"kill -CONT {pid}", enter=kubernetes.on_node)
    assert pool.agents() == {}


def test_credentials_are_found_in_the_usual_places(kubernetes, pools, template, open_pool):
    template["spec"]["schedulingGates"] = [{"name": "test"}]
    open_pool().start("p-1")
    env = {"KUBECONFIG": str(kubernetes.kubeconfig), "HTTPS_PROXY": "http://127.0.0.1:1"}
    found = [open_pool({"kubeconfig": None, "context": name}, env=env) for name in (None, "lab")]

    # What a pod's service account gives it.
    mount = f"""
        mount --no-mtab --types tmpfs tmpfs /run
        mkdir -p /run/secrets/kubernetes.io/serviceaccount && cd "$_"
        cp {kubernetes.folder}/authority.crt ca.crt
        printf {NAMESPACE} > namespace; printf %s "$TOKEN" > token
        exec "$@"
    """
    env = {"KUBERNETES_SERVICE_HOST": "10.96.0.1", "KUBERNETES_SERVICE_PORT": "443"}
    enter = [*kubernetes.enter, "unshare", "--mount", "bash", "-ec", mount, "-"]
    found += [open_pool({"kubeconfig": None}, env=env | {"TOKEN": kubernetes.token}, enter=enter)]
    assert [pool.stages() for pool in found] == [{"p-1": "waiting"}] * 3


def test_kubernetes_judges_the_template(kubernetes, template, open_pool):
    kubernetes.kubectl(
        "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/warn=restricted"
    )
    pool = open_pool({"template": DEPLOY / "pod.yaml", "image": IMAGE}, gpus=9)
    pool.start("p-1")
    assert pool.call("list")["warnings"] == []

    pool = open_pool(gpus=9)
    pool.start("p-2")
    [warning] = pool.call("list")["warnings"]
    assert warning.startswith('would violate PodSecurity "restricted:latest"')
    kubernetes.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/warn-")

    template["spec"]["nodeSelecter"] = {"a": "b"}
    with pytest.raises(Refusal, match=r'unknown field "spec\.nodeSelecter"'):
        open_pool().start("p-3")


def test_the_servers_account_cannot_read_secrets_or_enter_pods(kubernetes):
    def may(*what):
        ask = ["kubectl", f"--kubeconfig={kubernetes.kubeconfig}", "auth", "can-i", *what]
        return kubernetes.attempt(*ask).stdout.strip()

    assert may("create", "pods") == "yes"
    assert may("create", "pods", "--subresource=exec") == "no"
    assert may("get", "secrets") == may("list", "secrets") == "no"
