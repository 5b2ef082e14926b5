//! What pools are asked for, and nodes that take only some tasks.

use std::time::Duration;

use allot_core::*;

use crate::fleet::Fleet;
use crate::lab::node;

/// Of nodes with eight CPUs.
fn offer(pool: &str, gpus: usize, most: u32) -> Offer {
    let terms = Terms { pool: Some(pool.into()), ..Terms::default() };
    let node = NodeSpec { name: pool.into(), terms, ..node(&vec![("A100", 40); gpus]) };
    Offer { node, most, ratio: Amount::ONE, preference: 0 }
}

fn fleet(offers: &[Offer], queues: &str) -> Fleet {
    let mut fleet = Fleet::new(0, queues);
    fleet.step(|scheduler, now| scheduler.expect(offers.to_vec(), now));
    fleet
}

fn needs(fleet: &Fleet) -> Vec<u32> {
    fleet.scheduler.needs(|_| false).iter().map(|need| need.nodes).collect()
}

fn needs_of(offers: &[Offer], queues: &str, jobs: &[&str]) -> Vec<u32> {
    let mut fleet = fleet(offers, queues);
    jobs.iter().for_each(|words| _ = fleet.submit(words));
    needs(&fleet)
}

fn named(names: &[&str], terms: impl Fn(&str) -> Terms) -> Fleet {
    let spec = |&name: &&str| NodeSpec {
        name: name.into(),
        terms: terms(name),
        ..node(&[("A100", 40); 2])
    };
    Fleet::of(names.iter().map(spec).collect(), "")
}

#[test]
fn the_scarcest_resource_of_each_shape_gives_the_number_of_nodes() {
    let pool = [offer("p", 2, 1000)];
    for (jobs, nodes) in [
        (&["cpu=1 gpu=1 array=1-100"][..], 50),
        (&["cpu=8 gpu=1 array=1-100"], 100),
        (&["cpu=1 gpu=0.4 array=1-100"], 25),
        (&["cpu=1 gpu=0 gpu-gib=15 array=1-100"], 25),
        (&["cpu=1 gib=6 array=1-9"], 5),
        (&["cpu=1 gpu=1 array=1-3", "cpu=2 array=1-2"], 2),
        (&["cpu=1 gpu=1 array=1-100 at-most=6"], 3),
        (&["cpu=1 nodes=3"], 3),
        (&["cpu=1 gpu=2 nodes=3 array=1-2"], 6),
        (&["cpu=8", "cpu=8 after=1"], 1),
    ] {
        assert_eq!(needs_of(&pool, "", jobs), [nodes], "{jobs:?}");
    }
}

#[test]
fn only_what_limits_would_let_run_is_asked_for() {
    let pool = [offer("p", 2, 10)];
    let (x, y) = ("queue=a.x cpu=1 gpu=1 array=1-99", "queue=a.y cpu=1 gpu=2 array=1-99");
    assert_eq!(needs_of(&pool, "a; a.x limit:gpu=6; a.y limit:gpu=4", &[x, y]), [5]);
    assert_eq!(needs_of(&pool, "a limit:gpu=8; a.x limit:gpu=6; a.y", &[x, y]), [4]);
    assert_eq!(needs_of(&pool, "a; a.x limit:gpu=50%", &[x]), [5]);
    assert_eq!(needs_of(&pool, "a running=2", &["queue=a cpu=8"; 5]), [2]);
}

#[test]
fn a_pool_is_chosen_by_preference_then_by_fit_and_overflows_to_the_next() {
    let mut pools = [offer("big", 4, 10), offer("cpu", 0, 2), offer("small", 1, 3)];
    assert_eq!(needs_of(&pools, "", &["cpu=8 array=1-2"]), [0, 2, 0]);
    assert_eq!(needs_of(&pools, "", &["cpu=8 array=1-6"]), [1, 2, 3]);
    assert_eq!(needs_of(&pools, "", &["cpu=8 gpu=1"]), [0, 0, 1]);
    assert_eq!(needs_of(&pools, "", &["cpu=1 gpu=2"]), [1, 0, 0]);
    pools[0].preference = 1;
    let mut fleet = fleet(&pools, "");
    let job = fleet.submit("cpu=8 gpu=1");
    assert_eq!(needs(&fleet), [1, 0, 0]);
    assert_eq!(fleet.scheduler.pools_for(job), ["big".into(), "small".into()]);
    assert!(fleet.scheduler.needs(|pool| pool == "big").iter().map(|it| it.nodes).eq([1, 0, 1]));
}

