//! A pool's growth, against what Spark's dynamic allocation did with the same tasks.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_core::*;
use serde_json::{Value, json};

fn cases(text: &str) -> impl Iterator<Item = Value> {
    let cases = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    cases.filter(|case| case["expect"]["ok"] == true)
}

fn setting<'a>(case: &'a Value, key: &str) -> Option<&'a str> {
    case["conf"][format!("spark.{key}")].as_str()
}

fn growth(case: &Value) -> Growth {
    let dynamic = |key| setting(case, &format!("dynamicAllocation.{key}"));
    let count = |text: Option<&str>| text.map(|text| text.parse::<u32>().unwrap());
    let time = |key| {
        let text = dynamic(key)?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let millis =
            [("ms", 1), ("min", 60_000)].iter().find(|(name, _)| *name == unit).map(|u| u.1);
        Some(Duration::from_secs(number.parse::<u64>().unwrap() * millis.unwrap_or(1000) / 1000))
    };
    let usual = Growth::default();
    let backlog_timeout = time("schedulerBacklogTimeout").unwrap_or(usual.backlog_timeout);
    let initial =
        count(dynamic("initialExecutors")).max(count(setting(case, "executor.instances")));
    Growth {
        min: count(dynamic("minExecutors")).unwrap_or(usual.min),
        max: count(dynamic("maxExecutors")).unwrap_or(usual.max),
        initial: initial.unwrap_or(usual.initial),
        ratio: dynamic("executorAllocationRatio").map_or(usual.ratio, |it| it.parse().unwrap()),
        backlog_timeout,
        sustained_timeout: time("sustainedSchedulerBacklogTimeout").unwrap_or(backlog_timeout),
        idle_timeout: time("executorIdleTimeout").unwrap_or(usual.idle_timeout),
    }
}

/// Of a pool whose nodes are the case's executors, for so many of its tasks.
fn needed(case: &Value, tasks: u32) -> u32 {
    let amount = |key: &str| setting(case, key).map(|text| text.parse::<Amount>().unwrap());
    let mut stocks = vec![Stock::counted(Resource::Cpu, amount("executor.cores").unwrap())];
    let mut request = Request::default();
    request.demands.insert(Resource::Cpu, amount("task.cpus").unwrap_or(Amount::ONE).into());
    for name in ["gpu", "fpga"] {
        let resource: Resource = name.parse().unwrap();
        let Some(count) = amount(&format!("executor.resource.{name}.amount")) else { continue };
        let device =
            |address: u64| Device { address: address.to_string().into(), ..Device::default() };
        stocks.extend((0..count.rounded_up()).map(|n| Stock::device(resource.clone(), device(n))));
        request
            .demands
            .insert(resource, amount(&format!("task.resource.{name}.amount")).unwrap().into());
    }
    let terms = Terms { pool: Some("executors".into()), ..Terms::default() };
    let (node, Growth { ratio, max, .. }) =
        (NodeSpec { stocks, terms, ..NodeSpec::default() }, growth(case));
    let mut scheduler = Scheduler::default();
    scheduler.expect(vec![Offer { node, most: max, ratio, preference: 0 }], Time(0));
    if tasks > 0 {
        scheduler.submit(Job::new(JobId(1), request, (1..=tasks).into(), Time(0))).unwrap();
    }
    scheduler.schedule(Time(0));
    scheduler.needs(|_| false)[0].nodes
}

#[test]
fn the_target_follows_a_backlog_second_by_second() {
    let mut count = 0;
    for case in cases(include_str!("../data/cases-dynalloc.jsonl")) {
        let pending = case["pending"].as_u64().unwrap() as u32;
        let (needed, mut ramp) = (needed(&case, pending), Ramp::new(growth(&case)));
        // A stage is submitted even if it has no task, and that ends the initial target.
        ramp.set_backlog(true, Time(0));
        ramp.set_backlog(pending > 0, Time(0));
        let targets = (0..=12).map(|second| {
            ramp.advance(needed, 0, &[], Time(second * 1000));
            ramp.target()
        });
        let (targets, expected) = (json!(targets.collect::<Vec<_>>()), &case["expect"]);
        match case["id"].as_str().unwrap() {
            // In binary, 100 times 0.07 is above 7.
            "dynalloc/ratio-float-01" => assert_eq!((needed, &targets[12]), (7, &json!(7))),
            "dynalloc/ratio-float-02" => assert_eq!((needed, &targets[12]), (55, &json!(55))),
            // The configuration refuses an initial number above the most.
            "dynalloc/bounds-13" => assert_eq!(targets, json!([10; 13].to_vec())),
            id => assert_eq!(
                (&json!(needed), &targets),
                (&expected["needed"], &expected["targets"]),
                "{id}"
            ),
        }
        count += 1;
    }
    assert_eq!(count, 54);
}

#[test]
fn nodes_come_and_go_as_executors_do() {
    let mut count = 0;
    for case in cases(include_str!("../data/cases-dynalloc-trace.jsonl")) {
        let (mut ramp, mut ticks) = (Ramp::new(growth(&case)), Vec::new());
        // Each has its tasks, and the time since which it has had none.
        let (mut pending, mut nodes) = (0, BTreeMap::<&str, (u32, Time)>::new());
        for step in case["steps"].as_array().unwrap() {
            let now = Time(step["at_ms"].as_u64().unwrap());
            let number = |key| step[key].as_u64().unwrap() as u32;
            let name = step["executor"].as_str().unwrap_or_default();
            match step["do"].as_str().unwrap() {
                "submit_stage" => pending += number("tasks"),
                "complete_stage" => pending = 0,
                "add_executor" => drop(nodes.insert(name, (0, now))),
                "start_tasks" => {
                    pending -= number("count");
                    nodes.get_mut(name).unwrap().0 += number("count");
                }
                end @ ("finish_tasks" | "fail_tasks") => {
                    pending += if end == "fail_tasks" { number("count") } else { 0 };
                    nodes.insert(name, (nodes[name].0 - number("count"), now));
                }
                _ => {
                    let needed = needed(&case, pending + nodes.values().map(|n| n.0).sum::<u32>());
                    let idle = nodes.iter().filter(|(_, (tasks, _))| *tasks == 0);
                    let mut idle: Vec<_> = idle.map(|(&name, &(_, since))| (since, name)).collect();
                    idle.sort_unstable();
                    let (times, mut gone): (Vec<_>, Vec<_>) = idle.into_iter().unzip();
                    gone.truncate(ramp.advance(needed, nodes.len() as u32, &times, now));
                    nodes.retain(|name, _| !gone.contains(name));
                    let target = ramp.target();
                    ticks.push(json!({ "at_ms": now, "needed": needed, "target": target, "removed": gone }));
                }
            }
            ramp.set_backlog(pending > 0, now);
        }
        assert_eq!(json!(ticks), case["expect"]["ticks"], "{}", case["id"]);
        count += 1;
    }
    assert_eq!(count, 14);
}
