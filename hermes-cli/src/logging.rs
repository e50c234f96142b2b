//! Sends `tracing` events to `logs/agent.log`, and warnings also to `logs/errors.log`, with secrets
//! masked. A file is opened only when there is something to write, and a failure is ignored.

use std::fmt::{self, Write as _};
use std::fs::{self, OpenOptions};
use std::io::Write as _;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use hermes_home::Home;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::output::one_line;

const MAX_LOG_BYTES: u64 = 5 << 20;

/// The home that was opened last, which knows a key that was saved since the start.
static HOME: RwLock<Option<Home>> = RwLock::new(None);
static IS_GATEWAY: AtomicBool = AtomicBool::new(false);

/// Also writes `logs/gateway.log` from now on, and shows warnings on stderr.
#[cfg(feature = "full")]
pub(crate) fn as_gateway() {
    IS_GATEWAY.store(true, Ordering::Relaxed);
}

/// Every command that opens the home logs, since stores tell of their repairs through the log.
/// `HERMES_LOG` takes a level, or a list such as `warn,hermes_core=debug`.
pub(crate) fn start(home: &Home) {
    let earlier = HOME.write().unwrap_or_else(PoisonError::into_inner).replace(home.clone());
    if earlier.is_some() {
        return;
    }
    let files = LogFiles { zone: hermes_files::system_time_zone() };
    let chosen = home.env().get("HERMES_LOG").and_then(|filter| filter.parse().ok());
    let filter = chosen.unwrap_or_else(|| {
        let usual = Targets::new().with_default(Level::WARN).with_target("hermes", Level::INFO);
        // The pool has a line for each connection that an outage closes, and the stores report it.
        usual.with_target("deadpool", Level::ERROR)
    });
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(files),
    );
}

struct LogFiles {
    zone: jiff::tz::TimeZone,
}

impl<S: Subscriber> Layer<S> for LogFiles {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(home) = HOME.read().unwrap_or_else(PoisonError::into_inner).clone() else {
            return;
        };
        let is_gateway = IS_GATEWAY.load(Ordering::Relaxed);
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        if target == "hermes::download" {
            crate::output::note(format_args!("Downloading{text}"));
        }
        if target == "hermes::repair" && !is_gateway {
            crate::output::warn(text.trim_start());
        }
        let now = self.zone.to_datetime(jiff::Timestamp::now());
        let line = format!(
            "{} {} {target}: {}\n",
            now.strftime("%Y-%m-%d %H:%M:%S,%3f"),
            if level == Level::WARN { "WARNING" } else { level.as_str() },
            one_line(&home.redact_text(&text)),
        );
        let _ = append(&home.dir().join("logs/agent.log"), &line);
        if is_gateway {
            let _ = append(&home.dir().join("logs/gateway.log"), &line);
        }
        if level <= Level::WARN {
            if is_gateway {
                crate::output::note(line.trim_end());
            }
            let _ = append(&home.dir().join("logs/errors.log"), &line);
        }
    }
}

/// One write for each line, so that the lines of several processes do not mix.
fn append(path: &Path, line: &str) -> std::io::Result<()> {
    match fs::metadata(path) {
        Ok(file) if file.len() > MAX_LOG_BYTES => fs::rename(path, path.with_extension("log.1"))?,
        Ok(_) => {}
        Err(_) => hermes_files::create_private_dir(path.parent().unwrap_or(path))?,
    }
    OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())
}
