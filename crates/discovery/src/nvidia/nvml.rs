//! Asks NVML, the driver's management library.

use std::path::Path;

use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::{Device, Nvml};

use super::driver::{Card, Driver, Failure, Instance, Place, Process, Reading, Survey};
use super::events::Xids;
use super::nvlink;
use crate::pci::Pci;
use crate::sysfs::Root;

const LONGEST_PROCESS_NAME: usize = 4096;

/// Handles are kept, since indices shift when a card is removed.
#[derive(Debug)]
struct Handle<'nvml> {
    card: Device<'nvml>,
    xids: Xids<'nvml>,
}

type Handles<'nvml> = Vec<Handle<'nvml>>;

self_cell::self_cell!(
    /// The library, and a handle for each card of the survey.
    pub(super) struct Session {
        owner: Nvml,
        #[covariant]
        dependent: Handles,
    }

    impl {Debug}
);

pub(super) fn load(library: &Path) -> Result<Nvml, Failure> {
    Nvml::builder().lib_path(library.as_os_str()).init().map_err(|error| match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => Failure::NotInstalled,
        NvmlError::DriverNotLoaded => Failure::Absent("NVIDIA's driver is not loaded".into()),
        error if is_forbidden(&error) => {
            Failure::Absent("this process may not use NVIDIA's driver".into())
        }
        error => error.into(),
    })
}

impl Session {
    pub(super) fn open(nvml: Nvml, root: &Root) -> Result<(Self, Survey), Failure> {
        let mut survey = Survey::default();
        let session = Self::try_new(nvml, |nvml| list(nvml, &mut survey))?;
        let handles: Vec<_> = session.borrow_dependent().iter().map(|it| &it.card).collect();
        nvlink::link(root, &mut survey.cards, &handles);
        Ok((session, survey))
    }
}

impl Driver for Session {
    fn read(&mut self, cards: &[Card]) -> Result<Vec<Reading>, Failure> {
        let handles = self.borrow_dependent().iter();
        Ok(handles.zip(cards).map(|(handle, card)| read(handle, card)).collect())
    }
}

fn list<'nvml>(nvml: &'nvml Nvml, survey: &mut Survey) -> Result<Handles<'nvml>, NvmlError> {
    let mut handles = Vec::new();
    let mut index = 0;
    for listed in 0..nvml.device_count()? {
        match nvml.device_by_index(listed).and_then(|it| Ok((describe(&it, index)?, it))) {
            Ok((described, card)) => {
                survey.cards.push(described);
                handles.push(Handle { xids: Xids::subscribe(&card), card });
            }
            // It is kept for someone else, and CUDA does not count it.
            Err(error) if is_forbidden(&error) => continue,
            Err(error) => survey.broken.push((index.to_string(), explain(&error))),
        }
        index += 1;
    }
    Ok(handles)
}

fn describe(card: &Device, index: u32) -> Result<Card, NvmlError> {
    let uuid = card.uuid()?;
    let instances = match is_in_mig_mode(card)? {
        true => Some(instances(card)?.into_iter().map(|(instance, _)| instance).collect()),
        false => None,
    };
    Ok(Card {
        index,
        uuid,
        model: card.name().ok(),
        memory: memory(card)?,
        minor: card.minor_number().ok(),
        pci: card.pci_info().ok().and_then(|info| Pci::parse(&info.bus_id)),
        ecc_errors: ecc_errors(card),
        instances,
        ..Card::default()
    })
}

fn instances<'nvml>(card: &Device<'nvml>) -> Result<Vec<(Instance, Device<'nvml>)>, NvmlError> {
    let mut instances = Vec::new();
    for index in 0..card.mig_device_count()? {
        let (uuid, handle) = match card.mig_device_by_index(index).and_then(named) {
            // The count is of slots, and any of them can be empty.
            Err(NvmlError::NotFound) => continue,
            Err(error) if is_forbidden(&error) => continue,
            other => other?,
        };
        let name = handle.name().unwrap_or_default();
        let profile = name.rsplit_once("MIG ").map(|(_, profile)| profile.to_owned());
        let (memory, place) = (memory(&handle)?, Place::in_uuid(&uuid));
        instances.push((Instance { index, uuid, profile, memory, place }, handle));
    }
    Ok(instances)
}

