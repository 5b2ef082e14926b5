//! What users can do to each other's jobs.

use allot_core::{JobId, Refusal};
use allot_protocol::Channel;
use allot_protocol::client::{Ask, Hello, Reply, VERSION, Welcome};
use rustix::process::Signal;

use super::team::*;
use crate::lab::*;

const CHANGES: [&str; 6] = [
    "hold 1",
    "release 1",
    "update 1 --priority 5",
    "update 1 --time 1s",
    "rerun 1",
    "exec 1 -- true",
];

#[test]
fn only_its_owner_and_root_can_touch_a_job() {
    let Some(team) = Team::new() else { return };
    team.occupy(ANN, "");
    team.occupy(BOB, "");
    team.occupy(ROOT, "");
    let others =
        ["cancel 1", "cancel 1.0", "cancel 2 1", "logs 1", "logs -f 1", "cancel 3", "logs 3"];
    CHANGES.iter().chain(&others).for_each(|line| team.assert_denied(BOB, line));
    for line in ["drain gpu 0", "resume gpu 0", "shutdown", "shutdown --cancel"] {
        team.assert_denied(BOB, line);
    }
    assert_eq!([1, 2, 3].map(|job| team.lab.state(job)), ["running"; 3]);

    for (who, job) in [(BOB, 2), (ROOT, 3)] {
        team.ok(who, "cancel --all");
        team.lab.await_state(job, "cancelled");
    }
    assert_eq!(team.ok(ROOT, "exec 1 -- id -u"), "0\n");
    assert_eq!(team.ok(ROOT, "logs 1"), "secret\n");
    team.ok(ROOT, "shutdown --cancel");
    assert_eq!(team.lab.state(1), "cancelled");
}

#[test]
fn a_stranger_cannot_cancel_a_job_by_hanging_up_on_it() {
    let Some(team) = Team::new() else { return };
    team.occupy(ANN, "");
    let mut server = Channel::new(team.connect(BOB, 1).remove(0));
    server.send(&Hello { version: VERSION });
    server.send(&Ask::Watch { job: JobId(1), owner: true });
    server.receive::<Welcome>().unwrap();
    let reply = server.receive().unwrap();
    assert!(matches!(reply, Some(Reply::Refused(Refusal::NotOwner { .. }))), "{reply:?}");
    drop(server);
    team.lab.open_gate();
    team.ok(BOB, "wait 1");
}

#[test]
fn a_stranger_cannot_end_a_run_by_naming_its_socket() {
    let Some(mut team) = Team::new() else { return };
    let script = format!("exec $ALLOT run -- sh -c 'echo > up; {GATE}; echo done'");
    let run = team.shell(ANN, &script).spawn().unwrap();
    team.lab.await_file("up");
    team.submit(BOB, "--hold", "true");
    // As a client of his own could have sent it: `/proc/net/unix` shows the name to all.
    team.stop(Signal::TERM);
    let sql = "UPDATE specs SET body = json_set(body, '$.attach',
        json((SELECT body -> 'attach' FROM specs WHERE job = 1))) WHERE job = 2";
    rusqlite::Connection::open(team.lab.home.join("store.db")).unwrap().execute(sql, []).unwrap();

    team.serve("");
    team.ok(BOB, "release 2");
    team.attempt(BOB, "wait 2");
    assert_eq!(team.lab.json("job 2.0")["attempts"][0]["outcome"]["kind"], "hung_up");
    team.lab.open_gate();
    let ran = collect(run);
    assert_eq!((ran.code, &*ran.out), (Some(0), "done\n"), "{ran:?}");
}

