//! The messages in PostgreSQL as a [`Corpus`].

use std::collections::BTreeMap;

use hermes_postgres::args;
use hermes_postgres::store::{Arg, Connection, Row};
use hermes_types::{MessageId, SessionId};

use super::Result;
use super::read::{self, MESSAGE};
use super::terms::{self, MAX_POSITIONS};
use crate::sessions::search::{
    Corpus, Entry, Facts, Filter, Match, Probe, Scorer, Statistics, Window, best,
};
use crate::{MemoryError, SessionInfo};

/// What [`facts`] reads, from `message_terms t`.
pub(super) const FACTS: &str =
    "t.id, t.session_key, t.user_key, t.source_key, t.role_key, t.micros";
pub(super) const FACT_COUNT: usize = 6;

/// Of a more common term, the latest so many messages are scored.
const MAX_HOLDERS: usize = 10_000;

pub(super) fn facts(row: &Row, first: usize) -> Result<Facts> {
    let key = |offset: usize| row.get::<i64>(first + offset).map(i64::cast_unsigned);
    let id = MessageId::new(row.get(first)?);
    Ok(Facts { id, session: key(1)?, user: key(2)?, source: key(3)?, role: key(4)?, time: key(5)? })
}

/// [`Filter::admits`] as a condition on `t`, which takes `$1` to `$8`, and these arguments
/// followed by `more`.
pub(super) fn admitted<'a, const N: usize>(
    filter: &Filter,
    more: [Arg<'a>; N],
) -> (String, Vec<Arg<'a>>) {
    let whose = if filter.user.is_some() { "t.user_key = $1" } else { "$1::bigint IS NULL" };
    let [first, second] = Filter::HIDDEN.map(u64::cast_signed);
    let condition = format!(
        "{whose} AND coalesce(t.source_key = $2, t.source_key NOT IN ({first}, {second}))
         AND t.role_key & $3 <> 0 AND t.micros >= $4 AND t.micros < $5
         AND NOT ($6 AND t.session_key = $7 AND t.id >= $8)"
    );
    let time = |micros: u64| i64::try_from(micros).unwrap_or(i64::MAX);
    let (session, start) = filter.live.unwrap_or((0, MessageId::new(0)));
    let own: [Arg; 8] = [
        filter.user.map(u64::cast_signed).into(),
        filter.source.map(u64::cast_signed).into(),
        filter.roles.cast_signed().into(),
        time(filter.time.start).into(),
        time(filter.time.end).into(),
        filter.live.is_some().into(),
        session.cast_signed().into(),
        start.get().into(),
    ];
    (condition, own.into_iter().chain(more).collect())
}

/// The probes of a query, column by column.
#[derive(Default)]
struct Probes {
    /// All of a probe's terms, in any order, by the user who asks.
    together: Vec<String>,
    in_a_row: Vec<String>,
    written: Vec<String>,
    /// The term to count. A phrase has none, and counts once.
    counted: Vec<String>,
}

/// The table `p` of [`Probes`], from `$9` to `$11`.
const PROBES: &str = "p AS MATERIALIZED (
    SELECT together::tsquery, in_a_row::tsquery, written, number
    FROM unnest($9::text[], $10::text[], $11::text[]) WITH ORDINALITY u(together, in_a_row, written, number))";

/// Whether `t` holds probe `p`. A long message may lack positions, so its text decides.
fn holds() -> String {
    format!(
        "t.terms @@ p.together AND (ts_match_vq(t.terms, p.in_a_row)
            OR t.length > {MAX_POSITIONS} AND strpos(t.lowercase, p.written) > 0)"
    )
}

pub(super) struct PostgresCorpus<'a> {
    db: &'a mut Connection,
    query: &'a str,
    probes: Probes,
}

impl<'a> PostgresCorpus<'a> {
    pub(super) fn new(db: &'a mut Connection, query: &'a str) -> Self {
        Self { db, query, probes: Probes::default() }
    }

    async fn latest(
        &mut self,
        text: Option<&str>,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Facts>> {
        let (admitted, args) = admitted(filter, [text.into(), (limit as i64).into()]);
        let select = format!(
            "SELECT {FACTS} FROM message_terms t WHERE {admitted}
               AND coalesce(strpos(t.lowercase, $9) > 0, t.length > 0) ORDER BY t.id DESC LIMIT $10"
        );
        self.db.all(&select, &args).await?.iter().map(|row| facts(row, 0)).collect()
    }
}

impl Corpus for PostgresCorpus<'_> {
    type Error = MemoryError;

    async fn survey(&mut self, probes: &[Probe], filter: &Filter) -> Result<Statistics> {
        let by_user = filter.user.map(|user| terms::user(user) + " & ").unwrap_or_default();
        let Probes { together, in_a_row, written, counted } = &mut self.probes;
        for probe in probes {
            together.push(format!("{by_user}{}", terms::query(&probe.terms, " & ")));
            in_a_row.push(terms::query(&probe.terms, " <-> "));
            written.push(self.query[probe.span.clone()].to_lowercase());
            counted.push(if probe.terms.len() == 1 { probe.terms[0].clone() } else { "#".into() });
        }
        let (admitted, args) =
            admitted(filter, [together[..].into(), in_a_row[..].into(), written[..].into()]);
        let select = format!(
            "WITH {PROBES} SELECT count(*), coalesce(avg(t.length), 0)::float8,
                ARRAY(SELECT (SELECT count(*) FROM message_terms t WHERE {} AND {admitted})
                      FROM p ORDER BY number)
             FROM message_terms t WHERE t.length > 0 AND {admitted}",
            holds()
        );
        let row = self.db.one(&select, &args).await?;
        Ok(Statistics {
            messages: row.get::<i64>(0)?.unsigned_abs(),
            average_length: row.get::<f64>(1)? as f32,
            holders: row.get::<Vec<i64>>(2)?.into_iter().map(i64::unsigned_abs).collect(),
        })
    }