fn named(handle: Device) -> Result<(String, Device), NvmlError> {
    Ok((handle.uuid()?, handle))
}

fn read(Handle { card: handle, xids }: &Handle, card: &Card) -> Reading {
    let mut reading = Reading { xids: xids.take(), ..Reading::default() };
    let mut fill = || {
        // Names are cached, so it takes a question like this to reach the card.
        memory(handle)?;
        reading.ecc_errors = ecc_errors(handle);
        reading.is_in_mig_mode = is_in_mig_mode(handle).ok();
        if card.instances.is_none() {
            reading.processes.insert(card.uuid.clone(), processes(handle)?);
            reading.memory_used.extend(memory_used(&card.uuid, handle));
            reading.utilization =
                handle.utilization_rates().ok().map(|rates| rates.gpu.min(100) as u8);
        } else if let Ok(instances) = instances(handle) {
            for (instance, on) in &instances {
                reading.processes.insert(instance.uuid.clone(), processes(on)?);
                reading.memory_used.extend(memory_used(&instance.uuid, on));
            }
            reading.instances = Some(instances.into_iter().map(|(it, _)| it.uuid).collect());
        }
        Ok(())
    };
    reading.lost = fill().err().map(|error: NvmlError| explain(&error));
    reading
}

/// A list that grows while it is being fetched is asked for again.
fn listed(
    list: impl Fn() -> Result<Vec<ProcessInfo>, NvmlError>,
) -> Result<Vec<ProcessInfo>, NvmlError> {
    let mut answers = std::iter::repeat_with(list).take(10);
    let answer = answers.find(|answer| !matches!(answer, Err(NvmlError::InsufficientSize(_))));
    Ok(answer.map(if_known).transpose()?.flatten().unwrap_or_default())
}

fn processes(device: &Device) -> Result<Vec<Process>, NvmlError> {
    let mut computing = listed(|| device.running_compute_processes())?;
    computing.extend(listed(|| device.mps_running_compute_processes()).unwrap_or_default());
    if computing.is_empty() {
        return Ok(Vec::new());
    }
    let drawing = listed(|| device.running_graphics_processes()).unwrap_or_default();
    let describe = |ProcessInfo { pid, used_gpu_memory, .. }| Process {
        pid,
        memory: match used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes),
            UsedGpuMemory::Unavailable => None,
        },
        name: device.nvml().sys_process_name(pid, LONGEST_PROCESS_NAME).unwrap_or_default(),
        also_draws: drawing.iter().any(|process| process.pid == pid),
    };
    Ok(computing.into_iter().map(describe).collect())
}

fn memory(device: &Device) -> Result<Option<u64>, NvmlError> {
    if_known(device.memory_info().map(|memory| memory.total))
}

fn memory_used(uuid: &str, device: &Device) -> Option<(String, u64)> {
    Some((uuid.to_owned(), device.memory_info().ok()?.used))
}

fn is_in_mig_mode(card: &Device) -> Result<bool, NvmlError> {
    Ok(if_known(card.mig_mode())?.is_some_and(|mode| mode.current != 0))
}

fn ecc_errors(card: &Device) -> Option<u64> {
    card.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile).ok()
}

/// Fails only if the card itself is at fault, and not the question.
fn if_known<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{GpuLost, InsufficientPower, IrqIssue, ResetRequired, Unknown};
    match answer {
        Err(error @ (GpuLost | ResetRequired | InsufficientPower | IrqIssue | Unknown)) => {
            Err(error)
        }
        other => Ok(other.ok()),
    }
}

/// By file modes, or by a device cgroup.
fn is_forbidden(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NoPermission | NvmlError::OperatingSystem)
}

fn explain(error: &NvmlError) -> String {
    match error {
        NvmlError::GpuLost => "it fell off the bus".into(),
        NvmlError::ResetRequired => "it needs a reset".into(),
        other => other.to_string(),
    }
}
