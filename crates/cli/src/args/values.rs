//! The values that flags and arguments take.

use std::time::Duration;

use allot_config::units::{self, UnitError};
use allot_core::{
    Amount, AmountError, IndexSet, IndexSetError, JobId, NodeCount, Resource, ResourceNameError,
    State,
};
use allot_protocol::client::Target;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Array;

#[derive(Debug, thiserror::Error)]
pub(super) enum ValueError {
    #[error(transparent)]
    Amount(#[from] AmountError),
    #[error(transparent)]
    Unit(#[from] UnitError),
    #[error(transparent)]
    Indices(#[from] IndexSetError),
    #[error(transparent)]
    Name(#[from] ResourceNameError),
    #[error("expected {0}")]
    Expected(&'static str),
}

type Result<T> = std::result::Result<T, ValueError>;

/// `None` is unlimited.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeLimit(pub(crate) Option<Duration>);

pub(super) fn job(text: &str) -> Result<JobId> {
    text.trim().parse().map(JobId).map_err(|_| ValueError::Expected("a job's id, such as 7"))
}

pub(super) fn target(text: &str) -> Result<Target> {
    // Slurm's users write 7_3.
    match text.split_once(['.', '_']) {
        Some((id, tasks)) => Ok(Target { job: job(id)?, tasks: Some(tasks.parse()?) }),
        None => job(text).map(Target::from),
    }
}

pub(super) fn job_or_task(text: &str) -> Result<(JobId, Option<u32>)> {
    match target(text)? {
        Target { tasks: Some(tasks), .. } if tasks.len() > 1 => {
            Err(ValueError::Expected("a job or one task; `allot tasks` lists several"))
        }
        Target { job, tasks } => Ok((job, tasks.as_ref().and_then(IndexSet::first))),
    }
}

pub(super) fn array(text: &str) -> Result<Array> {
    let Some((indices, at_most)) = text.split_once('%') else {
        return Ok(Array { indices: Some(text.parse()?), at_most: None });
    };
    let expected = ValueError::Expected("a count of at least 1 after the %");
    Ok(Array {
        indices: (!indices.is_empty()).then(|| indices.parse()).transpose()?,
        at_most: Some(at_most.trim().parse().or(Err(expected))?),
    })
}

pub(super) fn size(text: &str) -> Result<u64> {
    let bytes = Some(units::parse_size(text)?).filter(|&bytes| bytes > 0);
    bytes.ok_or(ValueError::Expected("a size above zero"))
}

pub(super) fn time_limit(text: &str) -> Result<TimeLimit> {
    if text.eq_ignore_ascii_case("unlimited") {
        return Ok(TimeLimit(None));
    }
    match units::parse_time(text)? {
        Duration::ZERO => Err(ValueError::Expected("a time above zero, or `unlimited`")),
        time => Ok(TimeLimit(Some(time))),
    }
}

pub(super) fn models(text: &str) -> Result<Vec<String>> {
    let models = text.split([',', '|']).map(|model| {
        let is_name = model.contains(char::is_alphanumeric);
        is_name.then(|| model.trim().to_owned())
    });
    models.collect::<Option<_>>().ok_or(ValueError::Expected("models such as A100,H100"))
}

pub(super) fn resource(text: &str) -> Result<(Resource, Amount)> {
    let expected = ValueError::Expected("a name and an amount, such as fpga=1");
    let (name, amount) = text.split_once('=').ok_or(expected)?;
    match name.trim().parse()? {
        Resource::Memory => Ok((Resource::Memory, Amount::from_bytes(size(amount)?))),
        resource => Ok((resource, amount.parse()?)),
    }
}

pub(super) fn state() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::name)).try_map(|name| {
        let state = State::ALL.into_iter().find(|state| state.name() == name);
        state.ok_or(ValueError::Expected("a state"))
    })
}

pub(super) fn period(text: &str) -> Result<Duration> {
    Some(units::parse_time(text)?)
        .filter(|time| !time.is_zero())
        .ok_or(ValueError::Expected("a time above zero"))
}

/// Under a second, an agent's pause for breath would stop the task.
pub(super) fn lease(text: &str) -> Result<Duration> {
    Some(units::parse_time(text)?)
        .filter(|time| time.as_secs() > 0)
        .ok_or(ValueError::Expected("at least 1s"))
}

pub(super) fn nodes(text: &str) -> Result<NodeCount> {
    text.trim()
        .parse()
        .ok()
        .and_then(NodeCount::new)
        .ok_or(ValueError::Expected("a whole number, from 1"))
}

pub(super) fn name(text: &str) -> Result<String> {
    let is_name = !text.trim().is_empty() && text.len() <= 253 && !text.contains(char::is_control);
    is_name.then(|| text.to_owned()).ok_or(ValueError::Expected("one short line"))
}
