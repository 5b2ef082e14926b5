//! Which node and devices each placement chooses. A place is written `node:device`.

mod farm;
mod streams;

use allot_core::Placement::{self, BestFit, Pack, Spread};
use allot_core::{JobId, NodeId, Policy, Time};

use self::farm::{Farm, node, request};
use crate::lab::job;

const ONE: &str = "cpu=16 gib=64 gpu=A100:40";
const FOUR: &str = "cpu=32 gib=128 gpu=A100:40*4";

fn fgd(list: &[(usize, &str)]) -> Placement {
    let requests = list.iter().flat_map(|&(count, words)| vec![request(words); count]);
    Placement::fgd(&requests.collect::<Vec<_>>())
}

/// Two nodes with one device each, of which 0.5 and 0.7 are free.
fn with_gaps(placement: Placement, resource: &str) -> Farm {
    let mut farm = Farm::new(placement, &[&ONE.replace("gpu", resource); 2]);
    farm.put(0, &format!("{resource}=0.5"));
    farm.put(1, &format!("{resource}=0.3"));
    farm
}

#[test]
fn a_tie_goes_to_the_first_node() {
    for placement in [Pack, BestFit, Spread, fgd(&[(1, "gpu=1")])] {
        let mut farm = Farm::new(placement.clone(), &[FOUR; 80]);
        let places = ["cpu=1", "cpu=1 gpu=0.5", "cpu=1 gpu=2"].map(|words| farm.probe(words));
        assert_eq!(places, ["0", "0:0", "0:0:1"], "{placement:?}");
    }
}

#[test]
fn best_fit_fills_a_node_and_spread_takes_turns() {
    let places = |placement| {
        let mut farm = Farm::new(placement, &[FOUR; 2]);
        ["gpu=0.5", "gpu=0.5", "gpu=0.5", "gpu=1"].map(|words| farm.place(words))
    };
    assert_eq!(places(BestFit), ["0:0", "0:0", "0:1", "0:2"]);
    assert_eq!(places(Spread), ["0:0", "1:0", "0:1", "1:1"]);
}

#[test]
fn best_fit_takes_the_smallest_node_and_spread_the_largest() {
    let nodes = ["cpu=16", "cpu=64", "cpu=8"];
    assert_eq!(Farm::new(BestFit, &nodes).place("cpu=4"), "2");
    assert_eq!(Farm::new(Spread, &nodes).place("cpu=4"), "1");
}

#[test]
fn a_reload_changes_the_placement() {
    let mut farm = Farm::new(Spread, &[FOUR; 2]);
    farm.place("gpu=1");
    assert_eq!(farm.probe("gpu=1"), "1:0");
    farm.scheduler.configure(Policy { placement: BestFit, ..Policy::default() }, Time(0));
    assert_eq!(farm.probe("gpu=1"), "0:1");
}

#[test]
fn fgd_leaves_the_gap_that_its_list_can_use() {
    assert_eq!(with_gaps(fgd(&[(9, "gpu=0.5")]), "gpu").place("gpu=0.2"), "1:0");
    assert_eq!(with_gaps(fgd(&[(9, "gpu=0.7")]), "gpu").place("gpu=0.2"), "0:0");
}

#[test]
fn fgd_knows_neither_memory_nor_the_rarest_twentieth() {
    let common = fgd(&[(19, "gpu=1")]);
    assert_eq!(fgd(&[(9, "gpu=1 gib=1"), (10, "gpu=1 gib=2"), (1, "gpu=2")]), common);
    assert_ne!(fgd(&[(19, "gpu=1"), (2, "gpu=2")]), common);
}

#[test]
fn with_nothing_seen_pack_fills_devices_and_nodes_in_turn() {
    let mut farm = Farm::new(Pack, &[FOUR; 3]);
    let places =
        ["gpu=0.5", "gpu=0.25", "gpu=1", "gpu=0.25", "gpu=2", "gpu=1"].map(|w| farm.place(w));
    assert_eq!(places, ["0:0", "0:0", "0:1", "0:0", "0:2:3", "1:0"]);
}

#[test]
fn pack_leaves_the_gap_that_the_mix_can_use_of_any_device() {
    for resource in ["gpu", "fpga"] {
        let mut farm = with_gaps(Pack, resource);
        farm.show(50, &format!("{resource}=0.5"));
        assert_eq!(farm.place(&format!("{resource}=0.2")), "1:0");
    }
    assert_eq!(with_gaps(BestFit, "gpu").place("gpu=0.2"), "0:0");
}

#[test]
fn old_requests_fade() {
    let mut farm = Farm::new(Pack, &[ONE, "cpu=16 gib=64 gpu=T4:16"]);
    farm.show(20_000, "gpu=1 model=A100");
    assert_eq!(farm.probe("gpu=1"), "1:0");
    farm.show(2_000, "gpu=1 model=T4");
    assert_eq!(farm.probe("gpu=1"), "0:0");
}

