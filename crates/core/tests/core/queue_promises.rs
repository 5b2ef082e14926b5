//! Random trees and workloads, judged after every step by [`Model`].

use std::collections::BTreeMap;

use allot_core::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::lab::{Lab, NODE, STOPPED, node};
use crate::policy::policy;
use crate::queue_model::{Model, Task, load, upwards};

const LEAVES: [&str; 10] =
    ["a.x", "a.y.p", "a.y.q", "b.x", "b.y", "c", "default", "u.ann", "u.bo", "u.cy"];

/// A parent's guarantee is written or not, and only under one that is may a child have a percentage.
fn tree() -> impl Strategy<Value = String> {
    let absolute =
        ["", "gpu=1", "gpu=1", "gpu=2", "gpu=0.5", "gpu=3", "gpu=1 cpu=2", "cpu=3", "gib=4"];
    let extras: [&'static [&'static str]; 3] = [
        &["", "", "", "", "", "limit:gpu=2", "limit:gpu=1.5", "limit:cpu=50%", "h100:limit:gpu=1"],
        &["", "", "", "h100:gpu=1", "h100:gpu=2"],
        &["", "", "", "", "", "", "fifo", "fifo", "running=2", "user:gpu=2", "user:gpu=1x"],
    ];
    let queue = (
        select(absolute.to_vec()),
        select(&["", "", "", "all=50%", "all=1w"][..]),
        extras.map(select),
    );
    [(); 11].map(|()| queue.clone()).prop_map(|queues| {
        let paths = ["a", "a.x", "a.y", "a.y.p", "a.y.q", "b", "b.x", "b.y", "c", "u", "u.*"];
        let mut written = vec!["root"];
        let lines = paths.into_iter().zip(queues).map(|(path, (absolute, relative, extras))| {
            let parent = path.rsplit_once('.').map_or("root", |(parent, _)| parent);
            let guarantee =
                if relative.is_empty() || !written.contains(&parent) { absolute } else { relative };
            written.extend(Some(path).filter(|_| !guarantee.is_empty()));
            format!("{path} {guarantee} {}", extras.join(" "))
        });
        lines.collect::<Vec<_>>().join(";")
    })
}

fn words() -> impl Strategy<Value = String> {
    let choices: [&'static [&'static str]; 7] = [
        &LEAVES,
        &["user=ann", "user=bo"],
        &["", "gpu=0.25", "gpu=0.5", "gpu=0.5", "gpu=1", "gpu=1", "gpu=1", "gpu=2", "gpu=3"],
        &["cpu=0.5", "cpu=0.5", "cpu=1", "cpu=1", "cpu=2", "cpu=5", "cpu=8"],
        &["", "", "", "gib=1", "gib=3", "gib=6"],
        &["", "", "array=1-3", "array=1-8"],
        &["", "", "", "", "", "", "time=20", "time=500", "label=h100", "protected=yes"],
    ];
    choices.map(select).prop_map(|words| format!("queue={}", words.join(" ")))
}

#[derive(Clone, Debug)]
enum Step {
    Submit(String),
    End(Index),
    Cancel(Index),
    /// The task that was first told to stop has.
    Stopped,
    Grace,
    Reload(String),
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => words().prop_map(Step::Submit),
        10 => any::<Index>().prop_map(Step::End),
        2 => any::<Index>().prop_map(Step::Cancel),
        4 => Just(Step::Stopped),
        10 => Just(Step::Grace),
        1 => tree().prop_map(Step::Reload),
        1 => Just(Step::Restart),
    ]
}

struct Run {
    lab: Lab,
    nodes: BTreeMap<NodeId, NodeSpec>,
    /// For each reclaim, by job and beginning: all that had been told to stop by then.
    awaited: BTreeMap<(JobId, Time), Vec<AttemptId>>,
}

impl Run {
    fn new(tree: &str, second: Option<Option<&str>>) -> Self {
        let mut lab = Lab::with_queues(tree);
        let mut nodes = BTreeMap::from([(NODE, lab.spec.clone())]);
        if let Some(label) = second {
            let spec = NodeSpec { label: label.map(Into::into), ..node(&[("H100", 80); 2]) };
            nodes.insert(NodeId(1), spec.clone());
            lab.step(|scheduler, now| scheduler.join(NodeId(1), spec, now));
        }
        Self { lab, nodes, awaited: BTreeMap::new() }
    }

