//! Reading one commit of the index.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use hermes_types::MessageId;
use tantivy::columnar::ColumnValues;
use tantivy::directory::{Directory, META_LOCK};
use tantivy::query::{EnableScoring, PhraseQuery, Query};
use tantivy::schema::IndexRecordOption;
use tantivy::{DocId, DocSet, Index, SegmentReader, TERMINATED, TantivyError, Term};

use super::{COLUMNS, FORMAT, Progress, SPEAKER, TEXT, damaged};
use crate::sessions::search::{Facts, Filter, Match, Probe, Scorer, Statistics, best};
use crate::sessions::sqlite::error::Result;

pub(in crate::sessions::sqlite) struct Snapshot {
    pub(in crate::sessions::sqlite) progress: Progress,
    pub(super) index: Index,
    pub(super) segments: Vec<Segment>,
    /// When the commit was written.
    written: SystemTime,
}

pub(super) struct Segment {
    reader: SegmentReader,
    columns: Vec<Arc<dyn ColumnValues<u64>>>,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.progress.fmt(f)
    }
}

fn modified(path: &Path) -> tantivy::Result<SystemTime> {
    Ok(std::fs::metadata(path)?.modified()?)
}

impl Snapshot {
    /// `None` if another version wrote the index in its own format.
    pub(super) fn open(folder: &Path) -> Result<Option<Self>> {
        let written = modified(&folder.join("meta.json"))?;
        let index = Index::open_in_dir(folder)?;
        // Keeps a writer from removing files meanwhile. A read-only folder has no writer.
        let _lock = index.directory().acquire_lock(&META_LOCK);
        let commit = index.load_metas()?;
        let progress: Progress = serde_json::from_str(&commit.payload.unwrap_or_default())?;
        if progress.format != (FORMAT, hermes_text::TERMS_VERSION) {
            return Ok(None);
        }
        // Checksums are too slow for every start, so only files touched since are checked.
        let files = std::fs::read_dir(folder).map_err(TantivyError::from)?.flatten();
        let touched = files.filter(|file| modified(&file.path()).is_ok_and(|time| time > written));
        let touched: Vec<_> =
            touched.filter_map(|file| file.file_name().into_string().ok()).collect();
        let mut segments = Vec::new();
        for meta in commit.segments {
            for file in touched.iter().filter(|file| file.starts_with(&meta.id().uuid_string())) {
                let sound = index.directory().validate_checksum(Path::new(file));
                if !sound.map_err(TantivyError::from)? {
                    return Err(damaged("a file fails its checksum"));
                }
            }
            let reader = SegmentReader::open(&index.segment(meta))?;
            let column = |name| Ok(reader.fast_fields().u64(name)?.first_or_default_col(0));
            let columns = COLUMNS.into_iter().map(column).collect::<Result<_>>()?;
            segments.push(Segment { reader, columns });
        }
        Ok(Some(Self { progress, index, segments, written }))
    }

    pub(super) fn is_current(&self, folder: &Path) -> bool {
        modified(&folder.join("meta.json")).is_ok_and(|time| time == self.written)
    }
}

impl Segment {
    fn facts(&self, doc: DocId) -> Facts {
        let [id, session, user, source, role, time] =
            std::array::from_fn(|column| self.columns[column].get_val(doc));
        Facts { id: MessageId::new(id.cast_signed()), session, user, source, role, time }
    }

    fn phrase(&self, probe: &Probe) -> tantivy::Result<Vec<DocId>> {
        let terms = probe.terms.iter().map(|term| Term::from_field_text(TEXT, term)).collect();
        let scoring = EnableScoring::disabled_from_schema(self.reader.schema());
        let mut found = PhraseQuery::new(terms).weight(scoring)?.scorer(&self.reader, 1.0)?;
        let mut docs = Vec::new();
        while found.doc() != TERMINATED {
            docs.push(found.doc());
            found.advance();
        }
        Ok(docs)
    }
}

/// Where a probe occurs in one segment.
enum Occurrences {
    /// With the number of messages that have it.
    Term(Term, u32),
    Phrase(Vec<DocId>),
}

impl Occurrences {
    fn count(&self) -> usize {
        match self {
            Self::Term(_, count) => *count as usize,
            Self::Phrase(docs) => docs.len(),
        }
    }
}

/// The probes of one search, looked up in a snapshot.
pub(in crate::sessions::sqlite) struct Lookup {
    snapshot: Arc<Snapshot>,
    /// For each segment, for each probe.
    occurrences: Vec<Vec<Occurrences>>,
}

