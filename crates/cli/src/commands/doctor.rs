//! `allot doctor`.

mod machine;
mod server;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use allot_config::ConfigFile;
use serde::Serialize;

use crate::args::Format;
use crate::error::{FAILED, Result};
use crate::render::{json, printable};
use crate::site::Site;

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Default)]
struct Report(Vec<Finding>);

/// A site that cannot be located is itself a finding.
pub(super) fn doctor(site: Result<Site>, flag: Option<&Path>, format: Format) -> Result<u8> {
    let mut report = Report::default();
    match site {
        Ok(site) if server::knows_as_agent(&site) => {
            report.ok("server", "it answers, and knows this agent's token");
            let path = ConfigFile::named(flag).or_else(ConfigFile::usual);
            let file = path.map(|path| ConfigFile::read(&path)).transpose();
            let config = configuration(file.map_err(Into::into), &mut report);
            machine::devices(config.as_ref(), None, &mut report);
        }
        Ok(site) => examine(&site, &mut report),
        Err(error) => report.fail(
            "settings",
            error,
            "correct that, or unset ALLOT_CONFIG, ALLOT_HOME or ALLOT_TOKEN",
        ),
    }
    if format.json {
        json::print_list(&report.0)?;
    } else {
        report.print()?;
    }
    Ok(if report.0.iter().any(|it| it.status == Status::Failed) { FAILED } else { 0 })
}

fn examine(site: &Site, report: &mut Report) {
    // Another's server has settings and files that are not this user's to see.
    let is_own =
        site.token.is_none() && (!site.is_foreign() || rustix::process::geteuid().is_root());
    let config = is_own.then(|| configuration(site.config(), report)).flatten();
    for fault in config.iter().flat_map(|file| super::check::missing_files(&file.config)) {
        report.fail("configuration", fault, "put that file in its place, or correct its path");
    }
    let nodes = server::examine(site, config.as_ref(), report);
    if is_own {
        machine::devices(config.as_ref(), nodes.as_deref(), report);
        machine::state(site, report);
    }
}

fn configuration(file: Result<Option<ConfigFile>>, report: &mut Report) -> Option<ConfigFile> {
    match file.and_then(|file| Ok(ConfigFile::with_yarn(file, None)?)) {
        Ok(Some(file)) => {
            report.ok("configuration", format_args!("{} is valid", file.path.display()));
            file.warnings
                .iter()
                .for_each(|it| report.warn("configuration", it, "`allot check` says more"));
            Some(file)
        }
        Ok(None) => {
            report
                .ok("configuration", "there is none, and none is needed; `allot init` writes one");
            Some(ConfigFile::default())
        }
        Err(error) => {
            report.fail("configuration", error, "edit the file until `allot check` accepts it");
            None
        }
    }
}

impl Report {
    fn ok(&mut self, check: &'static str, message: impl Display) {
        self.0.push(Finding { check, status: Status::Ok, message: message.to_string(), fix: None });
    }

    fn warn(&mut self, check: &'static str, message: impl Display, fix: impl Display) {
        self.0.push(Finding {
            check,
            status: Status::Warning,
            message: message.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    fn fail(&mut self, check: &'static str, message: impl Display, fix: impl Display) {
        self.0.push(Finding {
            check,
            status: Status::Failed,
            message: message.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    fn print(&self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        for Finding { check, status, message, fix } in &self.0 {
            let status = match status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Failed => "FAILED",
            };
            let lines = message
                .lines()
                .map(printable)
                .chain(fix.iter().map(|fix| format!("fix: {}", printable(fix))));
            writeln!(
                out,
                "{status:9}{check:15}{}",
                lines.collect::<Vec<_>>().join(&format!("\n{:24}", ""))
            )?;
        }
        Ok(())
    }
}
