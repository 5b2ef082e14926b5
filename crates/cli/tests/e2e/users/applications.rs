//! Applications of several users.

use allot_yarn::messages::*;

use super::team::{ANN, BOB, EVE, Person, Team};
use crate::applications::caller::*;
use crate::lab::*;

#[test]
fn an_application_is_its_tokens_holders() {
    let Some(mut team) = Team::unserved() else { return };
    let queues = "[[queue]]\nname = 'default'\nadmin_groups = ['63009']\n[[queue]]\nname = 'vision'\ngroups = ['63001']";
    team.lab.configure(&configuration(&team.lab, queues));
    team.serve("");
    let [ann, bob, eve] = [ANN, BOB, EVE].map(|who: Person| {
        let variables = team.sh(who, &format!("HOME=$PWD/{} $ALLOT spark env --json", who.uid));
        Submitter::with(&team.lab, &serde_json::from_str(&variables).unwrap())
    });
    team.sh(BOB, "mkdir -p -m 777 shared/61001");
    let squatted =
        finish(&mut team.shell(ANN, "HOME=$PWD/61001 $ALLOT spark env --staging shared"));
    assert_has(&squatted.err, "shared/61001 belongs to the user 61002");

    let id = ann.launch("");
    let mut master = ann.master(id, 1, 1);
    let granted = master.ask(1, 1).unwrap();
    master.start(&granted[0], &format!("echo $(id -u) $(id -G) $OWN > who; {WAIT}")).unwrap();
    let who = team.lab.await_file("who");
    let folder = who.strip_prefix("61001 62001 63001 63002 ").unwrap();
    assert_has(&finish(&mut team.shell(BOB, &format!("ls {folder}"))).err, "Permission denied");

    let seen = |user: &Submitter| (user.report(id).user, user.report(id).tracking_url);
    assert_eq!(
        [seen(&ann), seen(&bob)],
        [("61001".into(), "http://pages".into()), ("61001".into(), "N/A".into())]
    );
    assert!(team.json(BOB, "job 1")["application"]["url"].is_null());
    assert_has(&bob.submit(ann.draft("true")).unwrap_err(), "was not given to 61002");
    assert!(
        bob.submit(Submission { queue: Some("vision".to_owned()), ..bob.draft("true") }).is_err()
    );
    ann.master(ann.launch("vision"), 1, 1);

    let kill = Kill { id, diagnostics: String::new() };
    assert_has(&bob.call(&kill).unwrap_err(), "permission denied");
    eve.call(&kill).unwrap();
    assert_has(&team.attempt(ANN, "wait 1").err, "it was killed by 61003");
}
