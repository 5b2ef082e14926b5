//! `/metrics`, in Prometheus's text format. Every value is read afresh from the server.

use std::fmt::{Display, Write};

use allot_api::Quantity;
use allot_api::words::{now, outage};
use allot_core::{Amounts, QueueUse, State};
use allot_protocol::client::{Ask, NodeView, PoolView, Reply};
use allot_protocol::watch::{Counters, Histogram};
use axum::http::header;
use axum::response::IntoResponse;

use crate::line::{Line, ask};
use crate::problem::Result;
use crate::routes::nodes;

type Labels<'a> = [(&'a str, &'a str)];

/// The text so far, and the name of the family that it has come to.
#[derive(Default)]
struct Sheet(String, String);

pub(crate) async fn metrics(line: Line) -> Result<impl IntoResponse> {
    let mut sheet = Sheet::default();
    sheet.queues(&ask!(line, Ask::Queues, Reply::Queues(all) => all));
    sheet.nodes(&nodes::views(&line, 0, usize::MAX).await?);
    sheet.pools(&ask!(line, Ask::Pools, Reply::Pools(all) => all));
    sheet.counters(&*ask!(line, Ask::Counters, Reply::Counters(all) => all));
    sheet
        .family("build_info", "gauge", "The version of allot.")
        .add(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], sheet.0))
}

impl Sheet {
    fn queues(&mut self, queues: &[QueueUse]) {
        let mut amounts = |name, help, of: fn(&QueueUse) -> Amounts| {
            self.family(name, "gauge", &format!("{help} Memory is in bytes."));
            for queue in queues {
                let own = of(queue);
                for (resource, _) in queue.limit.iter() {
                    self.add(
                        &[("queue", queue.path.as_str()), ("resource", resource.name())],
                        Quantity::of(resource, own.of(resource)),
                    );
                }
            }
        };
        amounts("queue_guarantee", "What a queue is owed.", QueueUse::guarantee);
        amounts("queue_limit", "What a queue may never exceed.", |it| it.limit.clone());
        amounts("queue_used", "What the tasks in and below a queue hold.", |it| it.used.clone());
        amounts("queue_borrowed", "What those hold that its guarantee has no room for.", |it| {
            it.borrowed.clone()
        });
        amounts("queue_waiting", "The least that its waiting tasks ask for.", |it| {
            it.waiting.clone()
        });
        amounts("queue_owed", "Of that, what could start and a guarantee has room for.", |it| {
            it.owed.clone()
        });
        self.family("queue_jobs", "gauge", "The unfinished jobs in and below a queue.");
        for queue in queues {
            for (state, count) in [("running", queue.running_jobs), ("pending", queue.waiting_jobs)]
            {
                self.add(&[("queue", queue.path.as_str()), ("state", state)], count);
            }
        }
    }

    fn nodes(&mut self, nodes: &[NodeView]) {
        self.family("node_up", "gauge", "Whether a node is connected.");
        nodes.iter().for_each(|node| {
            self.add(&[("node", &node.usage.name)], u8::from(outage::is_connected(&node.usage)))
        });

        let devices = nodes.iter().flat_map(|node| {
            node.usage.stocks.iter().filter_map(move |used| {
                let (id, device) = used.stock.id().zip(used.stock.device.as_ref())?;
                let gauge = node.gauges.iter().find(|gauge| gauge.device == id);
                let is_out = node
                    .usage
                    .outages
                    .iter()
                    .any(|out| out.device.as_ref().is_none_or(|own| *own == id));
                let values = [
                    used.booked.to_string().parse().ok(),
                    Some(u8::from(!is_out).into()),
                    gauge.and_then(|it| it.percent).map(|percent| f64::from(percent) / 100.0),
                    gauge.and_then(|it| it.memory).map(|bytes| bytes as f64),
                    device.memory.map(|bytes| bytes as f64),
                    gauge
                        .filter(|it| it.percent.is_some())
                        .map(|it| it.idle_since.map_or(0.0, |at| now().since(at).as_secs_f64())),
                ];
                let model = device.model.as_deref().unwrap_or_default();
                let labels = [
                    ("node", &*node.usage.name),
                    ("resource", used.stock.resource.name()),
                    ("address", &*device.address),
                    ("model", model),
                ];
                Some((labels, values))
            })
        });
        let devices: Vec<_> = devices.collect();
        let families = [
            ("device_booked_ratio", "The share of a device that tasks hold."),
            ("device_available", "Whether a device can be granted."),
            (
                "device_utilization_ratio",
                "How much of the time a device computes, as its vendor says.",
            ),
            ("device_memory_used_bytes", "A device's memory that is in use, as its vendor says."),
            ("device_memory_bytes", "All of a device's memory."),
            (
                "device_idle_seconds",
                "For how long a device has been held and has done next to nothing.",
            ),
        ];
        for (position, (name, help)) in families.into_iter().enumerate() {
            self.family(name, "gauge", help);
            devices.iter().for_each(|(labels, values)| {
                values[position].into_iter().for_each(|value| self.add(labels, value))
            });
        }
    }

