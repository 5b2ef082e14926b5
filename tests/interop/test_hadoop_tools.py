"""Hadoop's own commands against allot, and its REST routes beside a real ResourceManager's."""

import json
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

from lab import PATIENCE, until
from spark_driver import GPUS, NEW, PROBE, QUICK, flags, settings
from yarn_cluster import YarnCluster

QUEUES = """
[[queue]]
name = "etl"
guarantee = { gpu = 1 }
limit = { gpu = 2 }
[[queue]]
name = "default"
"""

# What the ResourceManager has and allot leaves out, as its docs say.
LEFT_OUT = {
    "info": """rmStateStoreName resourceManagerVersionBuiltOn hadoopVersion hadoopBuildVersion
        hadoopVersionBuiltOn haZooKeeperConnectionState""",
    "metrics": """utilizedMB utilizedVirtualCores utilizedMBPercent utilizedVirtualCoresPercent
        rmSchedulerBusyPercent containerAssignedPerSecond rmEventQueueSize
        schedulerEventQueueSize""",
    "nodes": "memUtilization cpuUtilization allocationTags resourceUtilization nodeAttributesInfo",
    "apps": """rmClusterId amContainerLogs amHostHttpAddress masterNodeId preemptedResourceMB
        preemptedResourceVCores numNonAMContainerPreempted numAMContainerPreempted resourceInfo
        timeouts""",
    "scheduler": """weight normalizedWeight queueCapacityVectorInfo isAbsoluteResource health
        hideReservationQueues allocatedContainers reservedContainers pendingContainers
        maxAMLimitPercentage configuredMinResource configuredMaxResource reserved amUsed amLimit
        userAmLimit maximumAllocation queueAcls queuePriority orderingPolicyInfo mode
        autoCreateChildQueueEnabled leafQueueTemplate autoCreationEligibility
        autoQueueTemplateProperties autoQueueParentTemplateProperties
        autoQueueLeafTemplateProperties numContainers maxApplications maxApplicationsPerUser
        userLimit numPendingApplications numActiveApplications AMResourceUsed userResourceLimit
        resources userWeight isActive userLimitFactor configuredMaxAMResourceLimit AMResourceLimit
        usedAMResource userAMResourceLimit preemptionDisabled intraQueuePreemptionDisabled
        defaultPriority isAutoCreatedLeafQueue maxApplicationLifetime defaultApplicationLifetime""",
}


def yarn_command(lab, env, line):
    kind = line.split()[0].title()
    java = ["java", *QUICK.split(), "-cp", f"{env['HADOOP_CONF_DIR']}:{NEW}/jars/*"]
    command = [*java, f"org.apache.hadoop.yarn.client.cli.{kind}CLI"]
    command += line.split()[kind != "Application" :]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": PATIENCE}
    ran = subprocess.run(command, env=lab.env | env, text=True, check=False, **options)
    return ran.returncode, re.sub(r"[ \t]+", " ", ran.stdout)


def test_hadoops_commands(spark, lab):
    spark.configure(QUEUES)
    run, env = spark.probe("held", "--queue=etl", "--deploy-mode=cluster"), spark.env()
    run.holders(1)
    name = lab.json("job", "1")["application"]["id"]

    def shown(line):
        code, text = yarn_command(lab, env, line)
        assert code == 0, text
        return text

    assert re.search(
        rf"{name} \S+ SPARK \S+ root.etl RUNNING UNDEFINED", shown("application -list")
    )
    assert name not in shown("application -list -appStates FINISHED")
    status = shown(f"application -status {name}")
    assert "State : RUNNING" in status
    assert re.search(r"\d+ MB-seconds, \d+ vcore-seconds", status)
    queue = shown("queue -status etl")
    for line in ["Capacity : 25.00%", "Current Capacity : 100.00%", "Maximum Capacity : 50.00%"]:
        assert line in queue
    assert "Cannot get queue" in yarn_command(lab, env, "queue -status nope")[1]
    assert "lab:0 RUNNING lab:0 2" in shown("node -list")
    assert "CPU-Used : 2 vcores" in shown("node -status lab:0")

    code, text = yarn_command(lab, env, f"application -appId {name} -changeQueue default")
    assert code != 0
    assert "moveApplicationAcrossQueues is not supported by allot" in text
    code, text = yarn_command(lab, {"HADOOP_CONF_DIR": env["HADOOP_CONF_DIR"]}, "node -list")
    assert code != 0
    assert "allot needs a token" in text

    assert f"Killing application {name}" in shown(f"application -kill {name}")
    assert "it was killed by" in run.fails()
    spark.leaves_nothing(1, "cancelled")
    assert "KILLED KILLED" in shown("application -list -appStates ALL")


