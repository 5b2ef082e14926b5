//! Tasks that run on several nodes at once.

use allot_core::*;

use crate::fleet::Fleet;
use crate::lab::{FAILURE, amount, node};
use crate::policy::policy;

#[test]
fn a_task_starts_on_all_its_nodes_or_on_none() {
    let mut fleet = Fleet::new(3, "");
    let small = fleet.submit("gpu=2");
    let wide = fleet.submit("gpu=2 nodes=3 retries=1");
    assert_eq!(fleet.why(wide), Wait::Nodes { wanted: 3, suitable: 3, free: 2 });
    fleet.succeed(small);
    assert_eq!(fleet.nodes_of(wide), [0, 1, 2]);

    fleet.end(AttemptId { job: wide, index: 0, number: 1 }, FAILURE);
    assert_eq!(fleet.running[&AttemptId { job: wide, index: 0, number: 2 }].len(), 3);
}

#[test]
fn more_nodes_than_there_are_or_than_a_limit_allows_are_refused() {
    let mut fleet = Fleet::new(3, "a limit:gpu=3");
    let too_few = Refusal::TooFewNodes { wanted: 4, suitable: 3 };
    assert_eq!(fleet.try_submit("gpu=1 nodes=4"), Err(too_few));
    let Err(Refusal::Queue(refusal)) = fleet.try_submit("queue=a gpu=2 nodes=2") else { panic!() };
    assert!(
        matches!(*refusal, QueueRefusal::Limit(Excess { needed, .. }) if needed == amount("4"))
    );

    let wide = fleet.submit("queue=a gpu=1 nodes=2 array=1-2");
    assert_eq!(fleet.nodes_of(wide).len(), 2);
    assert!(matches!(fleet.why(wide), Wait::Limit(_)));
}

#[test]
fn its_nodes_are_in_one_part() {
    let plain = node(&[("A100", 40); 2]);
    let labelled = NodeSpec { label: Some("h100".into()), ..plain.clone() };
    let mut fleet = Fleet::of(vec![plain, labelled.clone(), labelled], "a h100:gpu=1");
    assert_eq!(
        fleet.try_submit("gpu=1 nodes=3"),
        Err(Refusal::TooFewNodes { wanted: 3, suitable: 2 })
    );
    let wide = fleet.submit("gpu=1 nodes=2");
    assert_eq!(fleet.nodes_of(wide), [1, 2]);
}

#[test]
fn nodes_are_held_as_they_drain_and_lent_to_what_ends_in_time() {
    for nodes in [3, 40] {
        let mut fleet = Fleet::new(nodes, "");
        let first = fleet.submit("gpu=2 time=100");
        let wide = fleet.submit(&format!("gpu=2 nodes={nodes}"));
        let (long, short) = (fleet.submit("gpu=1 time=200"), fleet.submit("gpu=1 time=50"));
        assert!(matches!(fleet.why(long), Wait::RoomHeld { job, .. } if job == wide));
        fleet.succeed(short);
        fleet.succeed(first);
        assert_eq!(fleet.nodes_of(wide).len(), nodes);
    }
}

#[test]
fn a_stream_of_small_tasks_does_not_starve_it_on_a_large_cluster() {
    let mut fleet = Fleet::new(50, "");
    let mut stream: Vec<_> = (0..100).map(|_| fleet.submit("gpu=1")).collect();
    let wide = fleet.submit("gpu=2 nodes=4");
    // Tasks end in a scattered order, so no node is ever free by chance.
    let has_started = (0..200).any(|turn| {
        stream.push(fleet.submit("gpu=1"));
        let running = stream.iter().filter(|&&job| !fleet.nodes_of(job).is_empty());
        let running: Vec<_> = running.copied().collect();
        fleet.succeed(running[turn * 37 % running.len()]);
        fleet.nodes_of(wide).len() == 4
    });
    assert!(has_started);
}

#[test]
fn it_is_reclaimed_as_a_whole_and_once_serves_several_claimants() {
    let mut fleet = Fleet::new(4, "a gpu=4");
    let wide = fleet.submit("gpu=2 nodes=2");
    let older = fleet.submit("gpu=2 nodes=2 queue=a");
    fleet.succeed(older);
    let other = fleet.submit("gpu=2 nodes=2");
    let owed = fleet.submit("queue=a gpu=2 array=1-2");
    assert_eq!(fleet.grace(), [other]);
    assert_eq!((fleet.nodes_of(owed).len(), fleet.nodes_of(wide).len()), (2, 2));
}

