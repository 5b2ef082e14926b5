//! Random workloads, with the promises checked after every step by sums of the tests' own.

use std::time::Duration;

use allot_core::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::lab::{FAILURE, GIB, Lab};

const GPUS: [(&str, u64); 4] = [("A100", 40), ("A100", 40), ("T4", 16), ("L4", 24)];

#[derive(Clone, Debug)]
enum Step {
    Submit(String),
    End(Index, bool),
    Cancel(Index),
    Change(Index, Change),
    Tick(u64),
    Drain(&'static str),
    Restart,
}

fn words() -> impl Strategy<Value = String> {
    let choices: [&'static [&'static str]; 8] = [
        &["", "gpu=0.1", "gpu=1/3", "gpu=0.5", "gpu=0.7", "gpu=1", "gpu=2", "gpu=4", "gpu=5"],
        &["", "", "", "gpu-gib=10", "gpu-gib=20", "gpu-gib=50", "gpu-gib=1 model=T4|L4"],
        &["", "cpu=0.25", "cpu=0.25", "cpu=3", "cpu=8", "cpu=8.5"],
        &["", "", "gib=5", "gib=16", "licence=1", "licence=3"],
        &["", "time=5", "time=20", "time=100"],
        &["", "", "array=1-12", "array=1-9 at-most=2"],
        &["", "", "priority=1", "retries=1"],
        &["", "", "", "", "after=1", "after-any=3"],
    ];
    choices.map(select).prop_map(|words| words.join(" "))
}

fn step() -> impl Strategy<Value = Step> {
    let change = prop_oneof![
        any::<bool>().prop_map(Change::Held),
        (-1..3).prop_map(Change::Priority),
        prop::option::of((1..50u64).prop_map(Duration::from_secs)).prop_map(Change::Time),
    ];
    prop_oneof![
        6 => words().prop_map(Step::Submit),
        6 => any::<(Index, bool)>().prop_map(|(task, succeeds)| Step::End(task, succeeds)),
        1 => any::<Index>().prop_map(Step::Cancel),
        2 => (any::<Index>(), change).prop_map(|(job, change)| Step::Change(job, change)),
        2 => (1..30u64).prop_map(Step::Tick),
        1 => select(&["", "", "0", "1 2", "0 1 2 3", "node"][..]).prop_map(Step::Drain),
        1 => Just(Step::Restart),
    ]
}

fn pick<T>(index: Index, items: impl Iterator<Item = T>) -> Option<T> {
    let mut items: Vec<T> = items.collect();
    (!items.is_empty()).then(|| items.swap_remove(index.index(items.len())))
}

fn apply(lab: &mut Lab, step: Step) {
    let job = |index| pick(index, lab.scheduler.jobs().map(|job| job.id));
    match step {
        Step::Submit(words) => {
            let result = lab.try_submit(&words);
            // Promise 5: a refusal for size is right exactly when an idle node would not run it.
            let alone = words.split(' ').filter(|word| !word.starts_with("after"));
            let mut idle = Lab::with_gpus(&GPUS);
            let runs = idle.try_submit(&alone.collect::<Vec<_>>().join(" ")).is_ok();
            assert_eq!(runs, !idle.running.is_empty(), "{words}");
            assert!(result.is_ok() == runs || matches!(result, Err(Refusal::NoSuchJob(_))));
        }
        Step::End(task, succeeds) => {
            if let Some(attempt) = pick(task, lab.running.keys().copied()) {
                lab.end_attempt(attempt, if succeeds { Outcome::SUCCESS } else { FAILURE });
            }
        }
        Step::Cancel(index) => job(index).into_iter().for_each(|job| lab.cancel(job, None)),
        Step::Change(index, change) => job(index).into_iter().for_each(|j| lab.change(j, change)),
        Step::Tick(seconds) => lab.tick(seconds),
        Step::Drain(words) => lab.drain(words),
        Step::Restart => lab.restart(lab.spec.clone()),
    }
}

fn held(lab: &Lab, stock: &Stock) -> Amount {
    let address = stock.device.as_ref().map(|device| &device.address);
    let parts = lab.running.values().flat_map(|grant| grant.parts_of(&stock.resource));
    parts.filter(|part| part.address.as_ref() == address).map(|part| part.amount).sum()
}

/// Promises 1 and 4: nothing is granted beyond its whole, and each task has what it asked for.
fn check_grants(lab: &Lab) {
    for stock in &lab.spec.stocks {
        assert!(held(lab, stock) <= stock.total, "{stock:?} is overbooked");
    }
    for (attempt, grant) in &lab.running {
        let job = lab.job(attempt.job);
        assert!(job.at_most.is_none_or(|most| lab.attempts(job.id).len() <= most.get() as usize));
        for (resource, demand) in job.request.demands.iter() {
            let total: Amount = grant.parts_of(resource).map(|part| part.amount).sum();
            assert!(total == demand.amount || (demand.memory.is_some() && total > demand.amount));
        }
        let gpus: Vec<_> = grant.parts_of(&Resource::Gpu).collect();
        assert!(gpus.len() <= 1 || gpus.iter().all(|part| part.amount == Amount::ONE));
        for part in gpus {
            let (model, gib) = GPUS[part.address.as_ref().unwrap().parse::<usize>().unwrap()];
            let demand = &job.request.demands[&Resource::Gpu];
            // Rounding a share down to a billionth loses under a billionth of the card.
            assert!(part.amount.of(gib * GIB) + 64 >= demand.memory.unwrap_or(0));
            assert!(demand.models.is_empty() || demand.models.iter().any(|name| name == model));
        }
    }
}

