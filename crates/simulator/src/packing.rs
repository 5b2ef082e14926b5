//! The packing experiment of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): tasks arrive
//! one at a time, none leaves, and one that does not fit is dropped.

mod offers;

use std::collections::{BTreeMap, BTreeSet};

use allot_core::{
    Amount, Effect, Job, JobId, NodeSpec, Placement, Policy, Refusal, Request, Resource, Scheduler,
    Time,
};

use self::offers::Offer;
pub use self::offers::{Protocol, ResizeError};
use crate::intake::Intake;
use crate::{
    Obstacle, Placed, Progress, Random, Trace, TraceJob, Unrunnable, cluster, gpus_of, placed,
};

const NOW: Time = Time(0);

/// One run. Its amounts are of GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packing {
    pub capacity: Amount,
    /// What all tasks asked for.
    pub arrived: Amount,
    pub allocated: Amount,
    /// What the dropped tasks asked for.
    pub unmet: Amount,
    /// What is idle of the GPUs that are partly in use.
    pub slivers: Amount,
    pub offered: u64,
    pub placed: u64,
    /// Those that an empty cluster would have had room for.
    pub dropped: u64,
    pub unrunnable: Vec<Unrunnable>,
    pub placements: Vec<Placed>,
    /// For each whole percentage of the capacity, the sum of the allocations after those tasks with
    /// which the demand rounded to it, and their count.
    records: BTreeMap<u64, (u128, u64)>,
}

impl Packing {
    /// As a percentage of the capacity.
    pub fn percent(&self, amount: Amount) -> f64 {
        100.0 * amount.units() as f64 / self.capacity.units().max(1) as f64
    }

    /// What is idle although dropped tasks asked for it.
    pub fn stranded(&self) -> Amount {
        (self.capacity - self.allocated).min(self.unmet)
    }

    /// The allocation when this much had arrived, both as percentages of the capacity.
    pub fn allocation_at(&self, demand: u64) -> Option<f64> {
        let &(sum, count) = self.records.get(&demand)?;
        Some(self.percent(Amount::from_units((sum / u128::from(count)) as u64)))
    }

    /// [`allocation_at`](Self::allocation_at), wherever it has a value.
    pub fn curve(&self) -> impl Iterator<Item = (u64, f64)> {
        self.records.keys().filter_map(|&demand| Some((demand, self.allocation_at(demand)?)))
    }

    fn record(&mut self) {
        let [arrived, capacity] = [self.arrived, self.capacity].map(|of| u128::from(of.units()));
        if let Some(demand) = (200 * arrived + capacity).checked_div(2 * capacity) {
            let (sum, count) = self.records.entry(demand as u64).or_default();
            *sum += u128::from(self.allocated.units());
            *count += 1;
        }
    }
}

/// Queues take no part: every task goes to one that has no limit.
pub fn pack(
    nodes: &[NodeSpec],
    trace: &Trace,
    placement: Placement,
    protocol: Protocol,
    progress: Progress<'_>,
) -> Result<Packing, ResizeError> {
    let mut random = Random::new(protocol.seed);
    let capacity = gpus_of(nodes);
    let intake = Intake::new(nodes);
    let offers =
        offers::list(trace, capacity, || demands(nodes, trace, &intake), protocol, &mut random)?;
    // The scheduler gives a tie to the lowest id.
    let mut order = Vec::from_iter(0..nodes.len());
    if protocol.shuffle {
        random.shuffle(&mut order);
    }
    let policy = Policy { placement, ..Policy::default() };
    let in_order = order.iter().map(|&node| nodes[node].clone());
    let mut scheduler = cluster::scheduler(in_order, policy, NOW);

    let mut packing = Packing { capacity, offered: offers.len() as u64, ..Packing::default() };
    let mut unrunnable = BTreeMap::new();
    for (id, Offer { job, task, copy }) in (1..).map(JobId).zip(offers) {
        let (asked, verdict) = submit(&mut scheduler, &intake, id, &trace.jobs[job]);
        packing.arrived += asked;
        if let Err(refusal) = verdict {
            let first = Unrunnable { job, tasks: 0, obstacle: Obstacle::Refused(refusal) };
            unrunnable.entry(job).or_insert(first).tasks += 1;
        } else {
            scheduler.schedule(NOW);
            let before = packing.placements.len();
            while let Some(effect) = scheduler.poll_effect() {
                if let Effect::Start { node, grant, .. } = effect {
                    packing.allocated += grant.parts_of(&Resource::Gpu).map(|p| p.amount).sum();
                    let (node, gpus) = (order[node.0 as usize], placed::gpus(&grant));
                    packing.placements.push(Placed { job, task, copy, node, gpus });
                }
            }
            if packing.placements.len() > before {
                packing.placed += 1;
            } else {
                scheduler.cancel(id, None, NOW).ok();
                packing.dropped += 1;
                packing.unmet += asked;
            }
        }
        packing.record();
        progress(id.0, packing.offered);
    }
    packing.unrunnable = unrunnable.into_values().collect();
    packing.slivers = slivers(&scheduler);
    Ok(packing)
}

/// One task of the job. Also gives the GPUs that it asks for, after any split.
fn submit(
    scheduler: &mut Scheduler,
    intake: &Intake,
    id: JobId,
    traced: &TraceJob,
) -> (Amount, Result<(), Refusal>) {
    // Nothing is reclaimed here, and there is no guarantee for a protected task to stay within.
    let request = Request { protected: false, ..traced.request.clone() };
    let verdict =
        intake.submit(scheduler, Job::new(id, request, (0..=0).into(), NOW), traced.may_split);
    let request = scheduler.job(id).map_or(&traced.request, |job| &job.request);
    (intake.load(request).of(&Resource::Gpu), verdict)
}

/// The GPUs that a task of each job will ask for.
fn demands(nodes: &[NodeSpec], trace: &Trace, intake: &Intake) -> Vec<Amount> {
    let mut scheduler = cluster::scheduler(nodes.iter().cloned(), Policy::default(), NOW);
    let each = (1..).map(JobId).zip(&trace.jobs).map(|(id, traced)| {
        if !traced.may_split {
            return intake.load(&traced.request).of(&Resource::Gpu);
        }
        let (asked, _) = submit(&mut scheduler, intake, id, traced);
        scheduler.cancel(id, None, NOW).ok();
        while scheduler.poll_effect().is_some() {}
        asked
    });
    each.collect()
}

fn slivers(scheduler: &Scheduler) -> Amount {
    let stocks = scheduler.nodes().flat_map(|node| node.stocks);
    let in_use =
        stocks.filter(|used| used.stock.resource == Resource::Gpu && !used.booked.is_zero());
    in_use.map(|used| used.stock.total - used.booked).sum()
}

/// One figure over several runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub mean: f64,
    /// Of a sample, so 0 for one run.
    pub deviation: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values = Vec::from_iter(values);
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        Some(Self {
            mean,
            deviation: (squares / (count - 1.0).max(1.0)).sqrt(),
            least: values.iter().copied().reduce(f64::min)?,
            most: values.iter().copied().reduce(f64::max)?,
        })
    }
}

/// The mean of the runs' curves. At each point it is over the runs that have a value there.
pub fn mean_curve(runs: &[Packing]) -> Vec<(u64, f64)> {
    let demands: BTreeSet<_> = runs.iter().flat_map(|run| run.records.keys().copied()).collect();
    let mean = |demand| Spread::of(runs.iter().filter_map(|run| run.allocation_at(demand)));
    demands.into_iter().filter_map(|demand| Some((demand, mean(demand)?.mean))).collect()
}
