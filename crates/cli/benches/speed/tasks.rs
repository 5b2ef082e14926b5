//! How fast tasks start and end.

use std::thread;
use std::time::Duration;

use crate::lab::{Lab, plain};
use crate::{Contestant, Result, check, peers, race, race_after, row, verdict};

pub(crate) const TASKS: u32 = 3000;
const REST: Duration = Duration::from_millis(50);

pub(crate) fn xargs() -> Result<()> {
    check(plain("sh").args(["-c", &format!("seq {TASKS} | xargs -P8 -I{{}} /bin/true")]))
}

pub(crate) fn throughput(with_slurm: bool) -> Result<()> {
    println!("{TASKS} tasks of /bin/true, half a GPU each, median of 7");
    let (lab, peers) = (Lab::start()?, peers::start(with_slurm)?);
    row("isolation", &lab.isolation()?);
    let landlocked = Lab::fenced_by("landlock").ok();
    let job = format!("--gpus 0.5 --array 1-{TASKS} -- /bin/true");
    let mut contestants: Vec<Contestant<'_>> = vec![
        ("xargs -P8", Box::new(xargs)),
        ("allot run", Box::new(|| lab.run(&format!("run {job}")))),
        ("allot submit, wait", Box::new(|| lab.run(&format!("wait {}", lab.submit(&job)?)))),
        ("allot run, with a memory cap", Box::new(|| lab.run(&format!("run --memory 1G {job}")))),
    ];
    match &landlocked {
        Some(lab) => {
            contestants.push(("allot run, Landlock", Box::new(|| lab.run(&format!("run {job}")))))
        }
        None => row("allot run, Landlock", "absent: this kernel has none"),
    }
    let first_peer = contestants.len();
    let mut counts = vec![TASKS; first_peer];
    for peer in &peers {
        let count = TASKS / peer.handicap();
        contestants.push((peer.name(), Box::new(move || peer.run_many(count))));
        counts.push(count);
    }

    let seconds = race(7, &mut contestants)?;
    let rates: Vec<_> = counts.iter().zip(seconds).map(|(&n, time)| f64::from(n) / time).collect();
    for ((name, _), rate) in contestants.iter().zip(&rates) {
        row(name, &format!("{rate:7.0}/s  {:5.2} of xargs", rate / rates[0]));
    }
    let slower = rates[1..first_peer].iter().copied().fold(f64::INFINITY, f64::min);
    verdict("at least 0.8 of xargs", slower >= 0.8 * rates[0]);
    for (peer, &rate) in peers.iter().zip(&rates[first_peer..]) {
        verdict(&format!("ahead of {} ({:.2} times)", peer.name(), slower / rate), slower > rate);
    }
    Ok(())
}

pub(crate) fn latency(with_slurm: bool) -> Result<()> {
    println!("one /bin/true, from start to exit, median of 201");
    let (lab, peers) = (Lab::start()?, peers::start(with_slurm)?);
    let mut contestants: Vec<Contestant<'_>> = vec![
        ("bare spawn", Box::new(|| check(&mut plain("/bin/true")))),
        ("allot run", Box::new(|| lab.run("run -- /bin/true"))),
    ];
    for peer in &peers {
        contestants.push((peer.name(), Box::new(|| peer.run_one())));
    }
    let busy = race_after(201, &mut contestants, |work| work())?;
    let rested = race_after(201, &mut contestants, |_| {
        thread::sleep(REST);
        Ok(())
    })?;
    row("", &format!("back to back   after {REST:?} of rest"));
    for (position, (name, _)) in contestants.iter().enumerate() {
        row(
            name,
            &format!("{:7.2} ms     {:7.2} ms", busy[position] * 1e3, rested[position] * 1e3),
        );
    }
    if let Some(spooler) = contestants.iter().position(|(name, _)| *name == "task-spooler") {
        for (how, seconds) in [("back to back", busy), ("after a rest", rested)] {
            let ratio = seconds[1] / seconds[spooler];
            verdict(&format!("at most 2 times task-spooler, {how} ({ratio:.2})"), ratio <= 2.0);
        }
    }
    Ok(())
}
