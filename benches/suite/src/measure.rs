//! Samples of time and memory.

use std::collections::BTreeMap;
use std::fmt;

use cpu_time::ProcessTime;

use crate::Outcome;

/// The samples of each figure. It shows as one line of JSON.
#[derive(Default)]
pub(crate) struct Figures(BTreeMap<String, Vec<f64>>);

impl Figures {
    pub(crate) fn add(&mut self, name: &str, sample: f64) {
        self.0.entry(name.into()).or_default().push(sample);
    }

    /// Adds the milliseconds of CPU, on all threads, that `work` takes.
    pub(crate) async fn cpu<T>(&mut self, name: &str, work: impl Future<Output = T>) -> T {
        let start = ProcessTime::now();
        let result = work.await;
        self.add(name, start.elapsed().as_secs_f64() * 1e3);
        result
    }

    /// Adds the most MiB that this process has had resident.
    pub(crate) fn peak_memory(&mut self) -> Outcome {
        self.add("peak_mib", status_mib("VmHWM:")?);
        Ok(())
    }

    /// Adds the MiB now resident, without mapped files, which the system takes back at will.
    pub(crate) fn own_memory(&mut self) -> Outcome {
        self.add("own_mib", status_mib("RssAnon:")?);
        Ok(())
    }
}

fn status_mib(label: &str) -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(label)).ok_or(label)?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// Leaves out of the peak whatever was needed only for setting up and has been given back.
pub(crate) fn reset_peak_memory() -> Outcome {
    Ok(std::fs::write("/proc/self/clear_refs", "5")?)
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}
