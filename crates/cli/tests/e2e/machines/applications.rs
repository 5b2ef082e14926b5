//! Applications whose containers and submitters are on other machines.

use std::fs;

use allot_yarn::messages::*;
use rustix::process::Signal;

use super::cluster::Cluster;
use crate::applications::caller::*;
use crate::lab::*;

fn cluster() -> Cluster {
    let mut cluster = Cluster::new(&[]);
    cluster.write("node.toml", configuration(&cluster, ""));
    ["a", "b"].into_iter().for_each(|name| cluster.join(name));
    cluster
}

#[test]
fn containers_run_on_any_node_and_one_that_was_away_clears_up_later() {
    let mut cluster = cluster();
    let variables = cluster.json("spark env");
    let id = {
        let user = Submitter::with(&cluster, &variables);
        let id = user.launch("");
        let mut master = user.master(id, 1, 1);
        for container in master.ask(4, 2).unwrap() {
            master.start(&container, "echo from $ALLOT_TASK_INDEX; exit 7").unwrap();
        }
        assert_eq!(master.await_ends(2), [(2, 7), (3, 7)]);
        assert_eq!(cluster.ok("logs 1"), "from 2\nfrom 3\n");
        id
    };
    let masters_node = cluster.attempts("1.1").remove(0);
    let other = if masters_node == "a:running" { "b" } else { "a" };
    cluster.end_agent(other, Signal::KILL);
    cluster.ok("cancel 1");
    cluster.attempt("wait 1");
    let folders = |cluster: &Cluster| fs::read_dir(scratch(cluster)).unwrap().count();
    until("the master's node has cleared up", || folders(&cluster) == 1);
    cluster.join(other);
    until("the other has too", || folders(&cluster) == 0);
    assert_eq!(Submitter::with(&cluster, &variables).report(id).state(), ApplicationState::Killed);
}

#[test]
fn a_submitter_elsewhere_is_not_sent_to_its_own_loopback() {
    let cluster = cluster();
    let ran = finish(&mut cluster.elsewhere("laptop", &cluster.ok("token create"), "spark env"));
    assert_has(&ran.err, "under [yarn]");
    assert_eq!(ran.out, "");
}
