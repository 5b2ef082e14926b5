//! A cluster in which a task starts at once or is dropped.

use allot_core::*;

use crate::lab::{GIB, amount, job};

const NOW: Time = Time(0);

/// Reads words such as `cpu=8 gib=16 gpu=A100:40*2 gpu=T4:16 fpga=U250:64`, with each card's GiB.
pub(super) fn node(words: &str) -> NodeSpec {
    let mut stocks = Vec::new();
    for (key, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
        let bytes = |gib: &str| gib.parse::<u64>().unwrap() * GIB;
        let (card, count) = value.split_once('*').unwrap_or((value, "1"));
        match card.split_once(':') {
            Some((model, gib)) => (0..count.parse().unwrap()).for_each(|_: u32| {
                let number =
                    stocks.iter().filter(|stock: &&Stock| stock.resource.name() == key).count();
                let (address, model) = (number.to_string().into(), Some(model.to_owned()));
                let device =
                    Device { address, model, memory: Some(bytes(gib)), ..Device::default() };
                stocks.push(Stock::device(key.parse().unwrap(), device));
            }),
            None if key == "gib" => {
                stocks.push(Stock::counted(Resource::Memory, Amount::from_bytes(bytes(value))))
            }
            None => stocks.push(Stock::counted(key.parse().unwrap(), amount(value))),
        }
    }
    NodeSpec { name: words.to_owned(), label: None, stocks, terms: Default::default() }
}

pub(super) fn request(words: &str) -> Request {
    Request::clone(&job(JobId(0), words, NOW).request)
}

pub(super) struct Farm {
    pub(super) scheduler: Scheduler,
    pub(super) running: Vec<(AttemptId, NodeId, Grant)>,
    pub(super) specs: Vec<NodeSpec>,
    last_id: u64,
}

impl Farm {
    pub(super) fn new(placement: Placement, nodes: &[impl AsRef<str>]) -> Self {
        let specs: Vec<_> = nodes.iter().map(|words| node(words.as_ref())).collect();
        let mut scheduler = Scheduler::default();
        scheduler.configure(Policy { placement, ..Policy::default() }, NOW);
        scheduler.join_all((0..).map(NodeId).zip(specs.clone()), NOW);
        Self { scheduler, running: Vec::new(), specs, last_id: 0 }
    }

    fn submit(&mut self, words: &str) -> Option<JobId> {
        self.last_id += 1;
        self.scheduler.submit(job(JobId(self.last_id), words, NOW)).ok()?;
        Some(JobId(self.last_id))
    }

    /// Submits so many such jobs, and cancels each before it can start.
    pub(super) fn show(&mut self, count: usize, words: &str) {
        for _ in 0..count {
            let id = self.submit(words).unwrap();
            self.scheduler.cancel(id, None, NOW).unwrap();
        }
    }

    /// Where it started: the node, and each device's address.
    pub(super) fn offer(&mut self, words: &str) -> Option<String> {
        let id = self.submit(words)?;
        self.scheduler.schedule(NOW);
        let mut place = None;
        while let Some(effect) = self.scheduler.poll_effect() {
            if let Effect::Start { attempt, node, grant, .. } = effect {
                let addresses = grant.devices().map(|(device, _)| format!(":{}", device.address));
                place = Some(format!("{}{}", node.0, addresses.collect::<String>()));
                self.running.push((attempt, node, grant));
            }
        }
        if place.is_none() {
            self.scheduler.cancel(id, None, NOW).unwrap();
        }
        place
    }

    #[track_caller]
    pub(super) fn place(&mut self, words: &str) -> String {
        let place = self.offer(words).unwrap();
        self.scheduler.audit();
        place
    }

    /// Where it would start.
    #[track_caller]
    pub(super) fn probe(&mut self, words: &str) -> String {
        let place = self.place(words);
        self.end(self.running.len() - 1);
        place
    }

    /// Starts a task on this node, by draining the others meanwhile.
    pub(super) fn put(&mut self, on: usize, words: &str) {
        let others = (0..).map(NodeId).take(self.specs.len()).filter(|id| id.0 as usize != on);
        let drained = Outage { device: None, cause: OutageCause::Drained(None) };
        others.clone().for_each(|id| self.scheduler.set_outages(id, vec![drained.clone()]));
        self.place(words);
        others.for_each(|id| self.scheduler.set_outages(id, Vec::new()));
    }

    pub(super) fn end(&mut self, which: usize) {
        let (attempt, ..) = self.running.swap_remove(which);
        self.scheduler.end(attempt, Outcome::SUCCESS, NOW);
    }
}
