"""A PySpark application that writes down what its tasks see: spark_probe.py FOLDER STEP...

Each step leaves FOLDER/STEP.json. A step whose name starts with `await-` waits for that file.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path

from pyspark import SparkContext, TaskContext
from pyspark.resource import ExecutorResourceRequests, ResourceProfileBuilder, TaskResourceRequests

FOLDER = Path(sys.argv[1])


def wait_for(name):
    while not (FOLDER / name).exists():
        time.sleep(0.05)


def surroundings(resources):
    return {
        "addresses": {name: sorted(it.addresses) for name, it in resources.items()},
        "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "task": os.environ.get("ALLOT_TASK_INDEX"),
        "host": socket.gethostname(),
    }


def look(_):
    return surroundings(TaskContext.get().resources())


def tasks():
    return spark.parallelize(range(4), 4).map(look).collect()


def driver():
    return surroundings(spark.resources) | {"version": spark.version, "ui": spark.uiWebUrl}


def held():
    """Every slot takes a task and keeps it until `go`. Then they shuffle."""

    def hold(part):
        (FOLDER / f"holds-{os.environ['ALLOT_TASK_INDEX']}").touch()
        wait_for("go")
        return part % 2, [look(part)]

    groups = spark.parallelize(range(8), 8).map(hold).reduceByKey(lambda a, b: a + b, 4)
    return [seen for group in groups.values().collect() for seen in group]


def shipped():
    def read(_):
        import helper

        names = ["notes.txt", "data/inner/a.txt", "more.zip/b.txt"]
        return [helper.WORD, *(Path(name).read_text() for name in names)]

    return spark.parallelize([0], 1).map(read).collect()[0]


def staged(name="gpu"):
    """A stage with two GPUs, in an application that has asked for none."""
    executor = ExecutorResourceRequests().cores(1).memory("600m").resource(name, 2)
    task = TaskResourceRequests().cpus(1).resource(name, 2)
    profile = ResourceProfileBuilder().require(executor).require(task).build
    return spark.parallelize([0], 1).withResources(profile).map(look).collect()


def misnamed():
    return staged("nvidia.com/gpu")


def site():
    hadoop = spark._jsc.hadoopConfiguration()
    return {key: hadoop.get(key) for key in ("dfs.nameservices", "hive.metastore.uris")}


def fail():
    raise ValueError("the input has no rows")


with SparkContext(appName=FOLDER.name) as spark:
    for step in sys.argv[2:]:
        if step.startswith("await-"):
            wait_for(step)
        else:
            (FOLDER / "draft").write_text(json.dumps(globals()[step]()))
            (FOLDER / "draft").rename(FOLDER / f"{step}.json")