#[test]
fn others_see_that_a_job_is_there_but_not_what_it_runs() {
    let Some(team) = Team::new() else { return };
    team.sh(
        ANN,
        "umask 077; mkdir secret; cd secret; echo 'echo secret' > secret.txt
        export KEY=secret; umask 0
        $ALLOT submit --name one -- sh -c 'echo $KEY; false secret'
        $ALLOT submit --name two --each-line secret.txt
        $ALLOT submit --name three --hold --output secret.out -- true
        mkdir secret.out; $ALLOT release 3; $ALLOT wait 1 2 3 || true",
    );
    let reports = "for form in '' --json; do $ALLOT jobs $form; for job in 1 2 3; do
        for ask in job why tasks wait; do $ALLOT $ask $job $form 2>&1 || true; done
        done; $ALLOT job 2.1 $form; $ALLOT job 3.0 $form; done";
    assert_has(&team.sh(ANN, reports), "secret.out");
    let seen = team.sh(BOB, reports);
    assert!(seen.contains("three") && !seen.contains("secret"), "{seen}");
    let job = team.json(BOB, "job 1");
    assert_eq!((&job["user"], &job["request"]["cpu"]), (&"61001".into(), &1.into()));
    assert!(["command", "folder", "output"].iter().all(|field| job[field].is_null()));

    let files = team.lab.shell(r#"find "$ALLOT_HOME" -mindepth 1 ! -type s ! -name allot.toml"#);
    assert_has(&files, "logs/2/1.log");
    for file in files.lines() {
        team.sh(BOB, &format!("! test -w {file}"));
        team.sh(BOB, &format!("test -d {file} || ! test -r {file}"));
    }
}

#[test]
fn an_admin_cancels_and_reads_logs_and_no_more() {
    let Some(mut team) = Team::unserved() else { return };
    team.lab.configure(&format!("{LAB}\n[[queue]]\nname = 'root'\nadmin_groups = ['63009']"));
    team.serve("");
    team.occupy(ANN, "");
    CHANGES
        .iter()
        .chain(&["drain gpu 0", "shutdown"])
        .for_each(|line| team.assert_denied(EVE, line));
    assert!(team.json(EVE, "job 1")["command"].is_null());
    assert_eq!(team.ok(EVE, "logs 1"), "secret\n");
    team.ok(EVE, "cancel --all");
    assert_eq!(team.lab.state(1), "running");
    team.ok(EVE, "cancel 1");
    team.lab.await_state(1, "cancelled");

    team.sh(ANN, "umask 077; $ALLOT wait $($ALLOT submit --output private/out -- echo named)");
    assert_eq!(team.ok(EVE, "logs 2"), "named\n");
    team.assert_denied(BOB, "logs 2");
}

#[test]
fn a_log_that_was_swapped_is_not_read_for_another() {
    let Some(team) = Team::new() else { return };
    team.lab.shell("mkdir -m 700 vault; echo vault > vault/out; echo root > roots");
    team.sh(ANN, "$ALLOT wait $($ALLOT submit --output d/out -- echo named); echo ann > anns");
    assert_eq!(team.ok(ROOT, "logs 1"), "named\n");
    for (swap, complaint) in [
        ("ln -s ../roots d/out", "it is a link"),
        ("ln -s ../anns d/out", "it is a link"),
        ("ln anns d/out", "it is a link"),
        ("mkfifo d/out", ""),
        ("rmdir d; ln -s vault d", "Permission denied"),
    ] {
        team.sh(ANN, &format!("rm d/out; {swap}"));
        let ran = team.attempt(ROOT, "logs 1");
        assert_eq!((ran.code, &*ran.out), (Some((!complaint.is_empty()).into()), ""), "{swap}");
        assert_has(&ran.err, complaint);
    }
}

#[test]
fn a_file_that_is_in_the_place_of_a_log_is_not_written_to() {
    let Some(team) = Team::new() else { return };
    team.lab.shell(
        r#"echo old > bobs; chmod 644 bobs; chown 61002 bobs; ln bobs "$ALLOT_HOME/logs/1.log"
        echo root > roots; ln -s "$PWD/roots" "$ALLOT_HOME/logs/2.log""#,
    );
    for job in [1, 2] {
        team.submit(ANN, "", "echo secret");
        team.ok(ANN, &format!("wait {job}"));
        assert_eq!(team.ok(ANN, &format!("logs {job}")), "secret\n");
    }
    assert_eq!(team.lab.shell("cat bobs roots; stat -c %u bobs roots"), "old\nroot\n61002\n0\n");
}
