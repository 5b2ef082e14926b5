//! The FGD paper's experiment on Alibaba's openb lists, beside its published figures.
//!
//! `cargo bench -p allot-simulator --bench packing -- DIR [LIST...]`

mod traces;

use std::ops::RangeInclusive;
use std::time::Instant;

use allot_core::{NodeSpec, Placement};
use allot_simulator::Trace;
use allot_simulator::packing::{Protocol, Spread, pack};
use allot_simulator::read::{self, Options, Source};

use self::traces::{Result, verdict};

const NODES: &str = "openb_node_list_gpu_node.csv";
const SEEDS: RangeInclusive<u64> = 42..=51;
const DEMAND: u64 = 130;

/// For each list, the allocation of BestFit and of FGD at 130% demand. These are the means of ten
/// seeds in `analysis_allo_discrete.csv` of hkust-adsl/kubernetes-scheduler-simulator.
const PUBLISHED: [(&str, f64, f64); 17] = [
    ("default", 93.08, 95.39),
    ("cpu050", 93.79, 95.21),
    ("cpu100", 93.44, 95.35),
    ("cpu200", 92.40, 95.05),
    ("cpu250", 91.45, 93.41),
    ("gpushare40", 91.69, 94.15),
    ("gpushare60", 89.36, 91.40),
    ("gpushare80", 87.01, 89.30),
    ("gpushare100", 85.01, 86.90),
    ("gpuspec10", 93.30, 94.95),
    ("gpuspec20", 93.30, 94.84),
    ("gpuspec25", 93.23, 94.74),
    ("gpuspec33", 93.09, 94.55),
    ("multigpu20", 93.93, 95.65),
    ("multigpu30", 94.72, 96.46),
    ("multigpu40", 95.23, 96.99),
    ("multigpu50", 95.74, 97.18),
];

struct Row {
    /// The larger of our two baselines' distances from their published figures.
    distance: f64,
    /// Of the default policy over the published FGD.
    lead: f64,
    seconds: f64,
}

fn main() -> Result<()> {
    let Some(folder) = traces::folder("openb", NODES) else { return Ok(()) };
    let nodes = read::nodes(&Source::open(&folder.join(NODES))?)?.nodes;
    let chosen = traces::arguments().split_off(1);
    println!("\npacking: % of GPUs allocated at {DEMAND}% demand, mean of seeds {SEEDS:?}");
    println!(
        "  {:<13}{:<17}{:<17}{:<15}{:<7}seconds a run",
        "list", "BestFit (paper)", "FGD (paper)", "default", "lead"
    );
    let mut rows = Vec::new();
    for (list, paper_best_fit, paper_fgd) in PUBLISHED {
        let path = folder.join(format!("openb_pod_list_{list}.csv"));
        let is_chosen = chosen.iter().any(|name| name == list);
        if !(is_chosen || (chosen.is_empty() && path.exists())) {
            continue;
        }
        let trace = read::trace(&[Source::open(&path)?], Options::default())?;
        let (best_fit, best_fit_seconds) = measure(&nodes, &trace, &Placement::BestFit)?;
        let (fgd, fgd_seconds) = measure(&nodes, &trace, &Placement::fgd(trace.requests()))?;
        let (Spread { mean, deviation, .. }, seconds) =
            measure(&nodes, &trace, &Placement::default())?;
        let (best_fit, fgd, lead) = (best_fit.mean, fgd.mean, mean - paper_fgd);
        println!(
            "  {list:<13}{best_fit:.2} ({paper_best_fit:.2})    {fgd:.2} ({paper_fgd:.2})    \
             {mean:.2} ± {deviation:.2}   {lead:+.2}  \
             {best_fit_seconds:.2}, {fgd_seconds:.2}, {seconds:.2}"
        );
        let distance = (best_fit - paper_best_fit).abs().max((fgd - paper_fgd).abs());
        rows.push(Row { distance, lead, seconds });
    }

    let over_lists =
        |of: fn(&Row) -> f64| Spread::of(rows.iter().map(of)).ok_or("no list of pods is there");
    let (distance, lead) = (over_lists(|row| row.distance)?.most, over_lists(|row| row.lead)?);
    let (least, mean, seconds) = (lead.least, lead.mean, over_lists(|row| row.seconds)?.most);
    verdict(
        &format!("BestFit and FGD within 0.3 points of the paper ({distance:.2})"),
        distance <= 0.3,
    );
    verdict(&format!("at least the published FGD on each list ({least:+.2})"), least >= 0.0);
    verdict(&format!("0.5 points above it over {} lists ({mean:+.2})", rows.len()), mean >= 0.5);
    verdict(&format!("the default takes about a second a run ({seconds:.2})"), seconds < 1.5);
    Ok(())
}

/// Also gives the seconds that one run takes.
fn measure(nodes: &[NodeSpec], trace: &Trace, placement: &Placement) -> Result<(Spread, f64)> {
    let (began, mut values) = (Instant::now(), Vec::new());
    for seed in SEEDS {
        let run = pack(nodes, trace, placement.clone(), Protocol::published(seed), &mut |_, _| {})?;
        values.push(run.allocation_at(DEMAND).ok_or("the demand stayed too low")?);
    }
    let seconds = began.elapsed().as_secs_f64() / values.len() as f64;
    Ok((Spread::of(values).ok_or("there is no seed")?, seconds))
}
