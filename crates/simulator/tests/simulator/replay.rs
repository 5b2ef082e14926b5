//! Replays that are small enough to work out on paper.

use std::time::Duration;

use allot_core::{Access, Amount, Cap, Policy, QueueRefusal, QueueSpec, Refusal, Resource, Share};
use allot_simulator::replay::{Figures, Replay, Setup, Waits, replay};
use allot_simulator::{Obstacle, Trace};

use crate::lab::*;

const NODE: &str = "name,cpus,gpus\nn,64,4";
const JOBS: &str = "name,submitted,duration,gpus,queue,time,tasks,at_most\n";
const MINUTE: Duration = Duration::from_secs(60);

fn guaranteed(name: &str, share: Share) -> QueueSpec {
    let mut queue = QueueSpec::named(name);
    queue.quota.guarantee.each.insert(Resource::Gpu, share);
    queue
}

/// `a` and `b` are owed two GPUs each, and a task has a minute to stop.
fn teams() -> Setup {
    let mut policy = Policy::default();
    let two = Share::Absolute(Amount::whole(2));
    policy.root.children.extend([guaranteed("a", two), guaranteed("b", two)]);
    Setup { policy, grace: MINUTE, checkpoint: None, keeps_placements: true }
}

fn run_trace(node_list: &str, trace: &Trace, setup: &Setup) -> Replay {
    replay(&nodes(node_list), trace, setup, &mut |done, all| assert!(done <= all))
}

fn run(rows: &str, setup: &Setup) -> Replay {
    run_trace(NODE, &trace(&format!("{JOBS}{rows}")), setup)
}

fn queue<'a>(run: &'a Replay, name: &str) -> &'a Figures {
    &run.queues.iter().find(|(path, _)| path.short() == name).unwrap().1
}

/// In minutes, in the order in which the tasks ended.
fn waits(run: &Replay) -> Vec<u64> {
    run.waits.iter().map(|wait| wait.time.as_secs() / 60).collect()
}

#[test]
fn sums_allocation_waits_and_stranded_gpus() {
    // One GPU idles for half an hour beside the job that wants two, and two idle with nobody waiting.
    let run = run("late,90m,1h,2\nfirst,1h,1h,3", &Setup::default());
    assert_eq!((run.span, run.arrival_span, waits(&run)), (120 * MINUTE, 30 * MINUTE, vec![0, 30]));
    assert_eq!((run.all.used.hours(), run.stranded.hours()), (5.0, 0.5));
    assert_eq!((run.percent(run.all.used), run.allocation_during_arrivals()), (62.5, Some(75.0)));

    let step = run.timeline[1].at;
    let at = |time: Duration| run.timeline[(time.as_secs() / step.as_secs()) as usize];
    let during = at(45 * MINUTE);
    assert_eq!(
        [during.allocated, during.waiting, during.stranded].map(f64::round),
        [3.0, 2.0, 1.0]
    );
    assert_eq!(run.timeline.last().unwrap().allocated.round(), 2.0);
}

#[test]
fn a_reclaimed_task_uses_its_grace_and_starts_again() {
    let jobs = "borrower,0,100m,4,a\nowner,29m,10m,2,b";
    let from_scratch = run(jobs, &teams());
    let (a, b) = (queue(&from_scratch, "a"), queue(&from_scratch, "b"));
    assert_eq!((waits(&from_scratch), from_scratch.span), (vec![1, 10], 140 * MINUTE));
    assert_eq!((a.reclaims, a.finished, a.lost.hours(), b.lost.hours()), (1, 1, 2.0, 0.0));
    // `a` holds nothing while it waits, but its guarantee is too small for the task.
    assert_eq!((a.under_guarantee, a.owed), (10 * MINUTE, Duration::ZERO));
    assert_eq!((b.under_guarantee, b.owed), (MINUTE, MINUTE));
    assert_eq!((from_scratch.all.under_guarantee, from_scratch.all.owed), (11 * MINUTE, MINUTE));
    assert_eq!(from_scratch.placements.len(), 2);

    let saving = run(jobs, &Setup { checkpoint: Some(12 * MINUTE), ..teams() });
    assert_eq!((saving.span, saving.all.lost.hours()), (116 * MINUTE, 0.4));

    let mut attached = trace(&format!("{JOBS}{jobs}"));
    attached.jobs[0].restarts = false;
    let attached = run_trace(NODE, &attached, &teams());
    assert_eq!((attached.all.cancelled, attached.all.finished, attached.span), (1, 1, 40 * MINUTE));
}

#[test]
fn time_limits_stop_tasks_and_let_short_ones_pass() {
    let run = run("long,0,9h,3,,1h\nwide,1m,10m,4,,\nshort,2m,20m,1,,30m", &teams());
    assert_eq!((run.all.timed_out, run.all.finished), (1, 2));
    assert_eq!((waits(&run), run.span), (vec![0, 0, 60], 71 * MINUTE));
}

