//! Whether the number of queues slows anything down.

use std::collections::VecDeque;
use std::fmt::Write;

use allot_config::ConfigFile;
use allot_core::{
    Amount, AttemptId, Demand, Device, Effect, Job, JobId, NodeId, NodeSpec, Outcome, QueuePath,
    Request, Resource, Scheduler, Stock, StopCause, Time,
};

use crate::lab::{Lab, scratch};
use crate::{Contestant, Result, race, row, verdict};

const QUEUES: [usize; 2] = [500, 5000];
const STEPS: u32 = 200;

/// Each has a queue `owed` too, which is guaranteed a tenth of the GPUs, and a template.
#[derive(Clone, Copy, PartialEq)]
enum Tree {
    /// Every queue is root's child.
    Flat,
    /// Ten parents have ten children each, over which the queues are spread.
    Deep,
    /// Flat, with most queues kept out by their limits.
    Limited,
    /// Flat, with every queue owed a task that nothing can make room for.
    Stuck,
}

impl Tree {
    fn name(self, queue: usize) -> String {
        match self {
            Self::Deep => format!("p{}.q{}.r{queue}", queue % 10, queue / 10 % 10),
            Self::Flat | Self::Limited | Self::Stuck => format!("r{queue}"),
        }
    }

    fn text(self, queues: usize) -> Result<String> {
        let mut text = "[[queue]]\nname = 'owed'\nguarantee = { gpu = '10%' }\n".to_owned();
        text += "[[queue]]\nname = 'users'\nguarantee = { gpu = '10%' }\n";
        text += "template = { guarantee = '1w' }\n";
        let parents = (0..10).map(|p| format!("p{p}"));
        let parents = parents.chain((0..100).map(|q| format!("p{}.q{}", q % 10, q / 10)));
        for name in parents.filter(|_| self == Self::Deep) {
            writeln!(text, "[[queue]]\nname = '{name}'\nguarantee = {{ gpu = '1w' }}")?;
        }
        for queue in 0..queues {
            writeln!(
                text,
                "[[queue]]\nname = '{}'\nguarantee = {{ gpu = '1w' }}",
                self.name(queue)
            )?;
            if self == Self::Limited && queue >= 100 {
                writeln!(text, "max_jobs = {{ running = 1 }}\nlimit = {{ gpu = 2 }}")?;
            }
        }
        Ok(text)
    }
}

