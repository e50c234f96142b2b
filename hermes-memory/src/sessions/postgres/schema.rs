//! The tables.

use hermes_postgres::store::Schema;

// `message_terms` holds terms. Other terms need a step here that has them made again.
const _: () = assert!(hermes_text::TERMS_VERSION == 1);

/// A session's context is its messages from `context_from` on that are not `outside` it. `kept`
/// holds the columns of `state.db` that mean nothing here. `message_terms` has a row for each
/// message of a transcript, written with it.
pub(super) const SESSIONS: Schema = Schema {
    name: "sessions",
    steps: &["
        CREATE TABLE sessions (
            id text COLLATE \"C\" PRIMARY KEY,
            who text NOT NULL,
            source text NOT NULL,
            model text,
            parent text COLLATE \"C\" REFERENCES sessions ON DELETE SET NULL,
            parent_kind text,
            cwd text,
            title text,
            started_at timestamptz NOT NULL,
            last_active timestamptz NOT NULL,
            end_reason text,
            message_count bigint NOT NULL DEFAULT 0,
            model_calls bigint NOT NULL DEFAULT 0,
            usage text NOT NULL DEFAULT '{}',
            revision bigint NOT NULL DEFAULT 0,
            context_from bigint NOT NULL DEFAULT 0,
            archived boolean NOT NULL DEFAULT false,
            kept text,
            UNIQUE (who, title) DEFERRABLE);
        CREATE INDEX ON sessions (last_active);
        CREATE INDEX ON sessions (parent) WHERE parent IS NOT NULL;
        CREATE TABLE session_state (
            session text COLLATE \"C\" REFERENCES sessions ON DELETE CASCADE,
            key text,
            value text NOT NULL,
            PRIMARY KEY (session, key));
        CREATE TABLE messages (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            session text COLLATE \"C\" NOT NULL REFERENCES sessions ON DELETE CASCADE,
            message text NOT NULL,
            at timestamptz NOT NULL,
            finish_reason text,
            copy boolean NOT NULL,
            undone boolean NOT NULL,
            outside boolean NOT NULL,
            foreign_role boolean NOT NULL,
            kept text);
        CREATE INDEX ON messages (session, id);
        CREATE TABLE message_terms (
            id bigint PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
            session_key bigint NOT NULL,
            user_key bigint NOT NULL,
            source_key bigint NOT NULL,
            role_key bigint NOT NULL,
            micros bigint NOT NULL,
            prior float8 NOT NULL,
            length bigint NOT NULL,
            spoken boolean NOT NULL,
            terms tsvector NOT NULL,
            lowercase text NOT NULL);
        CREATE INDEX ON message_terms (user_key, id);
        CREATE INDEX ON message_terms (session_key, id) WHERE spoken;
        CREATE INDEX ON message_terms USING gin (terms) WITH (gin_pending_list_limit = 64)"],
};

/// Made only where pgvector is. A message that the embedder refused has no `embedding`.
pub(super) const VECTORS: Schema = Schema {
    name: "vectors",
    steps: &["DO $$ BEGIN EXECUTE format(
        'CREATE TABLE message_vectors (
            id bigint PRIMARY KEY REFERENCES message_terms ON DELETE CASCADE,
            model text NOT NULL,
            embedding %s.vector)',
        (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')); END $$"],
};
