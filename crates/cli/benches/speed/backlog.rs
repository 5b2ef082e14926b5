//! Whether waiting jobs slow anything down. No two of them ask for the same.

use std::time::Duration;

use allot_core::{
    Amount, Device, Effect, Job, JobId, NodeId, NodeSpec, Outcome, Request, Resource, Scheduler,
    Stock, Time,
};

use crate::lab::Lab;
use crate::{Contestant, Result, race, row, verdict};

const WAITING: [u64; 2] = [100, 100_000];
const STEPS: u32 = 1000;

pub(crate) fn backlog() -> Result<()> {
    println!("with 100 and with 100,000 different jobs waiting, median of 51");
    let [few, many] = [crowded_lab(WAITING[0])?, crowded_lab(WAITING[1])?];
    for (name, line) in
        [("submit", "submit --gpus 1 -- /bin/true"), ("run, passing them all", "run -- /bin/true")]
    {
        let mut contestants: [Contestant<'_>; 2] =
            [("", Box::new(|| few.run(line))), ("", Box::new(|| many.run(line)))];
        report(name, "ms", 1e3, &race(51, &mut contestants)?);
    }

    let [mut few, mut many] = [Core::crowded(WAITING[0])?, Core::crowded(WAITING[1])?];
    let mut contestants: [Contestant<'_>; 2] = [
        ("", Box::new(|| (0..STEPS).try_for_each(|_| few.step()))),
        ("", Box::new(|| (0..STEPS).try_for_each(|_| many.step()))),
    ];
    let seconds = race(51, &mut contestants)?;
    report("a step of the scheduler alone", "µs", 1e6 / f64::from(STEPS), &seconds);
    Ok(())
}

fn report(name: &str, unit: &str, scale: f64, seconds: &[f64]) {
    row(name, &format!("{:7.2} {unit} and {:.2} {unit}", seconds[0] * scale, seconds[1] * scale));
    let ratio = seconds[1] / seconds[0];
    verdict(&format!("at most 2 times ({ratio:.2})"), ratio <= 2.0);
}

fn request(number: u64) -> Request {
    let gpus = [Amount::ONE, Amount::whole(2), Amount::ratio(1, 2).unwrap_or_default()];
    let demands = [
        (Resource::Cpu, Amount::whole(1 + (number % 2) as u32).into()),
        (Resource::Memory, Amount::from_bytes((1 << 30) + number).into()),
        (Resource::Gpu, gpus[(number % 3) as usize].into()),
    ];
    Request {
        demands: demands.into(),
        time: Some(Duration::from_secs(3600 + number % 977)),
        ..Request::default()
    }
}

fn crowded_lab(waiting: u64) -> Result<Lab> {
    let lab = Lab::start()?;
    lab.block()?;
    lab.fill(0..waiting, request)?;
    Ok(lab)
}

/// The scheduler with no store, socket or process around it.
struct Core {
    scheduler: Scheduler,
    submitted: u64,
    running: std::collections::VecDeque<allot_core::AttemptId>,
}

impl Core {
    fn crowded(waiting: u64) -> Result<Self> {
        let gpus = (0..4).map(|index| {
            let device = Device { address: index.to_string().into(), ..Device::default() };
            Stock::device(Resource::Gpu, device)
        });
        let counted = [
            Stock::counted(Resource::Cpu, Amount::whole(8)),
            Stock::counted(Resource::Memory, Amount::from_bytes(16 << 30)),
        ];
        let mut core = Self { scheduler: Scheduler::default(), submitted: 0, running: [].into() };
        let node = NodeSpec {
            name: "lab".into(),
            label: None,
            stocks: gpus.chain(counted).collect(),
            terms: Default::default(),
        };
        core.scheduler.join(NodeId(0), node, Time(0));
        (0..waiting).try_for_each(|_| core.submit())?;
        Ok(core)
    }

    fn submit(&mut self) -> Result<()> {
        self.submitted += 1;
        let job = Job::new(JobId(self.submitted), request(self.submitted), (0..=0).into(), Time(0));
        self.scheduler.submit(job).map_err(|refusal| format!("{refusal:?}"))?;
        self.scheduler.schedule(Time(0));
        while let Some(effect) = self.scheduler.poll_effect() {
            if let Effect::Start { attempt, .. } = effect {
                self.running.push_back(attempt);
            }
        }
        Ok(())
    }

    /// One task ends, one job arrives, and whatever can start does.
    fn step(&mut self) -> Result<()> {
        let oldest = self.running.pop_front().ok_or("nothing is running")?;
        self.scheduler.end(oldest, Outcome::SUCCESS, Time(0));
        self.submit()
    }
}
