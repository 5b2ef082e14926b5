//! Random clusters, with tasks that come and go.

use allot_core::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use super::farm::{Farm, request};
use super::fgd;

/// One of each list, joined.
fn words(lists: &[&[&'static str]]) -> impl Strategy<Value = String> + use<> {
    let each: Vec<_> = lists.iter().map(|list| select(list.to_vec())).collect();
    each.prop_map(|words| words.join(" "))
}

fn any_node() -> impl Strategy<Value = String> {
    words(&[
        &["cpu=4", "cpu=16", "cpu=64"],
        &["gib=8", "gib=64", "gib=65"],
        &["", "gpu=T4:16", "gpu=A100:40*4", "gpu=A100:80*8", "gpu=T4:16*2 gpu=A100:80"],
        &["", "", "fpga=U250:64*2", "licence=2"],
    ])
}

fn any_task() -> impl Strategy<Value = String> {
    words(&[
        &["cpu=0.1", "cpu=1", "cpu=3"],
        &["", "gib=1", "gib=7"],
        &[
            "",
            "gpu=0.001",
            "gpu=0.333",
            "gpu=0.334",
            "gpu=0.5",
            "gpu=0.666",
            "gpu=0.995",
            "gpu=1",
            "gpu=2",
            "gpu=4",
            "gpu-gib=5",
            "gpu-gib=16",
            "gpu-gib=30",
            "gpu=2 gpu-gib=20",
            "gpu=0.2 model=T4",
            "gpu=1 model=A100",
        ],
        &["", "", "", "", "fpga=0.4", "fpga=1", "licence=1"],
    ])
}

/// Worked out from the specification and the grants alone.
fn fits(farm: &Farm, node: usize, request: &Request) -> bool {
    let grants = farm.running.iter().filter(|(_, on, _)| on.0 as usize == node);
    request.demands.iter().all(|(resource, demand)| {
        let stocks = farm.specs[node].stocks.iter().filter(|stock| stock.resource == *resource);
        let mut roomy = stocks.filter(|stock| {
            let address = stock.device.as_ref().map(|device| &device.address);
            let parts = grants.clone().flat_map(|(.., grant)| grant.parts_of(resource));
            let parts = parts.filter(|part| part.address.as_ref() == address);
            let free = stock.total - parts.map(|part| part.amount).sum();
            let Some(device) = &stock.device else { return demand.amount <= free };
            let for_memory = Amount::ratio(demand.memory.unwrap_or(0), device.memory.unwrap());
            demand.models.iter().all(|model| Some(model) == device.model.as_ref())
                && demand.amount.min(Amount::ONE).max(for_memory.unwrap()) <= free
        });
        let Some(first) = roomy.next() else { return false };
        first.device.is_none() || 1 + roomy.count() as u64 >= demand.amount.rounded_up()
    })
}

proptest! {
    // PROPTEST_CASES runs more of the same sequence.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7466), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_task_starts_whenever_a_scan_of_all_nodes_finds_room(
        placement in select(vec![
            Placement::Pack,
            Placement::Pack,
            Placement::BestFit,
            Placement::Spread,
            fgd(&[(3, "cpu=1 gpu=0.5"), (2, "gpu=2 model=A100"), (1, "cpu=3")]),
        ]),
        nodes in vec(any_node(), 1..7),
        steps in vec((any_task(), proptest::option::weighted(0.2, any::<Index>())), 1..80),
    ) {
        let mut farm = Farm::new(placement, &nodes);
        for (task, ends) in steps {
            let roomy: Vec<_> = (0..nodes.len()).filter(|&n| fits(&farm, n, &request(&task))).collect();
            match farm.offer(&task).and(farm.running.last()) {
                Some((_, node, _)) => prop_assert!(roomy.contains(&(node.0 as usize)), "{task}"),
                None => prop_assert!(roomy.is_empty(), "{task} fits on {roomy:?}"),
            }
            if let Some(which) = ends.filter(|_| !farm.running.is_empty()) {
                farm.end(which.index(farm.running.len()));
            }
        }
        farm.scheduler.schedule(Time(0));
        farm.scheduler.audit();
    }
}

#[test]
fn on_a_busy_cluster_pack_has_room_for_more_whole_node_tasks_than_best_fit() {
    const LARGE: &str = "cpu=64 gpu=8";
    let small = select(vec!["cpu=4 gpu=0.3", "cpu=4 gpu=0.5", "cpu=6 gpu=1", "cpu=12 gpu=1"]);
    let steps = vec((prop_oneof![30 => small, 1 => Just(LARGE)], vec(any::<Index>(), 24)), 6_000);
    let steps = steps.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let started = |placement| {
        let mut farm = Farm::new(placement, &["cpu=96 gpu=A100:40*8"; 100]);
        let gpus = |(.., grant): &(_, _, Grant)| grant.amounts().of(&Resource::Gpu);
        let (mut held, mut started) = (Amount::ZERO, 0);
        for (task, ends) in &steps {
            if farm.offer(task).is_some() {
                held += gpus(farm.running.last().unwrap());
                started += u32::from(*task == LARGE);
            }
            for end in ends {
                if held > Amount::whole(720) {
                    let which = end.index(farm.running.len());
                    held -= gpus(&farm.running[which]);
                    farm.end(which);
                }
            }
        }
        started
    };
    let (pack, best_fit) = (started(Placement::Pack), started(Placement::BestFit));
    assert!(pack > best_fit, "{pack} against {best_fit}");
}
