CREATE SCHEMA agent_core;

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

-- Version 1 of the receipts of `postgres::once`, which may be in a database that has no store.
--
-- `id` is the SHA-256 of the JSON array of the idempotency key and the name. `result` is JSON, and is null only inside
-- the transaction that makes the receipt.
CREATE TABLE agent_core.receipts_v1 (
    id bytea PRIMARY KEY, idempotency_key text NOT NULL, name text NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now(), result text);
CREATE INDEX receipts_v1_by_age ON agent_core.receipts_v1 (made_at);

DELETE FROM agent_core.format;
INSERT INTO agent_core.approvals OVERRIDING SYSTEM VALUE VALUES ('8a80737b71f42387929b12-1','2','turn:3/call:0','1577836800219','3','1','{"id":"8a80737b71f42387929b12-1","agent":"desk","key":"waiting","labels":{"tenant":"acme"},"asked_by":["clerk"],"call":"turn:3/call:0","attempt":1,"tool":"pay","arguments":{"cents":2},"reasons":["it is money"],"asked_at":1577836800219}');
INSERT INTO agent_core.approvals OVERRIDING SYSTEM VALUE VALUES ('017a1beb1c1ff7f1d5ccb9-1','5','turn:1/call:0','1577836800259','5','0','{"id":"017a1beb1c1ff7f1d5ccb9-1","agent":"desk","key":"amended","asked_by":["clerk"],"call":"turn:1/call:0","attempt":1,"tool":"pay","arguments":{"cents":12},"reasons":["it is money"],"asked_at":1577836800259,"answer":{"verdict":{"approved_with":{"cents":7}},"by":"ada","at":1577836800272}}');
INSERT INTO agent_core.calls OVERRIDING SYSTEM VALUE VALUES ('158e39312b90f164e71180','6','desk',NULL,'1577836800288','0',E'{"call":{"agent":"desk","key":"failed","labels":{},"tool":"transfer","arguments":{"cents":6},"idempotency_key":"7d38ea142de1c6da114029-call00002","attempt":1,"began_at":1577836800288,"standing":"open","reminder":"{\\"cents\\":6}"},"retries":0,"settled":null,"session":null,"is_quoted":false}');
INSERT INTO agent_core.calls OVERRIDING SYSTEM VALUE VALUES ('158e39312b90f964e262d7','6','desk',NULL,'1577836800288','1',E'{"call":{"agent":"desk","key":"failed","labels":{},"tool":"transfer","arguments":{"cents":5},"idempotency_key":"7d38ea142de1c6da114029-call00001","attempt":1,"began_at":1577836800288,"standing":"open","reminder":"{\\"cents\\":5}"},"retries":0,"settled":{"settlement":{"found":{"done":"receipt"}},"by":"ada","at":1577836801322},"session":null,"is_quoted":false}');
INSERT INTO agent_core.calls OVERRIDING SYSTEM VALUE VALUES ('09e7bc32c70133da76c592','7','bank',NULL,'1577836801338','0','{"call":{"agent":"bank","key":"key","labels":{},"tool":"credit","arguments":{},"idempotency_key":"aecc2077f220ce80807500-call00001","attempt":1,"began_at":1577836801338,"standing":"open","reminder":"{}"},"retries":0,"settled":null,"session":null,"is_quoted":false}');
INSERT INTO agent_core.errors OVERRIDING SYSTEM VALUE VALUES ('f6627e6eefdcdf2beeb0e8','6');
INSERT INTO agent_core.errors OVERRIDING SYSTEM VALUE VALUES ('92bfb4a35de48f0bc967a7','7');
INSERT INTO agent_core.format OVERRIDING SYSTEM VALUE VALUES ('1','6fd464c1-bc4b-4057-9517-2b4a214246fa');
INSERT INTO agent_core.histories OVERRIDING SYSTEM VALUE VALUES ('desk','chat','1','0',E'{"messages":[{"role":"user","content":"pay 1"},{"role":"assistant","content":"","tool_calls":[{"id":"call00001","tool":"pay","arguments":"{\\"cents\\":1}"}]},{"role":"tool","call_id":"call00001","tool":"pay","content":"1","is_error":false},{"role":"assistant","content":"pay 1|1"}],"turns":2,"counted":null}');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('1','"pay 1"');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('2','"pay 2"');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('3','"pay 3"');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('4','"pay 4"');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('5','"pay 12"');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('6','"transfer 5 6"');
INSERT INTO agent_core.inputs OVERRIDING SYSTEM VALUE VALUES ('7','"go"');
INSERT INTO agent_core.labels OVERRIDING SYSTEM VALUE VALUES ('desk','tenant','acme','1577836800002','1');
INSERT INTO agent_core.labels OVERRIDING SYSTEM VALUE VALUES ('desk','tenant','acme','1577836800198','2');
INSERT INTO agent_core.labels OVERRIDING SYSTEM VALUE VALUES ('desk','tenant','acme','1577836800237','3');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('1','1','0','{"version":2,"at":1577836800012,"records":[{"opened":{"scope":"","run_id":"23c75d538f99366cb3d978","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('1','2','0',E'{"version":2,"at":1577836800020,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"pay","arguments":"{\\"cents\\":1}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"started","made":{"name":"pay","key":{"run_id":"23c75d538f99366cb3d978","call_id":"call00001"},"outcome":"unknown"}}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('1','3','0','{"version":2,"at":1577836800023,"records":[{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"done","made":{"name":"pay","key":{"run_id":"23c75d538f99366cb3d978","call_id":"call00001"},"outcome":"succeeded"},"ending":{"result":{"content":"1"}}}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('1','4','0','{"version":2,"at":1577836800025,"records":[{"step":{"key":{"turn":2},"value":{"reply":{"message":{"content":"pay 1|1"}}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('2','1','0','{"version":2,"at":1577836800205,"records":[{"opened":{"scope":"","run_id":"8a80737b71f42387929b12","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('2','2','0',E'{"version":2,"at":1577836800209,"records":[{"step":{"key":{"turn":3},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00002","tool":"pay","arguments":"{\\"cents\\":2}"}]}}}}},{"step":{"key":{"call":[3,0]},"value":{"call":{"state":"asked"}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('2','3','1','{"at":1577836800219,"notes":[{"asked":{"id":"8a80737b71f42387929b12-1","call":"turn:3/call:0","tool":"pay","reasons":["it is money"]}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('2','4','0','{"version":2,"at":1577836800216,"records":[{"announced":"8a80737b71f42387929b12-1"}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('5','1','0','{"version":2,"at":1577836800250,"records":[{"opened":{"scope":"","run_id":"017a1beb1c1ff7f1d5ccb9","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('5','2','0',E'{"version":2,"at":1577836800254,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"pay","arguments":"{\\"cents\\":12}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"asked"}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('5','3','1','{"at":1577836800259,"notes":[{"asked":{"id":"017a1beb1c1ff7f1d5ccb9-1","call":"turn:1/call:0","tool":"pay","reasons":["it is money"]}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('5','4','0','{"version":2,"at":1577836800259,"records":[{"announced":"017a1beb1c1ff7f1d5ccb9-1"}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('5','5','1','{"at":1577836800272,"notes":[{"answered":{"id":"017a1beb1c1ff7f1d5ccb9-1","call":"turn:1/call:0","answer":"approved_with","by":"ada"}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('6','1','0','{"version":2,"at":1577836800285,"records":[{"opened":{"scope":"","run_id":"7d38ea142de1c6da114029","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('6','2','0',E'{"version":2,"at":1577836800289,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"transfer","arguments":"{\\"cents\\":5}"},{"id":"call00002","tool":"transfer","arguments":"{\\"cents\\":6}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"started","made":{"name":"transfer","key":{"run_id":"7d38ea142de1c6da114029","call_id":"call00001"},"outcome":"unknown"}}}}},{"step":{"key":{"call":[1,1]},"value":{"call":{"state":"started","made":{"name":"transfer","key":{"run_id":"7d38ea142de1c6da114029","call_id":"call00002"},"outcome":"unknown"}}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('6','3','0','{"version":2,"at":1577836801292,"records":[{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"7d38ea142de1c6da114029","call_id":"call00001"},"outcome":"unknown"},"failure":"timed_out"}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"7d38ea142de1c6da114029","call_id":"call00001"},"outcome":"unknown"},"failure":"timed_out","ending":{"fatal":{"content":"The call failed, and that ended the run. Its outcome is unknown.","message":"tool `transfer` timed out after 1s"}}}}}},{"step":{"key":{"call":[1,1]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"7d38ea142de1c6da114029","call_id":"call00002"},"outcome":"unknown"},"failure":"timed_out"}}}},{"step":{"key":{"call":[1,1]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"7d38ea142de1c6da114029","call_id":"call00002"},"outcome":"unknown"},"failure":"timed_out","ending":{"fatal":{"content":"The call failed, and that ended the run. Its outcome is unknown.","message":"tool `transfer` timed out after 1s"}}}}}},{"step":{"key":"end","value":{"end":{"failed":{"agent":"clerk","session_id":"failed","run_id":"7d38ea142de1c6da114029","turn":1,"id":"f6627e6eefdcdf2beeb0e8","stage":"tool_failed","message":"tool `transfer` timed out after 1s; the outcome is unknown of `transfer` (idempotency key 7d38ea142de1c6da114029-call00001), `transfer` (idempotency key 7d38ea142de1c6da114029-call00002)","path":["clerk"],"suppressed":[{"who":"tool `transfer`","message":"timed out after 1s"}],"unknown_calls":[{"tool":"transfer","idempotency_key":"7d38ea142de1c6da114029-call00001"},{"tool":"transfer","idempotency_key":"7d38ea142de1c6da114029-call00002"}],"key":"failed"}}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('6','4','0','{"version":2,"at":1577836801306,"records":[{"step":{"key":"page","value":{"heard":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('6','5','1','{"at":1577836801322,"notes":[{"settled":{"idempotency_key":"7d38ea142de1c6da114029-call00001","tool":"transfer","settlement":"done","by":"ada"}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('7','1','0','{"version":2,"at":1577836801334,"records":[{"opened":{"scope":"","run_id":"aecc2077f220ce80807500","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('7','2','0','{"version":2,"at":1577836801338,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"credit","arguments":"{}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"started","made":{"name":"credit","key":{"run_id":"aecc2077f220ce80807500","call_id":"call00001"},"outcome":"unknown"}}}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('7','4','0','{"version":2,"at":1577836801348,"records":[{"step":{"key":"page","value":{"heard":null}}}]}');
INSERT INTO agent_core.log OVERRIDING SYSTEM VALUE VALUES ('7','3','0','{"version":2,"at":1577836801346,"records":[{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"unknown","made":{"name":"credit","key":{"run_id":"aecc2077f220ce80807500","call_id":"call00001"},"outcome":"unknown"},"failure":"interrupted"}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"unknown","made":{"name":"credit","key":{"run_id":"aecc2077f220ce80807500","call_id":"call00001"},"outcome":"unknown"},"failure":"interrupted","ending":{"fatal":{"content":"The call failed, and that ended the run. Its outcome is unknown.","message":"tool `credit` failed: the database is down"}}}}}},{"step":{"key":"end","value":{"end":{"failed":{"agent":"bank","session_id":"key","run_id":"aecc2077f220ce80807500","turn":1,"id":"92bfb4a35de48f0bc967a7","stage":"tool_failed","message":"tool `credit` failed: the database is down; the outcome is unknown of `credit` (idempotency key aecc2077f220ce80807500-call00001)","path":["bank"],"causes":["the database is down","the outcome is unknown","the database is down"],"unknown_calls":[{"tool":"credit","idempotency_key":"aecc2077f220ce80807500-call00001"}],"key":"key"}}}}}]}');
INSERT INTO agent_core.messages OVERRIDING SYSTEM VALUE VALUES ('5','0','0','{"number":0,"is_blocked":false,"content":"thanks"}');
INSERT INTO agent_core.outputs OVERRIDING SYSTEM VALUE VALUES ('1','"pay 1|1"');
INSERT INTO agent_core.pages OVERRIDING SYSTEM VALUE VALUES ('f6627e6eefdcdf2beeb0e8','pager','f6627e6eefdcdf2beeb0e8','desk','failed','failed','1577836801300','1577836802103','0','{"outbox":"pager","run":{"agent":"desk","key":"failed"},"error":{"agent":"clerk","session_id":"failed","run_id":"7d38ea142de1c6da114029","turn":1,"id":"f6627e6eefdcdf2beeb0e8","stage":"tool_failed","message":"tool `transfer` timed out after 1s; the outcome is unknown of `transfer` (idempotency key 7d38ea142de1c6da114029-call00001), `transfer` (idempotency key 7d38ea142de1c6da114029-call00002)","path":["clerk"],"suppressed":[{"who":"tool `transfer`","message":"timed out after 1s"}],"unknown_calls":[{"tool":"transfer","idempotency_key":"7d38ea142de1c6da114029-call00001"},{"tool":"transfer","idempotency_key":"7d38ea142de1c6da114029-call00002"}],"key":"failed"},"stored_at":1577836801300,"due_at":1577836802103,"tries":1,"is_sent":false,"last_failure":"a try failed: the database is down"}');
INSERT INTO agent_core.receipts_v1 OVERRIDING SYSTEM VALUE VALUES (E'\\x52722e1ca99dc7ff9b8e6c5fb131a9e2d24823eb8ed56ad512c1739e27945f67','aecc2077f220ce80807500-call00001','credit','2026-12-31 03:12:59.706618+00','70');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('2','desk','waiting','8a80737b71f42387929b12','chat','1577836800198','waiting','2',NULL,NULL,NULL,NULL,'4','{"head":{"agent":"desk","key":"waiting","run_id":"8a80737b71f42387929b12","session":"chat","labels":{"tenant":"acme"},"state":"waiting","since":1577836800227,"claims":1,"lease_ends":1577836815205,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":1,"millis":10},"letters_sent":0},"submitted_at":1577836800198,"changes":4,"position":4,"ticket":2,"has":{"turn":true,"approvals":true}}');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('3','desk','queued','3ca9e615d6b86a04a8be40','chat','1577836800237','queued','3',NULL,NULL,NULL,NULL,'0','{"head":{"agent":"desk","key":"queued","run_id":"3ca9e615d6b86a04a8be40","session":"chat","labels":{"tenant":"acme"},"state":"queued","since":1577836800237,"claims":0,"lease_ends":0,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":0,"own_turns":0,"tool_calls":0,"millis":0},"letters_sent":0},"submitted_at":1577836800237,"changes":0,"position":0,"ticket":3,"has":{}}');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('4','desk','scheduled','be943c28ccf97446090a25',NULL,'1577836800243','scheduled',NULL,'1577840400242',NULL,NULL,NULL,'0','{"head":{"agent":"desk","key":"scheduled","run_id":"be943c28ccf97446090a25","not_before":1577840400242,"state":"scheduled","since":1577836800243,"claims":0,"lease_ends":0,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":0,"own_turns":0,"tool_calls":0,"millis":0},"letters_sent":0},"submitted_at":1577836800243,"changes":0,"position":0,"has":{}}');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('1','desk','done','23c75d538f99366cb3d978','chat','1577836800002','done','1',NULL,'1577836800188',NULL,NULL,'6','{"head":{"agent":"desk","key":"done","run_id":"23c75d538f99366cb3d978","session":"chat","labels":{"tenant":"acme"},"state":"done","since":1577836800188,"claims":1,"lease_ends":1577836815012,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":2,"own_turns":2,"tool_calls":1,"millis":14},"letters_sent":0},"submitted_at":1577836800002,"changes":6,"position":4,"ticket":1,"has":{}}');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('5','desk','amended','017a1beb1c1ff7f1d5ccb9',NULL,'1577836800246','ready',NULL,'1577836800272',NULL,NULL,NULL,'6','{"head":{"agent":"desk","key":"amended","run_id":"017a1beb1c1ff7f1d5ccb9","state":"ready","since":1577836800272,"claims":1,"lease_ends":1577836815250,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":true,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":1,"millis":8},"letters_sent":1},"submitted_at":1577836800246,"changes":6,"position":5,"has":{"approvals":true,"unread":true}}');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('6','desk','failed','7d38ea142de1c6da114029',NULL,'1577836800281','failed',NULL,NULL,'1577836801312','tool_failed',NULL,'7','{"head":{"agent":"desk","key":"failed","run_id":"7d38ea142de1c6da114029","state":"failed","since":1577836801312,"claims":1,"lease_ends":1577836816290,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":2,"millis":1020},"letters_sent":0,"error":{"agent":"clerk","session_id":"failed","run_id":"7d38ea142de1c6da114029","turn":1,"id":"f6627e6eefdcdf2beeb0e8","stage":"tool_failed","message":"tool `transfer` timed out after 1s; the outcome is unknown of `transfer` (idempotency key 7d38ea142de1c6da114029-call00001), `transfer` (idempotency key 7d38ea142de1c6da114029-call00002)","path":["clerk"],"suppressed":[{"who":"tool `transfer`","message":"timed out after 1s"},{"who":"outbox `pager`","message":"failed: a try failed: the database is down; the page is stored for another try"}],"unknown_calls":[{"tool":"transfer","idempotency_key":"7d38ea142de1c6da114029-call00001"},{"tool":"transfer","idempotency_key":"7d38ea142de1c6da114029-call00002"}],"key":"failed"}},"submitted_at":1577836800281,"changes":7,"position":5,"has":{"calls":true}}');
INSERT INTO agent_core.runs OVERRIDING SYSTEM VALUE VALUES ('7','bank','key','aecc2077f220ce80807500',NULL,'1577836801329','failed',NULL,NULL,'1577836801353','tool_failed',NULL,'5','{"head":{"agent":"bank","key":"key","run_id":"aecc2077f220ce80807500","state":"failed","since":1577836801353,"claims":1,"lease_ends":1577836816334,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":1,"millis":14},"letters_sent":0,"error":{"agent":"bank","session_id":"key","run_id":"aecc2077f220ce80807500","turn":1,"id":"92bfb4a35de48f0bc967a7","stage":"tool_failed","message":"tool `credit` failed: the database is down; the outcome is unknown of `credit` (idempotency key aecc2077f220ce80807500-call00001)","path":["bank"],"causes":["the database is down","the outcome is unknown","the database is down"],"unknown_calls":[{"tool":"credit","idempotency_key":"aecc2077f220ce80807500-call00001"}],"key":"key"}},"submitted_at":1577836801329,"changes":5,"position":4,"has":{"calls":true}}');
INSERT INTO agent_core.sessions OVERRIDING SYSTEM VALUE VALUES ('desk','chat','{"current":"waiting","tickets":3,"begun":[2,"waiting"]}');
SELECT setval('agent_core.runs_number_seq', 7);