pub(crate) fn queues() -> Result<()> {
    println!("with 500 and with 5,000 queues, each with jobs waiting, median of 21");
    for (name, tree, step) in [
        ("a decision, all under root", Tree::Flat, Core::step as fn(&mut Core) -> Result<()>),
        ("a decision, three levels", Tree::Deep, Core::step),
        ("a decision, with limits", Tree::Limited, Core::step),
        ("a decision, every queue owed in vain", Tree::Stuck, Core::step),
        ("a reclaim", Tree::Deep, Core::reclaim),
        ("a queue made and removed", Tree::Flat, Core::visit),
    ] {
        let [mut few, mut many] = [Core::busy(tree, QUEUES[0])?, Core::busy(tree, QUEUES[1])?];
        let mut contestants: [Contestant<'_>; 2] = [
            ("", Box::new(|| (0..STEPS).try_for_each(|_| step(&mut few)))),
            ("", Box::new(|| (0..STEPS).try_for_each(|_| step(&mut many)))),
        ];
        let seconds = race(21, &mut contestants)?;
        let [few, many] = [0, 1].map(|which| seconds[which] * 1e6 / f64::from(STEPS));
        row(name, &format!("{few:7.2} µs and {many:.2} µs"));
        verdict(&format!("at most 2 times ({:.2})", many / few), many <= 2.0 * few);
    }

    let labs = [Lab::start()?, Lab::start()?];
    for (lab, queues) in labs.iter().zip(QUEUES) {
        let path = lab.home.path().join("allot.toml");
        std::fs::write(&path, std::fs::read_to_string(&path)? + "\n" + &Tree::Deep.text(queues)?)?;
    }
    let reload =
        |lab: &Lab| crate::check(lab.command("reload").stderr(std::process::Stdio::null()));
    let mut contestants: [Contestant<'_>; 2] =
        [("", Box::new(|| reload(&labs[0]))), ("", Box::new(|| reload(&labs[1])))];
    let seconds = race(21, &mut contestants)?;
    row("reload", &format!("{:7.2} ms and {:.2} ms", seconds[0] * 1e3, seconds[1] * 1e3));
    let ratio = seconds[1] / seconds[0];
    verdict(&format!("in proportion, so at most about 10 times ({ratio:.2})"), ratio <= 12.0);
    Ok(())
}

fn licence() -> Resource {
    Resource::Other("licence".into())
}

/// The scheduler alone, with 8 nodes of 8 GPUs.
struct Core {
    scheduler: Scheduler,
    now: Time,
    submitted: u64,
    running: VecDeque<AttemptId>,
    stopped: Vec<AttemptId>,
}

impl Core {
    fn busy(tree: Tree, queues: usize) -> Result<Self> {
        let folder = scratch()?;
        let path = folder.path().join("allot.toml");
        std::fs::write(&path, tree.text(queues)?)?;
        let (mut scheduler, now) = (Scheduler::default(), Time(0));
        scheduler.configure(ConfigFile::read(&path)?.config.policy, now);
        for node in 0..8 {
            let gpus = (0..8).map(|index| {
                let device = Device { address: index.to_string().into(), ..Device::default() };
                Stock::device(Resource::Gpu, device)
            });
            let licences = (node == 0).then(|| Stock::counted(licence(), Amount::whole(100)));
            let cpus = Stock::counted(Resource::Cpu, Amount::whole(64));
            let stocks = gpus.chain(licences).chain([cpus]).collect();
            scheduler.join(
                NodeId(node),
                NodeSpec { name: node.to_string(), label: None, stocks, terms: Default::default() },
                now,
            );
        }
        let mut core =
            Self { scheduler, now, submitted: 0, running: [].into(), stopped: Vec::new() };
        if tree == Tree::Stuck {
            let sliver = || (Resource::Gpu, Amount::ratio(1, 1000).unwrap_or_default().into());
            // This one is safe and never ends, so none of the others can have every licence.
            core.submit_for("owed".parse()?, [sliver(), (licence(), Amount::ONE.into())])?;
            core.running.clear();
            for queue in 0..queues {
                let demands = [sliver(), (licence(), Amount::whole(100).into())];
                core.submit_for(tree.name(queue).parse()?, demands)?;
            }
        }
        for job in 0..3 * queues {
            let name =
                if tree == Tree::Stuck { "default".to_owned() } else { tree.name(job % queues) };
            core.submit(name.parse()?)?;
            core.end_victims();
        }
        Ok(core)
    }

    fn submit(&mut self, queue: QueuePath) -> Result<JobId> {
        let gpus = [Amount::ONE, Amount::whole(2), Amount::ratio(1, 2).unwrap_or_default()];
        let demands = [
            (Resource::Cpu, Amount::whole(1 + (self.submitted % 7) as u32).into()),
            (Resource::Gpu, gpus[(self.submitted % 3) as usize].into()),
        ];
        self.submit_for(queue, demands)
    }

    fn submit_for(&mut self, queue: QueuePath, demands: [(Resource, Demand); 2]) -> Result<JobId> {
        self.submitted += 1;
        let id = JobId(self.submitted);
        let request = Request { demands: demands.into(), ..Request::default() };
        let mut job = Job::new(id, request, (0..=0).into(), self.now);
        job.queue = queue;
        self.scheduler.submit(job).map_err(|refusal| format!("{refusal:?}"))?;
        self.schedule();
        Ok(id)
    }

    fn schedule(&mut self) {
        self.now = Time(self.now.0 + 10);
        self.scheduler.schedule(self.now);
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Start { attempt, .. } => self.running.push_back(attempt),
                Effect::Stop { attempt, .. } => self.stopped.push(attempt),
                _ => {}
            }
        }
    }

    fn end(&mut self, attempt: AttemptId, outcome: Outcome) {
        self.running.retain(|&other| other != attempt);
        self.scheduler.end(attempt, outcome, self.now);
    }

    fn end_victims(&mut self) {
        while let Some(victim) = self.stopped.pop() {
            self.end(victim, Outcome::Withdrawn(StopCause::Cancelled));
            self.schedule();
        }
    }

    /// One task ends, a job arrives in its queue, and whatever can start does.
    fn step(&mut self) -> Result<()> {
        self.end_victims();
        let oldest = *self.running.front().ok_or("nothing is running")?;
        let queue = self.scheduler.job(oldest.job).ok_or("a job is lost")?.queue.clone();
        self.end(oldest, Outcome::SUCCESS);
        self.submit(queue).map(drop)
    }

    /// A user with no queue yet submits a job, and cancels it.
    fn visit(&mut self) -> Result<()> {
        let job = self.submit("users.someone".parse()?)?;
        self.scheduler.cancel(job, None, self.now).map_err(|refusal| format!("{refusal:?}"))?;
        self.schedule();
        self.end_victims();
        Ok(())
    }

    /// An owed job arrives, its victims go, it runs and ends, and borrowers take its room again.
    fn reclaim(&mut self) -> Result<()> {
        let job = self.submit("owed".parse()?)?;
        self.end_victims();
        let own = self.running.iter().find(|attempt| attempt.job == job);
        self.end(*own.ok_or("an owed job waits")?, Outcome::SUCCESS);
        self.schedule();
        Ok(())
    }
}