    fn model(&self) -> Model {
        Model::of(&self.lab.scheduler, &self.nodes)
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::Submit(words) => self.judge(|lab| drop(lab.try_submit(&words))),
            Step::End(index) if !self.lab.running.is_empty() => {
                let attempt = *index.get(&Vec::from_iter(self.lab.running.keys().copied()));
                self.judge(|lab| lab.end_attempt(attempt, Outcome::SUCCESS));
            }
            Step::Cancel(index) if self.lab.scheduler.job_count() > 0 => {
                let job = *index.get(&Vec::from_iter(self.lab.scheduler.jobs().map(|job| job.id)));
                self.judge(|lab| lab.cancel(job, None));
            }
            Step::Stopped | Step::Grace => {
                let count = if matches!(step, Step::Grace) { usize::MAX } else { 1 };
                for attempt in self.lab.leaving().into_iter().take(count) {
                    self.judge(|lab| lab.end_attempt(attempt, STOPPED));
                }
            }
            Step::Reload(tree) => self.judge(|lab| lab.configure(policy(&tree))),
            Step::Restart if self.nodes.len() == 1 => {
                self.judge(|lab| lab.restart(lab.spec.clone()))
            }
            Step::End(_) | Step::Cancel(_) | Step::Restart => {}
        }
    }

    fn judge(&mut self, event: impl FnOnce(&mut Lab)) {
        self.lab.tick(1);
        let (before, policy) = (self.model(), self.lab.policy.clone());
        let waited: Vec<_> = self.lab.scheduler.jobs().map(|job| job.id).collect();
        event(&mut self.lab);
        let after = self.model();
        check_starts(&before, &after);
        if policy == self.lab.policy {
            self.check_victims(&before, &after, &waited);
        }
        self.check_reclaims_end_in_time();
        if self.lab.leaving().is_empty() {
            self.check_charges(&after);
            self.check_waiting(&after);
        }
    }

    fn waiting(&self) -> impl Iterator<Item = &Job> + Clone {
        let jobs: Vec<_> = self.lab.scheduler.jobs().collect();
        jobs.into_iter().filter(|job| job.counts().pending > 0)
    }

    /// No task is stopped in vain, nor without a right. It is judged where a job has just arrived and
    /// nothing else is going on, as only there can the state that the scheduler saw be known.
    fn check_victims(&self, before: &Model, after: &Model, earlier: &[JobId]) {
        let is_stopped = |task: &Task| after.tasks.iter().any(|t| t.id == task.id && t.is_leaving);
        let victims: Vec<_> =
            before.tasks.iter().filter(|t| is_stopped(t) && !t.is_leaving).collect();
        let claimant =
            |task: &Task| self.lab.job(task.id.job).running_task(task.id.index)?.1.claimant.clone();
        assert!(victims.iter().all(|victim| !victim.is_protected || claimant(victim).is_none()));
        let Some(job) = self.waiting().find(|job| !earlier.contains(&job.id)) else { return };
        let is_alone = before.tasks.iter().all(|task| !task.is_leaving)
            && before.has(&job.queue)
            && before.tasks.len() == after.tasks.len()
            && job.counts().total() == 1
            && victims.iter().all(|victim| claimant(victim).is_some_and(|by| by.job == job.id));
        if victims.is_empty() || !is_alone {
            return;
        }
        let is_victim = |task: &Task| victims.iter().any(|victim| victim.id == task.id);
        let has_right = |owed, victim: &Task| {
            let is_kin =
                |t: &Task| t.queue == victim.queue && t.grant.amounts() == victim.grant.amounts();
            let kin = before.tasks.iter().filter(|task| is_kin(task));
            kin.clone().filter(|task| is_victim(task)).count()
                <= kin.filter(|t| before.may_reclaim(&owed, t)).count()
        };
        // Room that is held for a job ahead, of the same team, is not to be had.
        let has_rival = self.waiting().any(|other| other.id != job.id && team(other) == team(job));
        let is_justified = before.nodes().any(|node| {
            let is_needed =
                |spared: &&Task| !before.fits(job, node, |t| is_victim(t) && t.id != spared.id);
            let mut owing =
                upwards(&job.queue).filter(|queue| before.has_room(queue, node, &load(job), None));
            let is_safe = before.owed(job, node).is_some_and(|(_, is_safe)| is_safe);
            owing.any(|queue| {
                victims.iter().all(|victim| has_right((queue.clone(), is_safe), victim))
            }) && before.fits(job, node, is_victim)
                && (has_rival || victims.iter().all(is_needed))
        });
        assert!(is_justified, "job {} stopped {victims:#?}", job.id);
    }

    /// A claimant waits for no task that was told to stop after its reclaim began.
    fn check_reclaims_end_in_time(&mut self) {
        let reclaims = self.waiting().filter_map(|job| match self.lab.why(job.id) {
            Wait::Reclaiming { since, .. } => Some((job.id, since)),
            _ => None,
        });
        for reclaim in reclaims.collect::<Vec<_>>() {
            let awaited = self.awaited.entry(reclaim).or_insert_with(|| self.lab.leaving());
            assert!(
                awaited.iter().any(|task| self.lab.running.contains_key(task)),
                "{reclaim:?} is late"
            );
        }
    }

    /// Each task is charged where there is room for it, and as low as there is.
    fn check_charges(&self, model: &Model) {
        for task in model.tasks.iter().filter(|task| !task.is_protected) {
            let (load, own) = (task.grant.amounts(), Some(task.id));
            let has_room = |queue: &QueuePath| model.has_room(queue, task.node, &load, own);
            let could_be_safe = task.charge == task.queue
                && model.fits_allowances(&task.queue, task.node, &load, own);
            assert!(task.charge.parent().is_none() || has_room(&task.charge), "{task:?}");
            assert!(could_be_safe || !task.is_safe, "{task:?}");
            if !self.is_kept_for_protected(&task.queue) {
                assert!(
                    !upwards(&task.queue).take_while(|q| *q != task.charge).any(|q| has_room(&q)),
                    "{task:?}"
                );
                assert_eq!(task.is_safe, could_be_safe, "{task:?}");
            }
        }
    }

    fn is_kept_for_protected(&self, queue: &QueuePath) -> bool {
        self.waiting().any(|job| job.request.protected && job.queue == *queue)
    }

    /// The model knows neither, so such a job is only held to a true reason, and to run in the end.
    fn is_at_a_limit_on_jobs_or_users(&self, job: &Job) -> bool {
        let jobs = self.lab.scheduler.jobs();
        match self.lab.why(job.id) {
            Wait::RunningJobs { queue, most, .. } => {
                let running = jobs
                    .filter(|other| other.queue.is_within(&queue) && other.counts().running > 0);
                assert!(running.count() >= most as usize);
                true
            }
            Wait::Limit(excess) => {
                assert!(excess.used + excess.needed > excess.bound);
                limits_users(&self.lab.policy.root, job.queue.parts())
            }
            Wait::Barred(_) => true,
            _ => limits_users(&self.lab.policy.root, job.queue.parts()),
        }
    }

    /// No task waits that reclaim could place, nor one that has room, unless that is held for another.
    fn check_waiting(&self, model: &Model) {
        for job in self.waiting() {
            let wait = self.lab.why(job.id);
            let is_waiting =
                |other: JobId| other != job.id && self.lab.job(other).counts().pending > 0;
            let is_held = matches!(wait, Wait::RoomHeld { job, .. } | Wait::RoomOwed { job } | Wait::LimitHeld { job, .. } | Wait::GuaranteeHeld { job, .. } if is_waiting(job));
            if self.is_at_a_limit_on_jobs_or_users(job) {
                continue;
            }
            for node in model.nodes() {
                let owed = model.owed(job, node);
                let may_start = !job.request.protected || owed.is_some();
                assert!(
                    !(may_start && model.fits(job, node, |_| false)) || is_held,
                    "job {}: {wait:?}",
                    job.id
                );

                let Some(owed) = owed.filter(|_| !self.is_kept_for_protected(&job.queue)) else {
                    continue;
                };
                let is_behind = |other: &Job| {
                    let is_own = |task: &Task| task.queue.is_within(&owed.0);
                    other.id != job.id
                        && other.queue.is_within(&owed.0)
                        && (is_held || model.nodes().any(|node| model.fits(other, node, is_own)))
                };
                let could_be_placed = model.fits(job, node, |task| model.may_reclaim(&owed, task));
                assert!(
                    !could_be_placed || self.waiting().any(is_behind),
                    "job {} is owed: {wait:?}",
                    job.id
                );
            }
        }
    }
}

