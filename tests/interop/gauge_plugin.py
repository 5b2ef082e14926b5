"""A plugin with eight make-believe GPUs, whose health is what the file NODE.json says."""

import json
import sys
from pathlib import Path

node, model = sys.argv[1:]
devices = [{"address": str(number), "model": model, "memory": 80 << 30} for number in range(8)]

for line in sys.stdin:
    answers = {"hello": {"version": 1}, "discover": {"devices": devices}}
    answers["health"] = {"devices": json.loads(Path(f"{node}.json").read_text())}
    print(json.dumps(answers.get(json.loads(line)["call"], {})), flush=True)
