-- When each token was last used on each machine. The tokens themselves are in the ledger.
CREATE TABLE IF NOT EXISTS token_uses
(
    token_id String,
    machine String,
    time DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (token_id, machine);
