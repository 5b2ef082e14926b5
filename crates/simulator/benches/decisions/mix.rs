//! The nodes and requests to draw from, each as often as it occurs.

use std::path::Path;

use allot_core::{Amount, NodeSpec, Request};
use allot_simulator::Random;
use allot_simulator::read::{self, Source};

use crate::Result;
use crate::cluster::{Size, WHOLE};

pub(crate) struct Mix {
    pub(crate) name: &'static str,
    pub(crate) nodes: Vec<(Size, String)>,
    pub(crate) requests: Vec<Size>,
}

impl Mix {
    pub(crate) fn openb(folder: &Path) -> Result<Self> {
        let nodes = read::nodes(&Source::open(&folder.join("openb_node_list_gpu_node.csv"))?)?;
        let pods = Source::open(&folder.join("openb_pod_list_default.csv"))?;
        let pods = read::trace(&[pods], read::Options::default())?;
        Ok(Self {
            name: "openb's mix of nodes and requests",
            nodes: nodes.nodes.iter().map(node).collect(),
            requests: pods.jobs.iter().map(|job| request(&job.request)).collect(),
        })
    }

    /// Of openb's kind: most nodes have 8 or 2 GPUs, and most tasks want one GPU or a share of one.
    pub(crate) fn generated() -> Self {
        let mut nodes = Vec::new();
        for (weight, cpus, gib, gpus, model) in [
            (10, 96, 384, 8, "A"),
            (1, 128, 768, 8, "B"),
            (1, 32, 128, 4, "B"),
            (6, 96, 512, 2, "C"),
            (2, 16, 128, 2, "D"),
        ] {
            let size = Size { cpu: cpus * WHOLE, memory: gib << 10, gpu: gpus * WHOLE };
            nodes.extend(vec![(size, model.to_owned()); weight]);
        }
        let mut random = Random::new(2);
        let mut between =
            |low: u64, high: u64| low + random.below((high - low + 1) as usize) as u64;
        let mut requests = Vec::new();
        // Within each kind of request, a few shapes are common and many are rare.
        for (shapes, commonest, gpus, cpus) in [
            (20, 300, 0..=0, 8..=24),
            (60, 650, 2..=16, 3..=12),
            (60, 850, 20..=20, 4..=16),
            (4, 10, 40..=40, 8..=24),
            (2, 10, 80..=80, 24..=32),
            (4, 20, 160..=160, 64..=88),
        ] {
            for rank in 1..=shapes {
                let cpu = 100 * between(10 * cpus.start(), 10 * cpus.end());
                let gpu = WHOLE / 20 * between(*gpus.start(), *gpus.end());
                let size = Size { cpu, memory: cpu * between(2, 4), gpu };
                requests.extend(vec![size; commonest / rank]);
            }
        }
        Self { name: "a GENERATED mix of nodes and requests, not openb's", nodes, requests }
    }
}

fn node(spec: &NodeSpec) -> (Size, String) {
    let stocks = || spec.stocks.iter();
    let size = Size::of(|wanted| stocks().filter(|s| s.resource == *wanted).map(|s| s.total).sum());
    let model = stocks().find_map(|stock| stock.device.as_ref()?.model.clone());
    (size, model.unwrap_or_else(|| "unknown".to_owned()))
}

fn request(request: &Request) -> Size {
    Size::of(|resource| request.demands.get(resource).map_or(Amount::ZERO, |demand| demand.amount))
}
