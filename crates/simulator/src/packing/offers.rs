//! The order in which tasks are offered: the trace's own, or shuffled and resized as in the paper.

use allot_core::Amount;

use crate::{MOST_TASKS, Random, Trace};

/// By default the trace is taken as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protocol {
    pub seed: u64,
    /// The tasks, and also the nodes, whose order settles ties.
    pub shuffle: bool,
    /// To this percentage of the cluster's GPUs.
    pub resize: Option<u32>,
}

impl Protocol {
    /// As the published figures were measured, with seeds 42 to 51.
    pub fn published(seed: u64) -> Self {
        Self { seed, shuffle: true, resize: Some(130) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResizeError {
    #[error("the trace cannot be resized, since no task asks for a number of GPUs")]
    NoDemand,
    #[error("the trace cannot be resized, since no node has a GPU")]
    NoCapacity,
    #[error("the resized trace would have more than {MOST_TASKS} tasks")]
    TooLarge,
}

#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub(super) job: usize,
    pub(super) task: u32,
    pub(super) copy: u32,
}

/// `demands` gives the GPUs of one task of each job.
pub(super) fn list(
    trace: &Trace,
    capacity: Amount,
    demands: impl FnOnce() -> Vec<Amount>,
    protocol: Protocol,
    random: &mut Random,
) -> Result<Vec<Offer>, ResizeError> {
    let tasks = trace.jobs.iter().enumerate().flat_map(|(job, traced)| {
        (0..traced.tasks.count()).map(move |task| Offer { job, task, copy: 0 })
    });
    let mut offers = Vec::from_iter(tasks);
    if protocol.shuffle {
        offers.sort_by_key(|offer| &trace.jobs[offer.job].id);
        random.shuffle(&mut offers);
    }
    let Some(percent) = protocol.resize else { return Ok(offers) };

    let demands = demands();
    let gpus = |offer: Offer| demands[offer.job].units().into();
    let demand: u128 = offers.iter().copied().map(gpus).sum();
    let target = u128::from(capacity.units()) * u128::from(percent) / 100;
    match (demand, target) {
        (0, _) => Err(ResizeError::NoDemand),
        (_, 0) => Err(ResizeError::NoCapacity),
        _ if demand >= target => Ok(shrink(offers, demand - target, gpus, random)),
        _ => grow(offers, target - demand, gpus, random),
    }
}

/// Appends copies of tasks that are drawn with replacement.
fn grow(
    mut offers: Vec<Offer>,
    mut lacking: u128,
    gpus: impl Fn(Offer) -> u128,
    random: &mut Random,
) -> Result<Vec<Offer>, ResizeError> {
    let mut copies = vec![0; offers.len()];
    while (offers.len() as u64) < MOST_TASKS {
        let drawn = random.below(copies.len());
        let offer = offers[drawn];
        // The paper's test looks at one device only, so a last task with several may overshoot.
        if gpus(offer).min(Amount::ONE.units().into()) > lacking {
            return Ok(offers);
        }
        copies[drawn] += 1;
        offers.push(Offer { copy: copies[drawn], ..offer });
        let Some(rest) = lacking.checked_sub(gpus(offer)) else { return Ok(offers) };
        lacking = rest;
    }
    Err(ResizeError::TooLarge)
}

/// Deletes tasks at random. The others keep their order.
fn shrink(
    offers: Vec<Offer>,
    mut excess: u128,
    gpus: impl Fn(Offer) -> u128,
    random: &mut Random,
) -> Vec<Offer> {
    let mut doomed = Vec::from_iter(0..offers.len());
    random.shuffle(&mut doomed);
    let mut kept: Vec<_> = offers.into_iter().map(Some).collect();
    while excess > 0
        && let Some(position) = doomed.pop()
    {
        excess = excess.saturating_sub(kept[position].take().map_or(0, &gpus));
    }
    kept.into_iter().flatten().collect()
}
