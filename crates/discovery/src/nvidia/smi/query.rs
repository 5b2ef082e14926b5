//! The output of `nvidia-smi --query-gpu`.

use std::collections::BTreeMap;

use super::mebibytes;
use crate::nvidia::driver::{Card, Reading};
use crate::pci::Pci;

/// The name is last, since it alone could hold a comma.
pub(super) const ARGUMENTS: [&str; 2] = [
    "--query-gpu=index,uuid,pci.bus_id,memory.total,mig.mode.current,\
     ecc.errors.uncorrected.volatile.total,name",
    "--format=csv,noheader",
];

/// For a driver that predates MIG. The index fills the mode's place, and reads as unknown.
pub(super) const BASIC_ARGUMENTS: [&str; 2] = [
    "--query-gpu=index,uuid,pci.bus_id,memory.total,index,\
     ecc.errors.uncorrected.volatile.total,name",
    "--format=csv,noheader",
];

pub(super) const USE_ARGUMENTS: [&str; 2] =
    ["--query-gpu=uuid,utilization.gpu,memory.used", "--format=csv,noheader"];

/// Any other value in brackets is merely unknown.
const FAULTS: [&str; 2] = ["[GPU is lost]", "[GPU requires reset]"];

#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) rows: Vec<Row>,
    /// The cards that have a complaint in place of a row.
    pub(super) lost: BTreeMap<Pci, String>,
}

#[derive(Debug)]
pub(super) struct Row {
    pub(super) card: Card,
    pub(super) fault: Option<String>,
    pub(super) is_in_mig_mode: Option<bool>,
}

impl Table {
    pub(super) fn parse(text: &str) -> Self {
        let rows = text.lines().filter_map(row).collect();
        Self { rows, lost: text.lines().filter_map(complaint).collect() }
    }

    pub(super) fn reading(&self, card: &Card) -> Reading {
        let by_uuid = self.rows.iter().find(|row| row.card.uuid == card.uuid);
        let is_its_fault = |row: &&Row| row.fault.is_some() && row.card.pci == card.pci;
        let Some(row) = by_uuid.or_else(|| self.rows.iter().find(is_its_fault)) else {
            let cause = card.pci.and_then(|pci| self.lost.get(&pci));
            let cause = cause.map_or("nvidia-smi no longer lists it", String::as_str);
            return Reading { lost: Some(cause.to_owned()), ..Reading::default() };
        };
        Reading {
            lost: row.fault.clone(),
            ecc_errors: row.card.ecc_errors,
            is_in_mig_mode: row.is_in_mig_mode,
            ..Reading::default()
        }
    }
}

/// From lines such as `GPU-1f, 37 %, 6144 MiB`.
pub(super) fn note_use(text: &str, card: &Card, reading: &mut Reading) {
    let rows = text.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
    if let Some([_, percent, memory]) = rows.into_iter().find(|row| row[0] == card.uuid).as_deref()
    {
        reading.utilization = percent.trim_end_matches(['%', ' ']).parse().ok();
        reading.memory_used.extend(mebibytes(memory).map(|bytes| (card.uuid.clone(), bytes)));
    }
}

fn row(line: &str) -> Option<Row> {
    let fields: Vec<_> = line.splitn(7, ',').map(str::trim).collect();
    let [index, uuid, pci, memory, mig_mode, ecc_errors, name] = fields[..] else { return None };
    let fault = fields.iter().find(|field| FAULTS.contains(field));
    let fault = fault.map(|fault| fault.trim_matches(['[', ']']).to_owned());
    let no_uuid = || (!uuid.starts_with("GPU-")).then(|| format!("its UUID reads {uuid:?}"));
    let card = Card {
        index: index.parse().ok()?,
        uuid: uuid.to_owned(),
        model: (!name.is_empty() && !name.starts_with('[')).then(|| name.to_owned()),
        memory: mebibytes(memory),
        pci: Pci::parse(pci),
        ecc_errors: ecc_errors.parse().ok(),
        ..Card::default()
    };
    let is_in_mig_mode = match mig_mode {
        "Enabled" => Some(true),
        "Disabled" => Some(false),
        _ => None,
    };
    Some(Row { card, fault: fault.or_else(no_uuid), is_in_mig_mode })
}

/// `GPU` is followed by the address, with or without a space, or by an index and the address.
fn complaint(line: &str) -> Option<(Pci, String)> {
    let (_, rest) = line.split_once("Unable to determine the device handle for ")?;
    let mut parts = rest.get("GPU".len()..)?.split(": ");
    let pci = parts.find_map(|part| Pci::parse(part.trim()))?;
    let cause = parts.next().and_then(|cause| cause.split('.').next()).unwrap_or("it is lost");
    Some((pci, cause.trim().to_owned()))
}