/// Promise 5: whatever waits has a reason, and its numbers are true.
fn check_reasons(lab: &Lab) {
    for job in lab.scheduler.jobs().filter(|job| job.counts().pending > 0) {
        match lab.why(job.id) {
            Wait::Held => assert!(job.held),
            Wait::After(jobs) => assert!(jobs.iter().all(|on| !lab.state(on.job).is_finished())),
            Wait::AtMost(most) => assert_eq!(lab.attempts(job.id).len(), most as usize),
            Wait::Closed { .. } => assert!(lab.outages.iter().any(|out| out.device.is_none())),
            Wait::Room { shortages, holders, outages, .. } => {
                assert!(!shortages.is_empty() && holders.len() + outages.len() > 0);
                shortages.iter().for_each(|shortage| check_shortage(lab, shortage));
            }
            Wait::RoomHeld { job: first, until, .. } => {
                let first = lab.job(first);
                assert!((-first.priority, first.id) < (-job.priority, job.id));
                assert!(job.request.time.zip(until).is_none_or(|(time, by)| lab.now + time > by));
            }
            wait => panic!("accepted, yet {wait:?}"),
        }
    }
}

fn check_shortage(lab: &Lab, Shortage { resource, demand, lack }: &Shortage) {
    let stocks = lab.spec.stocks.iter().filter(|stock| stock.resource == *resource);
    let is_out = |stock: &Stock| {
        stock.device.is_some() && lab.outages.iter().any(|out| out.device == stock.id())
    };
    let unbooked =
        |stock| if is_out(stock) { Amount::ZERO } else { stock.total - held(lab, stock) };
    let unbooked: Vec<Amount> = stocks.map(unbooked).collect();
    let any_device_suits = demand.memory.is_none() && demand.models.is_empty();
    match *lack {
        Lack::Count { free, .. } => assert!(unbooked == [free] && free < demand.amount),
        Lack::Devices { free, .. } => {
            let whole = unbooked.iter().filter(|&&amount| amount == Amount::ONE).count();
            assert!(Amount::whole(free) < demand.amount);
            assert!(free as usize == whole || !any_device_suits);
        }
        Lack::Share { free, needed } => {
            assert!(free < needed && unbooked.contains(&free));
            assert!(unbooked.iter().max() == Some(&free) || !any_device_suits);
        }
        _ => panic!("{lack:?} is no reason to wait"),
    }
}

proptest! {
    // PROPTEST_CASES runs more of the same sequence.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7466), failure_persistence: None, ..Default::default() })]

    #[test]
    fn promises_hold_at_every_step(steps in prop::collection::vec(step(), 1..120)) {
        let mut lab = Lab::with_gpus(&GPUS);
        for step in steps {
            apply(&mut lab, step);
            check_grants(&lab);
            check_reasons(&lab);
        }
        let unfinished: Vec<JobId> = lab.scheduler.jobs().map(|job| job.id).collect();
        unfinished.into_iter().for_each(|job| lab.change(job, Change::Held(false)));
        lab.drain("");
        while let Some(&attempt) = lab.running.keys().next() {
            lab.end_attempt(attempt, Outcome::SUCCESS);
        }
        prop_assert_eq!(lab.scheduler.job_count(), 0, "a job waits on an idle node");
    }

    #[test]
    fn backfill_never_delays_the_first_in_line(
        before in prop::collection::vec(words(), 1..8),
        after in prop::collection::vec(words(), 1..30),
    ) {
        let mut lab = Lab::with_gpus(&GPUS);
        for words in before {
            let _ = lab.try_submit(&format!("{words} time=50 priority=0 array=0"));
        }
        let first = lab.submit("gpu=3 cpu=4 priority=5");
        let Some(Wait::Room { starts_by, .. }) = lab.scheduler.why(first, lab.now) else {
            return Ok(());
        };
        for words in after {
            let _ = lab.try_submit(&words);
        }
        // Tasks use all their time, and those without a limit never end.
        while lab.state(first) == State::Pending {
            let deadlines = lab.scheduler.jobs().flat_map(|job| {
                job.running().filter_map(|(id, task)| Some((task.started + job.request.time?, id)))
            });
            let (deadline, attempt) = deadlines.min().unwrap();
            lab.now = deadline;
            lab.end_attempt(attempt, Outcome::SUCCESS);
        }
        prop_assert!(Some(lab.now) <= starts_by);
    }
}