#[test]
fn it_reclaims_the_cheapest_nodes_and_nothing_that_a_wide_victim_makes_needless() {
    let mut fleet = Fleet::new(4, "a gpu=4");
    let (oldest, wide) = (fleet.submit("gpu=2"), fleet.submit("gpu=2 nodes=2"));
    fleet.now = Time(1_000_000);
    let youngest = fleet.submit("gpu=2");
    // Alone on a node, the oldest is cheaper than the wide one.
    let owed = fleet.submit("queue=a gpu=2 nodes=2");
    assert_eq!(fleet.grace(), [oldest, youngest]);
    fleet.succeed(owed);

    fleet.step(|scheduler, now| scheduler.configure(policy("a gpu=6"), now));
    let owed = fleet.submit("queue=a gpu=2 nodes=3");
    let victims = fleet.grace();
    assert!(victims.len() == 2 && victims.contains(&wide), "{victims:?}");
    assert_eq!(fleet.nodes_of(owed).len(), 3);
}

#[test]
fn nothing_is_stopped_unless_every_node_can_be_had() {
    let mut fleet = Fleet::new(3, "a gpu=4; b gpu=2");
    fleet.submit("queue=b gpu=1 nodes=2");
    fleet.submit("gpu=1 array=1-4");
    let owed = fleet.submit("queue=a gpu=2 nodes=2");
    assert_eq!((fleet.grace(), fleet.nodes_of(owed)), (vec![], vec![]));
}

#[test]
fn it_keeps_its_other_nodes_when_one_leaves_and_over_a_restart() {
    let mut fleet = Fleet::new(2, "");
    let wide = fleet.submit("gpu=2 nodes=2");
    let stored = serde_json::to_string(fleet.scheduler.job(wide).unwrap()).unwrap();
    fleet.scheduler = Scheduler::default();
    fleet.scheduler.restore(serde_json::from_str(&stored).unwrap());
    let nodes = fleet.nodes.clone();
    fleet.step(|scheduler, now| scheduler.join_all(nodes, now));
    fleet.step(|scheduler, now| scheduler.leave(NodeId(0), now));
    let next = fleet.submit("gpu=1");
    assert!(fleet.nodes_of(next).is_empty());
    fleet.succeed(wide);
    assert_eq!(fleet.nodes_of(next), [1]);
}

#[test]
fn a_refusal_names_a_node_that_has_the_wanted_model() {
    let nodes = [("T4", 2), ("A100", 1)]
        .map(|(model, gpus)| NodeSpec { name: model.into(), ..node(&vec![(model, 40); gpus]) });
    let refusal = Fleet::of(nodes.into(), "").try_submit("gpu=2 model=A100");
    assert!(
        matches!(&refusal, Err(Refusal::NeverFits { node, .. }) if node == "A100"),
        "{refusal:?}"
    );
}

#[test]
fn its_reclaim_ends_although_its_shares_differ_from_card_to_card() {
    let mut fleet = Fleet::of(vec![node(&[("A100", 40)]), node(&[("A100", 80)])], "a gpu=2");
    fleet.submit("gpu=1 array=1-2");
    let owed = fleet.submit("queue=a gpu-gib=20 nodes=2");
    assert_eq!(fleet.grace().len(), 2);
    assert_eq!(fleet.nodes_of(owed), [0, 1]);
}

#[test]
fn nodes_that_a_limit_bars_do_not_count_as_free() {
    let plain = node(&[("A100", 40); 2]);
    let labelled = NodeSpec { label: Some("h100".into()), ..plain.clone() };
    let nodes = vec![plain.clone(), plain, labelled.clone(), labelled];
    let mut fleet = Fleet::of(nodes, "a h100:limit:gpu=1");
    fleet.submit("gpu=2");
    let wide = fleet.submit("queue=a gpu=2 nodes=2");
    assert_eq!(fleet.why(wide), Wait::Nodes { wanted: 2, suitable: 2, free: 1 });
}

#[test]
fn it_is_no_victim_while_one_of_its_nodes_is_unreachable() {
    let mut fleet = Fleet::new(3, "a gpu=2");
    let single = fleet.submit("gpu=2");
    (0..100).for_each(|_| fleet.step(|_, _| ()));
    let wide = fleet.submit("gpu=2 nodes=2");
    let cut = Outage { device: None, cause: OutageCause::Unreachable(fleet.now) };
    let silent = NodeId(fleet.nodes_of(wide)[1]);
    fleet.step(|scheduler, _| scheduler.set_outages(silent, vec![cut]));
    fleet.submit("queue=a gpu=2");
    assert_eq!(fleet.grace(), [single]);
}
