//! Queues, with real users in them.

use super::team::{ANN, BOB, EVE, ROOT, Team};
use crate::lab::{GATE, LAB, assert_has, until};

fn team(queues: &str) -> Option<Team> {
    let mut team = Team::unserved()?;
    team.lab.configure(&format!("{LAB}{queues}"));
    team.serve("");
    Some(team)
}

#[test]
fn lists_rules_and_admins_go_by_the_kernels_word() {
    let queues = "
        [[queue]]
        name = 'vision'
        groups = ['63001']
        admin_groups = ['63009']
        [[queue]]
        name = 'users'
        template = { users = ['{queue}'] }
        [[rule]]
        groups = ['63001']
        queue = 'vision'
        [[rule]]
        queue = 'users.{user}'";
    let Some(team) = team(queues) else { return };
    let [anns, bobs] = [ANN, BOB].map(|who| team.occupy(who, ""));
    let queue = |job| team.json(ROOT, &format!("job {job}"))["queue"].clone();
    assert_eq!([queue(anns), queue(bobs)], ["root.vision", "root.users.61002"]);
    for (who, line) in [
        (BOB, "submit --queue vision -- true"),
        (EVE, "submit --queue vision -- true"),
        (ANN, "submit --queue users.61002 -- true"),
        (EVE, &format!("cancel {bobs}")),
        (EVE, "reload"),
    ] {
        team.assert_denied(who, line);
    }
    team.ok(EVE, &format!("cancel {anns}"));
    assert_has(&team.ok(BOB, "queues"), "61002");
}

#[test]
fn a_sweep_does_not_lock_out_a_colleague() {
    let Some(team) = team("") else { return };
    let sweep = team.submit(ANN, "--gpus 1 --array 1-10000 --priority 100", GATE);
    let running = |job| team.json(BOB, &format!("job {job}"))["tasks"]["running"].clone();
    until("the sweep fills the box", || running(sweep) == 4);
    let colleague = team.submit(BOB, "--gpus 1", GATE);
    team.ok(ANN, &format!("cancel {sweep}.1"));
    until("the colleague's job runs", || running(colleague) == 1);
}

#[test]
fn others_replay_the_history_only_through_the_server() {
    let Some(mut team) = team("") else { return };
    team.sh(ANN, "$ALLOT run --gpus 1 -- true");
    let line = "simulate --history";
    assert_eq!(team.json(BOB, line), team.json(ROOT, line));
    assert_eq!(team.json(BOB, line)["tasks"], 1);
    team.stop(rustix::process::Signal::TERM);
    let ran = team.attempt(BOB, line);
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_has(&ran.err, "is not running");
    assert_eq!(team.json(ROOT, line)["tasks"], 1);
}
