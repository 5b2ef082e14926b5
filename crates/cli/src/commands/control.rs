//! The commands that give one order and are done.

use std::io::{self, Write};

use allot_core::Change;
use allot_protocol::client::{Ask, Reply, Submission};

use crate::args::{Cancel, JobList, Rerun, Submit, Update};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::render::{json, note, plural};
use crate::site::Site;
use crate::submission;

pub(super) fn submit(site: &Site, args: Submit) -> Result<()> {
    let submission = Submission { held: args.hold, ..submission::build(args.job, site)? };
    let job = Client::new(site).submit(submission)?;
    if args.json {
        return json::print(&serde_json::json!({ "id": job }));
    }
    Ok(writeln!(io::stdout(), "{job}")?)
}

pub(super) fn cancel(site: &Site, args: Cancel) -> Result<()> {
    Client::new(site).ask(if args.all { Ask::CancelAll } else { Ask::Cancel(args.targets) })?;
    Ok(())
}

pub(super) fn change(site: &Site, list: JobList, changes: Vec<Change>) -> Result<()> {
    Client::new(site).ask(Ask::Change { jobs: list.jobs, changes })?;
    Ok(())
}

pub(super) fn update(site: &Site, args: Update) -> Result<()> {
    let changes =
        [args.time.map(|limit| Change::Time(limit.0)), args.priority.map(Change::Priority)];
    change(site, args.list, changes.into_iter().flatten().collect())
}

pub(super) fn rerun(site: &Site, Rerun { target, all }: Rerun) -> Result<()> {
    let job = target.job;
    match Client::new(site).ask(Ask::Rerun { target, all })? {
        Reply::Reopened(0) if all => note(format_args!("no task of job {job} has finished")),
        Reply::Reopened(0) => note(format_args!(
            "no task of job {job} failed or was cancelled; --all runs those that succeeded again"
        )),
        Reply::Reopened(count) => {
            note(format_args!("{} of job {job} will run again", plural(count, "task")));
        }
        _ => return Err(Error::Unexpected),
    }
    Ok(())
}
