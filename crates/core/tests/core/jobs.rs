//! Arrays, priorities, retries, dependencies, cancelling and running again.

use allot_core::*;

use crate::lab::{FAILURE, Lab, NODE, STOPPED};

#[test]
fn priority_goes_before_age() {
    let mut lab = Lab::new();
    let running = lab.submit("gpu=4");
    let [old, urgent, raised] = ["gpu=4", "gpu=4 priority=5", "gpu=4"].map(|w| lab.submit(w));
    lab.change(raised, Change::Priority(9));
    for (ending, next) in [(running, raised), (raised, urgent), (urgent, old)] {
        lab.succeed(ending);
        assert_eq!(lab.state(next), State::Running);
    }
}

#[test]
fn an_array_runs_at_most_so_many_at_once() {
    let mut lab = Lab::new();
    let array = lab.submit("array=0-99:10 at-most=2");
    assert_eq!((lab.indices(array), lab.why(array)), (vec![0, 10], Wait::AtMost(2)));
    lab.succeed(array);
    assert_eq!(lab.indices(array), [10, 20]);
}

#[test]
fn a_failed_task_is_retried_before_untried_ones_until_its_retries_are_spent() {
    let mut lab = Lab::new();
    let array = lab.submit("gpu=4 array=1-2 retries=1");
    lab.end(array, FAILURE);
    assert_eq!(lab.attempts(array), [AttemptId { job: array, index: 1, number: 2 }]);
    lab.end(array, Outcome::Lost(Loss::Reboot));
    lab.succeed(array);
    assert_eq!(lab.job(array).counts(), Counts { succeeded: 1, failed: 1, ..Counts::default() });
    assert_eq!(lab.state(array), State::Failed);
}

#[test]
fn a_cancelled_task_keeps_its_grant_until_it_has_ended_and_is_not_retried() {
    let mut lab = Lab::new();
    let (first, second) = (lab.submit("gpu=4 retries=3"), lab.submit("gpu=4"));
    lab.cancel(first, None);
    assert_eq!((&lab.told_to_stop, lab.state(second)), (&lab.attempts(first), State::Pending));
    lab.end(first, FAILURE);
    assert_eq!((lab.state(first), lab.state(second)), (State::Cancelled, State::Running));
}

#[test]
fn single_tasks_are_cancelled_and_run_again() {
    let mut lab = Lab::new();
    let array = lab.submit("gpu=4 array=1-3");
    lab.cancel(array, Some("1-2"));
    lab.end(array, STOPPED);
    let job = lab.job(array).clone();
    let refusal = lab.step(|scheduler, _| scheduler.rerun(job, &(2..=3).into(), &[]));
    assert_eq!(refusal, Err(Refusal::NotFinished { job: array, index: 3 }));
    lab.succeed(array);
    assert_eq!(lab.state(array), State::Cancelled);

    let job = lab.job(array).clone();
    let last = [(1, State::Cancelled), (3, State::Succeeded)].map(|(index, state)| LastAttempt {
        index,
        number: 1,
        state,
    });
    lab.step(|scheduler, _| scheduler.rerun(job, &(1..=2).into(), &last)).unwrap();
    assert_eq!(lab.attempts(array), [AttemptId { job: array, index: 1, number: 2 }]);
    lab.succeed(array);
    lab.succeed(array);
    assert_eq!(lab.job(array).counts(), Counts { succeeded: 3, ..Counts::default() });
}

#[test]
fn a_failure_cancels_what_needs_success_and_frees_the_rest() {
    let mut lab = Lab::new();
    let [first, needs_success, chained, any] =
        ["", "after=1", "after=2", "after-any=3"].map(|words| lab.submit(words));
    assert!(matches!(&lab.why(needs_success), Wait::After(jobs) if jobs[0].job == first));
    lab.end(first, FAILURE);
    assert_eq!(lab.job(chained).failed_dependency, Some(needs_success));
    let states = [needs_success, chained, any].map(|job| lab.state(job));
    assert_eq!(states, [State::Cancelled, State::Cancelled, State::Running]);
}

#[test]
fn a_long_chain_of_dependencies_needs_no_deep_stack() {
    let mut scheduler = Scheduler::default();
    scheduler.submit(crate::lab::job(JobId(1), "", Time(0))).unwrap();
    for id in 2..30_000 {
        scheduler
            .submit(crate::lab::job(JobId(id), &format!("after={}", id - 1), Time(0)))
            .unwrap();
    }
    scheduler.cancel(JobId(1), None, Time(0)).unwrap();
    assert_eq!(scheduler.job_count(), 0);
}

#[test]
fn a_hang_up_cancels_the_whole_job() {
    let mut lab = Lab::new();
    let array = lab.submit("gpu=2 array=1-100");
    lab.end(array, Outcome::Withdrawn(StopCause::HungUp));
    lab.end(array, STOPPED);
    assert_eq!(lab.job(array).counts(), Counts { cancelled: 100, ..Counts::default() });
}

#[test]
fn reports_of_attempts_are_idempotent() {
    let mut lab = Lab::new();
    let array = lab.submit("array=1-3 at-most=1 retries=1");
    let attempt = lab.attempts(array)[0];
    lab.end(array, FAILURE);
    let before = lab.job(array).clone();
    lab.step(|scheduler, now| {
        scheduler.end(attempt, FAILURE, now);
        assert!(!scheduler.adopt(attempt, NODE, Grant::default(), now));
    });
    assert_eq!(*lab.job(array), before);
}

#[test]
fn an_attempt_that_never_began_costs_no_retry() {
    let mut lab = Lab::new();
    let job = lab.submit("");
    let attempt = lab.running.pop_first().unwrap().0;
    lab.step(|scheduler, now| scheduler.never_began(attempt, now));
    assert_eq!(lab.attempts(job), [attempt]);
}