def shape(value, path=()):
    """Each place in a document, with the type that is there."""
    if isinstance(value, dict):
        inner = [shape(item, (*path, key)) for key, item in value.items()]
    else:
        inner = [shape(item, path) for item in value] if isinstance(value, list) else []
    return {(path, type(value))}.union(*inner)


def get(address, route, headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url, headers = (
        f"http://{address}/ws/v1/cluster/{route}",
        headers | {"Accept": "application/json"},
    )
    try:
        with opener.open(urllib.request.Request(url, headers=headers)) as page:
            return page.status, json.load(page)
    except urllib.error.HTTPError as page:
        return page.status, json.load(page)


def test_rest_routes_have_the_resourcemanagers_shapes(spark, lab):
    spark.configure(QUEUES)
    env = spark.env()
    address = re.search(r"manager\.address=([^\"]+)", env["SPARK_SUBMIT_OPTS"])[1]
    header = dict([Path(env["ALLOT_YARN_CURL"]).read_text().split('"')[1].split(": ")])
    run = spark.probe("held", "--queue=etl", conf=GPUS | {"spark.ui.enabled": "true"})
    run.holders(1)

    with YarnCluster(lab.folder / "yarn", nodes=1, web=True) as real:
        java = Path(shutil.which("java")).resolve().parents[1]
        conf = settings(NEW) | {"spark.yarn.stagingDir": lab.folder.as_uri()}
        conf |= {f"spark.{it}Env.JAVA_HOME": java for it in ("yarn.appMaster", "executor")}
        words = [NEW / "bin/spark-submit", "--master=yarn", *flags(conf), PROBE]
        theirs = spark.start(
            lambda folder: [*words, folder, "tasks", "await-end"],
            {
                "HADOOP_CONF_DIR": str(real.conf),
                "SPARK_HOME": str(NEW),
                "SPARK_LOCAL_IP": "127.0.0.1",
            },
        )
        theirs.step("tasks")

        def both(route):
            def one(address, headers):
                app = get(address, "apps", headers)[1]["apps"]["app"][0]["id"]
                node = get(address, "nodes", headers)[1]["nodes"]["node"][0]["id"]
                return get(address, route.format(app=app, node=node), headers)

            return one(address, header), one(real.web, {})

        routes = [*LEFT_OUT, "apps/{app}", "apps/{app}/state", "nodes/{node}"]
        routes += ["apps?states=KILLED", "nodes?states=LOST", "apps?states=no", "apps/no"]
        for route in [*routes, "apps/application_1_0001"]:
            (own_status, own), (status, expected) = both(route)
            assert own_status == status, route
            assert not shape(own) - shape(expected), route
            places = {path for path, _ in shape(own)}
            missing = {path for path, _ in shape(expected) if path not in places}
            missing = {path[-1] for path in missing if path[:-1] in places}
            assert missing <= set(LEFT_OUT.get(route.split("/")[0], "").split()), route
        theirs.open("await-end")
        theirs.succeeds()
        until("YARN is empty", real.is_empty)

    metrics = get(address, "metrics", header)[1]["clusterMetrics"]
    counts = [metrics[it] for it in ("appsRunning", "allocatedVirtualCores", "totalMB")]
    assert counts == [1, 2, 16384]
    assert get(address, "metrics", {})[0] == 401
    assert get(address, "appstatistics", header)[0] == 501
