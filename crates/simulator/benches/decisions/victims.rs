//! How long it takes to choose victims, and whether a backlog adds to that.

use std::collections::HashMap;
use std::time::Instant;

use allot_core::Resource;
use allot_simulator::Random;

use crate::allot::{Allot, Decision};
use crate::cluster::{Cluster, Size};
use crate::mix::Mix;
use crate::options::Options;
use crate::stream::BUSY_GUARANTEE_PERCENT;
use crate::{Result, percentile, row, verdict};

const TURNS: usize = 20;

pub(crate) fn victims(options: &Options) -> Result<()> {
    let in_a_turn = options.round / 100;
    println!("a pass that chooses victims for an owed task, {} times", TURNS * in_a_turn);
    let cluster = Cluster::draw(&options.mix, options.nodes, BUSY_GUARANTEE_PERCENT, None);
    let cluster = Cluster { reclaims: true, ..cluster };
    let backlogs = [1, 10, 100].map(|times| times * options.nodes / 2);
    let labs = backlogs.iter().map(|&backlog| Lab::full(&cluster, &options.mix, backlog));
    let mut labs = labs.collect::<Result<Vec<_>>>()?;
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..TURNS {
        for (lab, times) in labs.iter_mut().zip(&mut times) {
            for _ in 0..in_a_turn {
                times.push(lab.reclaim()?);
            }
        }
    }

    let mut tails = Vec::new();
    for (lab, times) in labs.iter().zip(&mut times) {
        let [median, tail] = [50, 99].map(|percent| percentile(times, percent));
        row(
            &format!("{} waiting, {:.1}% full", lab.backlog, 100.0 * lab.fullness()),
            &format!("median {median:.0} µs, 99th {tail:.0} µs"),
        );
        tails.push(tail);
    }
    let ratio = tails[1].max(tails[2]) / tails[0];
    verdict(&format!("the 99th percentile does not grow ({ratio:.2} times)"), ratio <= 1.0);
    Ok(())
}

/// A tenth of the queues are idle, and the others have borrowed all that they can.
struct Lab<'a> {
    cluster: &'a Cluster,
    mix: &'a Mix,
    backlog: usize,
    allot: Allot,
    random: Random,
    arrived: u64,
    /// The borrowers' tasks that have ever started and have not ended, with their GPUs.
    started: Vec<u64>,
    gpus: HashMap<u64, u64>,
}

impl<'a> Lab<'a> {
    fn full(cluster: &'a Cluster, mix: &'a Mix, backlog: usize) -> Result<Self> {
        let (allot, random) = (Allot::new(cluster), Random::new(4));
        let (started, gpus) = Default::default();
        let mut lab = Self { cluster, mix, backlog, allot, random, arrived: 0, started, gpus };
        lab.refill()?;
        Ok(lab)
    }

    /// Owed tasks come and go until one needs victims. Returns the microseconds of that pass.
    fn reclaim(&mut self) -> Result<f64> {
        for _ in 0..1000 {
            self.replace_a_borrower()?;
            let shape = self.cluster.draw_shape(self.mix, &mut self.random);
            let queue = self.random.below(self.idle_queues());
            let task = self.arrive(queue, shape)?;

            let began = Instant::now();
            let has_victims = self.allot.schedule();
            let took = began.elapsed();

            self.allot.pass();
            let is_served = self.allot.is_running(task);
            self.allot.end(task)?;
            self.note_starts(Some(task));
            // Without a GPU it is not owed, and any victims are another's.
            if has_victims && self.cluster.shapes[shape].gpu > 0 {
                is_served.then_some(()).ok_or("tasks were stopped for one that did not start")?;
                return Ok(took.as_secs_f64() * 1e6);
            }
        }
        Err("no owed task needs victims".into())
    }

    /// Or the same young task would be the cheapest victim every time.
    fn replace_a_borrower(&mut self) -> Result<()> {
        let task = self.started.swap_remove(self.random.below(self.started.len()));
        self.gpus.remove(&task);
        self.allot.end(task)?;
        self.refill()
    }

    fn refill(&mut self) -> Result<()> {
        loop {
            self.allot.pass();
            self.note_starts(None);
            let lacking = self.backlog.saturating_sub(self.allot.waiting());
            if lacking == 0 {
                return Ok(());
            }
            for _ in 0..lacking {
                let (idle, all) = (self.idle_queues(), self.cluster.leaves.len());
                let queue = idle + self.random.below(all - idle);
                let shape = self.cluster.draw_shape(self.mix, &mut self.random);
                self.arrive(queue, shape)?;
            }
        }
    }

    fn arrive(&mut self, queue: usize, shape: usize) -> Result<u64> {
        self.arrived += 1;
        self.allot.arrive(self.arrived, queue, shape).map(|()| self.arrived)
    }

    fn note_starts(&mut self, except: Option<u64>) {
        for decision in self.allot.decisions.drain(..) {
            let Decision::Start { task, grant, .. } = decision else { continue };
            let amount = |resource: &Resource| grant.parts_of(resource).map(|p| p.amount).sum();
            if Some(task) != except && self.gpus.insert(task, Size::of(amount).gpu).is_none() {
                self.started.push(task);
            }
        }
    }

    fn idle_queues(&self) -> usize {
        self.cluster.leaves.len() / 10
    }

    fn fullness(&self) -> f64 {
        let running = self.gpus.iter().filter(|(task, _)| self.allot.is_running(**task));
        running.map(|(_, gpus)| gpus).sum::<u64>() as f64 / self.cluster.total().gpu as f64
    }
}
