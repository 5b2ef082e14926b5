"""The YARN pool's back end, as the master of an application on a real cluster."""

import shutil
from pathlib import Path

import pytest
from lab import until
from yarn_cluster import GPU, YarnCluster
from yarn_driver import Driver

NAMES = {"gpu": GPU}


@pytest.fixture
def driver(tmp_path):
    driver = Driver(tmp_path)
    yield driver
    driver.kill()


@pytest.fixture
def pool(yarn, driver):
    """Each agent takes both GPUs of a node. A test that passes has left nothing in YARN."""
    driver.configure({"conf": yarn.conf}, NAMES, gpus=2)
    yield driver
    left = [name for name, stage in driver.stages().items() if not stage.startswith("ended")]
    driver.stop(*left)
    until("YARN is empty", yarn.is_empty)
    assert not left


def test_agents_get_gpus_under_a_custom_name_and_leave_nothing(yarn, pool):
    assert pool.ok("list") == {"agents": {}, "warnings": []}
    pool.start("a", "b", "c")
    seen, _ = pool.running("a"), pool.running("b")
    assert yarn.state()["used"] == {"memory-mb": 1024, "vcores": 2, GPU: 4}
    assert pool.ok("list")["warnings"] == []

    assert seen["arguments"][:3] == ["agent", "--pooled", "--name=a"]
    assert seen["arguments"][-2:] == ["--token-file", "-"]
    assert seen["token"] == "secret-of-a"
    assert Path(seen["env"]["ALLOT_HOME"]).parent.samefile(seen["folder"])
    logs = [*yarn.logs.glob("*/*/*/*"), *yarn.folder.glob("*.log"), *pool.state.iterdir()]
    assert "launch_container.sh" in [log.name for log in logs]
    assert not [log for log in logs if b"secret-of" in log.read_bytes()]
    assert "secret-of" not in str([seen["arguments"], seen["env"]])

    pool.reaches("c", f"waiting: an agent needs 2 {GPU}, and YARN's queue")
    pool.stop("a")
    assert not pool.is_alive("a")
    pool.running("c")

    (application,) = yarn.applications()
    pool.stop("b", "c")
    until("YARN is empty", yarn.is_empty)
    assert yarn.state()["applications"][application]["state"] == "FINISHED"


def test_a_type_that_yarn_does_not_know_is_left_out_with_a_warning(yarn, pool):
    pool.configure({"conf": yarn.conf}, gpus=2)
    pool.start("a")
    assert "--resource=gpu=2" in pool.running("a")["arguments"]
    assert yarn.state()["used"][GPU] == 0
    (warning,) = pool.ok("list")["warnings"]
    assert "no resource type yarn.io/gpu" in warning
    pool.stop("a")


def test_addresses_queue_and_user_can_be_given(yarn, pool):
    address, scheduler = yarn.addresses["address"], yarn.addresses["scheduler.address"]
    table = {"address": address, "scheduler_address": scheduler, "queue": "small", "user": "ann"}
    pool.configure(table, {"fpga": GPU}, memory="256MiB", **{"resources.fpga": 1})
    pool.start("a")
    pool.running("a")
    (application,) = yarn.applications().values()
    assert (application["queue"], application["user"]) == ("root.small", "ann")
    assert yarn.state()["used"][GPU] == 1
    pool.stop("a")


def test_an_ask_that_is_taken_back_is_cancelled(yarn, pool):
    pool.start("a", "b", "c", "d")
    pool.running("a"), pool.running("b")
    assert yarn.state()["asks"] == 2
    pool.stop("c", "d", "unknown")
    assert (yarn.state()["asks"], yarn.state()["containers"]) == (0, 2)
    pool.stop("a", "b")


@pytest.mark.parametrize(
    ("table", "shape", "message"),
    [
        ({}, {"gpus": 3}, f"an agent needs 3 {GPU}, and YARN's largest container has 2"),
        ({}, {"memory": "5GiB"}, "needs 5GiB of memory, and YARN's largest container has 4GiB"),
        ({"queue": "small"}, {}, "greater than maximum allowed allocation"),
        ({"queue": "nowhere"}, {}, "unknown queue: nowhere"),
    ],
    ids=["gpus", "memory", "queue-limit", "no-queue"],
)
def test_what_can_never_be_granted_is_refused_at_once(yarn, pool, table, shape, message):
    pool.configure({"conf": yarn.conf} | table, NAMES, **shape)
    assert message in pool.attempt("start", "a", "token")["error"]
    until("YARN is empty with no further call", yarn.is_empty)
    assert pool.stages() == {}


def test_the_schedulers_address_is_told_from_the_clients(yarn, pool):
    address = yarn.addresses["scheduler.address"]
    pool.configure({"address": address})
    assert f"{address}: it takes only tokens" in pool.attempt("start", "a", "token")["error"]


def test_an_end_comes_with_its_status_and_last_words(yarn, pool):
    pool.start("a")
    container = pool.running("a")["env"]["CONTAINER_ID"]
    pool.fail("a", "no GPU is free")
    ended = f"ended: {container} on localhost: exit status 3: no GPU is free"
    assert pool.reaches("a", "ended") == ended
    until("YARN is empty", yarn.is_empty)
    pool.restart()
    assert pool.stages() == {"a": ended}
    pool.stop("a")

    pool.configure({"conf": yarn.conf}, program="/nonexistent/allot")
    pool.start("b")
    assert "/nonexistent/allot: No such file" in pool.reaches("b", "ended")


