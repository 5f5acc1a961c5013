-- What approvals and budgets compare. All of it is taken from a call before it is redacted.
--   repository      The project that a shell or file call was made in, such as acme/site.
--   effect_digests  For a call that needs approval, a digest of each effect and its target.
--   target_digest   The digest of the target, if the caller named it.
--   amounts         The numbers in the arguments, as JSON. Older rows have only their arguments.
ALTER TABLE spans
    ADD COLUMN IF NOT EXISTS repository LowCardinality(String),
    ADD COLUMN IF NOT EXISTS effect_digests String,
    ADD COLUMN IF NOT EXISTS target_digest String,
    ADD COLUMN IF NOT EXISTS amounts String DEFAULT arguments;

ALTER TABLE call_revisions
    ADD COLUMN IF NOT EXISTS repository LowCardinality(String),
    ADD COLUMN IF NOT EXISTS effect_digests String CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS target_digest String CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS amounts String DEFAULT arguments CODEC(ZSTD(1));

-- A view keeps the columns that it was made with, so it is made again.
CREATE OR REPLACE VIEW calls AS
SELECT
    *,
    multiIf(
        refusal_decision != '', refusal_decision,
        barred != '' OR boundary_breach != '' OR history_breach != '', 'deny',
        approved, 'allow',
        'needs_approval'
    ) AS decision
FROM call_revisions FINAL
WHERE outermost AND NOT superseded;

ALTER TABLE alert_revisions ADD COLUMN IF NOT EXISTS repository String AFTER environment;

CREATE OR REPLACE VIEW alerts AS SELECT * FROM alert_revisions FINAL;
