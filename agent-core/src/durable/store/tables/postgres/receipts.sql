-- Version 1 of the receipts of `postgres::once`, which may be in a database that has no store.
--
-- `id` is the SHA-256 of the JSON array of the idempotency key and the name. `result` is JSON, and is null only inside
-- the transaction that makes the receipt.
CREATE TABLE agent_core.receipts_v1 (
    id bytea PRIMARY KEY, idempotency_key text NOT NULL, name text NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now(), result text);
CREATE INDEX receipts_v1_by_age ON agent_core.receipts_v1 (made_at);