fn limits_users<'a>(spec: &QueueSpec, mut below: impl Iterator<Item = &'a str>) -> bool {
    let child = |name| {
        spec.children.iter().find(|child| child.name == name).or(spec.templates.leaf.as_deref())
    };
    !spec.user_limit.is_empty()
        || below.next().and_then(child).is_some_and(|child| limits_users(child, below))
}

fn team(job: &Job) -> Option<&str> {
    job.queue.parts().next()
}

/// No start goes beyond a node or a limit, although a reload may have left a queue beyond one.
fn check_starts(before: &Model, after: &Model) {
    for task in after.tasks.iter().filter(|task| before.tasks.iter().all(|old| old.id != task.id)) {
        for (resource, _) in task.grant.amounts().iter() {
            assert!(
                after.is_within_limits(&task.queue, task.node, resource, Amount::ZERO, |_| false),
                "{task:?}"
            );
        }
        assert!(
            after.is_within_stocks(task.node) && (task.is_safe || !task.is_protected),
            "{task:?}"
        );
    }
}

#[test]
fn a_limit_is_not_held_from_an_owed_task_once_others_have_taken_the_place_of_the_job_ahead() {
    let tree = "a; a.x gpu=2; a.y gpu=2; a.y.p cpu=3 h100:gpu=1; a.y.q gpu=1 cpu=2; \
        b all=50% h100:limit:gpu=1; b.x h100:gpu=1; b.y h100:gpu=2; c gpu=1; u; u.* gpu=1 cpu=2";
    let mut run = Run::new(tree, Some(Some("h100")));
    let jobs = "a.x cpu=5 array=1-8; u.ann gpu=0.5 cpu=0.5 array=1-3; -; a.y.q gpu=3; c cpu=5; \
        b.x gpu=1; a.x cpu=2; a.x gpu=0.25 cpu=0.5; c gpu=1 cpu=0.5; b.y gpu=0.5 cpu=0.5 array=1-3; -";
    for words in jobs.split("; ") {
        match words {
            "-" => run.judge(|lab| lab.succeed(JobId(2))),
            _ => run.apply(Step::Submit(format!("queue={words}"))),
        }
    }
    run.judge(|lab| lab.cancel(JobId(1), None));
    while !run.lab.leaving().is_empty() {
        run.apply(Step::Grace);
    }
    assert_eq!(run.lab.indices(JobId(9)), [1, 2, 3]);
}

proptest! {
    // PROPTEST_CASES runs more of the same sequence.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7466), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_queue_rules_hold_at_every_step(
        tree in tree(),
        second in select(&[None, None, Some(None), Some(Some("h100"))][..]),
        steps in prop::collection::vec(step(), 1..60),
    ) {
        let mut run = Run::new(&tree, second);
        steps.into_iter().for_each(|step| run.apply(step));

        // With no arrivals, reclaim comes to rest.
        let mut rounds = 0..10;
        while !run.lab.leaving().is_empty() {
            prop_assert!(rounds.next().is_some(), "reclaim goes on");
            run.apply(Step::Grace);
        }
        while let Some(&attempt) = run.lab.running.keys().next() {
            run.lab.end_attempt(attempt, Outcome::SUCCESS);
        }
        for job in run.waiting() {
            prop_assert!(matches!(run.lab.why(job.id), Wait::Barred(_)), "job {} waits on idle nodes", job.id);
        }
    }
}