    fn pools(&mut self, pools: &[PoolView]) {
        self.family("pool_nodes", "gauge", "A pool's nodes.");
        for pool in pools {
            for (state, count) in
                [("starting", pool.starting), ("live", pool.live), ("leaving", pool.leaving)]
            {
                self.add(&[("pool", &pool.name), ("state", state)], count);
            }
        }
        self.family("pool_target_nodes", "gauge", "How many nodes a pool should have.");
        pools.iter().for_each(|pool| self.add(&[("pool", &pool.name)], pool.target));
        self.family(
            "pool_failing",
            "gauge",
            "Whether no node has joined since a pool's last error.",
        );
        pools.iter().for_each(|pool| self.add(&[("pool", &pool.name)], u8::from(pool.is_failing)));
    }

    fn counters(
        &mut self,
        Counters { submitted, finished, started, ended, waits, turns }: &Counters,
    ) {
        self.family("jobs_submitted_total", "counter", "The jobs that were accepted.")
            .add(&[], submitted);
        self.family("jobs_finished_total", "counter", "The jobs that have finished.");
        for state in State::ALL.into_iter().filter(|state| state.is_finished()).map(State::name) {
            self.add(&[("state", state)], finished.get(state).unwrap_or(&0));
        }
        self.family("attempts_started_total", "counter", "The attempts that have started.")
            .add(&[], started);
        self.family(
            "attempts_ended_total",
            "counter",
            "The attempts that have ended, by the kind of their outcome.",
        );
        ended.iter().for_each(|(kind, count)| self.add(&[("outcome", kind)], count));
        self.family(
            "job_wait_seconds",
            "histogram",
            "From a job's submission to the start of its first task.",
        );
        waits.iter().for_each(|(queue, waits)| {
            self.histogram(&[("queue", queue)], Histogram::WAITS, waits)
        });
        self.family(
            "scheduler_turn_seconds",
            "histogram",
            "One turn of the loop that schedules and commits.",
        );
        self.histogram(&[], Histogram::TURNS, turns);
    }

    fn histogram(
        &mut self,
        labels: &Labels,
        bounds: &[f64],
        Histogram { within, count, sum }: &Histogram,
    ) {
        let buckets =
            bounds.iter().map(f64::to_string).zip(within).chain([("+Inf".to_owned(), count)]);
        buckets.for_each(|(bound, count)| {
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count)
        });
        self.line("_sum", labels, sum.as_secs_f64());
        self.line("_count", labels, count);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        self.1 = format!("allot_{name}");
        writeln!(self.0, "# HELP {0} {help}\n# TYPE {0} {kind}", self.1).ok();
        self
    }

    fn add(&mut self, labels: &Labels, value: impl Display) {
        self.line("", labels, value);
    }

    fn line(&mut self, suffix: &str, labels: &Labels, value: impl Display) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        writeln!(self.0, "{}{suffix}{labels} {value}", self.1).ok();
    }
}
