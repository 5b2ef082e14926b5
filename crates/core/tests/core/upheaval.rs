//! Everything at once, on mixed nodes that come, go and fail while the queues are rewritten.

use std::time::Duration;

use allot_core::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::fleet::{Fleet, runner};
use crate::lab::{STOPPED, node};
use crate::policy::policy;

fn words<const N: usize>(choices: [&'static [&'static str]; N]) -> BoxedStrategy<String> {
    choices.map(select).prop_map(|words| words.join(" ")).boxed()
}

fn tree() -> impl Strategy<Value = String> {
    let settings = words([
        &["", "gpu=4", "gpu=10", "gpu=25", "gpu=8 cpu=20", "cpu=40"],
        &["", "", "", "limit:gpu=20", "limit:gpu=9.5", "h100:limit:gpu=4", "h100:gpu=4"],
        &["", "", "", "", "fifo", "running=3", "user:gpu=12"],
    ]);
    [(); 7].map(|()| settings.clone()).prop_map(|settings| {
        let queues = ["a", "a.x", "a.y", "b", "c", "u", "u.*"].into_iter().zip(settings);
        queues.map(|(path, settings)| format!("{path} {settings};")).collect()
    })
}

fn spec() -> impl Strategy<Value = NodeSpec> {
    (0..8, 0..6, 0..8, 0..30).prop_map(|(gpus, label, fpga, cpus)| {
        let mut spec = match gpus {
            0 => node(&[]),
            1 => node(&[("A100", 40), ("H100", 80)]),
            2 => node(&[("H100", 80); 4]),
            _ => node(&[("A100", 40); 2]),
        };
        spec.label = (label == 0).then(|| "h100".into());
        let card = Device { address: "0".into(), ..Device::default() };
        spec.stocks.extend((fpga == 0).then(|| Stock::device("fpga".parse().unwrap(), card)));
        spec.stocks.retain(|stock| stock.resource != Resource::Cpu || cpus > 0);
        spec
    })
}

#[derive(Clone, Debug)]
enum Step {
    Submit(String),
    End(Index),
    Stopped,
    Grace,
    Cancel(Index),
    Limit(Index),
    Reload(String),
    Leave(Index),
    Join(NodeSpec),
    /// The whole node, its first GPU, or nothing.
    Drain(Index, u8),
}

fn step() -> impl Strategy<Value = Step> {
    let job = words([
        &["queue=a.x", "queue=a.y", "queue=b", "queue=c", "", "queue=u.p", "queue=u.q"],
        &["user=ann", "user=bo"],
        &["", "gpu=0.5", "gpu=0.005", "gpu=0.3", "gpu=1", "gpu=1", "gpu=2", "gpu=4", "gpu-gib=30"],
        &["", "", "", "", "", "", "gpu=1 model=H100", "fpga=0.5", "licence=2"],
        &["", "", "", "", "nodes=2", "nodes=3", "nodes=7", "nodes=4294967295"],
        &["", "cpu=1", "cpu=1", "cpu=3", "cpu=7", "cpu=1 gib=9"],
        &["", "", "array=1-4", "array=1-25"],
        &["", "", "", "time=20", "time=500", "label=h100", "protected=yes", "priority=3"],
    ]);
    prop_oneof![
        32 => job.prop_map(Step::Submit),
        26 => any::<Index>().prop_map(Step::End),
        2 => Just(Step::Stopped),
        8 => Just(Step::Grace),
        2 => any::<Index>().prop_map(Step::Cancel),
        1 => any::<Index>().prop_map(Step::Limit),
        2 => tree().prop_map(Step::Reload),
        2 => any::<Index>().prop_map(Step::Leave),
        2 => spec().prop_map(Step::Join),
        4 => (any::<Index>(), 0..3u8).prop_map(|(node, what)| Step::Drain(node, what)),
    ]
}

fn pick<T>(index: Index, all: impl Iterator<Item = T>) -> Option<T> {
    let mut all: Vec<_> = all.collect();
    (!all.is_empty()).then(|| all.swap_remove(index.index(all.len())))
}

fn apply(fleet: &mut Fleet, step: Step) -> Option<()> {
    let job = |index| pick(index, fleet.scheduler.jobs().map(|job| job.id));
    let node = |index| pick(index, fleet.nodes.keys().copied());
    match step {
        Step::Submit(words) => drop(fleet.try_submit(&words)),
        Step::End(index) => fleet.end(*pick(index, fleet.running.keys())?, Outcome::SUCCESS),
        Step::Stopped => fleet.end(*fleet.leaving.keys().next()?, STOPPED),
        Step::Grace => assert!((0..25).any(|_| fleet.grace().is_empty()), "reclaim goes on"),
        Step::Cancel(index) => {
            let job = job(index)?;
            fleet.step(|scheduler, now| scheduler.cancel(job, None, now)).unwrap();
        }
        Step::Limit(index) => {
            let (job, change) = (job(index)?, Change::Time(Some(Duration::from_secs(50))));
            fleet.step(|scheduler, _| scheduler.change(job, change)).unwrap();
        }
        Step::Reload(tree) => fleet.step(|scheduler, now| scheduler.configure(policy(&tree), now)),
        Step::Leave(index) => {
            let id = node(index).filter(|_| fleet.nodes.len() > 2)?;
            fleet.nodes.remove(&id);
            fleet.step(|scheduler, now| scheduler.leave(id, now));
        }
        Step::Join(spec) => {
            let id = NodeId(100 + (fleet.now.0 / 1000) as u32);
            fleet.nodes.insert(id, spec.clone());
            fleet.step(|scheduler, now| scheduler.join(id, spec, now));
        }
        Step::Drain(index, what) => {
            let gpu = DeviceId { resource: Resource::Gpu, address: "0".into() };
            let outage =
                Outage { device: (what == 1).then_some(gpu), cause: OutageCause::Drained(None) };
            let (id, outages) = (node(index)?, Vec::from_iter((what < 2).then_some(outage)));
            fleet.step(|scheduler, _| scheduler.set_outages(id, outages));
        }
    }
    Some(())
}

fn check(fleet: &mut Fleet) {
    for node in fleet.scheduler.nodes() {
        assert!(node.stocks.iter().all(|used| used.booked <= used.stock.total));
    }
    for job in fleet.scheduler.jobs().filter(|job| job.counts().pending > 0) {
        match fleet.why(job.id) {
            Wait::Reclaiming { .. } => assert!(!fleet.leaving.is_empty(), "{job:?} is stuck"),
            Wait::Room { shortages, .. } => assert!(!shortages.is_empty(), "{job:?} lacks nothing"),
            _ => {}
        }
    }
    fleet.scheduler.schedule(fleet.now);
    assert_eq!(fleet.scheduler.poll_effect(), None, "something was left undone");
}

#[test]
fn every_wait_has_a_true_reason_and_every_run_is_the_same() {
    let (nodes, steps) = (prop::collection::vec(spec(), 45), prop::collection::vec(step(), 1..120));
    let cases = (nodes, select(&[3, 8, 36, 45][..]), tree(), steps);
    let result = runner(2).run(&cases, |(nodes, count, tree, steps)| {
        // Only one is asked anything, which must make no difference.
        let [mut asked, mut twin] = [(); 2].map(|()| Fleet::of(nodes[..count].to_vec(), &tree));
        for step in steps {
            apply(&mut twin, step.clone());
            if apply(&mut asked, step).is_some() {
                check(&mut asked);
            }
            prop_assert_eq!(&asked.running, &twin.running);
        }
        Ok(())
    });
    result.unwrap();
}
