-- Version 2 of the store. In each table, `value` is JSON and the other columns only index it.

CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, key TEXT NOT NULL,
    run_id TEXT NOT NULL UNIQUE, session TEXT, submitted_at INTEGER NOT NULL, state TEXT NOT NULL,
    ticket INTEGER, due_at INTEGER, ended_at INTEGER, stage TEXT, cause TEXT,
    changes INTEGER NOT NULL, value TEXT NOT NULL, UNIQUE (agent, key));
CREATE INDEX runs_due ON runs (agent, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_queued ON runs (agent, session, state, ticket) WHERE state = 'queued';
CREATE INDEX runs_of_agent ON runs (agent, submitted_at);
CREATE INDEX runs_of_state ON runs (agent, state, submitted_at);
CREATE INDEX runs_of_stage ON runs (agent, stage, submitted_at) WHERE stage IS NOT NULL;
CREATE INDEX runs_of_cause ON runs (agent, cause, submitted_at) WHERE cause IS NOT NULL;
CREATE INDEX runs_of_session ON runs (agent, session, submitted_at) WHERE session IS NOT NULL;

CREATE TABLE inputs (run INTEGER PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE outputs (run INTEGER PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE labels (
    agent TEXT, name TEXT, value TEXT, submitted_at INTEGER, run INTEGER,
    PRIMARY KEY (agent, name, value, submitted_at, run)) WITHOUT ROWID;
CREATE INDEX labels_of_run ON labels (run);

CREATE TABLE errors (id TEXT, run INTEGER, PRIMARY KEY (id, run)) WITHOUT ROWID;
CREATE INDEX errors_of_run ON errors (run);

CREATE TABLE log (
    run INTEGER NOT NULL, position INTEGER NOT NULL, is_notes INTEGER NOT NULL, value TEXT NOT NULL,
    UNIQUE (run, position));

CREATE TABLE drafts (
    run INTEGER, number INTEGER, value TEXT NOT NULL, PRIMARY KEY (run, number)) WITHOUT ROWID;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY, run INTEGER NOT NULL, call TEXT NOT NULL, asked_at INTEGER NOT NULL,
    position INTEGER NOT NULL, is_open INTEGER NOT NULL, value TEXT NOT NULL);
CREATE INDEX approvals_of_run ON approvals (run, position);
CREATE INDEX approvals_of_call ON approvals (run, call);
CREATE INDEX approvals_open ON approvals (asked_at, id) WHERE is_open = 1;

CREATE TABLE messages (
    run INTEGER NOT NULL, number INTEGER NOT NULL, is_blocked INTEGER NOT NULL, value TEXT NOT NULL,
    UNIQUE (run, number));

CREATE TABLE calls (
    id TEXT PRIMARY KEY, run INTEGER NOT NULL, agent TEXT NOT NULL, session TEXT,
    began_at INTEGER NOT NULL, is_settled INTEGER NOT NULL, value TEXT NOT NULL);
CREATE INDEX calls_of_run ON calls (run);
CREATE INDEX calls_of_session ON calls (agent, session) WHERE session IS NOT NULL;
CREATE INDEX calls_unsettled ON calls (began_at, id) WHERE is_settled = 0;

CREATE TABLE sessions (agent TEXT, id TEXT, value TEXT NOT NULL, PRIMARY KEY (agent, id)) WITHOUT ROWID;

CREATE TABLE histories (
    agent TEXT NOT NULL, session TEXT NOT NULL, ticket INTEGER NOT NULL, replaces INTEGER NOT NULL,
    value TEXT NOT NULL, UNIQUE (agent, session, ticket));

CREATE TABLE pages (
    id TEXT NOT NULL, outbox TEXT NOT NULL, about TEXT NOT NULL, agent TEXT, key TEXT, session TEXT,
    stored_at INTEGER NOT NULL, due_at INTEGER, is_sent INTEGER NOT NULL, value TEXT NOT NULL,
    UNIQUE (id, outbox));
CREATE INDEX pages_due ON pages (outbox, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX pages_by_age ON pages (is_sent, stored_at);
CREATE INDEX pages_about ON pages (about);
CREATE INDEX pages_of_run ON pages (agent, key) WHERE key IS NOT NULL;
CREATE INDEX pages_of_session ON pages (agent, session) WHERE session IS NOT NULL;
