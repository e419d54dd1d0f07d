PRAGMA application_id = 1634168436;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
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
INSERT INTO runs VALUES(1,'desk','done','25ad25a70a663aa1e7a331','chat',1577836800016,'done',1,NULL,1577836800027,NULL,NULL,6,'{"head":{"agent":"desk","key":"done","run_id":"25ad25a70a663aa1e7a331","session":"chat","labels":{"tenant":"acme"},"state":"done","since":1577836800027,"claims":1,"lease_ends":1577836815019,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":2,"own_turns":2,"tool_calls":1,"millis":5},"letters_sent":0},"submitted_at":1577836800016,"changes":6,"position":4,"ticket":1,"has":{}}');
INSERT INTO runs VALUES(2,'desk','waiting','f4162b459699d7c2b97b9b','chat',1577836800029,'waiting',2,NULL,NULL,NULL,NULL,4,'{"head":{"agent":"desk","key":"waiting","run_id":"f4162b459699d7c2b97b9b","session":"chat","labels":{"tenant":"acme"},"state":"waiting","since":1577836800036,"claims":1,"lease_ends":1577836815030,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":1,"millis":3},"letters_sent":0},"submitted_at":1577836800029,"changes":4,"position":4,"ticket":2,"has":{"turn":true,"approvals":true}}');
INSERT INTO runs VALUES(3,'desk','queued','6c4e1325b147f28b6ff3c8','chat',1577836800038,'queued',3,NULL,NULL,NULL,NULL,0,'{"head":{"agent":"desk","key":"queued","run_id":"6c4e1325b147f28b6ff3c8","session":"chat","labels":{"tenant":"acme"},"state":"queued","since":1577836800038,"claims":0,"lease_ends":0,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":0,"own_turns":0,"tool_calls":0,"millis":0},"letters_sent":0},"submitted_at":1577836800038,"changes":0,"position":0,"ticket":3,"has":{}}');
INSERT INTO runs VALUES(4,'desk','scheduled','4fd2e84746d67a7bcfc5a5',NULL,1577836800039,'scheduled',NULL,1577840400039,NULL,NULL,NULL,0,'{"head":{"agent":"desk","key":"scheduled","run_id":"4fd2e84746d67a7bcfc5a5","not_before":1577840400039,"state":"scheduled","since":1577836800039,"claims":0,"lease_ends":0,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":0,"own_turns":0,"tool_calls":0,"millis":0},"letters_sent":0},"submitted_at":1577836800039,"changes":0,"position":0,"has":{}}');
INSERT INTO runs VALUES(5,'desk','amended','26bfa855aeaaf496bb7844',NULL,1577836800040,'ready',NULL,1577836800048,NULL,NULL,NULL,6,'{"head":{"agent":"desk","key":"amended","run_id":"26bfa855aeaaf496bb7844","state":"ready","since":1577836800048,"claims":1,"lease_ends":1577836815041,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":true,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":1,"millis":3},"letters_sent":1},"submitted_at":1577836800040,"changes":6,"position":5,"has":{"approvals":true,"unread":true}}');
INSERT INTO runs VALUES(6,'desk','failed','fef7665873dd25ac6b0a82',NULL,1577836800050,'failed',NULL,NULL,1577836801066,'tool_failed',NULL,7,'{"head":{"agent":"desk","key":"failed","run_id":"fef7665873dd25ac6b0a82","state":"failed","since":1577836801066,"claims":1,"lease_ends":1577836816054,"deaths":0,"retries":0,"is_to_cancel":false,"has_news":false,"tally":{"usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0},"turns":1,"own_turns":1,"tool_calls":2,"millis":1012},"letters_sent":0,"error":{"agent":"clerk","session_id":"failed","run_id":"fef7665873dd25ac6b0a82","turn":1,"id":"d12b8b2d0281acb3c8f018","stage":"tool_failed","message":"tool `transfer` timed out after 1s; the outcome is unknown of `transfer` (idempotency key fef7665873dd25ac6b0a82-call00001), `transfer` (idempotency key fef7665873dd25ac6b0a82-call00002)","path":["clerk"],"suppressed":[{"who":"tool `transfer`","message":"timed out after 1s"},{"who":"outbox `pager`","message":"failed: a try failed: the database is down; the page is stored for another try"}],"unknown_calls":[{"tool":"transfer","idempotency_key":"fef7665873dd25ac6b0a82-call00001"},{"tool":"transfer","idempotency_key":"fef7665873dd25ac6b0a82-call00002"}],"key":"failed"}},"submitted_at":1577836800050,"changes":7,"position":5,"has":{"calls":true}}');
INSERT INTO sqlite_sequence VALUES('runs',6);
INSERT INTO inputs VALUES(1,'"pay 1"');
INSERT INTO inputs VALUES(2,'"pay 2"');
INSERT INTO inputs VALUES(3,'"pay 3"');
INSERT INTO inputs VALUES(4,'"pay 4"');
INSERT INTO inputs VALUES(5,'"pay 12"');
INSERT INTO inputs VALUES(6,'"transfer 5 6"');
INSERT INTO outputs VALUES(1,'"pay 1|1"');
INSERT INTO labels VALUES('desk','tenant','acme',1577836800016,1);
INSERT INTO labels VALUES('desk','tenant','acme',1577836800029,2);
INSERT INTO labels VALUES('desk','tenant','acme',1577836800038,3);
INSERT INTO errors VALUES('d12b8b2d0281acb3c8f018',6);
INSERT INTO log VALUES(1,1,0,'{"version":2,"at":1577836800019,"records":[{"opened":{"scope":"","run_id":"25ad25a70a663aa1e7a331","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO log VALUES(1,2,0,'{"version":2,"at":1577836800021,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"pay","arguments":"{\"cents\":1}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"started","made":{"name":"pay","key":{"run_id":"25ad25a70a663aa1e7a331","call_id":"call00001"},"outcome":"unknown"}}}}}]}');
INSERT INTO log VALUES(1,3,0,'{"version":2,"at":1577836800023,"records":[{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"done","made":{"name":"pay","key":{"run_id":"25ad25a70a663aa1e7a331","call_id":"call00001"},"outcome":"succeeded"},"ending":{"result":{"content":"1"}}}}}}]}');
INSERT INTO log VALUES(1,4,0,'{"version":2,"at":1577836800024,"records":[{"step":{"key":{"turn":2},"value":{"reply":{"message":{"content":"pay 1|1"}}}}}]}');
INSERT INTO log VALUES(2,1,0,'{"version":2,"at":1577836800030,"records":[{"opened":{"scope":"","run_id":"f4162b459699d7c2b97b9b","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO log VALUES(2,2,0,'{"version":2,"at":1577836800032,"records":[{"step":{"key":{"turn":3},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00002","tool":"pay","arguments":"{\"cents\":2}"}]}}}}},{"step":{"key":{"call":[3,0]},"value":{"call":{"state":"asked"}}}}]}');
INSERT INTO log VALUES(2,3,1,'{"at":1577836800034,"notes":[{"asked":{"id":"f4162b459699d7c2b97b9b-1","call":"turn:3/call:0","tool":"pay","reasons":["it is money"]}}]}');
INSERT INTO log VALUES(2,4,0,'{"version":2,"at":1577836800034,"records":[{"announced":"f4162b459699d7c2b97b9b-1"}]}');
INSERT INTO log VALUES(5,1,0,'{"version":2,"at":1577836800041,"records":[{"opened":{"scope":"","run_id":"26bfa855aeaaf496bb7844","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO log VALUES(5,2,0,'{"version":2,"at":1577836800043,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"pay","arguments":"{\"cents\":12}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"asked"}}}}]}');
INSERT INTO log VALUES(5,3,1,'{"at":1577836800044,"notes":[{"asked":{"id":"26bfa855aeaaf496bb7844-1","call":"turn:1/call:0","tool":"pay","reasons":["it is money"]}}]}');
INSERT INTO log VALUES(5,4,0,'{"version":2,"at":1577836800045,"records":[{"announced":"26bfa855aeaaf496bb7844-1"}]}');
INSERT INTO log VALUES(5,5,1,'{"at":1577836800048,"notes":[{"answered":{"id":"26bfa855aeaaf496bb7844-1","call":"turn:1/call:0","answer":"approved_with","by":"ada"}}]}');
INSERT INTO log VALUES(6,1,0,'{"version":2,"at":1577836800051,"records":[{"opened":{"scope":"","run_id":"fef7665873dd25ac6b0a82","site":null,"is_pipeline":false,"identity":{"agent":"","label":""}}},{"step":{"key":"input","value":{"patched":null}}}]}');
INSERT INTO log VALUES(6,2,0,'{"version":2,"at":1577836800053,"records":[{"step":{"key":{"turn":1},"value":{"reply":{"message":{"content":"","tool_calls":[{"id":"call00001","tool":"transfer","arguments":"{\"cents\":5}"},{"id":"call00002","tool":"transfer","arguments":"{\"cents\":6}"}]}}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"started","made":{"name":"transfer","key":{"run_id":"fef7665873dd25ac6b0a82","call_id":"call00001"},"outcome":"unknown"}}}}},{"step":{"key":{"call":[1,1]},"value":{"call":{"state":"started","made":{"name":"transfer","key":{"run_id":"fef7665873dd25ac6b0a82","call_id":"call00002"},"outcome":"unknown"}}}}}]}');
INSERT INTO log VALUES(6,3,0,'{"version":2,"at":1577836801057,"records":[{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"fef7665873dd25ac6b0a82","call_id":"call00001"},"outcome":"unknown"},"failure":"timed_out"}}}},{"step":{"key":{"call":[1,0]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"fef7665873dd25ac6b0a82","call_id":"call00001"},"outcome":"unknown"},"failure":"timed_out","ending":{"fatal":{"content":"The call failed, and that ended the run. Its outcome is unknown.","message":"tool `transfer` timed out after 1s"}}}}}},{"step":{"key":{"call":[1,1]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"fef7665873dd25ac6b0a82","call_id":"call00002"},"outcome":"unknown"},"failure":"timed_out"}}}},{"step":{"key":{"call":[1,1]},"value":{"call":{"state":"unknown","made":{"name":"transfer","key":{"run_id":"fef7665873dd25ac6b0a82","call_id":"call00002"},"outcome":"unknown"},"failure":"timed_out","ending":{"fatal":{"content":"The call failed, and that ended the run. Its outcome is unknown.","message":"tool `transfer` timed out after 1s"}}}}}},{"step":{"key":"end","value":{"end":{"failed":{"agent":"clerk","session_id":"failed","run_id":"fef7665873dd25ac6b0a82","turn":1,"id":"d12b8b2d0281acb3c8f018","stage":"tool_failed","message":"tool `transfer` timed out after 1s; the outcome is unknown of `transfer` (idempotency key fef7665873dd25ac6b0a82-call00001), `transfer` (idempotency key fef7665873dd25ac6b0a82-call00002)","path":["clerk"],"suppressed":[{"who":"tool `transfer`","message":"timed out after 1s"}],"unknown_calls":[{"tool":"transfer","idempotency_key":"fef7665873dd25ac6b0a82-call00001"},{"tool":"transfer","idempotency_key":"fef7665873dd25ac6b0a82-call00002"}],"key":"failed"}}}}}]}');
INSERT INTO log VALUES(6,4,0,'{"version":2,"at":1577836801064,"records":[{"step":{"key":"page","value":{"heard":null}}}]}');
INSERT INTO log VALUES(6,5,1,'{"at":1577836801069,"notes":[{"settled":{"idempotency_key":"fef7665873dd25ac6b0a82-call00001","tool":"transfer","settlement":"done","by":"ada"}}]}');
INSERT INTO approvals VALUES('f4162b459699d7c2b97b9b-1',2,'turn:3/call:0',1577836800034,3,1,'{"id":"f4162b459699d7c2b97b9b-1","agent":"desk","key":"waiting","labels":{"tenant":"acme"},"asked_by":["clerk"],"call":"turn:3/call:0","attempt":1,"tool":"pay","arguments":{"cents":2},"reasons":["it is money"],"asked_at":1577836800034}');
INSERT INTO approvals VALUES('26bfa855aeaaf496bb7844-1',5,'turn:1/call:0',1577836800044,5,0,'{"id":"26bfa855aeaaf496bb7844-1","agent":"desk","key":"amended","asked_by":["clerk"],"call":"turn:1/call:0","attempt":1,"tool":"pay","arguments":{"cents":12},"reasons":["it is money"],"asked_at":1577836800044,"answer":{"verdict":{"approved_with":{"cents":7}},"by":"ada","at":1577836800048}}');
INSERT INTO messages VALUES(5,0,0,'{"number":0,"is_blocked":false,"content":"thanks"}');
INSERT INTO calls VALUES('af4ea5a55c59a91badb736',6,'desk',NULL,1577836800053,1,'{"call":{"agent":"desk","key":"failed","labels":{},"tool":"transfer","arguments":{"cents":5},"idempotency_key":"fef7665873dd25ac6b0a82-call00001","attempt":1,"began_at":1577836800053,"standing":"open","reminder":"{\"cents\":5}"},"retries":0,"settled":{"settlement":{"found":{"done":"receipt"}},"by":"ada","at":1577836801069},"session":null,"is_quoted":false}');
INSERT INTO calls VALUES('af4ea5a55c59af1bad4989',6,'desk',NULL,1577836800053,0,'{"call":{"agent":"desk","key":"failed","labels":{},"tool":"transfer","arguments":{"cents":6},"idempotency_key":"fef7665873dd25ac6b0a82-call00002","attempt":1,"began_at":1577836800053,"standing":"open","reminder":"{\"cents\":6}"},"retries":0,"settled":null,"session":null,"is_quoted":false}');
INSERT INTO sessions VALUES('desk','chat','{"current":"waiting","tickets":3,"begun":[2,"waiting"]}');
INSERT INTO histories VALUES('desk','chat',1,0,'{"messages":[{"role":"user","content":"pay 1"},{"role":"assistant","content":"","tool_calls":[{"id":"call00001","tool":"pay","arguments":"{\"cents\":1}"}]},{"role":"tool","call_id":"call00001","tool":"pay","content":"1","is_error":false},{"role":"assistant","content":"pay 1|1"}],"turns":2,"counted":null}');
INSERT INTO pages VALUES('d12b8b2d0281acb3c8f018','pager','d12b8b2d0281acb3c8f018','desk','failed','failed',1577836801062,1577836801950,0,'{"outbox":"pager","run":{"agent":"desk","key":"failed"},"error":{"agent":"clerk","session_id":"failed","run_id":"fef7665873dd25ac6b0a82","turn":1,"id":"d12b8b2d0281acb3c8f018","stage":"tool_failed","message":"tool `transfer` timed out after 1s; the outcome is unknown of `transfer` (idempotency key fef7665873dd25ac6b0a82-call00001), `transfer` (idempotency key fef7665873dd25ac6b0a82-call00002)","path":["clerk"],"suppressed":[{"who":"tool `transfer`","message":"timed out after 1s"}],"unknown_calls":[{"tool":"transfer","idempotency_key":"fef7665873dd25ac6b0a82-call00001"},{"tool":"transfer","idempotency_key":"fef7665873dd25ac6b0a82-call00002"}],"key":"failed"},"stored_at":1577836801062,"due_at":1577836801950,"tries":1,"is_sent":false,"last_failure":"a try failed: the database is down"}');
COMMIT;
