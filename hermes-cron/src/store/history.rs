//! A job's runs on disk: the original's output files, and our index of them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use hermes_core::types::Scope;
use hermes_files::{FileError, read_text_if_exists, write_atomic};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::document::{Document, MAX_BYTES};
use crate::job::{is_id, random_id};
use crate::run::newest_first;
use crate::{CronError, CronErrorKind, Job, LocalTime, Run, RunQuery, RunStatus};

const STEM: &str = "%Y-%m-%d_%H-%M-%S";

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    run: Run,
    /// The name of its output file, without `.md`.
    file: Option<String>,
}

pub(super) struct History {
    outputs: PathBuf,
    index_file: PathBuf,
    index: Document,
    entries: Vec<Entry>,
    is_damaged: bool,
}

impl History {
    pub(super) fn read(dir: &Path, id: &str, zone: &TimeZone) -> Result<Self, CronError> {
        let outputs = dir.join("output").join(id);
        let index_file = dir.join("history").join(format!("{id}.json"));
        // The index is only a ledger: damage to it stops no job, and the outputs still tell of the runs.
        let (index, is_readable) = match Document::read(index_file.clone(), "runs") {
            Err(error) if error.kind() == CronErrorKind::Corrupt => {
                (Document::empty(index_file.clone(), "runs"), false)
            }
            index => (index?, true),
        };
        let index = index.versioned()?;
        let mut entries: Vec<_> =
            index.items.iter().filter_map(|entry| Entry::deserialize(entry).ok()).collect();
        let is_damaged = !is_readable || entries.len() < index.items.len();
        for entry in &mut entries {
            entry.file.take_if(|file| !is_id(file));
        }
        let mut unlisted = names_in(&outputs, ".md")?;
        unlisted.retain(|stem| !entries.iter().any(|entry| entry.file.as_ref() == Some(stem)));
        entries.extend(unlisted.into_iter().filter_map(|stem| adopt(&outputs, id, stem, zone)));
        Ok(Self { outputs, index_file, index, entries, is_damaged })
    }

    pub(super) fn update(mut self, runs: Vec<Run>, keep: Option<usize>) -> Result<(), CronError> {
        if self.is_damaged {
            let aside = self.index_file.with_extension(format!("json.damaged-{}", random_id()));
            fs::rename(&self.index_file, &aside)
                .map_err(|error| CronError::file(FileError::io("move", &self.index_file, error)))?;
            tracing::warn!(file = %aside.display(), "a job's history was damaged, and is kept aside");
        }
        for mut run in runs {
            let old = self.entries.iter().position(|entry| entry.run.id == run.id);
            let mut file = old.and_then(|index| self.entries.remove(index).file);
            if let Some(output) = run.output.take() {
                let stem = file.get_or_insert_with(|| self.free_stem(run.started_at));
                write_atomic(output_file(&self.outputs, stem), output).map_err(CronError::file)?;
            }
            self.entries.push(Entry { run, file });
        }
        self.entries.sort_by(|a, b| newest_first(&a.run, &b.run));
        let old = self.entries.split_off(keep.unwrap_or(usize::MAX).min(self.entries.len()));
        for stem in old.into_iter().filter_map(|entry| entry.file) {
            remove(&output_file(&self.outputs, &stem))?;
        }
        if self.entries.is_empty() {
            // It stays if someone keeps files of their own in it.
            let _ = fs::remove_dir(&self.outputs);
            return remove(&self.index_file);
        }
        self.index.items = self.entries.iter().map(|entry| json!(entry)).collect();
        self.index.save()
    }

    fn free_stem(&self, time: LocalTime) -> String {
        let stem = time.format(STEM);
        let numbered = (2..).map(|number| format!("{stem}_{number:03}"));
        let mut stems = [stem.clone()].into_iter().chain(numbered);
        stems.find(|stem| !output_file(&self.outputs, stem).exists()).unwrap_or_default()
    }

    pub(super) fn search(
        dir: &Path,
        zone: &TimeZone,
        scope: &Scope,
        query: &RunQuery,
    ) -> Result<Vec<Run>, CronError> {
        let ids = match &query.job {
            Some(id) => BTreeSet::from([id.clone()]),
            None => &names_in(&dir.join("output"), "")? | &names_in(&dir.join("history"), ".json")?,
        };
        let mut found = Vec::new();
        for id in ids.iter().filter(|id| is_id(id)) {
            let Self { outputs, entries, .. } = Self::read(dir, id, zone)?;
            let entries = entries.into_iter().filter(|entry| scope.covers(&entry.run.user));
            found.extend(
                entries.map(|Entry { run, file }| {
                    (run, file.map(|stem| output_file(&outputs, &stem)))
                }),
            );
        }
        found.sort_by(|(a, _), (b, _)| newest_first(a, b));
        let complete = |(mut run, file): (Run, Option<PathBuf>)| {
            if let Some(file) = file.filter(|_| query.with_output) {
                let text = read_text_if_exists(file, MAX_BYTES).map_err(CronError::file)?;
                run.output = text.map(|text| text.verbatim().into());
            }
            Ok(run)
        };
        found.into_iter().take(query.limit).map(complete).collect()
    }
}

fn output_file(outputs: &Path, stem: &str) -> PathBuf {
    outputs.join(format!("{stem}.md"))
}

/// An entry for an output that the original wrote, made of its name and its heading.
fn adopt(outputs: &Path, id: &str, stem: String, zone: &TimeZone) -> Option<Entry> {
    let time = zone.to_timestamp(DateTime::strptime(STEM, &stem).ok()?).ok()?;
    let mut heading = String::new();
    let file = fs::File::open(output_file(outputs, &stem)).ok()?;
    let _ = BufReader::new(file.take(1024)).read_line(&mut heading);
    let heading = heading.trim_end();
    let name = heading.split_once("# Cron Job: ").map_or(id, |(_, name)| name);
    let failed = name.strip_suffix(" (FAILED)");
    let time = LocalTime::new(time, zone);
    let run = Run {
        id: stem.clone(),
        job_name: failed.unwrap_or(name).into(),
        status: if failed.is_some() { RunStatus::Error } else { RunStatus::Ok },
        finished_at: Some(time),
        ..Run::new(&Job::blank(id.into()), time)
    };
    Some(Entry { run, file: Some(stem) })
}

/// The names in `dir` that end in `suffix`, without it.
fn names_in(dir: &Path, suffix: &str) -> Result<BTreeSet<String>, CronError> {
    match fs::read_dir(dir) {
        Ok(entries) => Ok(entries
            .filter_map(|entry| {
                Some(entry.ok()?.file_name().to_str()?.strip_suffix(suffix)?.into())
            })
            .collect()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(BTreeSet::new())
        }
        Err(error) => Err(CronError::file(FileError::io("list", dir, error))),
    }
}

fn remove(file: &Path) -> Result<(), CronError> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(CronError::file(FileError::io("remove", file, error)))
        }
        _ => Ok(()),
    }
}
