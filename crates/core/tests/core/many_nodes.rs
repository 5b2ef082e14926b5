//! On more nodes than any search looks at, what can be placed is still placed. [`Model`] looks at all.

use std::collections::BTreeMap;

use allot_core::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::fleet::{Fleet, runner};
use crate::lab::node;
use crate::queue_model::{Model, Task};

#[test]
fn a_share_starts_beside_one_that_is_held() {
    let mut fleet = Fleet::of(vec![node(&[("A100", 40)]); 2], "");
    for words in ["gpu=1 cpu=8", "cpu=4 time=100", "gpu=0.5 cpu=6"] {
        fleet.submit(words);
    }
    let share = fleet.submit("gpu=0.5 cpu=1");
    assert_eq!(fleet.nodes_of(share), [1]);
}

#[test]
fn an_owed_job_is_not_starved_by_its_own_queue_wherever_that_runs() {
    for (count, is_first) in [(3, false), (3, true), (32, true), (33, true), (33, false)] {
        let queues = format!("a gpu=8 cpu=12; b gpu={count} cpu={}", 5 * (count - 1));
        let mut fleet = Fleet::of(vec![node(&[("A100", 40); 4]); count], &queues);
        let (small, others) =
            ("queue=a gpu=2 cpu=4", format!("queue=b gpu=1 cpu=5 array=2-{count}"));
        let order = if is_first { [small, small, &others] } else { [&others, small, small] };
        let jobs = order.map(|words| fleet.submit(words));
        let mut stream = jobs[usize::from(!is_first)..][..2].to_vec();
        let large = fleet.submit("queue=a gpu=4 cpu=1");
        let has_started = (0..10).any(|turn| {
            stream.push(fleet.submit(small));
            fleet.succeed(stream[turn]);
            !fleet.nodes_of(large).is_empty()
        });
        assert!(has_started, "on {count} nodes");
    }
}

#[test]
fn an_owed_job_is_not_starved_by_passers_on_many_nodes_that_are_too_small_for_it() {
    let mut nodes = vec![node(&[("A100", 40); 1]); 40];
    nodes.extend(vec![node(&[("H100", 80); 8]); 8]);
    let mut fleet = Fleet::of(nodes, "a gpu=24; b gpu=7");
    for _ in 0..7 {
        fleet.submit("queue=b gpu=1 cpu=5 model=H100");
    }
    fleet.submit("gpu=8 cpu=8");
    let small = fleet.submit("queue=a user=ann gpu=1 model=A100 array=1-999");
    let large = fleet.submit("queue=a user=bo gpu=8");
    for _ in 0..200 {
        fleet.succeed(small);
        fleet.grace();
    }
    assert_eq!(fleet.nodes_of(large).len(), 1);
}

#[test]
fn a_sweep_starts_what_any_number_of_queues_held_back_for_a_job_that_has_lost_its_place() {
    const QUEUES: usize = 100;
    let queues: String = (0..QUEUES).map(|n| format!("q{n} gpu=2 cpu=9 limit:gpu=2; ")).collect();
    let mut fleet = Fleet::new(QUEUES, &format!("{queues} hog cpu=500"));
    let mut submit_to_each = |words| -> Vec<_> {
        (0..QUEUES).map(|n| fleet.submit(&format!("queue=q{n} {words}"))).collect()
    };
    submit_to_each("gpu=1 cpu=4.5");
    submit_to_each("gpu=2 cpu=6");
    let small = submit_to_each("gpu=1 cpu=0.5");
    let started = |fleet: &Fleet| small.iter().flat_map(|&job| fleet.nodes_of(job)).count();
    assert_eq!(started(&fleet), 0);

    let mut swept = 0;
    for hogs in 1..=5 {
        fleet.submit("queue=hog cpu=3");
        swept += hogs - started(&fleet);
        assert!(fleet.scheduler.needs_sweep());
        fleet.step(Scheduler::sweep);
        assert_eq!(started(&fleet), hogs);
    }
    assert!(swept > 0, "the turns alone reached every one");
}

#[test]
fn an_old_borrower_goes_before_any_last_resort() {
    let mut fleet = Fleet::of(vec![node(&[("A100", 40)]); 60], "a gpu=1; b gpu=59; c cpu=420");
    let borrower = fleet.submit("gpu=1");
    fleet.submit("queue=b gpu=1 cpu=8 array=1-59");
    fleet.submit("queue=a gpu=1");
    assert_eq!(fleet.grace(), [borrower]);
}

