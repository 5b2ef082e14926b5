//! Watching a server: measured use, metrics, its log, the hook, and `top`.

use serde_json::{Value, json};

use crate::cards::THREE_CARDS;
use crate::http::each;
use crate::lab::*;
use crate::screen::Screen;

#[test]
fn a_card_that_is_held_and_does_nothing_is_idle() {
    let lab = Lab::with_cards("", &format!("{THREE_CARDS}use 0 2 512\nuse 1 0 0\n"));
    lab.occupy("--gpus 1 --gpu-model A100");
    let devices = |field| {
        let resources = lab.json("nodes")[0]["resources"].as_array().unwrap().clone();
        each(&resources.iter().find(|it| it["name"] == "gpu").unwrap()["devices"], field)
    };
    until("it is measured", || devices("utilization") == json!([0.02, 0.0, null]));
    assert_eq!(devices("memory_used"), json!([512 << 20, 0, null]));
    let since = devices("idle_since");
    assert!(since[0].is_string() && since[1].is_null() && since[2].is_null(), "{since}");

    lab.tell_cards("use 0 97 4096");
    until("it is busy", || devices("utilization")[0] == 0.97);
    assert_eq!(devices("idle_since")[0], Value::Null);
    assert_has(&lab.ok("top"), "97%   4GiB");
}

#[test]
fn metrics_count_what_has_happened() {
    let lab = Lab::new();
    lab.occupy("--gpus 0.25");
    lab.submit("--gpus 4", "true");
    assert_eq!(lab.attempt("run -- false").code, Some(1));
    let text = lab.api().send("GET", "/metrics", "").text;
    for line in [
        r#"allot_queue_used{queue="root.default",resource="gpu"} 0.25"#,
        r#"allot_queue_waiting{queue="root",resource="gpu"} 4"#,
        r#"address="0",model="Example A100"} 0.25"#,
        "allot_jobs_submitted_total 3",
        r#"allot_jobs_finished_total{state="failed"} 1"#,
        r#"allot_job_wait_seconds_count{queue="root.default"} 2"#,
    ] {
        assert_has(&text, &format!("{line}\n"));
    }
}

#[test]
fn every_line_of_a_structured_log_is_an_object() {
    let lab = Lab::new();
    let server = lab.command("serve --log-format json --log-jobs").spawn().unwrap();
    until("it serves", || lab.server().is_some());
    succeed(lab.command("run --name").args(["two\nlines", "--", "true"]));
    lab.ok("shutdown");
    let log = collect(server).err;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = |message| lines.iter().find(|line| line["message"] == message).expect(&log);
    assert_eq!(line("job submitted")["name"], "two\nlines");
    let end = line("job finished");
    assert_eq!(
        [&end["job"], &end["state"], &end["level"]],
        [&json!(1), &json!("succeeded"), &json!("INFO")]
    );
}

fn hooked(script: &str, more: &str) -> Lab {
    let lab = Lab::with_config(&format!("{LAB}[hooks]\njob_end = ['sh', '../work/hook']\n{more}"));
    lab.write("hook", format!("cd ../work\n{script}"));
    lab
}

#[test]
fn the_hook_gets_each_job_once_it_has_ended() {
    let lab = hooked(
        r#"cat > job-$ALLOT_JOB_ID; echo "$ALLOT_JOB_STATE $ALLOT_JOB_EXIT_CODE $ALLOT_JOB_NAME" > words-$ALLOT_JOB_ID"#,
        "",
    );
    lab.submit("--array 1-3 --name '$(touch x)'", "exit 7");
    assert_eq!(lab.await_file("words-1"), "failed 7 $(touch x)");
    assert_eq!(serde_json::from_str::<Value>(&lab.read("job-1")).unwrap()["tasks"]["failed"], 3);
    lab.submit("--hold --name never", "true");
    lab.ok("cancel 2");
    assert_eq!(lab.await_file("words-2"), "cancelled  never");
}

#[test]
fn a_hook_that_a_crash_cut_short_runs_again() {
    let lab = hooked(&format!("echo $ALLOT_JOB_ID >> calls; {GATE}"), "");
    lab.ok("run -- true");
    lab.await_file("calls");
    lab.kill_server();
    lab.ok("jobs");
    until("it has run again", || lab.read("calls") == "1\n1\n");
}

#[test]
fn a_job_is_not_pruned_before_its_hook_and_a_stop_ends_the_hook() {
    let lab = hooked(&format!("echo $$ > pid-$ALLOT_JOB_ID; {GATE}"), "[history]\nkeep_jobs = 0");
    (0..6).for_each(|_| drop(lab.ok("run -- true")));
    let hook = lab.await_pid("pid-1");
    lab.ok("shutdown");
    until("it is killed", || !is_alive(hook));
    // A server prunes as it starts.
    assert_eq!(lab.state(6), "succeeded");
    lab.open_gate();
    lab.await_file("pid-6");
    until("all are pruned", || lab.json("jobs") == json!([]));
}

#[test]
fn a_hook_that_hangs_is_killed_and_delays_no_job() {
    let lab = hooked("echo $$ > pid-$ALLOT_JOB_ID; exec sleep 600", "timeout = '1s'");
    lab.ok("run -- true");
    let hook = lab.await_pid("pid-1");
    until("it is killed", || !is_alive(hook));
    until("that is logged", || lab.read("../home/server.log").contains("killed after 1s"));
    lab.write("hook", "");
    lab.ok("run -- true");
}

#[test]
fn top_follows_the_jobs_and_gives_the_terminal_back() {
    let lab = Lab::new();
    let (mut screen, top) = Screen::start(lab.command("top --every 0.1s"));
    screen.expect("gpu 0 of 4");
    lab.occupy("--gpus 0.5 --name 'red\x1b[31m'");
    screen.expect("█████····· 0.5");
    screen.expect(r"red\u{1b}[31m");
    screen.press("q");
    screen.expect("\x1b[?1049l");
    assert_eq!((collect(top).code, screen.echoes()), (Some(0), true));
}