impl Lookup {
    pub(in crate::sessions::sqlite) fn new(
        snapshot: Arc<Snapshot>,
        probes: &[Probe],
    ) -> tantivy::Result<(Self, Statistics)> {
        let mut statistics = Statistics { holders: vec![0; probes.len()], ..Statistics::default() };
        let (mut occurrences, mut terms) = (Vec::new(), 0);
        for segment in &snapshot.segments {
            statistics.messages += u64::from(segment.reader.max_doc());
            terms += segment.reader.inverted_index(TEXT)?.total_num_tokens();
            let mut found = Vec::new();
            for (probe, holders) in probes.iter().zip(&mut statistics.holders) {
                if let [term] = &probe.terms[..] {
                    let field = if probe.is_text() { TEXT } else { SPEAKER };
                    let term = Term::from_field_text(field, term);
                    let count = segment.reader.inverted_index(field)?.doc_freq(&term)?;
                    *holders += u64::from(count);
                    found.push(Occurrences::Term(term, count));
                } else {
                    let docs = segment.phrase(probe)?;
                    *holders += docs.len() as u64;
                    found.push(Occurrences::Phrase(docs));
                }
            }
            occurrences.push(found);
        }
        statistics.average_length = terms as f32 / statistics.messages.max(1) as f32;
        Ok((Self { snapshot, occurrences }, statistics))
    }

    /// See [`Corpus::matches`](crate::sessions::search::Corpus::matches).
    pub(in crate::sessions::sqlite) fn matches(
        &self,
        scorer: &Scorer,
        filter: &Filter,
        limit: usize,
    ) -> tantivy::Result<Vec<Match>> {
        let mut matches = Vec::new();
        // The score and id that a message must beat, once there are enough.
        let mut bar = (0.0, 0);
        for (segment, occurrences) in self.snapshot.segments.iter().zip(&self.occurrences) {
            for (doc, score) in accumulate(&segment.reader, occurrences, scorer)?.into_iter().rev()
            {
                let beaten =
                    score < bar.0 || score == bar.0 && segment.columns[0].get_val(doc) < bar.1;
                if beaten || segment.reader.is_deleted(doc) {
                    continue;
                }
                let facts = segment.facts(doc);
                if filter.admits(&facts) {
                    matches.push(Match { facts, score: score * facts.prior() });
                }
                if matches.len() >= limit * 2 {
                    best(&mut matches, limit);
                    bar =
                        matches.last().map_or(bar, |m| (m.score, m.facts.id.get().cast_unsigned()));
                }
            }
        }
        best(&mut matches, limit);
        Ok(matches)
    }
}

/// Sums the probes' scores, one probe at a time. Returns the messages that have one.
fn accumulate(
    reader: &SegmentReader,
    occurrences: &[Occurrences],
    scorer: &Scorer,
) -> tantivy::Result<Vec<(DocId, f32)>> {
    if scorer.is_blank() {
        return Ok((0..reader.max_doc()).map(|doc| (doc, 1.0)).collect());
    }
    let lengths = reader.get_fieldnorms_reader(TEXT)?;
    let mut sums = Vec::new();
    let mut probes: Vec<_> = occurrences.iter().enumerate().collect();
    probes.retain(|(probe, found)| scorer.weight(*probe) > 0.0 && found.count() > 0);
    // The rarest first, so that long lists are merged the fewest times.
    probes.sort_by(|(a, _), (b, _)| scorer.weight(*b).total_cmp(&scorer.weight(*a)));
    for (probe, found) in probes {
        let mut merged = Vec::with_capacity(sums.len() + found.count());
        let mut earlier = sums.into_iter().peekable();
        let mut add = |doc: DocId, count: u32| {
            while let Some(before) = earlier.next_if(|&(other, _)| other < doc) {
                merged.push(before);
            }
            let so_far = earlier.next_if(|&(other, _)| other == doc).map_or(0.0, |(_, sum)| sum);
            merged.push((doc, so_far + scorer.score(probe, count, lengths.fieldnorm(doc))));
        };
        match found {
            Occurrences::Phrase(docs) => docs.iter().for_each(|&doc| add(doc, 1)),
            Occurrences::Term(term, _) => {
                let field = reader.inverted_index(term.field())?;
                let mut blocks = field.read_block_postings(term, IndexRecordOption::WithFreqs)?;
                while let Some(blocks) = blocks.as_mut().filter(|rest| !rest.docs().is_empty()) {
                    blocks.docs().iter().zip(blocks.freqs()).for_each(|(&doc, &n)| add(doc, n));
                    blocks.advance();
                }
            }
        }
        merged.extend(earlier);
        sums = merged;
    }
    Ok(sums)
}
