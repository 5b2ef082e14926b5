//! How fast the core decides, beside YARN's CapacityScheduler. See `docs/benchmarks.md`.
//!
//! A workload is written to a file, each side replays it in a process of its own and logs what it
//! starts, and one audit reads either log.

mod allot;
mod audit;
mod cluster;
mod compare;
mod mix;
mod options;
mod replay;
mod stream;
mod victims;
mod workload;
mod yarn;

use std::path::Path;

use crate::options::Options;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

type Part = (&'static str, fn(&Options) -> Result<()>);

const PARTS: [Part; 4] = [
    ("arrivals", compare::arrivals),
    ("backlog", compare::backlog),
    ("scale", compare::scale),
    ("victims", victims::victims),
];

fn main() -> std::process::ExitCode {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let result = match &words[..] {
        [flag, workload, log] if flag == replay::FLAG => {
            replay::replay(Path::new(workload), Path::new(log))
        }
        _ => Options::parse(words).and_then(|options| run(&options)),
    };
    u8::from(result.inspect_err(|error| eprintln!("error: {error}")).is_err()).into()
}

fn run(options: &Options) -> Result<()> {
    println!("{} nodes and {} queues, with {}", options.nodes, options.queues(), options.mix.name);
    for (name, part) in PARTS {
        if options.parts.is_empty() || options.parts.iter().any(|word| word == name) {
            print!("\n{name}: ");
            part(options)?;
        }
    }
    Ok(())
}

/// The value that this percentage of the others does not exceed.
fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

fn row(name: &str, figure: &str) {
    println!("  {name:<32}{figure}");
}

fn verdict(target: &str, is_met: bool) {
    println!("  {}: {target}", if is_met { "met" } else { "MISSED" });
}
