//! The HTTP API keeps to the command line's rules.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use super::team::{ANN, BOB, EVE, Team};
use crate::http::Web;
use crate::lab::LAB;

#[test]
fn a_token_has_its_users_rights_and_no_more() {
    let Some(mut team) = Team::unserved() else { return };
    let queue = "[[queue]]\nname = 'vision'\ngroups = ['63001']\nadmin_groups = ['63009']";
    team.lab.configure(&format!("{LAB}{queue}"));
    team.serve("");
    let [ann, bob, eve] =
        [ANN, BOB, EVE].map(|who| Web::with_token(&team.json(who, "token create --api")));
    let job = team.occupy(ANN, "--queue vision");
    let (path, node) = (format!("jobs/{job}"), bob.get("nodes")["nodes"][0]["name"].clone());
    let log = format!("{path}/tasks/0/log");

    let order = json!({ "command": ["touch", "made"], "folder": team.lab.work, "queue": "vision" });
    for (method, path, body) in [
        ("POST", "jobs", &order),
        ("GET", &log, &Value::Null),
        ("PATCH", &path, &json!({ "held": true })),
        ("POST", &format!("{path}/cancel"), &Value::Null),
        ("POST", &format!("{path}/rerun"), &Value::Null),
        ("POST", &format!("nodes/{}/drain", node.as_str().unwrap()), &json!({})),
        ("POST", "reload", &Value::Null),
        ("POST", "shutdown", &Value::Null),
    ] {
        bob.send(method, path, &body.to_string()).assert_refused(403, "permission denied");
    }
    let seen = bob.get(&path);
    assert_eq!(
        [&seen["command"], &seen["folder"], &seen["may_cancel"]],
        [&Value::Null, &Value::Null, &json!(false)]
    );
    assert_eq!(bob.get("tokens")["tokens"].as_array().unwrap().len(), 1);
    let anns = ann.get("tokens")["tokens"][0]["id"].clone();
    assert!(bob.send("DELETE", &format!("tokens/{anns}"), "").status >= 400);

    let made = ann.with("Idempotency-Key: k").ok("POST", "jobs", &order)["id"].clone();
    assert_eq!(ann.get(&format!("jobs/{made}/wait?timeout=120"))["state"], "succeeded");
    let file = team.lab.work.join("made").metadata().unwrap();
    assert_eq!((file.uid(), file.gid()), (ANN.uid, ANN.gid));
    let own = json!({ "command": ["true"], "folder": "/" });
    assert_ne!(bob.with("Idempotency-Key: k").ok("POST", "jobs", &own)["id"], made);

    assert_eq!(eve.get(&log)["text"], "secret\n");
    eve.ok("POST", &format!("{path}/cancel"), &Value::Null);
    for line in ["backup stolen", "token create --api --user 61001"] {
        team.assert_denied(BOB, line);
    }
}
