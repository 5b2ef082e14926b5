//! What sharing buys: Microsoft's ITP jobs, with each file as a team, under three ways to divide the
//! same cluster.
//!
//! `cargo bench -p allot-simulator --bench sharing -- DIR [PLOT.svg]`

#[path = "../traces/mod.rs"]
mod traces;
mod ways;

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use allot_config::units::show_time;
use allot_simulator::Trace;
use allot_simulator::packing::Spread;
use allot_simulator::plot::Bars;
use allot_simulator::read::{self, Options, Source};
use allot_simulator::replay::{Figures, Replay, Waits, replay};

use self::traces::{Result, verdict};
use self::ways::{Team, Way};

const FILES: u32 = 10;
/// What each team's mean demand is of its share of the cluster. The plot is of the second.
const LOADS: [u32; 3] = [50, 70, 90];

struct Outcome {
    way: Way,
    waits: Waits,
    /// In the order of the teams.
    by_team: Vec<Waits>,
}

fn main() -> Result<()> {
    let Some(folder) = traces::folder("itp", "cluster01.csv") else { return Ok(()) };
    let files = (1..=FILES).map(|file| Source::open(&folder.join(format!("cluster{file:02}.csv"))));
    let trace =
        read::trace(&files.collect::<std::result::Result<Vec<_>, _>>()?, Options::default())?;
    for load in LOADS {
        let teams = ways::teams(&trace, load);
        let gpus: Vec<_> = teams.iter().map(Team::gpus).collect();
        let all: u32 = gpus.iter().sum();
        println!(
            "\nsharing: {} jobs on {all} GPUs, sized for {load}% load as {gpus:?}",
            trace.jobs.len()
        );
        print_row(
            "",
            [
                "mean", "median", "p95", "p99", "in use", "stranded", "under", "owed", "reclaims",
                "lost", "seconds",
            ],
        );
        let outcomes = Way::ALL.into_iter().map(|way| run(&trace, &teams, way));
        let outcomes = outcomes.collect::<Result<Vec<_>>>()?;
        print_teams(&teams, &outcomes);
        judge(&outcomes);
        if let Some(path) = traces::arguments().get(1).filter(|_| load == LOADS[1]) {
            fs::write(traces::path(path), plot(&teams, &outcomes[..3], all).to_string())?;
        }
    }
    Ok(())
}

fn run(trace: &Trace, teams: &[Team], way: Way) -> Result<Outcome> {
    let began = Instant::now();
    let run = replay(&way.nodes(teams), trace, &way.setup(teams), &mut |_, _| {});
    if let Some(never) = run.unrunnable.first() {
        return Err(format!("a job never ran: {never:?}").into());
    }
    let waits = run.all.waits.clone().ok_or("no job ran")?;
    let [median, p95, p99] = [50, 95, 99].map(|percent| show_time(waits.percentile(percent)));
    // Of each team's time, on average.
    let share = |time: fn(&Figures) -> Duration| {
        let guaranteed = run.queues.iter().filter(|(_, queue)| queue.guarantee.is_some());
        let shares = guaranteed.map(|(_, queue)| 100.0 * time(queue).div_duration_f64(run.span));
        Spread::of(shares).map_or("-".to_owned(), |shares| format!("{:.1}%", shares.mean))
    };
    let cells = [
        show_time(waits.mean),
        median,
        p95,
        p99,
        format!("{:.1}%", run.allocation_during_arrivals().unwrap_or_default()),
        format!("{:.1}%", run.percent(run.stranded)),
        share(|queue| queue.under_guarantee),
        share(|queue| queue.owed),
        run.all.reclaims.to_string(),
        format!("{:.1}%", run.all.lost.percent_of(run.all.used)),
        format!("{:.1}", began.elapsed().as_secs_f64()),
    ];
    print_row(way.name(), cells);
    Ok(Outcome { way, waits, by_team: by_team(trace, &run) })
}

/// By the trace's files, since one way has no queue for each.
fn by_team(trace: &Trace, run: &Replay) -> Vec<Waits> {
    let mut teams: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for wait in &run.waits {
        teams.entry(&trace.jobs[wait.job].queue).or_default().push(wait.time);
    }
    teams.into_values().filter_map(Waits::of).collect()
}

fn print_row(name: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    let cells: String = cells.into_iter().map(|cell| format!("{:>10}", cell.as_ref())).collect();
    println!("  {name:<36}{cells}");
}

fn print_teams(teams: &[Team], outcomes: &[Outcome]) {
    print_row("mean wait of", teams.iter().map(|team| &team.name));
    for Outcome { way, by_team, .. } in outcomes {
        print_row(way.name(), by_team.iter().map(|waits| show_time(waits.mean)));
    }
}

fn judge(outcomes: &[Outcome]) {
    let [partitions, _, sharing, ..] = outcomes else { return };
    let times = partitions.waits.mean.as_secs_f64() / sharing.waits.mean.as_secs_f64();
    verdict(
        &format!("guarantees shorten the mean wait of partitions ({times:.1} times)"),
        times > 1.0,
    );
    let pairs = partitions.by_team.iter().zip(&sharing.by_team);
    let worse = pairs.filter(|(alone, shared)| shared.mean > alone.mean).count();
    verdict(
        &format!("no team's mean wait is longer than in its partition ({worse} are)"),
        worse == 0,
    );
}

fn plot(teams: &[Team], outcomes: &[Outcome], gpus: u32) -> Bars {
    let series = outcomes.iter().map(|Outcome { way, waits, by_team }| {
        let means = [waits].into_iter().chain(by_team).map(|waits| Some(waits.mean));
        (way.name().to_owned(), means.collect())
    });
    let rows = teams.iter().map(|team| format!("{}, {} GPUs", team.name, team.gpus()));
    Bars {
        title: format!("Mean wait of the ITP jobs on {gpus} GPUs, by team"),
        measure: "mean wait".to_owned(),
        rows: ["all jobs".to_owned()].into_iter().chain(rows).collect(),
        series: series.collect(),
    }
}
