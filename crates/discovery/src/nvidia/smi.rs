//! Asks `nvidia-smi`, for where the library cannot be loaded.

mod mig;
mod processes;
mod query;
mod topology;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use self::query::Table;
use super::driver::{Card, Driver, Failure, Reading, Survey};
use super::files::Files;
use crate::child;
use crate::sysfs::Root;

const TIMEOUT: Duration = Duration::from_secs(20);

/// What it prints when there is nothing to manage, and the reason to decline.
const ABSENCES: [(&str, &str); 5] = [
    ("No devices were found", "nvidia-smi finds no GPU"),
    ("couldn't communicate with the NVIDIA driver", "NVIDIA's driver is not loaded"),
    ("Driver Not Loaded", "NVIDIA's driver is not loaded"),
    ("NVML: Insufficient Permissions", "this process may not use NVIDIA's driver"),
    ("blocked by the operating system", "this process may not use NVIDIA's driver"),
];

#[derive(Clone, Debug)]
pub(super) struct Smi {
    program: PathBuf,
    root: Root,
}

impl Smi {
    pub(super) fn new(program: PathBuf, root: Root) -> Self {
        Self { program, root }
    }

    pub(super) fn survey(&self) -> Result<Survey, Failure> {
        let Table { rows, lost } = self.table()?;
        let (forbidden, lost): (Vec<_>, _) =
            lost.into_iter().partition(|(_, cause)| cause == "Insufficient Permissions");
        // CUDA does not count the cards that this process may not open.
        let number = |card: &Card| {
            let skipped = forbidden.iter().filter(|&&(pci, _)| Some(pci) < card.pci).count();
            (card.index, card.index.saturating_sub(skipped as u32))
        };
        let numbers: BTreeMap<_, _> = rows.iter().map(|row| number(&row.card)).collect();
        let broken = lost.into_iter().map(|(pci, cause)| (pci.to_string(), cause)).collect();
        let mut survey = Survey { cards: Vec::new(), broken };
        let mut instances = mig::listed(&self.run(&["-L"])?.1);
        let mut links = match rows.len() {
            0 | 1 => BTreeMap::new(),
            _ => topology::links(&self.run(&["topo", "-m"])?.1),
        };
        for query::Row { mut card, fault, is_in_mig_mode } in rows {
            let linked = links.remove(&card.index).into_iter().flatten();
            card.links = linked.filter_map(|(to, link)| Some((*numbers.get(&to)?, link))).collect();
            card.index = number(&card).1;
            if let Some(fault) = fault {
                survey.broken.push((card.index.to_string(), fault));
                continue;
            }
            let listed = instances.remove(&card.uuid).unwrap_or_default();
            card.instances = (is_in_mig_mode == Some(true) || !listed.is_empty()).then_some(listed);
            survey.cards.push(card);
        }
        Ok(survey)
    }

    /// Adds the ids and memory that a card's instances lack, as far as they can be learned.
    pub(super) fn place_instances(&self, card: &mut Card) {
        let Some(instances) = &mut card.instances else { return };
        if instances.iter().any(|it| it.place.is_none() || it.memory.is_none())
            && let Ok((_, xml)) = self.run(&["-q", "-x", "-i", &card.uuid])
        {
            mig::complete(instances, &xml);
        }
    }

    fn table(&self) -> Result<Table, Failure> {
        let mut arguments = query::ARGUMENTS;
        let (mut status, mut printed) = self.run(&arguments)?;
        if printed.contains("is not a valid field") {
            arguments = query::BASIC_ARGUMENTS;
            (status, printed) = self.run(&arguments)?;
        }
        let mut table = Table::parse(&printed);
        if table.rows.is_empty() && table.lost.is_empty() {
            return Err(match ABSENCES.iter().find(|(words, _)| printed.contains(words)) {
                Some((_, reason)) => Failure::Absent((*reason).to_owned()),
                None => {
                    let printed = printed.trim().chars().take(300).collect();
                    Failure::SmiFailed { status, printed }
                }
            });
        }
        if !table.lost.is_empty() {
            self.ask_the_rest(&arguments, &mut table)?;
        }
        Ok(table)
    }

    /// Some versions give up at a lost card, but still answer for each of the others.
    fn ask_the_rest(&self, arguments: &[&str], table: &mut Table) -> Result<(), Failure> {
        for pci in Files::read(&self.root).addresses() {
            if !table.lost.contains_key(&pci) && table.rows.iter().all(|r| r.card.pci != Some(pci))
            {
                let (_, printed) = self.run(&[arguments, &["-i", &pci.to_string()]].concat())?;
                let Table { rows, lost } = Table::parse(&printed);
                table.rows.extend(rows.into_iter().filter(|row| row.card.pci == Some(pci)));
                table.lost.extend(lost);
            }
        }
        table.rows.sort_by_key(|row| row.card.index);
        Ok(())
    }

    /// A failure is no error here, since one lost card fails a run that still lists the others.
    fn run(&self, arguments: &[&str]) -> Result<(ExitStatus, String), Failure> {
        let output = match child::output(Command::new(&self.program).args(arguments), TIMEOUT) {
            Err(child::Fault::NotRun(error)) if self.is_missing(error.kind()) => {
                return Err(Failure::NotInstalled);
            }
            other => other.map_err(Failure::SmiNotFinished)?,
        };
        let printed = [output.stdout, output.stderr].join(&b'\n');
        Ok((output.status, String::from_utf8_lossy(&printed).into_owned()))
    }

    fn is_missing(&self, error: ErrorKind) -> bool {
        match error {
            ErrorKind::NotFound | ErrorKind::NotADirectory => true,
            // A search of PATH says this if any one folder is closed to the user.
            ErrorKind::PermissionDenied => self.program.components().count() == 1,
            _ => false,
        }
    }
}

impl Driver for Smi {
    fn read(&mut self, cards: &[Card]) -> Result<Vec<Reading>, Failure> {
        let table = match self.table() {
            // The last card is gone, or the driver.
            Err(Failure::Absent(_)) => Table::default(),
            other => other?,
        };
        let processes = processes::parse(&self.run(&["-q", "-d", "PIDS"])?.1);
        let instances = match cards.iter().any(|card| card.instances.is_some()) {
            true => mig::listed(&self.run(&["-L"])?.1),
            false => BTreeMap::new(),
        };
        let uses = self.run(&query::USE_ARGUMENTS).map(|(_, printed)| printed).unwrap_or_default();
        let read = |card: &Card| {
            let mut reading = table.reading(card);
            query::note_use(&uses, card, &mut reading);
            let listed = instances.get(&card.uuid);
            reading.instances = listed.map(|all| all.iter().map(|it| it.uuid.clone()).collect());
            for listed in &processes {
                if let Some(uuid) = listed.device_of(card) {
                    reading.processes.entry(uuid.into()).or_default().push(listed.process.clone());
                }
            }
            reading
        };
        Ok(cards.iter().map(read).collect())
    }
}

/// Takes `6144 MiB` and `6144`.
fn mebibytes(text: &str) -> Option<u64> {
    text.trim().trim_end_matches("MiB").trim_end().parse::<u64>().ok()?.checked_mul(1 << 20)
}
