//! The scenarios that are replayed from a file.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::audit::{Figures, audit};
use crate::options::Options;
use crate::stream::{Load, Scenario, TIMED_ROUNDS, WAITING_IN_A_QUEUE};
use crate::{Result, replay, row, verdict, yarn};

const BATCH: usize = 100;
/// The sides take turns, since a shared machine's speed drifts by the minute.
const TURNS: usize = 3;
/// A side that runs fewer of the tasks has not done the work, and its speed means nothing.
const LEAST_RAN: f64 = 0.8;

pub(crate) fn arrivals(options: &Options) -> Result<()> {
    println!("demand is 90% of the GPUs; a pass after {BATCH} events; median of {TIMED_ROUNDS}");
    let scenario = scenario(options, Load::Arrivals);
    let both = beside_yarn(options, &write(options, scenario, "arrivals")?)?;
    for (name, file, scenario) in [
        ("allot, a pass after each event", "arrivals-singly", Scenario { batch: 1, ..scenario }),
        ("allot, with reclaim", "arrivals-reclaim", Scenario { reclaims: true, ..scenario }),
    ] {
        show(name, &allot(&write(options, scenario, file)?)?);
    }
    both.iter().for_each(judge);
    Ok(())
}

pub(crate) fn backlog(options: &Options) -> Result<()> {
    let waiting = options.queues() * WAITING_IN_A_QUEUE;
    println!("the same, with {waiting} tasks waiting for their queues' limits");
    // Shorter rounds, because YARN takes much longer over each task.
    let scenario = Scenario { round: options.round / 4, ..scenario(options, Load::Backlog) };
    let both = beside_yarn(options, &write(options, scenario, "backlog")?)?;
    both.iter().for_each(judge);
    Ok(())
}

pub(crate) fn scale(options: &Options) -> Result<()> {
    println!(
        "allot alone, and with 10 times the nodes, queues and waiting tasks; median of {TURNS} runs"
    );
    for (name, load) in
        [("arrivals", Load::Arrivals), ("backlog", Load::Backlog), ("saturated", Load::Saturated)]
    {
        let reclaims = load == Load::Saturated;
        // Its decisions take several times as long.
        let round = if reclaims { options.round / 10 } else { options.round };
        let small = Scenario { reclaims, round, ..scenario(options, load) };
        let large = Scenario { nodes: 10 * small.nodes, ..small };
        let workloads = [
            write(options, small, &format!("{name}-small"))?,
            write(options, large, &format!("{name}-large"))?,
        ];
        let mut turns = Vec::new();
        for _ in 0..TURNS {
            turns.push([allot(&workloads[0])?, allot(&workloads[1])?]);
        }
        let [few, many] = [0, 1].map(|which| median(turns.iter().map(|t| t[which]).collect()));
        show(&format!("{name}, {} nodes", small.nodes), &few);
        show(&format!("{name}, {} nodes", large.nodes), &many);
        let ratio = few.rate / many.rate;
        verdict(&format!("at most 2 times the cost of a decision ({ratio:.2})"), ratio <= 2.0);
    }
    Ok(())
}

fn scenario(options: &Options, load: Load) -> Scenario {
    Scenario { load, nodes: options.nodes, batch: BATCH, round: options.round, reclaims: false }
}

fn write(options: &Options, scenario: Scenario, name: &str) -> Result<PathBuf> {
    let path = options.file(name);
    scenario.write(&options.mix, &path)?;
    Ok(path)
}

fn beside_yarn(options: &Options, workload: &Path) -> Result<Option<[Figures; 2]>> {
    let mut java = if options.is_alone { None } else { yarn::command(options)? };
    java.iter_mut().for_each(|java| _ = java.arg(workload).arg(log_of(workload)));
    let (mut own, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        own.push(allot(workload)?);
        theirs.extend(java.as_mut().map(|java| run(java, workload, false)).transpose()?);
    }
    let allot = median(own);
    show("allot", &allot);
    if theirs.is_empty() {
        if !options.is_alone {
            row("YARN", "absent: .ci/interop installs Java and Hadoop");
        }
        return Ok(None);
    }
    let yarn = median(theirs);
    show("YARN", &yarn);
    let Figures { best_rate, heartbeats, .. } = yarn;
    let text = format!("{best_rate:7.0} in its best round; {:.0} MB of live heap", yarn.heap / 1e6);
    row("", &format!("{text}; {heartbeats:.2} heartbeats an allocation"));
    if allot.ran.min(yarn.ran) < LEAST_RAN {
        return Err("a side ran too few of the tasks for a comparison".into());
    }
    Ok(Some([allot, yarn]))
}

fn allot(workload: &Path) -> Result<Figures> {
    run(replay::command()?.arg(workload).arg(log_of(workload)), workload, true)
}

fn log_of(workload: &Path) -> PathBuf {
    workload.with_extension("log")
}

fn median(mut runs: Vec<Figures>) -> Figures {
    runs.sort_by(|one, other| one.rate.total_cmp(&other.rate));
    runs[runs.len() / 2]
}

fn run(command: &mut Command, workload: &Path, by_device: bool) -> Result<Figures> {
    let output = command.output()?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} failed: {}\n{message}", output.status).into());
    }
    audit(workload, &log_of(workload), by_device)
}

fn show(name: &str, figures: &Figures) {
    let Figures { rate, waiting, cores, victims, .. } = *figures;
    let (peak, full, ran) = (figures.peak / 1e6, 100.0 * figures.fullness, 100.0 * figures.ran);
    let mut text = format!("{rate:7.0} allocations a second in {peak:.0} MB; {full:.1}% full, ");
    text += &format!("{waiting:.0} waiting, {ran:.1}% ran, {cores:.2} cores");
    if victims > 0.0 {
        text += &format!(", {victims:.3} victims an allocation");
    }
    row(name, &text);
}

fn judge([allot, yarn]: &[Figures; 2]) {
    let (speed, memory) = (allot.rate / yarn.rate, allot.peak / yarn.peak);
    verdict(&format!("at least 10 times YARN's allocations a second ({speed:.1})"), speed >= 10.0);
    verdict(&format!("at most a fifth of its peak memory ({memory:.2})"), memory <= 0.2);
}