    /// The server picks candidates as if each had its terms once. They are scored here.
    async fn matches(
        &mut self,
        scorer: &Scorer,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Match>> {
        if scorer.is_blank() {
            let latest = self.latest(None, filter, limit * 4).await?.into_iter();
            let mut matches = latest.map(|facts| Match { facts, score: facts.prior() }).collect();
            best(&mut matches, limit);
            return Ok(matches);
        }
        let Probes { together, in_a_row, written, counted } = &self.probes;
        let weights: Vec<f32> = (0..counted.len()).map(|probe| scorer.weight(probe)).collect();
        let (admitted, args) = admitted(
            filter,
            [
                together[..].into(),
                in_a_row[..].into(),
                written[..].into(),
                counted[..].into(),
                weights[..].into(),
                f64::from(scorer.cost_of_length()).into(),
                (limit as i64 * 2).into(),
            ],
        );
        // `+ 0` keeps the planner from walking the whole table backwards in place of the index.
        let select = format!(
            "WITH {PROBES}, picked AS (
                SELECT h.id, array_agg(p.number) AS held FROM p, LATERAL (
                    SELECT t.id, t.prior, t.length FROM message_terms t WHERE {} AND {admitted}
                    ORDER BY t.id + 0 DESC LIMIT {MAX_HOLDERS}) h
                WHERE ($13::float4[])[p.number] > 0 GROUP BY h.id
                ORDER BY sum(($13::float4[])[p.number] * h.prior / (1 + h.length * $14::float8)) DESC,
                    h.id DESC LIMIT $15)
             SELECT {FACTS}, t.length, held, ARRAY(
                SELECT coalesce((SELECT cardinality(positions) FROM unnest(ts_filter(
                    setweight(t.terms, 'A', ARRAY[($12::text[])[number]]), '{{a}}'))), 1)::bigint
                FROM unnest(held) number)
             FROM picked, LATERAL (SELECT * FROM message_terms WHERE id = picked.id OFFSET 0) t",
            holds()
        );
        let score = |row: &Row| {
            let (facts, length) = (facts(row, 0)?, row.get::<i64>(FACT_COUNT)? as u32);
            let held = row.get::<Vec<i64>>(FACT_COUNT + 1)?.into_iter();
            let mut counts: Vec<_> = held.zip(row.get::<Vec<i64>>(FACT_COUNT + 2)?).collect();
            // Equal messages must have equal sums, to the last bit.
            counts.sort_unstable();
            let scores = counts
                .iter()
                .map(|&(number, n)| scorer.score(number as usize - 1, n as u32, length));
            Ok(Match { facts, score: scores.sum::<f32>() * facts.prior() })
        };
        let mut matches =
            self.db.all(&select, &args).await?.iter().map(score).collect::<Result<_>>()?;
        best(&mut matches, limit);
        Ok(matches)
    }

    async fn containing(
        &mut self,
        text: &str,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Facts>> {
        self.latest(Some(&text.to_lowercase()), filter, limit).await
    }

    async fn windows(&mut self, ids: &[MessageId], reach: usize) -> Result<Vec<Window>> {
        let ids: Vec<i64> = ids.iter().map(|id| id.get()).collect();
        let beside = "FROM message_terms WHERE session_key = c.session_key AND spoken";
        let select = format!(
            "SELECT {MESSAGE}, m.session, c.id, {FACTS}
             FROM message_terms c, LATERAL (
                (SELECT * {beside} AND id < c.id ORDER BY id DESC LIMIT $2)
                UNION ALL SELECT c.*
                UNION ALL (SELECT * {beside} AND id > c.id ORDER BY id LIMIT $2)) t,
                LATERAL (SELECT * FROM messages WHERE id = t.id OFFSET 0) m
             WHERE c.id = ANY($1) ORDER BY c.id, t.id"
        );
        let mut groups: BTreeMap<MessageId, Vec<(SessionId, Entry)>> = BTreeMap::new();
        for row in self.db.all(&select, args![&ids[..], reach as i64]).await? {
            let entry = Entry { facts: facts(&row, 6)?, stored: read::message(&row)? };
            let group = groups.entry(MessageId::new(row.get(5)?)).or_default();
            group.push((row.get::<String>(4)?.into(), entry));
        }
        let mut windows = Vec::new();
        for (center, mut group) in groups {
            let asked = group.iter().find(|(_, entry)| entry.facts.id == center);
            let Some(session) = asked.map(|(session, _)| session.clone()) else { continue };
            // Two sessions may have one key.
            group.retain(|(other, _)| *other == session);
            let entries: Vec<Entry> = group.into_iter().map(|(_, entry)| entry).collect();
            let center = entries.partition_point(|entry| entry.facts.id < center);
            windows.push(Window { session, entries, center });
        }
        Ok(windows)
    }

    async fn session(&mut self, id: &SessionId) -> Result<Option<SessionInfo>> {
        Ok(read::find(self.db, id).await?.map(|(info, _)| info))
    }
}
