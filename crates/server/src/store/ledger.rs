//! The part of the store that outlives jobs: what they have held, and the course of the queues.

use allot_core::{JobId, Time};
use allot_protocol::client::Listing;
use allot_protocol::usage::{self, Sums};
use allot_protocol::watch::Sample;
use rusqlite::params;
use serde_json::to_string as json;

use super::sqlite::{key, parse};
use super::{Result, SqliteStore};

/// A time through which some of a job's tasks held resources evenly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stint {
    pub job: JobId,
    pub began: Time,
    pub ended: Time,
    /// Of their GPUs. It may be empty.
    pub model: String,
    pub is_borrowed: bool,
    pub is_reclaimed: bool,
}

pub trait Ledger {
    /// To whatever that stint has already.
    fn add_usage(&mut self, stint: &Stint, sums: Sums) -> Result<()>;
    fn add_sample(&mut self, queue: &str, at: Time, sample: &Sample) -> Result<()>;
    fn delete_samples(&mut self, before: Time) -> Result<()>;

    /// The lowest with a stint that has ended later.
    fn first_job_since(&self, since: Time) -> Result<Option<JobId>>;
    /// In the order of their ids.
    fn listings(&self, first: JobId, limit: u32) -> Result<Vec<(JobId, Listing)>>;
    /// Those that reach into a period, of the jobs from one to another.
    fn usage(&self, jobs: [JobId; 2], period: [Time; 2]) -> Result<Vec<(Stint, Sums)>>;
    fn first_sampled(&self, queue: &str) -> Result<Option<Time>>;
    /// The one that was in force then.
    fn sample(&self, queue: &str, at: Time) -> Result<Option<(Time, Sample)>>;
}

fn column(time: Time) -> i64 {
    time.0.try_into().unwrap_or(i64::MAX)
}

impl Ledger for SqliteStore {
    fn add_usage(&mut self, stint: &Stint, mut sums: Sums) -> Result<()> {
        let Stint { model, is_borrowed, is_reclaimed, .. } = stint;
        let (job, began, ended) = (key(stint.job), column(stint.began), column(stint.ended));
        let old: Option<Sums> = self.body(
            "SELECT body FROM usage WHERE (job, began, ended, model, is_borrowed, is_reclaimed) = (?, ?, ?, ?, ?, ?)",
            params![job, began, ended, model, is_borrowed, is_reclaimed],
        )?;
        usage::add(&mut sums, old.unwrap_or_default());
        self.write(
            "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?7) ON CONFLICT DO UPDATE SET body = ?7",
            params![job, began, ended, model, is_borrowed, is_reclaimed, json(&sums)?],
        )
        .map(drop)
    }

    fn add_sample(&mut self, queue: &str, at: Time, sample: &Sample) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO samples VALUES (?, ?, ?)",
            params![queue, column(at), json(sample)?],
        )
        .map(drop)
    }

    fn delete_samples(&mut self, before: Time) -> Result<()> {
        self.write("DELETE FROM samples WHERE at < ?", [column(before)]).map(drop)
    }

    fn first_job_since(&self, since: Time) -> Result<Option<JobId>> {
        let sql = "SELECT json_quote(min(job)) FROM usage INDEXED BY usage_by_end WHERE ended > ?";
        Ok(self.body(sql, [column(since)])?.flatten())
    }

    fn listings(&self, first: JobId, limit: u32) -> Result<Vec<(JobId, Listing)>> {
        let mut statement = self
            .connection
            .prepare_cached("SELECT * FROM listings WHERE job >= ? ORDER BY job LIMIT ?")?;
        let rows = statement.query_and_then(params![key(first), limit], |row| {
            let listing = Listing { user: row.get(1)?, queue: row.get(2)?, name: row.get(3)? };
            Ok((JobId(row.get(0).map(i64::cast_unsigned)?), listing))
        })?;
        rows.collect()
    }

    fn usage(
        &self,
        [first, last]: [JobId; 2],
        [since, until]: [Time; 2],
    ) -> Result<Vec<(Stint, Sums)>> {
        let sql = "SELECT * FROM usage WHERE job BETWEEN ? AND ? AND +ended > ? AND began < ?";
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_and_then(
            [key(first), key(last), column(since), column(until)],
            |row| {
                let number = |position| row.get(position).map(i64::cast_unsigned);
                let (job, began, ended) = (JobId(number(0)?), Time(number(1)?), Time(number(2)?));
                let stint = Stint {
                    job,
                    began,
                    ended,
                    model: row.get(3)?,
                    is_borrowed: row.get(4)?,
                    is_reclaimed: row.get(5)?,
                };
                Ok((stint, parse(row.get(6)?)?))
            },
        )?;
        rows.collect()
    }

    fn first_sampled(&self, queue: &str) -> Result<Option<Time>> {
        self.body("SELECT json_quote(at) FROM samples WHERE queue = ? ORDER BY at", [queue])
    }

    fn sample(&self, queue: &str, at: Time) -> Result<Option<(Time, Sample)>> {
        let sql = "SELECT '[' || at || ',' || body || ']' FROM samples WHERE queue = ? AND at <= ? ORDER BY at DESC";
        self.body(sql, params![queue, column(at)])
    }
}