def test_a_restart_finds_containers_and_drops_asks(yarn, pool):
    pool.start("a", "b", "c")
    pool.running("a"), pool.running("b")
    pool.restart()
    assert pool.stages() == {"a": "running", "b": "running"}
    assert yarn.state()["asks"] == 0

    pool.kill()
    pool.fail("a", "while nobody looked")
    pool.restart()
    assert "exit status 3: while nobody looked" in pool.reaches("a", "ended")
    pool.start("d")
    pool.running("d")
    pool.stop("b", "d")
    assert not pool.is_alive("b")


def test_replies_that_a_crash_lost_leak_nothing(yarn, pool, tmp_path):
    pool.start("a", "b")
    pool.running("a"), pool.running("b")
    shutil.copytree(pool.state, tmp_path / "earlier")
    pool.stop("b")
    pool.start("c")
    pool.running("c")

    # As if neither b's end nor c's grant had been noted.
    pool.kill()
    shutil.copytree(tmp_path / "earlier", pool.state, dirs_exist_ok=True)
    pool.restart()
    pool.reaches("b", "ended")
    until("c is released", lambda: "c" not in pool.stages() and not pool.is_alive("c"))
    assert pool.is_alive("a")
    pool.stop("a")


def test_a_killed_application_ends_its_agents_and_another_follows(yarn, pool):
    pool.start("a")
    pool.running("a")
    (application,) = yarn.applications()
    yarn.kill_application(application)
    until("it is killed", yarn.is_empty)
    pool.start("b")
    assert f"{application} was killed" in pool.reaches("a", "ended")
    pool.running("b")
    pool.stop("a", "b")


def test_the_daily_change_of_keys_disturbs_nothing(yarn, pool):
    pool.start("a", "b")
    pool.running("a"), pool.running("b")
    for name in ["a", "b"]:
        yarn.announce_keys()
        assert pool.stages()[name] == "running"
        yarn.activate_keys()
        if name == "b":
            pool.restart()
        pool.stop(name)
        assert not pool.is_alive(name)
        pool.start(name * 2)
        pool.running(name * 2)
    pool.stop("aa", "bb")


def test_a_plain_cluster_serves_until_its_nodes_die(driver, tmp_path):
    with YarnCluster(tmp_path / "yarn", gpus=False) as yarn:
        driver.configure({"conf": yarn.conf}, cpus=2, memory="3GiB", gpus=1)
        driver.start("a", "b", "c")
        driver.running("a"), driver.running("b")
        no_gpus, no_cpus = driver.ok("list")["warnings"]
        assert "no resource type yarn.io/gpu" in no_gpus
        assert "counts only memory" in no_cpus
        driver.reaches("c", "waiting: an agent needs 3GiB of memory, and YARN's queue")

        driver.fail("a", "to make room")
        until("c has its container", lambda: yarn.state()["asks"] == 0)
        yarn.kill_nodes()
        assert "it did not start: YARN's NodeManager at localhost:" in driver.reaches("c", "ended")
        until("c's container is free", lambda: driver.stages() and yarn.state()["containers"] == 1)
        driver.stop("b")
        until("YARN is empty", yarn.is_empty)


@pytest.mark.parametrize("ha", [False, True], ids=["restart", "failover"])
def test_agents_and_asks_outlive_the_resource_manager(driver, tmp_path, ha):
    with YarnCluster(tmp_path / "yarn", ha=ha) as yarn:
        driver.configure({"conf": yarn.conf}, NAMES, gpus=2)
        driver.start("a", "b", "c")
        driver.running("a"), driver.running("b")
        before = yarn.applications().keys()

        yarn.kill_manager()
        assert "Connection refused" in driver.attempt("list")["error"]
        driver.fail("a", "in the dark")
        yarn.start_manager()
        assert "exit status 3" in driver.reaches("a", "ended")
        driver.running("c")
        assert driver.stages()["b"] == "running"
        assert driver.is_alive("b")
        assert yarn.applications().keys() == before
        driver.stop("a", "b", "c")
        until("YARN is empty", yarn.is_empty)


def test_a_resource_manager_that_forgets_ends_the_agents(driver, tmp_path):
    with YarnCluster(tmp_path / "yarn", nodes=1) as yarn:
        driver.configure({"conf": yarn.conf}, NAMES, gpus=2)
        driver.start("a", "b")
        driver.running("a")
        yarn.kill_manager()
        shutil.rmtree(yarn.folder / "tmp/yarn/system/rmstore")
        yarn.start_manager()
        assert "the ResourceManager does not know" in driver.reaches("a", "ended")
        driver.running("b")
        until("YARN has ended a", lambda: not driver.is_alive("a"))


@pytest.mark.parametrize(
    ("core", "message"),
    [
        ({"hadoop.security.authentication": "kerberos"}, "the cluster is secured with Kerberos"),
        ({"hadoop.rpc.protection": "privacy"}, "the cluster is secured: `hadoop.rpc.protection`"),
    ],
    ids=["kerberos", "privacy"],
)
def test_a_secured_cluster_is_named_as_such(driver, tmp_path, core, message):
    with YarnCluster(tmp_path / "yarn", nodes=0, core=core) as yarn:
        driver.configure({"conf": yarn.conf})
        error = driver.attempt("start", "a", "token")["error"]
        assert message in error
        assert "allot cannot join it" in error
        until("YARN is empty", yarn.is_empty)