#[test]
fn an_old_borrower_goes_before_any_swap() {
    let mut fleet = Fleet::new(60, "a gpu=2; b gpu=59");
    let borrower = fleet.submit("gpu=2");
    let first = fleet.submit("queue=b gpu=1 cpu=3 array=1-118");
    // That leaves a safe task on each of its nodes, and then a borrower joins it.
    let own = fleet.running.iter().filter(|(attempt, _)| attempt.job == first);
    let one_each: BTreeMap<_, _> =
        own.map(|(&attempt, places)| (places[0].node, attempt)).collect();
    one_each.into_values().for_each(|attempt| fleet.end(attempt, Outcome::SUCCESS));
    fleet.submit("queue=b gpu=1 cpu=3 array=1-59");
    fleet.submit("queue=a gpu=2");
    assert_eq!(fleet.grace(), [borrower]);
}

const TREES: [&str; 4] = [
    "a gpu=20; b gpu=20; c gpu=30",
    "a gpu=4; b gpu=60; c",
    "p gpu=40; p.a gpu=20; p.b gpu=20; c gpu=30",
    "p limit:gpu=50; p.a gpu=20; p.b gpu=20; c gpu=10",
];

fn words() -> impl Strategy<Value = (Index, String)> {
    let choices: [&'static [&'static str]; 3] = [
        &["gpu=0.5", "gpu=1", "gpu=1", "gpu=2", "gpu=2 nodes=2", "gpu=1 nodes=3", "gpu=2 nodes=5"],
        &["cpu=1", "cpu=1", "cpu=2", "cpu=7"],
        &["", "", "array=1-6", "array=1-30", "time=20"],
    ];
    (any::<Index>(), choices.map(select).prop_map(|words| words.join(" ")))
}

/// The nodes that a job's task fits on, were some tasks gone, if its limits let it have enough.
fn has_room(model: &Model, job: &Job, is_gone: impl Fn(&Task) -> bool) -> bool {
    let roomy = model.nodes().filter(|&node| model.fits(job, node, &is_gone));
    roomy.count() >= job.request.nodes.get() as usize
}

fn check(fleet: &Fleet) {
    let model = Model::of(&fleet.scheduler, &fleet.nodes);
    assert!(model.nodes().all(|node| model.is_within_stocks(node)));
    let waiting: Vec<_> = fleet.scheduler.jobs().filter(|job| job.counts().pending > 0).collect();
    for job in &waiting {
        let wait = fleet.why(job.id);
        let is_held = matches!(
            wait,
            Wait::RoomHeld { .. } | Wait::LimitHeld { .. } | Wait::GuaranteeHeld { .. }
        );
        assert!(is_held || !has_room(&model, job, |_| false), "job {}: {wait:?}", job.id);

        let Some(owed) = model.owed(job, NodeId(0)) else { continue };
        let has_rival =
            waiting.iter().any(|other| other.id != job.id && other.queue.is_within(&owed.0));
        let could_be_placed = has_room(&model, job, |task| model.may_reclaim(&owed, task));
        assert!(has_rival || !could_be_placed, "job {} is owed: {wait:?}", job.id);
    }
}

#[test]
fn no_task_waits_for_room_that_it_could_have() {
    let step = (words(), prop::collection::vec(any::<Index>(), 0..4));
    let cases = (select(&TREES[..]), prop::collection::vec(step, 1..25));
    let result = runner(1).run(&cases, |(tree, steps)| {
        let sizes = (0..40).map(|id| node(&[("A100", 40); 2][..if id % 8 == 7 { 1 } else { 2 }]));
        let mut fleet = Fleet::of(sizes.collect(), tree);
        let leaves = if tree.starts_with('p') { ["p.a", "p.b", "c"] } else { ["a", "b", "c"] };
        fleet.submit(&format!("queue={} gpu=1 cpu=1 array=1-70", leaves[1]));
        for ((queue, words), ends) in steps {
            fleet.submit(&format!("queue={} {words}", queue.get(&leaves)));
            for index in ends {
                let running: Vec<_> = fleet.running.keys().copied().collect();
                if !running.is_empty() {
                    fleet.end(*index.get(&running), Outcome::SUCCESS);
                }
            }
            let mut rounds = 0..10;
            while !fleet.grace().is_empty() {
                prop_assert!(rounds.next().is_some(), "reclaim goes on");
            }
            check(&fleet);
        }
        while let Some(&attempt) = fleet.running.keys().next() {
            fleet.end(attempt, Outcome::SUCCESS);
        }
        prop_assert!(fleet.scheduler.job_count() == 0, "a job waits on idle nodes");
        Ok(())
    });
    result.unwrap();
}
