"""A PySpark application of one task. It prints when the task started, and its GPUs."""

import json
import time

from pyspark import SparkContext, TaskContext


def task(_):
    return {"started": time.time(), "gpus": TaskContext.get().resources()["gpu"].addresses}


with SparkContext() as spark:
    [report] = spark.parallelize([0], 1).map(task).collect()
    print(json.dumps(report))
