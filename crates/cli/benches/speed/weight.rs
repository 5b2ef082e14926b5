//! What a large array costs, and what doing nothing does.

use std::time::Duration;
use std::{fs, thread};

use procfs::process::{Process, all_processes};

use crate::lab::Lab;
use crate::{Contestant, Result, race, row, verdict};

const MILLION: &str = "submit --gpus 0.5 --array 1-1000000 -- /bin/true";

pub(crate) fn array() -> Result<()> {
    println!("submitting 1,000,000 tasks as one job, median of 101");
    let lab = Lab::start()?;
    lab.block()?;
    let server = Process::new(lab.server()?)?;
    let weight = || -> Result<f64> {
        let files =
            ["store.db", "store.db-wal"].map(|name| fs::metadata(lab.home.path().join(name)));
        let on_disk: u64 = files.into_iter().flatten().map(|file| file.len()).sum();
        Ok(megabytes(server.status()?.vmhwm.unwrap_or_default() * 1024 + on_disk))
    };
    let before = weight()?;
    lab.run(MILLION)?;
    let growth = weight()? - before;

    let mut contestants: [Contestant<'_>; 2] = [
        ("one task", Box::new(|| lab.run("submit --gpus 0.5 -- /bin/true"))),
        ("1,000,000 tasks", Box::new(|| lab.run(MILLION))),
    ];
    let seconds = race(101, &mut contestants)?;
    for ((name, _), time) in contestants.iter().zip(&seconds) {
        row(name, &format!("{:7.2} ms", time * 1e3));
    }
    let ratio = seconds[1] / seconds[0];
    verdict(&format!("at most 3 times a single submit ({ratio:.2})"), ratio <= 3.0);
    verdict(&format!("under 10 MB (peak memory and store grew by {growth:.2})"), growth < 10.0);
    Ok(())
}

pub(crate) fn idle() -> Result<()> {
    const WATCHED: Duration = Duration::from_secs(5);
    println!("the server and its keepers, after 3000 tasks");
    let lab = Lab::start()?;
    lab.run("run --gpus 0.5 --array 1-3000 -- /bin/true")?;
    let server = lab.server()?;
    // Spare keepers leave after a second, and the queues' last sample is taken within 15.
    thread::sleep(Duration::from_secs(17));
    let is_ours = |p: &Process| p.pid == server || p.stat().is_ok_and(|stat| stat.ppid == server);
    let processes: Vec<_> = all_processes()?.flatten().filter(is_ours).collect();
    let switches = || -> Result<u64> {
        let threads = processes.iter().flat_map(Process::tasks).flatten();
        threads.map(|thread| Ok(thread?.status()?.voluntary_ctxt_switches.ok_or("unknown")?)).sum()
    };

    let before = switches()?;
    thread::sleep(WATCHED);
    let wakings = switches()? - before;
    let sizes = processes.iter().map(|process| Ok(process.status()?.vmrss.ok_or("unknown")?));
    let resident = megabytes(sizes.sum::<Result<u64>>()? * 1024);
    verdict(
        &format!("under 20 MB ({resident:.1} in {} processes)", processes.len()),
        resident < 20.0,
    );
    verdict(&format!("no polling ({wakings} wakings in {WATCHED:?})"), wakings == 0);
    Ok(())
}

pub(crate) fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
