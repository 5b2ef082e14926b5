//! Printing JSON. Its shapes are a public interface, and those that the HTTP API shares are the API's.

mod inventory;

use std::io::{BufWriter, Write};

use allot_api::{Job, Task};
use allot_core::{Amount, Resource};
use allot_protocol::client::{JobView, TaskView};
use allot_protocol::encode;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::inventory::inventory;
use super::stream;
use crate::error::Result;
use crate::site::Site;

pub(crate) fn print(value: &impl Serialize) -> Result<()> {
    let mut out = stream(false);
    out.write_all(&line(value))?;
    Ok(out.flush()?)
}

/// JSON lets the controls from U+0080 to U+009F stand as they are, and some terminals obey them.
fn line(value: &impl Serialize) -> Vec<u8> {
    let mut text = Vec::new();
    for byte in encode(value) {
        match text.pop_if(|last| *last == 0xc2 && byte < 0xa0) {
            Some(_) => text.extend(format!("\\u{byte:04x}").bytes()),
            None => text.push(byte),
        }
    }
    text
}

pub(crate) fn print_list(values: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    let mut list = List::new();
    values.into_iter().try_for_each(|value| list.push(&value))?;
    list.finish()
}

/// An array that is printed as it grows, one item to a line.
pub(crate) struct List {
    out: BufWriter<Box<dyn Write>>,
    is_empty: bool,
}

impl List {
    pub(crate) fn new() -> Self {
        Self { out: stream(false), is_empty: true }
    }

    pub(crate) fn push(&mut self, value: &impl Serialize) -> Result<()> {
        let opening = if std::mem::take(&mut self.is_empty) { "[" } else { ",\n " };
        Ok(self.out.write_all(&[opening.as_bytes(), line(value).trim_ascii_end()].concat())?)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        writeln!(self.out, "{}]", if self.is_empty { "[" } else { "" })?;
        Ok(self.out.flush()?)
    }
}

pub(crate) fn job(view: &JobView, site: &Site) -> Job {
    Job::new(view, site.logs().as_deref())
}

pub(crate) fn task(view: &JobView, task: &TaskView, site: &Site) -> Task {
    Task::new(view, task, site.logs().as_deref())
}

pub(super) fn amounts<'a>(amounts: impl Iterator<Item = (&'a Resource, Amount)>) -> Value {
    json!(allot_api::quantities(amounts))
}

pub(super) fn amount(resource: &Resource, amount: Amount) -> Value {
    json!(allot_api::Quantity::of(resource, amount))
}

pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
