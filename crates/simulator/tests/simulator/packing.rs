//! The packing experiment.

use allot_core::{Amount, Placement};
use allot_simulator::packing::{Packing, Protocol, ResizeError, Spread, pack};

use crate::lab::*;

const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\n";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n";

fn try_run(node_rows: &str, pod_rows: &str, protocol: Protocol) -> Result<Packing, ResizeError> {
    let (nodes, trace) =
        (nodes(&format!("{NODES}{node_rows}")), trace(&format!("{PODS}{pod_rows}")));
    pack(&nodes, &trace, Placement::default(), protocol, &mut |_, _| {})
}

fn run(nodes: &str, pods: &str, protocol: Protocol) -> Packing {
    try_run(nodes, pods, protocol).unwrap()
}

fn jobs(packing: &Packing) -> Vec<usize> {
    packing.placements.iter().map(|placed| placed.job).collect()
}

#[test]
fn drops_only_what_does_not_fit() {
    let pods = "a,1000,1,1,600,\nb,1000,1,2,1000,\nc,1000,1,1,1000,\nd,0,0,1,100,\ne,1,1,3,1000,";
    let packing = run("n,2000,2,2,T4", pods, Protocol::default());
    // No CPU is left for `d`, which asks for none.
    assert_eq!(jobs(&packing), [0, 2, 3]);
    assert_eq!((packing.offered, packing.placed, packing.dropped), (5, 3, 1));
    assert_eq!(packing.unrunnable.iter().map(|never| never.job).collect::<Vec<_>>(), [4]);
    assert_eq!((packing.allocated, packing.arrived), (amount("1.7"), amount("6.7")));
    assert_eq!((packing.stranded(), packing.slivers), (amount("0.3"), amount("0.3")));
    let curve: Vec<_> = packing.curve().collect();
    assert_eq!(curve, [(30, 30.0), (130, 30.0), (180, 80.0), (185, 85.0), (335, 85.0)]);
}

#[test]
fn a_value_is_the_mean_of_the_records_that_round_to_it() {
    let packing = run("n,9000,9,1,T4", "a,1,1,1,494,\nb,1,1,1,2,\nc,1,1,1,6,", Protocol::default());
    assert_eq!(packing.curve().collect::<Vec<_>>(), [(49, 49.4), (50, 49.9)]);
}

#[test]
fn models_match_exactly() {
    let nodes = "a,9000,9,1,A100\nb,9000,9,1,V100M32\nc,9000,9,1,V100-16";
    let pods = "p,1,1,1,10,A10\nq,1,1,1,10,V100M16\nr,1,1,1,10,V100\ns,1,1,1,10,A10|V100-16";
    let packing = run(nodes, pods, Protocol::default());
    assert_eq!((jobs(&packing), packing.placements[0].node), (vec![3], 2));
}

#[test]
fn a_seed_settles_the_shuffle_whatever_the_files_order() {
    let nodes: String = (0..8).map(|n| format!("n{n},9000,99,2,T4\n")).collect();
    let mut pods: Vec<_> = (0..10).map(|n| format!("p{n},1,1,1,{}00,\n", n + 1)).collect();
    let shuffled = |seed| Protocol { seed, shuffle: true, resize: None };
    let first = run(&nodes, &pods.concat(), shuffled(1));
    assert_eq!(first, run(&nodes, &pods.concat(), shuffled(1)));
    assert_ne!(jobs(&first), jobs(&run(&nodes, &pods.concat(), shuffled(2))));
    let first_node = |seed| run(&nodes, &pods[0], shuffled(seed)).placements[0].node;
    assert!((1..9).any(|seed| first_node(seed) != first_node(0)));

    pods.reverse();
    let mirrored = jobs(&run(&nodes, &pods.concat(), shuffled(1))).into_iter().map(|job| 9 - job);
    assert_eq!(mirrored.collect::<Vec<_>>(), jobs(&first));
}

#[test]
fn resizes_to_the_demand_that_is_asked_for() {
    let nodes = "n,900000,900,10,T4";
    let resized = |percent| Protocol { seed: 42, shuffle: false, resize: Some(percent) };
    let grown = run(nodes, "a,1,1,1,500,\nb,1,1,0,0,", resized(130));
    assert_eq!((grown.arrived, grown.allocation_at(130)), (amount("13"), Some(100.0)));
    assert_eq!(jobs(&grown)[..2], [0, 1]);
    assert!(grown.placements.iter().any(|placed| placed.job == 1 && placed.copy > 0));
    // One device of the second pair is still within the target.
    assert_eq!(run(nodes, "a,1,1,2,1000,", resized(30)).arrived, Amount::whole(4));

    let many: String = (0..30).map(|n| format!("p{n},1,1,1,1000,\n")).collect();
    let shrunk = run(nodes, &many, resized(55));
    assert_eq!((shrunk.offered, jobs(&shrunk).is_sorted()), (5, true));
    assert_eq!(try_run(nodes, "a,1,1,0,0,", resized(130)), Err(ResizeError::NoDemand));
}

#[test]
fn a_spread_is_that_of_a_sample() {
    let spread = Spread::of([1.0, 3.0, 5.0]);
    assert_eq!(spread, Some(Spread { mean: 3.0, deviation: 2.0, least: 1.0, most: 5.0 }));
    assert_eq!((Spread::of([7.0]).unwrap().deviation, Spread::of([])), (0.0, None));
}

fn run_own(tasks: &str, protocol: Protocol) -> Packing {
    let nodes = nodes("name,count,cpus,gpus\nn,5,64,8");
    pack(&nodes, &trace(tasks), Placement::default(), protocol, &mut |_, _| {}).unwrap()
}

#[test]
fn places_a_task_that_may_not_be_reclaimed() {
    let packing = run_own("name,gpus,no_reclaim\na,2,true", Protocol::default());
    assert_eq!((packing.placed, packing.allocated), (1, amount("2")));
}

#[test]
fn a_split_task_asks_for_what_it_would_hold() {
    let packing = run_own("name,gpus,tasks\na,9,3", Protocol::default());
    assert_eq!([packing.arrived, packing.allocated, packing.unmet], ["30", "20", "10"].map(amount));
    let resized = run_own("name,gpus\na,9", Protocol { resize: Some(250), ..Protocol::default() });
    assert_eq!((resized.offered, resized.arrived), (10, amount("100")));
}

#[test]
fn a_prefix_is_placed_like_the_start_of_the_whole_list() {
    let sizes = ["0.3", "4", "0.55", "1", "8", "0.25", "2"];
    let rows: Vec<_> = (0..40).map(|n| format!("t{n},{},{}\n", sizes[n % 7], 1 + n % 9)).collect();
    let nodes = nodes("name,count,cpus,gpus\nn,5,64,8");
    for placement in [Placement::Pack, Placement::BestFit, Placement::Spread] {
        let first = |count: usize| {
            let trace = trace(&format!("name,gpus,cpus\n{}", rows[..count].concat()));
            pack(&nodes, &trace, placement.clone(), Protocol::default(), &mut |_, _| {}).unwrap()
        };
        let whole = first(rows.len());
        assert!(whole.dropped > 0 && whole.placed > 10);
        for count in 1..rows.len() {
            let start = whole.placements.iter().filter(|placed| placed.job < count).cloned();
            assert_eq!(first(count).placements, start.collect::<Vec<_>>());
        }
    }
}
