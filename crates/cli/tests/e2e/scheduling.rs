//! Who gets what, and when.

use serde_json::json;

use crate::lab::*;

const MIXED: &str = r#"
[node]
name = "mix"
cpus = 8
[node.resources]
gpu.addresses = [
    { address = "0", model = "Tesla T4", memory = "16GiB" },
    { address = "1", model = "NVIDIA A100-SXM4", memory = "80GiB" },
]
fpga.addresses = ["fa", "fb"]
licence.count = 2
"#;

#[test]
fn no_gpu_is_ever_shared_by_more_than_fit() {
    let lab = Lab::new();
    // Making a folder is atomic, so a third task on one GPU fails.
    let script = "g=$CUDA_VISIBLE_DEVICES; for half in a b a b; do
        mkdir $g$half 2>/dev/null && { echo $g; exec rmdir $g$half; }; done; exit 1";
    let out = succeed(&mut lab.script("run --gpus 0.5 --cpus 0.1 --array 1-200", script));
    assert_eq!(out.lines().filter(|gpu| ["0", "1", "2", "3"].contains(gpu)).count(), 200);
}

#[test]
fn shares_fill_used_devices_and_nodes_shows_their_holders() {
    let lab = Lab::new();
    for share in ["1/3", "0.75", "1/3", "1/3"] {
        lab.occupy(&format!("--gpus {share}"));
    }
    let nodes = lab.json("nodes");
    let gpus = &nodes[0]["resources"][2]["devices"];
    assert_eq!(nodes[0]["name"], "lab");
    assert_eq!(gpus[0]["holders"].as_array().unwrap().len(), 3);
    let user = &lab.json("job 2")["user"];
    let holder = json!({"job": 2, "index": 0, "amount": 0.75, "name": "sh", "user": user, "queue": "root.default"});
    assert_eq!(gpus[1]["holders"], json!([holder]));
    assert_eq!(gpus[2]["booked"], 0);
    assert_has(&lab.ok("nodes"), "task 2.0: 0.75");
    assert_eq!(succeed(&mut lab.script("run --gpus 2", "echo $ALLOT_RESOURCE_GPU")), "2,3\n");
}

#[test]
fn gpu_memory_and_models_pick_the_card_and_the_share() {
    let lab = Lab::with_config(MIXED);
    let gpu = |flags| {
        let part = lab.json(&format!("job {}", lab.occupy(flags)))["running"][0]["grant"][1].take();
        format!("{} of {}", part["amount"], part["address"].as_str().unwrap())
    };
    assert_eq!(gpu("--gpu-memory 20G"), "0.25 of 1");
    assert_eq!(gpu("--gpu-memory 8G --gpu-model h100,t4"), "0.5 of 0");
    assert_has(&lab.attempt("submit --gpu-memory 81G -- true").err, "the largest on mix has 80GiB");
    assert_has(&lab.attempt("submit --gpu-model A10 -- true").err, "NVIDIA A100-SXM4 and Tesla T4");
}

#[test]
fn other_devices_and_counters_are_booked() {
    let lab = Lab::with_config(MIXED);
    lab.occupy("--resource fpga=1 --resource licence=1.5");
    let script = "echo $ALLOT_RESOURCE_FPGA:$CUDA_VISIBLE_DEVICES:";
    assert_eq!(succeed(&mut lab.script("run --resource fpga=1", script)), "fb::\n");
    let job = lab.submit("--resource licence=1", "true");
    assert_has(&lab.ok(&format!("why {job}")), "it needs 1 licence, and mix has 0.5 of 2 free");
    let shortages = &lab.json(&format!("why {job}"))["waiting"]["shortages"];
    assert_eq!(*shortages, json!([{"resource": "licence", "needed": 1, "free": 0.5}]));
}

#[test]
fn room_is_held_for_a_large_task_and_short_ones_fill_the_gap() {
    let lab = Lab::new();
    lab.occupy("--gpus 3 --time 1h");
    let large = lab.submit("--gpus 4", "echo large >> order");
    let long = lab.submit("--gpus 1 --time 2h", "echo long >> order");
    succeed(&mut lab.script("run --gpus 1 --time 10m", "echo short >> order"));
    succeed(&mut lab.script("run", "echo cpu >> order"));
    assert_has(&lab.ok(&format!("why {large}")), "time limits free it by");
    assert_has(&lab.ok(&format!("why {long}")), "what is free is kept for job 2");

    lab.open_gate();
    lab.ok(&format!("wait {large} {long}"));
    assert_eq!(lab.read("order"), "short\ncpu\nlarge\nlong\n");
}

#[test]
fn priority_hold_and_update_set_the_order() {
    let lab = Lab::new();
    lab.occupy("--cpus 8");
    for (name, flags) in [("a", ""), ("b", "--priority -1"), ("c", "--priority 5"), ("d", "")] {
        lab.submit(&format!("--cpus 8 {flags}"), &format!("echo {name} >> order"));
    }
    lab.ok("update 5 --priority 9");
    lab.ok("hold 2");
    lab.open_gate();
    lab.ok("wait 3 4 5");
    assert_eq!(lab.ok("why 2"), "job 2 is waiting: it is held until `allot release`\n");
    lab.ok("release 2");
    lab.ok("wait 2");
    assert_eq!(lab.read("order"), "d\nc\nb\na\n");
}

#[test]
fn an_array_keeps_to_its_indices_and_its_limit() {
    let lab = Lab::new();
    lab.submit("--array 0-99:20%2", &format!("echo $ALLOT_TASK_INDEX; {GATE}"));
    let tasks = json!({"pending": 3, "running": 2, "succeeded": 0, "failed": 0, "cancelled": 0});
    assert_eq!(lab.json("job 1")["tasks"], tasks);
    assert_has(&lab.ok("why 1"), "it runs at most 2 tasks at once");
    lab.open_gate();
    lab.ok("wait 1");
    assert_eq!(lab.ok("logs 1"), "0\n20\n40\n60\n80\n");
}

#[test]
fn dependencies_wait_for_success_or_for_any_end() {
    let lab = Lab::new();
    lab.submit("", &format!("{GATE}; test -e fixed"));
    lab.submit("--after 1", "true");
    lab.submit("--after-any 1", "true");
    assert_has(&lab.ok("why 2"), "it starts after job 1 succeeds");
    lab.open_gate();
    lab.ok("wait 3");
    assert_eq!(lab.ok("why 2"), "job 2 was cancelled: job 1 did not succeed\n");
    for refused in ["submit --after 1 -- true", "rerun 2"] {
        assert_has(&lab.attempt(refused).err, "job 1 had to succeed first, and it failed");
    }

    lab.write("fixed", "");
    lab.shell("$ALLOT rerun 1; $ALLOT rerun 2; $ALLOT wait 2");
}
