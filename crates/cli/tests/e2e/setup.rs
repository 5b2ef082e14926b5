//! `init`, `doctor` and `generate`.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::cards::THREE_CARDS;
use crate::http::each;
use crate::lab::*;

#[test]
fn init_describes_this_machine_and_every_line_of_it_works() {
    let lab = Lab::with_cards("", THREE_CARDS);
    assert_has(&lab.attempt("init").err, "is there already");
    assert_eq!(lab.read("../home/allot.toml"), "node.cpus = 8\n");
    fs::remove_file(lab.home.join("allot.toml")).unwrap();
    lab.shell("$ALLOT init; $ALLOT check");
    let text = lab.read("../home/allot.toml");
    assert_has(&text, "3 gpus (NVIDIA A100-SXM4-80GB)");

    let lines = text.lines().map(|line| line.strip_prefix('#').unwrap_or(line));
    lab.configure(&lines.collect::<Vec<_>>().join("\n"));
    assert_has(&lab.ok("check"), "research");
}

/// Each as its check, its message and its fix.
fn failures(lab: &Lab) -> Vec<String> {
    let ran = lab.attempt("doctor --json");
    let all: Vec<Value> = serde_json::from_str(&ran.out).unwrap();
    let failed = all.iter().filter(|it| it["status"] == "failed");
    let words =
        |it: &Value| ["check", "message", "fix"].map(|key| it[key].as_str().unwrap()).join(" | ");
    let failed: Vec<_> = failed.map(words).collect();
    assert_eq!(ran.code, Some((!failed.is_empty()).into()), "{ran:?}");
    failed
}

#[track_caller]
fn assert_finds(lab: &Lab, parts: &[&str]) {
    let [found] = &failures(lab)[..] else { panic!("{}", lab.attempt("doctor").out) };
    parts.iter().for_each(|part| assert_has(found, part));
}

#[test]
fn doctor_finds_each_fault_and_says_what_to_do() {
    let lab = Lab::with_cards("", THREE_CARDS);
    assert_eq!((failures(&lab), lab.server()), (vec![], None));
    let checks = each(&lab.json("doctor"), "check");
    for check in ["driver", "isolation", "permissions", "store", "server"] {
        assert!(checks.as_array().unwrap().contains(&json!(check)), "{checks}");
    }

    lab.tell_cards("init mismatch");
    assert_finds(&lab, &["driver | ", "reboot"]);
    lab.tell_cards("init ok");

    lab.configure("node.cpu = 8");
    assert_finds(&lab, &["configuration | ", "allot.toml:1:", "allot check"]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.configure(&format!("web.listen = '{}'", taken.local_addr().unwrap()));
    assert_finds(&lab, &["connections | ", "in use", "[web]"]);
    lab.configure("hooks.job_end = ['./mail.sh']");
    assert_finds(&lab, &["configuration | ", "mail.sh"]);
    lab.configure("web = { certificate = 'chain.pem', key = 'key.pem' }");
    assert_finds(&lab, &["configuration | ", "chain.pem"]);
    assert_has(&lab.attempt("check").err, "chain.pem");

    lab.configure("server.listen = '127.0.0.1:0'");
    let found = lab.shell("$ALLOT token create --agent > token; $ALLOT doctor --token-file token");
    ["knows this agent's token", "3 gpus"].iter().for_each(|part| assert_has(&found, part));

    lab.tell_cards("xid 1 79");
    lab.await_outages(&["gpu 1 quarantined"]);
    assert_finds(&lab, &["nodes | ", "allot resume gpu 1"]);

    lab.shell("$ALLOT shutdown; chmod 644 $ALLOT_HOME/store.db");
    assert_finds(&lab, &["permissions | ", "chmod 600"]);
    lab.shell("cd $ALLOT_HOME; chmod 600 store.db; truncate -s 8192 store.db");
    assert_finds(&lab, &["store | ", "allot backup"]);
    lab.shell(": > $ALLOT_HOME/store.db");
    assert_finds(&lab, &["store | ", "empty"]);
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let lab = Lab::new();
    let script = r#"source <("$ALLOT" generate completions bash)
        COMP_WORDS=(allot submit --gpu-m) COMP_CWORD=2; _allot allot --gpu-m submit; echo "${COMPREPLY[@]}""#;
    assert_eq!(succeed(lab.program("bash").args(["-c", script])), "--gpu-memory --gpu-model\n");
    lab.ok("generate man pages");
    assert_has(&lab.read("pages/allot-token-create.1"), r"\-\-api");
    assert_has(&lab.read("pages/allot.1"), r"allot\-usage(1)");
}