#[test]
fn what_was_seen_outlasts_a_change_of_nodes() {
    let mut farm = Farm::new(Pack, &[ONE]);
    farm.show(10, "gpu=1 model=A100");
    farm.scheduler.join(NodeId(1), node("cpu=16 gib=64 gpu=T4:16"), Time(0));
    assert_eq!(farm.place("gpu=1"), "1:0");
}

#[test]
fn after_a_restart_the_unfinished_jobs_are_the_mix() {
    let nodes = [ONE, "cpu=16 gib=64 gpu=T4:16"];
    let mut farm = Farm::new(Pack, &nodes);
    // The second is larger than any node, and counts for nothing.
    for (id, words) in [(100, "gpu=1 model=A100 array=1-9"), (101, "gpu=18000000000 array=1-99")] {
        let mut held = job(JobId(id), words, Time(0));
        held.held = true;
        farm.scheduler.restore(held);
    }
    farm.scheduler.join(NodeId(0), node(ONE), Time(0));
    assert_eq!(farm.place("gpu=1"), "1:0");
}

#[test]
fn on_one_machine_a_share_takes_the_tightest_gap_whatever_was_seen() {
    let mut farm = Farm::new(Pack, &[FOUR]);
    farm.show(50, "gpu=0.5");
    assert_eq!(["gpu=0.5", "gpu=0.6", "gpu=0.45"].map(|w| farm.place(w)), ["0:0", "0:1", "0:0"]);
    assert_eq!(farm.place("gpu=0.05"), "0:0");
}

#[test]
fn a_device_is_opened_to_keep_a_gap_only_while_many_are_free() {
    let place = |nodes| {
        let mut farm = Farm::new(Pack, &vec![ONE; nodes]);
        farm.put(0, "gpu=0.5");
        farm.show(50, "gpu=0.5");
        farm.show(50, "gpu=0.3");
        farm.place("gpu=0.3")
    };
    assert_eq!([2, 100].map(place), ["0:0", "1:0"]);
}

#[test]
fn pack_strands_no_gpu_for_want_of_cpus_or_of_memory() {
    for (host, other) in [("cpu", "gib"), ("gib", "cpu")] {
        let nodes = [16, 64].map(|size| format!("{host}={size} {other}=100 gpu=A100:40*4"));
        let mut farm = Farm::new(Pack, &nodes);
        farm.show(20, &format!("gpu=1 {host}=4"));
        assert_eq!(farm.place(&format!("gpu=1 {host}=16")), "1:0");
        assert_eq!(farm.place(&format!("{host}=12")), "1");
        // So all seven of the other GPUs can still be used.
        (0..7).for_each(|_| drop(farm.place(&format!("gpu=1 {host}=4"))));
    }
}

#[test]
fn a_task_with_no_device_keeps_off_the_nodes_that_have_some() {
    let mut farm = Farm::new(Pack, &[ONE, "cpu=64 gib=64"]);
    farm.place("cpu=1 gpu=1");
    assert_eq!([64, 1].map(|cpus| farm.place(&format!("cpu={cpus}"))), ["1", "0"]);
}

#[test]
fn without_devices_pack_takes_the_tightest_node_that_has_the_memory() {
    let mut farm = Farm::new(Pack, &["cpu=64 gib=64", "cpu=8 gib=8", "cpu=16 gib=64"]);
    let places = ["cpu=4 gib=4", "cpu=4 gib=32", "cpu=4 gib=4", "cpu=13"].map(|w| farm.place(w));
    assert_eq!(places, ["1", "2", "1", "0"]);
}

#[test]
fn large_cards_are_kept_for_the_tasks_that_need_them() {
    let mut farm = Farm::new(Pack, &["cpu=8 gpu=A100:80*2", "cpu=8 gpu=L4:24*2"]);
    farm.show(20, "gpu-gib=40");
    let places = ["gpu-gib=12", "gpu-gib=12", "gpu=1", "gpu-gib=12"].map(|w| farm.place(w));
    assert_eq!(places, ["1:0", "1:0", "1:1", "0:0"]);
}

#[test]
fn a_gap_on_a_card_that_does_not_suit_is_passed_over() {
    let mut farm = Farm::new(Pack, &["cpu=8 gpu=L4:24 gpu=A100:80"; 2]);
    assert_eq!(farm.place("gpu=0.25 model=L4"), "0:0");
    assert_eq!(farm.place("gpu-gib=40"), "0:1");
    assert_eq!(farm.place("gpu-gib=40"), "0:1");
}

#[test]
fn an_idle_node_is_kept_whole_for_the_tasks_that_need_all_of_it() {
    let mut farm = Farm::new(Pack, &[FOUR; 2]);
    farm.show(5, "cpu=32 gpu=4");
    farm.put(1, "cpu=8 gpu=1");
    assert_eq!(["cpu=8 gpu=1", "cpu=4", "gpu=0.5"].map(|w| farm.place(w)), ["1:1", "1", "1:2"]);
    assert_eq!(farm.place("cpu=32 gpu=4"), "0:0:1:2:3");
}
