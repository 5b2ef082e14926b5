//! Jobs whose masters ask for their tasks.

use allot_core::*;
use proptest::prelude::*;

use crate::lab::{FAILURE, Lab, job};

const TWO_TEAMS: &str = "a gpu=2; b gpu=2";

impl Lab {
    fn vet(&self, id: JobId, words: &str) -> Result<Request, Refusal> {
        self.scheduler.vet(id, (*job(id, words, self.now).request).clone())
    }

    fn want(&mut self, id: JobId, wishes: &[(&str, u32)]) -> Option<usize> {
        let wish = |&(words, count)| Wish { request: self.vet(id, words).unwrap(), count };
        let wishes: Vec<_> = wishes.iter().map(wish).collect();
        self.step(|scheduler, now| scheduler.want(id, &wishes.iter().collect::<Vec<_>>(), now))
    }

    fn conclude(&mut self, id: JobId, verdict: State) {
        self.step(|scheduler, now| scheduler.conclude(id, verdict, now));
    }
}

#[test]
fn wishes_that_are_withdrawn_leave_no_trace() {
    let mut lab = Lab::new();
    let app = lab.submit("master=yes cpu=1");
    lab.want(app, &[("gpu=1", 9)]);
    assert_eq!((lab.indices(app), lab.job(app).counts().pending), (vec![1, 2, 3, 4, 5], 5));
    lab.want(app, &[]);
    lab.want(app, &[("cpu=2", 1)]);
    assert_eq!((lab.indices(app).pop(), lab.job(app).counts().total()), (Some(6), 6));

    lab.want(app, &[("gpu=1", u32::MAX)]);
    assert_eq!(lab.job(app).counts().total(), MAX_TASKS);
}

#[test]
fn it_ends_as_its_verdict_says_whatever_its_tasks_did() {
    let mut lab = Lab::new();
    let app = lab.submit("master=yes cpu=1");
    lab.end(app, FAILURE);
    assert_eq!(lab.state(app), State::Pending);
    lab.step(|scheduler, _| scheduler.renew_master(app));
    lab.restart(lab.spec.clone());
    lab.conclude(app, State::Succeeded);
    lab.cancel(app, None);
    assert_eq!((lab.indices(app), lab.state(app)), (vec![2], State::Running));
    lab.grace();
    assert_eq!(lab.finished[&app].state(), State::Succeeded);
}

#[test]
fn a_wish_that_can_start_is_not_held_up_by_one_that_cannot() {
    let mut lab = Lab::new();
    lab.submit("gpu=4");
    let app = lab.submit("master=yes cpu=1");
    assert_eq!(lab.want(app, &[("gpu=1", 1)]), Some(0));
    assert_eq!(lab.want(app, &[("gpu=1", 1), ("cpu=1", 2)]), Some(1));
    assert_eq!(lab.indices(app), [1, 2, 3]);
}

#[test]
fn refuses_a_task_that_fits_only_without_its_master() {
    let mut lab = Lab::with_queues("a limit:gpu=2");
    let app = lab.submit("master=yes queue=a cpu=1 gpu=1");
    for words in ["cpu=8", "gpu=2"] {
        assert!(matches!(lab.vet(app, words), Err(Refusal::BesideMaster(_))), "{words}");
    }
    assert!(matches!(lab.vet(app, "gpu=5"), Err(Refusal::NeverFits { .. })));
    assert!(lab.vet(app, "cpu=7 gpu=1").is_ok());
}

#[test]
fn a_master_is_reclaimed_last_and_no_task_waits_again() {
    let mut lab = Lab::with_queues(TWO_TEAMS);
    lab.submit("queue=a gpu=2");
    let old = lab.submit("gpu=1");
    lab.tick(3600);
    let app = lab.submit("master=yes gpu=1");
    lab.submit("queue=b gpu=1");
    assert_eq!(lab.grace(), [old]);
    lab.submit("queue=b gpu=1");
    assert_eq!(lab.grace(), [app]);
    assert_eq!(lab.job(app).counts(), Counts { cancelled: 1, ..Counts::default() });
}

