//! `run` on a real terminal.

use std::process::Child;

use crate::lab::*;
use crate::screen::Screen;

#[test]
fn an_interactive_shell_has_job_control_and_follows_resizing() {
    let lab = Lab::new();
    let mut command = lab.command("run --gpus 1 -- sh -i");
    command.env("PS1", "ready> ");
    let (mut screen, child) = Screen::start(command);
    screen.expect("ready> ");
    assert!(!screen.echoes());
    screen.press("echo gpu$CUDA_VISIBLE_DEVICES $(stty size < /dev/tty)\r");
    screen.expect("gpu0 24 80");

    screen.press("sh -c 'echo sleep$((1+1)); exec sleep 600'\r");
    screen.expect("sleep2");
    screen.press("\x03");
    screen.expect("ready> ");

    screen.resize(50, 132);
    screen.press("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.02; done; exit 5\r");
    assert_eq!(collect(child).code, Some(5));
    assert!(screen.echoes());
}

#[test]
fn ctrl_c_ends_a_command_without_a_retry() {
    let lab = Lab::new();
    let (mut screen, child) =
        Screen::start(lab.script("run --retries 2", "echo up; exec sleep 600"));
    screen.expect("up");
    screen.press("\x03");
    assert_eq!(collect(child).code, Some(130));
    assert_eq!(lab.json("job 1.0")["attempts"].as_array().unwrap().len(), 1);
}

/// An interactive shell of the user's, with job control.
fn user_shell(lab: &Lab) -> (Screen, Child) {
    let mut command = lab.program("sh");
    command.arg("-i").env("PS1", "ready> ");
    let (mut screen, child) = Screen::start(command);
    screen.expect("ready> ");
    (screen, child)
}

#[test]
fn ctrl_c_ends_the_script_around_a_run() {
    let lab = Lab::new();
    let mut script = lab.program("sh");
    script.args(["-c", "$ALLOT run -- sh -c 'echo up; exec sleep 600'; echo > went-on"]);
    let (mut screen, child) = Screen::start(script);
    screen.expect("up\r\n");
    screen.press("\x03");
    assert_eq!((collect(child).code, &*lab.read("went-on")), (None, ""));
    until("the terminal is restored", || screen.echoes());
}

#[test]
fn ctrl_z_returns_to_the_users_shell_and_bg_and_fg_work() {
    let lab = Lab::new();
    let (mut screen, child) = user_shell(&lab);
    lab.write("script", "$ALLOT run -- sh -c 'echo $$ > pid; read line; echo got-$line'; true");
    screen.press("sh script\r");
    let task = lab.await_pid("pid");
    screen.press("\x1a");
    screen.expect("ready> ");
    until("the task has stopped", || stat(task).unwrap().state == 'T');

    screen.press("bg; echo mine$((1+1))\r");
    screen.expect("mine2");
    until("the task goes on", || stat(task).unwrap().state != 'T');
    screen.press("fg; exit\r");
    until("it has the keyboard again", || !screen.echoes());
    screen.press("word\r");
    screen.expect("got-word");
    assert_eq!(collect(child).code, Some(0));
}

#[test]
fn a_run_that_starts_in_the_background_gets_its_input_later() {
    let lab = Lab::new();
    let (mut screen, child) = user_shell(&lab);
    screen.press("$ALLOT run -- sh -c 'echo > up; read line; echo got-$line' &\r");
    lab.await_file("up");
    screen.press("fg; exit\r");
    until("it has the keyboard", || !screen.echoes());
    screen.press("word\r");
    screen.expect("got-word");
    assert_eq!(collect(child).code, Some(0));
}

#[test]
fn runs_that_overlap_on_one_terminal_leave_it_as_it_was() {
    let lab = Lab::new();
    let mut script = lab.program("sh");
    script.args(["-c", &format!(
        r#"exec 3<&0; $ALLOT run -- sh -c 'echo > first; until [ -e second ]; do sleep 0.02; done' <&3 &
        first=$!; until [ -e first ]; do sleep 0.02; done; echo launcher
        $ALLOT run -- sh -c 'echo > second; {GATE}' <&3 &
        wait $first; echo > go; wait"#
    )]);
    let (mut screen, child) = Screen::start(script);
    screen.expect("launcher\r\n");
    assert_eq!(collect(child).code, Some(0));
    assert!(screen.echoes());
}

#[test]
fn closing_the_terminal_cancels_the_job() {
    let lab = Lab::new();
    let (screen, child) = Screen::start(lab.script("run", "echo $$ > pid; exec sleep 600"));
    let task = lab.await_pid("pid");
    drop(screen);
    collect(child);
    lab.await_state(1, "cancelled");
    assert!(!is_alive(task));
}

#[test]
fn the_terminal_is_restored_when_run_is_told_to_hang_up() {
    let lab = Lab::new();
    let (mut screen, child) = Screen::start(lab.script("run", "echo up; exec sleep 600"));
    screen.expect("up");
    signal(rustix::process::Pid::from_child(&child), rustix::process::Signal::HUP);
    assert_eq!(collect(child).code, Some(129));
    assert!(screen.echoes());
    lab.await_state(1, "cancelled");
}

#[test]
fn an_array_shows_a_progress_bar() {
    let lab = Lab::new();
    let script = format!("[ $ALLOT_TASK_INDEX -lt 3 ] || {GATE}");
    let (mut screen, child) = Screen::start(lab.script("run --array 1-5", &script));
    screen.expect("2/5 3 running, 2 succeeded");
    lab.open_gate();
    assert_eq!(collect(child).code, Some(0));
}
