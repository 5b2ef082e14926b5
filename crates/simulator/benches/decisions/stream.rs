//! Makes the arrivals and ends of a scenario.
//!
//! The stream cannot know what a scheduler will start. So it ends the tasks that would run if each
//! queue let its tasks in by their order, as far as its room goes.

use std::collections::VecDeque;
use std::path::Path;

use allot_simulator::Random;

use crate::Result;
use crate::cluster::{Cluster, Size};
use crate::mix::Mix;
use crate::workload::{self, Event};

/// The last `TIMED_ROUNDS` count. The others age the cluster and warm the JVM.
const ROUNDS: usize = 17;
pub(crate) const TIMED_ROUNDS: usize = 7;

pub(crate) const WAITING_IN_A_QUEUE: usize = 50;
const DEMAND_PERCENT: u64 = 90;
/// A queue leaves a little of its limit unused, so this keeps about 90% of the GPUs busy.
const LIMIT_PERCENT: u64 = 92;
/// Less than the limit, so that queues with a backlog borrow too.
pub(crate) const BUSY_GUARANTEE_PERCENT: u64 = 75;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Load {
    /// Tasks arrive in random queues whenever demand falls below 90% of the GPUs.
    Arrivals,
    /// Every queue is at its limit, and has tasks waiting.
    Backlog,
    /// Every queue has tasks waiting, and no limit.
    Saturated,
}

#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) load: Load,
    pub(crate) nodes: usize,
    /// The arrivals and ends between two passes.
    pub(crate) batch: usize,
    /// The ends in a round.
    pub(crate) round: usize,
    pub(crate) reclaims: bool,
}

impl Scenario {
    pub(crate) fn write(self, mix: &Mix, path: &Path) -> Result<()> {
        let (guarantee, limit) = match self.load {
            Load::Arrivals => (100, None),
            Load::Backlog => (BUSY_GUARANTEE_PERCENT, Some(LIMIT_PERCENT)),
            Load::Saturated => (BUSY_GUARANTEE_PERCENT, None),
        };
        let cluster = Cluster::draw(mix, self.nodes, guarantee, limit);
        let cluster = Cluster { reclaims: self.reclaims, ..cluster };
        workload::write(path, &cluster, &Stream::new(self, mix, &cluster).run())
    }
}

#[derive(Clone, Copy)]
struct Task {
    id: u64,
    queue: usize,
    size: Size,
}

struct Stream<'a> {
    scenario: Scenario,
    mix: &'a Mix,
    cluster: &'a Cluster,
    random: Random,
    events: Vec<Event>,
    in_batch: usize,
    arrived: u64,
    /// For each queue, its room and the tasks that wait for it.
    queues: Vec<(Size, VecDeque<Task>)>,
    running: Vec<Task>,
    gpus: u64,
    wanted_gpus: u64,
}

impl<'a> Stream<'a> {
    fn new(scenario: Scenario, mix: &'a Mix, cluster: &'a Cluster) -> Self {
        let (total, leaves) = (cluster.total(), &cluster.leaves);
        let even = (scenario.load == Load::Saturated).then(|| total.share(100, leaves.len()));
        Self {
            scenario,
            mix,
            cluster,
            random: Random::new(3),
            events: Vec::new(),
            in_batch: 0,
            arrived: 0,
            queues: leaves.iter().map(|leaf| (even.unwrap_or(leaf.limit), [].into())).collect(),
            running: Vec::new(),
            gpus: 0,
            wanted_gpus: total.gpu * DEMAND_PERCENT / 100,
        }
    }

    fn run(mut self) -> Vec<Event> {
        // In turn, or the first queues would take the cluster, and the last would reclaim their part.
        while self.scenario.load == Load::Saturated && self.queues[0].1.is_empty() {
            (0..self.queues.len()).for_each(|queue| self.arrive(queue));
        }
        (0..self.queues.len()).for_each(|queue| self.top_up(queue));
        self.close_round();
        for _ in 0..ROUNDS {
            (0..self.scenario.round).for_each(|_| self.step());
            self.close_round();
        }
        self.events
    }

    fn step(&mut self) {
        let task = self.running.swap_remove(self.random.below(self.running.len()));
        self.push(Event::End { task: task.id });
        self.gpus -= task.size.gpu;
        let (room, _) = &mut self.queues[task.queue];
        *room = *room + task.size;
        self.let_in(task.queue);
        self.top_up(task.queue);
    }

    fn top_up(&mut self, queue: usize) {
        if self.scenario.load == Load::Arrivals {
            while self.gpus < self.wanted_gpus {
                let queue = self.random.below(self.queues.len());
                self.arrive(queue);
            }
        } else {
            while self.queues[queue].1.len() < WAITING_IN_A_QUEUE {
                self.arrive(queue);
            }
        }
    }

    fn arrive(&mut self, queue: usize) {
        self.arrived += 1;
        let (id, shape) = (self.arrived, self.cluster.draw_shape(self.mix, &mut self.random));
        self.push(Event::Arrive { task: id, queue, shape });
        self.queues[queue].1.push_back(Task { id, queue, size: self.cluster.shapes[shape] });
        self.let_in(queue);
    }

    fn let_in(&mut self, queue: usize) {
        let (room, line) = &mut self.queues[queue];
        while let Some(&task) = line.front().filter(|task| task.size.fits(*room)) {
            line.pop_front();
            *room = *room - task.size;
            self.gpus += task.size.gpu;
            self.running.push(task);
        }
    }

    fn push(&mut self, event: Event) {
        self.events.push(event);
        self.in_batch = (self.in_batch + 1) % self.scenario.batch;
        if self.in_batch == 0 {
            self.events.push(Event::Pass);
        }
    }

    fn close_round(&mut self) {
        if std::mem::take(&mut self.in_batch) > 0 {
            self.events.push(Event::Pass);
        }
        self.events.push(Event::Round);
    }
}