#[test]
fn masters_get_half_of_a_queue_and_the_first_gets_what_it_needs() {
    let mut lab = Lab::with_queues("a limit:cpu=4; b limit:cpu=4");
    let apps = [(); 3].map(|()| lab.submit("master=yes queue=a cpu=1"));
    assert_eq!(apps.map(|app| lab.state(app)), [State::Running, State::Running, State::Pending]);
    assert!(matches!(lab.why(apps[2]), Wait::Masters(excess) if excess.bound == Amount::whole(2)));
    lab.want(apps[1], &[("cpu=2", 1)]);
    assert_eq!(lab.indices(apps[1]), [1, 2]);

    lab.cancel(apps[0], None);
    lab.grace();
    assert_eq!(lab.state(apps[2]), State::Running);
    let large = lab.submit("master=yes queue=b cpu=3");
    assert_eq!(lab.state(large), State::Running);
}

#[test]
fn where_masters_alone_are_in_the_way_the_last_in_line_makes_room() {
    for (words, is_later_ahead) in [("", false), ("priority=1", true), ("queue=a", true)] {
        let mut lab = Lab::with_queues("a cpu=8");
        let [mut first, mut last] =
            ["", words].map(|it| lab.submit(&format!("master=yes cpu=2 {it}")));
        lab.want(first, &[("cpu=6", 1)]);
        assert_eq!(lab.leaving(), []);
        lab.want(last, &[("cpu=6", 1)]);
        if is_later_ahead {
            (first, last) = (last, first);
        }
        lab.want(last, &[]);
        assert_eq!(lab.grace(), [last], "{words}");
        lab.step(|scheduler, _| scheduler.renew_master(last));
        assert_eq!((lab.indices(first), lab.indices(last)), (vec![1, 2], vec![]));

        // It does not wait for the other's end, which may be far off.
        lab.end_attempt(lab.attempts(first)[1], Outcome::SUCCESS);
        assert_eq!(lab.indices(last), [2]);
    }
}

proptest! {
    /// Every step is audited.
    #[test]
    fn whatever_masters_do_the_books_hold_and_all_ends(
        steps in prop::collection::vec((0..10u8, 0..6usize, 0..4u32), 1..60),
    ) {
        let mut lab = Lab::with_queues("a gpu=2 cpu=2; b gpu=2 limit:cpu=6");
        let mut jobs = vec![lab.submit("master=yes cpu=1")];
        for (kind, pick, count) in steps {
            let (id, queue) = (jobs[pick % jobs.len()], ["a", "b", "default"][pick % 3]);
            let shapes = ["cpu=1 gpu=1", "cpu=5", "cpu=1 gpu=2", "cpu=2"];
            let is_open = lab.scheduler.job(id).is_some();
            match kind {
                0 => jobs.push(lab.submit(&format!("master=yes queue={queue} cpu={}", count + 1))),
                1 => jobs.push(lab.submit(&format!("queue={queue} {}", shapes[count as usize]))),
                2..=4 => {
                    let own = shapes.into_iter().cycle().skip(pick).take(2).filter(|it| lab.vet(id, it).is_ok());
                    let own: Vec<_> = own.map(|words| (words, count)).collect();
                    lab.want(id, &own);
                }
                5 => drop(lab.grace()),
                6 => lab.attempts(id).get(count as usize).into_iter().for_each(|&it| lab.end_attempt(it, FAILURE)),
                7 => lab.step(|scheduler, _| scheduler.renew_master(id)),
                8 if is_open => lab.cancel(id, Some(&count.to_string())),
                _ => lab.restart(lab.spec.clone()),
            }
        }
        for &id in &jobs {
            lab.step(|scheduler, now| scheduler.cancel(id, None, now).ok());
        }
        lab.grace();
        prop_assert_eq!(lab.scheduler.job_count(), 0);
    }
}
