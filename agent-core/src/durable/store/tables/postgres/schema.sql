-- Version 1 of the store. In each table, `value` is JSON and the other columns only index it. It is kept as text, since
-- `jsonb` refuses NUL and rewrites numbers. Times are milliseconds since the Unix epoch, and flags are 0 or 1.

CREATE TABLE agent_core.format (version bigint NOT NULL, store text NOT NULL);
INSERT INTO agent_core.format VALUES (1, gen_random_uuid());

-- Each step rewrites its run's row. With room in the row's page, that touches no index.
CREATE TABLE agent_core.runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    agent text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL, run_id text COLLATE "C" NOT NULL UNIQUE,
    session text COLLATE "C", submitted_at bigint NOT NULL, state text COLLATE "C" NOT NULL,
    ticket bigint, due_at bigint, ended_at bigint, stage text COLLATE "C", cause text COLLATE "C",
    changes bigint NOT NULL, value text NOT NULL, UNIQUE (agent, key))
    WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX runs_due ON agent_core.runs (agent, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_ended ON agent_core.runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_queued ON agent_core.runs (agent, session, ticket) WHERE state = 'queued';
CREATE INDEX runs_of_agent ON agent_core.runs (agent, submitted_at, number);
CREATE INDEX runs_of_state ON agent_core.runs (agent, state, submitted_at, number);
CREATE INDEX runs_of_stage ON agent_core.runs (agent, stage, submitted_at, number) WHERE stage IS NOT NULL;
CREATE INDEX runs_of_cause ON agent_core.runs (agent, cause, submitted_at, number) WHERE cause IS NOT NULL;
CREATE INDEX runs_of_session ON agent_core.runs (agent, session, submitted_at, number) WHERE session IS NOT NULL;

CREATE TABLE agent_core.inputs (run bigint PRIMARY KEY, value text NOT NULL);
CREATE TABLE agent_core.outputs (run bigint PRIMARY KEY, value text NOT NULL);

CREATE TABLE agent_core.labels (
    agent text COLLATE "C", name text COLLATE "C", value text COLLATE "C", submitted_at bigint, run bigint,
    PRIMARY KEY (agent, name, value, submitted_at, run));
CREATE INDEX labels_of_run ON agent_core.labels (run);

CREATE TABLE agent_core.errors (id text COLLATE "C", run bigint, PRIMARY KEY (id, run));
CREATE INDEX errors_of_run ON agent_core.errors (run);

CREATE TABLE agent_core.log (
    run bigint, position bigint, is_notes bigint NOT NULL, value text NOT NULL, PRIMARY KEY (run, position));

CREATE TABLE agent_core.drafts (run bigint, number bigint, value text NOT NULL, PRIMARY KEY (run, number));

CREATE TABLE agent_core.approvals (
    id text COLLATE "C" PRIMARY KEY, run bigint NOT NULL, call text COLLATE "C" NOT NULL, asked_at bigint NOT NULL,
    position bigint NOT NULL, is_open bigint NOT NULL, value text NOT NULL);
CREATE INDEX approvals_of_run ON agent_core.approvals (run, position);
CREATE INDEX approvals_of_call ON agent_core.approvals (run, call);
CREATE INDEX approvals_open ON agent_core.approvals (asked_at, id) WHERE is_open = 1;

CREATE TABLE agent_core.messages (
    run bigint, number bigint, is_blocked bigint NOT NULL, value text NOT NULL, PRIMARY KEY (run, number));

CREATE TABLE agent_core.calls (
    id text COLLATE "C" PRIMARY KEY, run bigint NOT NULL, agent text COLLATE "C" NOT NULL, session text COLLATE "C",
    began_at bigint NOT NULL, is_settled bigint NOT NULL, value text NOT NULL);
CREATE INDEX calls_of_run ON agent_core.calls (run);
CREATE INDEX calls_of_session ON agent_core.calls (agent, session) WHERE session IS NOT NULL;
CREATE INDEX calls_unsettled ON agent_core.calls (began_at, id) WHERE is_settled = 0;

CREATE TABLE agent_core.sessions (
    agent text COLLATE "C", id text COLLATE "C", value text NOT NULL, PRIMARY KEY (agent, id))
    WITH (fillfactor = 70);

CREATE TABLE agent_core.histories (
    agent text COLLATE "C", session text COLLATE "C", ticket bigint, replaces bigint NOT NULL, value text NOT NULL,
    PRIMARY KEY (agent, session, ticket));

CREATE TABLE agent_core.pages (
    id text COLLATE "C", outbox text COLLATE "C", about text COLLATE "C" NOT NULL,
    agent text COLLATE "C", key text COLLATE "C", session text COLLATE "C",
    stored_at bigint NOT NULL, due_at bigint, is_sent bigint NOT NULL, value text NOT NULL, PRIMARY KEY (id, outbox));
CREATE INDEX pages_due ON agent_core.pages (outbox, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX pages_by_age ON agent_core.pages (is_sent, stored_at);
CREATE INDEX pages_about ON agent_core.pages (about);
CREATE INDEX pages_of_run ON agent_core.pages (agent, key) WHERE key IS NOT NULL;
CREATE INDEX pages_of_session ON agent_core.pages (agent, session) WHERE session IS NOT NULL;

-- The store's clock.
CREATE FUNCTION agent_core.now() RETURNS bigint LANGUAGE sql
    AS $$ SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint $$;

-- Makes this transaction's commit one that the server and its synchronous standbys will not forget. Gives the time.
CREATE FUNCTION agent_core.begin_write() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN agent_core.now();
END $$;

-- Writes a step of each of many runs at once, and gives the numbers of those that it has written.
--
-- The worker has worked out each new row from the last one that it saw, at a time that it has estimated. So a step is
-- written only if nobody has changed the row since, and if the estimate is close. This waits for no other transaction.
CREATE FUNCTION agent_core.write_steps(
    estimate bigint,
    run_numbers bigint[], run_changes bigint[], run_due_at bigint[], run_values text[],
    run_positions bigint[], run_records text[],
    draft_runs bigint[], draft_numbers bigint[], draft_values text[],
    stale_runs bigint[], stale_numbers bigint[])
RETURNS bigint[] LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    written bigint[];
BEGIN
    IF abs(agent_core.begin_write() - estimate) > 1000 THEN
        RETURN '{}';
    END IF;
    WITH steps AS (
        SELECT s.*
        FROM unnest(run_numbers, run_changes, run_due_at, run_values, run_positions, run_records)
            AS s (number, changes, due_at, value, position, records),
            LATERAL (
                SELECT FROM agent_core.runs r WHERE r.number = s.number AND r.changes = s.changes - 1
                FOR UPDATE SKIP LOCKED) AS unchanged
    ), updated AS (
        UPDATE agent_core.runs r SET changes = s.changes, due_at = s.due_at, value = s.value
        FROM steps s WHERE r.number = s.number AND r.number = ANY (run_numbers)
    ), logged AS (
        INSERT INTO agent_core.log SELECT number, position, 0, records FROM steps WHERE records IS NOT NULL
    )
    SELECT coalesce(array_agg(number), '{}') INTO written FROM steps;

    IF cardinality(stale_runs) > 0 THEN
        DELETE FROM agent_core.drafts d USING unnest(stale_runs, stale_numbers) AS s (run, number)
        WHERE d.run = s.run AND d.number = s.number AND d.run = ANY (written);
    END IF;
    IF cardinality(draft_runs) > 0 THEN
        INSERT INTO agent_core.drafts
        SELECT * FROM unnest(draft_runs, draft_numbers, draft_values) AS d (run, number, value)
        WHERE d.run = ANY (written) ON CONFLICT DO NOTHING;
    END IF;
    RETURN written;
END $$;
