//! Who is let in, and as what.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use allot_protocol::client::VERSION;
use allot_protocol::door::{self, DialError, Role};
use allot_protocol::token::Token;
use rustix::process::Signal;

use super::cluster::Cluster;
use crate::lab::*;

#[track_caller]
fn assert_refused(mut command: std::process::Command, cause: &str) {
    let ran = finish(&mut command);
    assert_eq!((ran.code, &*ran.out), (Some(2), ""), "{ran:?}");
    assert_has(&ran.err, cause);
}

#[test]
fn a_server_that_does_not_listen_says_how_to_make_it() {
    let lab = Lab::new();
    assert_refused(lab.command("token create --agent"), "listen = ");
    lab.configure(&format!("{LAB}[server]\nlisten = '127.0.0.1:0'"));
    lab.ok("reload");
    assert!(lab.ok("token create --agent").starts_with("allot1_"));
}

#[test]
fn a_users_token_makes_the_commands_work_from_a_laptop() {
    let cluster = Cluster::new(&["a"]);
    let token = cluster.ok("token create --name laptop");
    let laptop = |line: &str| cluster.elsewhere("laptop", &token, line);
    let job = succeed(&mut laptop("submit -- sh -c 'echo token=$ALLOT_TOKEN.'"));
    succeed(&mut laptop(&format!("wait {job}")));
    assert_eq!(succeed(&mut laptop(&format!("logs {job}"))), "token=.\n");
    let ran = finish(&mut laptop("run -- sh -c 'echo out; echo err >&2; exit 7'"));
    assert_eq!((ran.code, &*ran.out), (Some(7), "out\n"));
    assert_has(&ran.err, "err\n");
    assert!(!cluster.folder("laptop").join("server.sock").exists());

    cluster.write("token", format!("\u{feff}{}\r\n", token.trim()));
    let mut by_file = laptop("jobs --all --token-file token");
    assert_has(&succeed(by_file.env_remove("ALLOT_TOKEN")), "succeeded");
}

#[test]
fn a_token_is_good_only_for_what_it_was_made_for() {
    let cluster = Cluster::new(&["a"]);
    assert_refused(cluster.elsewhere("b", &cluster.token, "jobs"), "an agent's token");
    let users = cluster.ok("token create");
    assert_refused(cluster.agent("b", &users), "a user's token");
    let minting = finish(&mut cluster.elsewhere("laptop", &users, "token create"));
    assert_has(&minting.err, "a token cannot make another");
    let only_c = cluster.ok("token create --agent --node c");
    assert_refused(cluster.agent("b", &only_c), "only for the node \"c\"");
    for name in ["a", "head"] {
        let line = format!("agent --config node.toml --name {name}");
        assert_refused(cluster.elsewhere("b", &cluster.token, &line), "another node is called");
    }
    assert_refused(cluster.agent("b", &cluster.token[..60]), "incomplete or mistyped");
    assert_refused(cluster.command("agent"), "needs a token");
    assert!(cluster.is_connected("a"));
}

#[test]
fn a_server_with_another_certificate_is_told_nothing() {
    let (one, other) = (Cluster::new(&[]), Cluster::new(&[]));
    let mut token: Token = other.ok("token create").parse().unwrap();
    token.contact.pin = one.token.parse::<Token>().unwrap().contact.pin;
    let ran = finish(&mut other.elsewhere("laptop", &token.to_string(), "jobs"));
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, "another server answers");
}

#[test]
fn a_caller_of_another_version_is_told_so() {
    let cluster = Cluster::new(&[]);
    let token: Token = cluster.token.parse().unwrap();
    let refusal = door::dial_as(VERSION + 1, &token, Role::Client).map(drop).unwrap_err();
    assert!(matches!(refusal, DialError::Refused { is_final: false, .. }));
    assert_has(&refusal.to_string(), &format!("this program version {}", VERSION + 1));
}

#[test]
fn revoking_puts_out_the_agent_and_stops_no_task() {
    let mut cluster = Cluster::new(&["a"]);
    let job = cluster.occupy("");
    cluster.ok(&format!("token revoke {}", cluster.json("token list")[0]["id"]));
    assert_has(&cluster.await_agent("a").err, "revoked");
    assert_refused(cluster.agent("a", &cluster.token), "revoked");
    assert_eq!(cluster.json("token list"), serde_json::json!([]));

    cluster.token = cluster.ok("token create --agent");
    cluster.join("a");
    cluster.open_gate();
    cluster.ok(&format!("wait {job}"));
    assert_eq!(cluster.attempts("1.0"), ["a:exited"]);
}

#[test]
fn a_token_expires_over_a_restart_and_its_id_is_not_used_again() {
    let cluster = Cluster::new(&[]);
    let made = cluster.json("token create --expires 1s");
    cluster.restart_server();
    until("it has expired", || cluster.json("token list").as_array().unwrap().len() == 1);
    assert_refused(cluster.elsewhere("laptop", made["token"].as_str().unwrap(), "jobs"), "expired");
    cluster.restart_server();
    assert!(cluster.json("token create")["id"].as_u64() > made["id"].as_u64());
}

#[test]
fn a_secret_is_in_no_file_and_reaches_no_task() {
    let mut cluster = Cluster::new(&["a"]);
    let seen = cluster.shell(r#""$ALLOT" run -- sh -c 'env; cat /proc/$PPID/environ || true'"#);
    assert_has(&seen, "ALLOT_JOB_ID=1");
    assert!(!seen.contains("allot1_"));
    let agents = fs::read(format!("/proc/{}/environ", cluster.pid("a").as_raw_nonzero()));
    assert_eq!(agents.is_ok(), rustix::process::geteuid().is_root());
    cluster.end_agent("a", Signal::TERM);
    cluster.ok("shutdown");
    let secret = serde_json::to_value(cluster.token.parse::<Token>().unwrap().secret).unwrap();
    fs::write(cluster.folder("secrets"), format!("allot1_\n{}\n", secret.as_str().unwrap()))
        .unwrap();
    assert_eq!(cluster.shell("grep -rlFf ../secrets ../home ../a a.log || [ $? = 1 ]"), "");
}

#[test]
fn a_caller_that_speaks_nonsense_or_nothing_holds_up_nobody() {
    let cluster = Cluster::new(&["a"]);
    let address = cluster.token.parse::<Token>().unwrap().contact.addresses.remove(0);
    let _mute: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let mut browser = TcpStream::connect(&address).unwrap();
    browser.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    browser.read_to_end(&mut Vec::new()).ok();
    let token = cluster.ok("token create");
    assert_eq!(succeed(&mut cluster.elsewhere("laptop", &token, "run -- echo hello")), "hello\n");
}

#[test]
fn a_run_whose_token_is_revoked_is_cancelled_and_says_why() {
    let cluster = Cluster::new(&["a"]);
    let made = cluster.json("token create");
    let mut run = cluster.elsewhere("laptop", made["token"].as_str().unwrap(), "run -- sh -c");
    let run = run.arg(format!("echo > up; {GATE}")).spawn().unwrap();
    cluster.await_file("up");
    cluster.ok(&format!("token revoke {}", made["id"]));
    let ran = collect(run);
    assert!(ran.err.contains("revoked") && !ran.err.contains("goes on"), "{ran:?}");
    until("it is cancelled", || cluster.state(1) == "cancelled");
}

#[test]
fn a_server_for_one_user_makes_no_token_for_another() {
    assert_refused(Cluster::new(&[]).command("token create --user ann"), "serves only");
}
