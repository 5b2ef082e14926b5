//! What each token is good for, and what callers without one can do.

use std::io::{Read, Write};
use std::net::TcpStream;

use allot_yarn::{Client, Identity};

use super::*;

#[test]
fn a_claimed_name_a_wrong_password_or_a_revoked_token_gets_nothing() {
    let lab = lab("");
    let user = Submitter::new(&lab);
    let mut claimant = Client::new(vec![user.address.clone()], Identity::User("root".to_owned()));
    assert_has(&claimant.call(&GetNewApplication {}).unwrap_err().to_string(), "needs a token");
    let forged = Token { identifier: b"user 2".into(), ..user.token.clone() };
    assert_has(&user.call_as(&forged, &GetMetrics {}).unwrap_err(), "InvalidToken");

    let mut open = Client::new(vec![user.address.clone()], Identity::Token(user.token.clone()));
    open.call(&GetMetrics {}).unwrap();
    assert_has(&lab.ok("token list"), "spark env");
    lab.ok("token revoke 1");
    assert_has(&open.call(&GetMetrics {}).unwrap_err().to_string(), "may have been revoked");
    assert_eq!(Submitter::new(&lab).call(&GetMetrics {}).unwrap().metrics.active, 1);
}

#[test]
fn each_token_acts_only_for_its_own() {
    let lab = lab("");
    let user = Submitter::new(&lab);
    let [mut one, mut other] = [(); 2].map(|()| user.master(user.launch(""), 1, 1));
    let (own, theirs) = (one.ask(1, 1).unwrap().remove(0), other.ask(1, 1).unwrap().remove(0));
    let starter = one.starter.clone().unwrap();
    for refused in [
        user.call(&Allocate::default()).map(drop),
        user.call(&StartContainers::default()).map(drop),
        user.call_as(&one.token, &GetNewApplication {}).map(drop),
        user.call_as(&one.token, &StartContainers::default()).map(drop),
        user.call_as(&starter, &Finish::default()).map(drop),
        one.start(&theirs, "true"),
        one.start(&Container { token: one.token.clone(), ..own.clone() }, "true"),
    ] {
        assert_has(&refused.unwrap_err(), "AccessControlException");
    }
    assert_has(&user.call_as(&own.token, &StartContainers::default()).unwrap_err(), "InvalidToken");
    one.allocate(Allocate { releases: vec![theirs.id], ..Allocate::default() }).unwrap();
    assert_eq!(lab.state("2.2"), "running");

    one.start(&own, &format!("cp $HADOOP_TOKEN_FILE_LOCATION tokens; echo > up; {WAIT}")).unwrap();
    assert_has(&one.start(&own, "true").unwrap_err(), "started already");
    lab.await_file("up");
    assert_eq!(lab.read("tokens"), "HDTS\0\0\0");
    lab.kill_server();
    lab.ok("jobs");
    assert_has(&one.start(&own, "true").unwrap_err(), "started already");
}

#[test]
fn bad_frames_and_idle_callers_cost_others_nothing() {
    let lab = lab("");
    let user = Submitter::new(&lab);
    let connect = || TcpStream::connect(&user.address).unwrap();
    let idle: Vec<_> = (0..300).map(|_| connect()).collect();
    for (bytes, words) in [
        (&b"hrpc\x09\0\xdf\x7f\xff\xff\xff"[..], "at most 16384 bytes"),
        (b"hrpc\x09\0\xdf\0\0\0\x02\xff\xff", "does not decode"),
        (b"GET /ws/v1/cluster/apps HTTP/1.1\r\n\r\n", "401"),
    ] {
        let (mut socket, mut answer) = (connect(), Vec::new());
        socket.write_all(&[bytes, &[0; 100_000]].concat()).unwrap();
        socket.read_to_end(&mut answer).unwrap();
        assert_has(&String::from_utf8_lossy(&answer), words);
    }
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0);
    let mut draft = user.draft("true");
    draft.master.command.push("x".repeat(5 << 20));
    assert!(user.submit(draft).is_err());
    user.master(user.launch(""), 1, 1);
}
