//! What this process has served, for Prometheus.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use hermes_core::types::Usage;
use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::route::Route;

/// No value comes from a request or a model, so their number is bounded.
type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    latency: Family<Labels, Histogram>,
    pub(super) active_runs: Gauge,
    runs: Family<Labels, Counter>,
    run_time: Histogram,
    tool_calls: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    cost: Counter<f64, AtomicU64>,
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.005, 4.0, 10))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("hermes");
        let all = &mut registry;
        let latency = Family::new_with_constructor(seconds as fn() -> Histogram);
        Self {
            requests: add(all, "http_requests", "Requests answered", Family::default()),
            latency: add(all, "http_request_seconds", "Time to a response's head", latency),
            active_runs: add(all, "active_runs", "Turns that are running", Gauge::default()),
            runs: add(all, "runs", "Turns that have ended", Family::default()),
            run_time: add(all, "run_seconds", "How long turns took", seconds()),
            tool_calls: add(all, "tool_calls", "Tool calls that have ended", Family::default()),
            tokens: add(all, "tokens", "Tokens that turns used", Family::default()),
            cost: add(all, "cost_usd", "What turns cost, where that is known", Counter::default()),
            registry,
        }
    }

    pub(super) fn answered(&self, route: &Route, status: StatusCode, took: Duration) {
        let mut labels = vec![("method", route.method.to_string()), ("route", route.path.into())];
        self.latency.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.as_str().into()));
        self.requests.get_or_create(&labels).inc();
    }

    pub(super) fn called_tool(&self, failed: bool) {
        let result = if failed { "error" } else { "ok" };
        self.tool_calls.get_or_create(&vec![("result", result.into())]).inc();
    }

    pub(super) fn ran(&self, status: &str, usage: &Usage, took: Duration) {
        self.runs.get_or_create(&vec![("status", status.into())]).inc();
        self.run_time.observe(took.as_secs_f64());
        for (kind, count) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
            self.tokens.get_or_create(&vec![("kind", kind.into())]).inc_by(count);
        }
        self.cost.inc_by(usage.cost_usd.unwrap_or_default());
    }

    pub(super) fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