#[test]
fn an_array_that_holds_itself_back_strands_nothing() {
    let run = run("sweep,0,10m,1,a,,3,1", &teams());
    assert_eq!((waits(&run), run.stranded.hours()), (vec![0, 10, 20], 0.0));
    assert_eq!(run.all.under_guarantee, Duration::ZERO);
}

#[test]
fn a_job_larger_than_a_node_runs_on_the_fewest() {
    let jobs = trace(&format!("{JOBS}even,0,1h,16\nodd,0,1h,9\nwide,0,1h,20\nhuge,0,1h,100"));
    let setup = Setup { keeps_placements: true, ..Setup::default() };
    let run = run_trace("name,count,cpus,gpus\nbig,2,8,8\nsmall,3,8,4", &jobs, &setup);
    let gpus = |job| {
        let parts = run.placements.iter().filter(|placed| placed.job == job);
        parts.map(|placed| placed.gpus.len()).collect::<Vec<_>>()
    };
    assert_eq!([0, 1, 2].map(gpus), [vec![8, 8], vec![5, 5], vec![4; 5]]);
    assert_eq!((run.split, run.all.finished, run.all.used.hours()), (3, 3, 46.0));
    let [never] = &run.unrunnable[..] else { panic!("{:?}", run.unrunnable) };
    assert_eq!(never.obstacle, Obstacle::Refused(Refusal::TooFewNodes { wanted: 13, suitable: 2 }));
}

#[test]
fn a_policy_without_queues_gets_those_of_the_trace() {
    let jobs = "p,0,1m,1,x.y\nq,0,1m,1,x-z\nr,0,1m,1,x.w\ns,0,1m,1,default\nt,0,1m,1,a*";
    let plain = run(jobs, &Setup::default());
    let paths: Vec<_> = plain.queues.iter().map(|(path, _)| path.short()).collect();
    assert_eq!(paths, ["default", "x", "x.w", "x.y", "x-z"]);
    assert_eq!((queue(&plain, "x").finished, plain.rerouted.len()), (2, 1));

    let others = run(jobs, &teams());
    assert_eq!((queue(&others, "default").finished, others.rerouted.len()), (5, 4));
}

#[test]
fn what_a_queue_refuses_is_counted_with_its_reason() {
    let mut setup = teams();
    let a = &mut setup.policy.root.children[1];
    a.quota.limit.each.insert(Resource::Gpu, Cap::Absolute(Amount::whole(2)));
    a.access = Some(Access::default());
    let jobs = trace("name,duration,gpus,queue,user,tasks\np,1,3,a,,5\nq,1,1,a,eve,\nr,1,1,a,,");
    let run = run_trace(NODE, &jobs, &setup);
    let refusals = run.unrunnable.iter().map(|never| match &never.obstacle {
        Obstacle::Refused(Refusal::Queue(refusal)) => (never.tasks, &**refusal),
        other => panic!("{other:?}"),
    });
    let refusals: Vec<_> = refusals.collect();
    assert!(matches!(
        refusals[..],
        [(5, QueueRefusal::Limit(_)), (1, QueueRefusal::NoAccess { .. })]
    ));
    assert_eq!(run.all.finished, 1);
}

#[test]
fn a_made_queues_guarantee_follows_its_siblings() {
    let mut setup = teams();
    let mut users = guaranteed("users", Share::Absolute(Amount::whole(4)));
    users.templates.leaf = Some(Box::new(guaranteed("", Share::Weight(Amount::ONE))));
    setup.policy.root.children = vec![users];
    // With `bo` there, `al` is guaranteed the two GPUs that it is left with.
    let run = run("p,0,1h,2,users.al,,2\nq,10m,20m,2,users.bo", &setup);
    assert_eq!((run.all.reclaims, run.all.finished), (1, 3));
    assert_eq!(queue(&run, "users.al").under_guarantee, Duration::ZERO);
    assert_eq!(queue(&run, "users.al").guarantee, Some((Resource::Gpu, Amount::whole(4))));
    assert_eq!(queue(&run, "users.bo").under_guarantee, MINUTE);
}

#[test]
fn a_percentile_is_one_of_the_waits() {
    let waits = Waits::of((1..=200).rev().map(Duration::from_secs)).unwrap();
    assert_eq!([0, 50, 99, 100].map(|it| waits.percentile(it).as_secs()), [1, 100, 198, 200]);
    assert_eq!((waits.mean.as_millis(), Waits::of([])), (100_500, None));
}

#[test]
fn lists_a_queue_whose_jobs_were_all_refused() {
    let run = run("fits,0,1h,1,a\nhuge,0,1h,99,b", &teams());
    let guarantee = Some((Resource::Gpu, Amount::whole(2)));
    assert_eq!(queue(&run, "b"), &Figures { guarantee, ..Figures::default() });
}