#[test]
fn a_request_is_accepted_if_only_a_future_node_fits_it() {
    let pool = offer("p", 2, 3);
    let mut fleet = fleet(std::slice::from_ref(&pool), "a gpu=2");
    assert!(matches!(fleet.try_submit("gpu=3"), Err(Refusal::NeverFits { .. })));
    assert_eq!(
        fleet.try_submit("gpu=1 nodes=4"),
        Err(Refusal::TooFewNodes { wanted: 4, suitable: 3 })
    );
    let job = fleet.submit("queue=a gpu=2 protected=yes");
    assert_eq!((fleet.why(job), needs(&fleet)), (Wait::Pool, vec![1]));
    fleet.step(|scheduler, now| scheduler.join(NodeId(7), pool.node, now));
    assert_eq!((fleet.nodes_of(job), needs(&fleet)), (vec![7], vec![1]));
    fleet.succeed(job);
    assert_eq!(needs(&fleet), [0]);
}

#[test]
fn a_task_on_several_nodes_asks_for_them_beside_those_that_are_full() {
    let pool = offer("p", 8, 20);
    let mut fleet = fleet(std::slice::from_ref(&pool), "");
    let nodes = (0..4).map(|id| (NodeId(id), pool.node.clone()));
    fleet.step(|scheduler, now| scheduler.join_all(nodes, now));
    fleet.submit("gpu=8 array=1-3");
    fleet.submit("gpu=7");
    fleet.submit("gpu=1 nodes=4");
    assert_eq!(needs(&fleet), [7]);
}

#[test]
fn protected_tasks_bring_the_nodes_that_make_them_safe_and_no_more() {
    let pool = offer("p", 1, 100);
    for (queues, tasks, running, nodes) in
        [("a gpu=2", 100, 2, 2), ("a gpu=25%; b gpu=75%", 3, 3, 12)]
    {
        let mut fleet = fleet(std::slice::from_ref(&pool), queues);
        let job = fleet.submit(&format!("queue=a gpu=1 protected=yes array=1-{tasks}"));
        let mut joined = 0;
        while needs(&fleet)[0] > joined {
            fleet.step(|scheduler, now| scheduler.join(NodeId(joined), pool.node.clone(), now));
            joined += 1;
        }
        assert_eq!((fleet.nodes_of(job).len(), joined), (running, nodes), "{queues}");
    }
    let mut fleet = fleet(&[offer("p", 4, 100)], "a gpu=2");
    assert!(matches!(fleet.try_submit("queue=a gpu=4 protected=yes"), Err(Refusal::Queue(_))));
}

#[test]
fn what_a_shape_leaves_idle_is_reported() {
    let mut fleet = fleet(&[offer("p", 2, 9)], "");
    let job = fleet.submit("cpu=1 gpu=1 licence=1 array=1-9");
    let (used, total) = (Amount::whole(2), Amount::whole(8));
    let waste =
        Waste { job, slots: 2, limiting: Resource::Gpu, resource: Resource::Cpu, used, total };
    assert_eq!(fleet.scheduler.needs(|_| false)[0].waste, [waste]);
}

#[test]
fn a_task_runs_on_the_node_that_it_names() {
    for count in [3, 40] {
        let names: Vec<_> = (0..count).map(|number| format!("n{number}")).collect();
        let mut fleet =
            named(&names.iter().map(String::as_str).collect::<Vec<_>>(), |_| Terms::default());
        assert!(matches!(fleet.try_submit("cpu=1 node=x"), Err(Refusal::NoSuchNode { .. })));
        let (pinned, free) = (fleet.submit("gpu=2 node=n2 array=1-2"), fleet.submit("gpu=2"));
        assert_eq!((fleet.nodes_of(pinned), fleet.nodes_of(free).len()), (vec![2], 1));
        assert!(matches!(fleet.why(pinned), Wait::Room { node, .. } if node == "n2"));
        fleet.succeed(pinned);
        assert_eq!(fleet.nodes_of(pinned), [2]);
    }
}

#[test]
fn a_node_that_cannot_switch_user_takes_only_its_own_users_tasks() {
    let mut fleet =
        named(&["ann", "bob"], |name| Terms { only_for: Some(name.into()), ..Terms::default() });
    let (bobs, anns) = (fleet.submit("user=bob gpu=2 array=1-2"), fleet.submit("user=ann gpu=2"));
    assert_eq!((fleet.nodes_of(anns), fleet.nodes_of(bobs)), (vec![0], vec![1]));
    let others = vec!["ann".into(), "bob".into()];
    assert_eq!(fleet.try_submit("user=eve cpu=1"), Err(Refusal::OtherUsers(others)));
}

#[test]
fn a_task_starts_only_if_its_time_fits_in_what_is_left() {
    let (longest, ends) = (Duration::from_secs(100), Time(50_000));
    let mut fleet =
        named(&["a"], |_| Terms { longest: Some(longest), ends: Some(ends), ..Terms::default() });
    assert_eq!(fleet.try_submit("cpu=1 time=101"), Err(Refusal::Outlasts(longest)));
    let [long, short, open] =
        ["time=60", "time=30", ""].map(|it| fleet.submit(&format!("cpu=1 {it}")));
    assert_eq!(fleet.why(long), Wait::OutOfTime { node: "a".into(), ends });
    assert_eq!((fleet.nodes_of(short), fleet.nodes_of(open)), (vec![0], vec![0]));
}
