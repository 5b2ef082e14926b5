//! Prints `examples/simulate/week.csv`: a made-up week of three teams on 32 GPUs.

use allot_simulator::Random;

const HOUR: usize = 60;
const DAY: usize = 24 * HOUR;

/// One kind of job. Times are in minutes.
struct Kind {
    name: &'static str,
    queue: &'static str,
    users: &'static [&'static str],
    /// How many come on each day, between 8 and 20 o'clock.
    by_day: [usize; 7],
    /// One of these is drawn.
    sizes: &'static [Size],
    longest: usize,
    tasks: usize,
}

/// GPUs, CPUs, and memory in GiB.
type Size = (&'static str, u32, u32);

const KINDS: [Kind; 5] = [
    Kind {
        name: "detector",
        queue: "vision",
        users: &["ada", "ben"],
        by_day: [16, 18, 14, 2, 2, 1, 0],
        sizes: &[("1", 8, 48), ("2", 16, 96), ("4", 24, 192), ("8", 48, 384)],
        longest: 16 * HOUR,
        tasks: 1,
    },
    Kind {
        name: "finetune",
        queue: "language",
        users: &["chen", "dara"],
        by_day: [2, 2, 4, 16, 18, 6, 2],
        sizes: &[("1", 4, 64), ("2", 8, 128), ("4", 16, 256)],
        longest: 14 * HOUR,
        tasks: 1,
    },
    Kind {
        name: "pretrain",
        queue: "language",
        users: &["chen"],
        by_day: [0, 0, 0, 1, 0, 1, 0],
        sizes: &[("16", 64, 768)],
        longest: 20 * HOUR,
        tasks: 1,
    },
    Kind {
        name: "notebook",
        queue: "students",
        users: &["eli", "fay", "gus"],
        by_day: [12, 12, 12, 12, 12, 3, 3],
        sizes: &[("0.25", 2, 16), ("0.5", 4, 32)],
        longest: 5 * HOUR,
        tasks: 1,
    },
    Kind {
        name: "sweep",
        queue: "students",
        users: &["eli", "fay", "gus"],
        by_day: [0, 1, 0, 0, 1, 2, 2],
        sizes: &[("0.5", 4, 24), ("1", 4, 32)],
        longest: 2 * HOUR,
        tasks: 40,
    },
];

fn main() {
    let (mut random, mut rows) = (Random::new(1), Vec::new());
    for Kind { name, queue, users, by_day, sizes, longest, tasks } in KINDS {
        let days = by_day.into_iter().enumerate().flat_map(|(day, jobs)| vec![day; jobs]);
        for day in days {
            let submitted = day * DAY + 8 * HOUR + random.below(12 * HOUR);
            // Short jobs are the commoner.
            let duration = 10 + random.below(longest).min(random.below(longest));
            let (gpus, cpus, memory) = sizes[random.below(sizes.len())];
            let user = users[random.below(users.len())];
            let rest = format!("{duration}m,{queue},{user},{tasks},{gpus},{cpus},{memory}GiB");
            rows.push((submitted, name, rest));
        }
    }
    rows.sort();
    println!("name,submitted,duration,queue,user,tasks,gpus,cpus,memory");
    for (number, (submitted, name, rest)) in (1..).zip(rows) {
        let (day, hour, minute) = (3 + submitted / DAY, submitted % DAY / HOUR, submitted % HOUR);
        println!("{name}-{number},2025-03-{day:02}T{hour:02}:{minute:02}:00,{rest}");
    }
}
