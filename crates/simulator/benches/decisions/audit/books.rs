//! What runs where, kept apart from either scheduler. Overbooking is an error.

use std::collections::HashMap;

use crate::Result;
use crate::cluster::{Cluster, Size, WHOLE};

#[derive(Clone, Copy)]
struct Task {
    queue: usize,
    size: Size,
}

pub(super) struct Books<'a> {
    cluster: &'a Cluster,
    by_device: bool,
    waiting: HashMap<u64, Task>,
    /// Each with its node and its GPUs.
    running: HashMap<u64, (Task, usize, Vec<usize>)>,
    /// What is left of each node, of each of its GPUs, and of each queue's limit.
    nodes: Vec<(Size, Vec<u64>)>,
    limits: Vec<Size>,
    /// Granted.
    pub(super) gpus: u64,
}

impl<'a> Books<'a> {
    pub(super) fn new(cluster: &'a Cluster, by_device: bool) -> Self {
        let node = |size: Size| (size, vec![WHOLE; (size.gpu / WHOLE) as usize]);
        Self {
            cluster,
            by_device,
            waiting: HashMap::new(),
            running: HashMap::new(),
            nodes: cluster.nodes.iter().map(|(size, _)| node(*size)).collect(),
            limits: cluster.leaves.iter().map(|leaf| leaf.limit).collect(),
            gpus: 0,
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn arrive(&mut self, id: u64, queue: usize, shape: usize) {
        self.waiting.insert(id, Task { queue, size: self.cluster.shapes[shape] });
    }

    pub(super) fn start(&mut self, id: u64, node: usize, gpus: Vec<usize>) -> Result<()> {
        let fault = |what| format!("task {id} started on node {node}, {what}");
        let task = self.waiting.remove(&id).ok_or_else(|| fault("but was not waiting"))?;
        let (free, devices) = self.nodes.get_mut(node).ok_or_else(|| fault("which is unknown"))?;
        let limit = &mut self.limits[task.queue];
        if !task.size.fits(*free) {
            return Err(fault("which had no room for it").into());
        } else if !task.size.fits(*limit) {
            return Err(fault("beyond its queue's limit").into());
        } else if self.by_device && gpus.len() as u64 != task.size.gpu.div_ceil(WHOLE) {
            return Err(fault("with the wrong number of GPUs").into());
        }
        for &gpu in &gpus {
            let share = task.size.gpu.min(WHOLE);
            let left = devices.get_mut(gpu).filter(|left| **left >= share);
            *left.ok_or_else(|| fault("on a GPU that had no room for it"))? -= share;
        }
        (*free, *limit) = (*free - task.size, *limit - task.size);
        self.gpus += task.size.gpu;
        self.running.insert(id, (task, node, gpus));
        Ok(())
    }

    pub(super) fn stop(&mut self, id: u64) -> Result<()> {
        if !self.cluster.reclaims {
            return Err(format!("task {id} was stopped, though reclaim is off").into());
        }
        let task = self.release(id)?;
        self.waiting.insert(id, task);
        Ok(())
    }

    /// Returns whether it was running.
    pub(super) fn end(&mut self, id: u64) -> Result<bool> {
        match self.waiting.remove(&id) {
            Some(_) => Ok(false),
            None => self.release(id).map(|_| true),
        }
    }

    fn release(&mut self, id: u64) -> Result<Task> {
        let running = self.running.remove(&id);
        let (task, node, gpus) = running.ok_or_else(|| format!("task {id} is not running"))?;
        let ((free, devices), limit) = (&mut self.nodes[node], &mut self.limits[task.queue]);
        gpus.iter().for_each(|&gpu| devices[gpu] += task.size.gpu.min(WHOLE));
        (*free, *limit) = (*free + task.size, *limit + task.size);
        self.gpus -= task.size.gpu;
        Ok(task)
    }
}
