-- `steps` and `runs` give a result as the API does: as hooks left it, and in its readable form.

-- A value that plain JSON would change has two forms. The second is cut out of the text, since the
-- JSON operators refuse one that holds U+0000.
CREATE FUNCTION _shown(value text) RETURNS json IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN starts_with(value, '{"$python":')
            THEN left(substr(value, strpos(value, ',"$value":') + 10), -1) ELSE value END::json;

-- With the positions of its values, which are read only if they are asked for.
CREATE OR REPLACE VIEW _steps AS
WITH numbered AS (
    SELECT id, session, (fields ->> 'step')::integer AS step,
           stream, seq, place, written_at, type, fields, has_value,
           type = 'step.ended' OR fields ->> 'point' IN ('after_model', 'after_tool') AS is_review
    FROM _history WHERE type NOT IN ('reply.streamed', 'step.printed')
), h AS (
    -- A fork plans open calls afresh, so a step's gates and attempts count only in its home:
    -- the stream that first ended it, or else the session itself.
    SELECT *, stream = coalesce(first_value(CASE WHEN type = 'step.ended' THEN stream END) OVER (
        PARTITION BY session, id, step ORDER BY type <> 'step.ended', seq), id) AS at_home
    FROM numbered
), s AS (
    SELECT id, session, step,
           (array_agg(fields) FILTER (WHERE type = 'step.planned'))[1] AS planned,
           max(place) FILTER (WHERE type = 'step.planned') AS proposed,
           min(written_at) AS planned_at,
           max(place) FILTER (
               WHERE has_value AND at_home AND fields ->> 'point' = 'before_tool') AS rewritten,
           -- What hooks made of the outcome, or the outcome itself if it came after them.
           max(place) FILTER (WHERE is_review) AS told,
           (array_agg(fields ORDER BY seq DESC) FILTER (WHERE is_review))[1] AS review,
           max(place) FILTER (WHERE type = 'step.ended') AS ended,
           max(place) FILTER (WHERE at_home AND starts_with(type, 'gate.')) AS gated,
           max(place) FILTER (WHERE has_value AND at_home AND starts_with(type, 'gate.')) AS edited,
           (array_agg(fields ->> 'name' ORDER BY seq DESC)
               FILTER (WHERE type = 'step.started'))[1] AS started_as,
           count(*) FILTER (WHERE at_home AND type = 'step.started') AS attempts,
           min(written_at) FILTER (WHERE at_home AND type = 'step.started') AS started_at,
           (array_agg(type ORDER BY seq DESC) FILTER (WHERE at_home AND type IN (
               'gate.opened', 'gate.approved', 'step.started', 'attempt.failed')))[1] AS latest,
           (array_agg(fields ORDER BY seq DESC)
               FILTER (WHERE at_home AND type = 'attempt.failed'))[1] AS failure,
           (array_agg(fields ORDER BY seq DESC) FILTER (WHERE type = 'step.ended'))[1] AS outcome,
           bool_and(stream <> id) FILTER (WHERE type = 'step.ended') AS inherited,
           max(written_at) FILTER (WHERE type = 'step.ended') AS ended_at,
           bool_or(at_home AND fields ? 'usage') AND NOT bool_or(fields ? 'replaced') AS counted,
           sum((fields #>> '{usage,input_tokens}')::bigint) FILTER (WHERE at_home) AS input_tokens,
           sum((fields #>> '{usage,output_tokens}')::bigint) FILTER (WHERE at_home) AS output_tokens
    FROM h WHERE step IS NOT NULL GROUP BY session, id, step
), reviewed AS (
    SELECT *, outcome ->> 'status' = 'done' AS is_done, review ? 'rewritten' AS is_rewritten,
           trim('The result was withheld. ' || (review ->> 'blocked')) AS withheld
    FROM s
)
SELECT id, session,
       planned ->> 'run' AS run,
       step,
       planned ->> 'kind' AS kind,
       coalesce(started_as, planned ->> 'name') AS name,
       CASE WHEN outcome IS NOT NULL THEN outcome ->> 'status'
            WHEN latest = 'gate.opened' OR planned ->> 'kind' IN ('sleep', 'signal') THEN 'waiting'
            WHEN latest = 'step.started' THEN 'running'
            WHEN latest = 'attempt.failed' AND failure ->> 'retry_at' IS NULL THEN 'failed'
            ELSE 'planned' END AS status,
       (coalesce(CASE WHEN edited = gated THEN edited END, rewritten, proposed))[2] AS input_pos,
       (CASE WHEN is_done AND is_rewritten THEN told ELSE ended END)[2] AS output_pos,
       CASE WHEN NOT is_done AND is_rewritten THEN
                (SELECT _readable(value)::json #>> '{}' FROM _events WHERE pos = told[2])
            WHEN NOT is_done AND withheld IS NOT NULL THEN withheld
            WHEN outcome IS NOT NULL THEN outcome ->> 'error'
            WHEN latest = 'attempt.failed' THEN failure ->> 'error' END AS error,
       attempts,
       CASE WHEN planned ->> 'kind' IN ('prompt', 'steer', 'reset') THEN ended_at
            WHEN planned ->> 'kind' IN ('sleep', 'signal', 'value') THEN planned_at
            ELSE started_at END AS started_at,
       ended_at,
       CASE WHEN counted THEN coalesce(input_tokens, 0)::bigint END AS input_tokens,
       CASE WHEN counted THEN coalesce(output_tokens, 0)::bigint END AS output_tokens,
       coalesce(inherited, false) AS inherited,
       (planned ->> 'again')::integer AS again,
       CASE WHEN is_done THEN withheld END AS withheld
FROM reviewed;

CREATE OR REPLACE VIEW steps AS
SELECT session, run, step, kind, name, status,
       (SELECT value::json FROM _events WHERE pos = input_pos) AS input,
       CASE WHEN withheld IS NULL THEN (SELECT _shown(value) FROM _events WHERE pos = output_pos)
            WHEN kind = 'model' THEN json_build_object('text', withheld, 'calls', '[]'::json)
            ELSE to_json(withheld) END AS output,
       error, attempts, started_at, ended_at, input_tokens, output_tokens, inherited
FROM _steps ORDER BY session COLLATE "C", step;

CREATE OR REPLACE VIEW runs AS
SELECT named.name AS session, r.run,
       coalesce((SELECT _fields(value) ->> 'name' FROM _events WHERE pos = configured[2]),
                requested ->> 'agent') AS agent,
       (SELECT _readable(value)::json #>> '{}' FROM _events
        WHERE pos = coalesce(prompt_pos, requested_pos)) AS prompt,
       CASE WHEN latest.type = 'run.ended' THEN latest.fields ->> 'status'
            WHEN latest.type = 'run.paused' THEN 'paused'
            WHEN steps IS NULL THEN 'queued'
            WHEN waiting OR (in_doubt AND NOT rolled_back) THEN 'waiting'
            ELSE 'running' END AS status,
       latest.fields ->> 'reason' AS reason,
       _shown(latest.value) AS output,
       requested ->> 'request_id' AS request_id,
       coalesce(steps, 0) AS steps,
       requested_at,
       CASE WHEN latest.type = 'run.ended' THEN latest.written_at END AS ended_at,
       coalesce(input_tokens, 0)::bigint AS input_tokens,
       coalesce(output_tokens, 0)::bigint AS output_tokens,
       inherited
FROM _sessions named, LATERAL (
    -- A full join is never a nested loop, which would be quadratic in a session's runs.
    SELECT * FROM (
        SELECT fields ->> 'run' AS run,
               (array_agg(fields) FILTER (WHERE type = 'run.requested'))[1] AS requested,
               min(pos) FILTER (WHERE type = 'run.requested') AS requested_pos,
               bool_or(stream <> id) FILTER (WHERE type = 'run.requested') AS inherited,
               min(seq) AS seq,
               min(written_at) AS requested_at,
               max(place) FILTER (WHERE type = 'run.configured') AS configured,
               max(place) FILTER (WHERE type IN (
                   'run.paused', 'run.resumed', 'run.ended', 'rollback.begun')) AS changed,
               bool_or(type = 'rollback.begun') AS rolled_back
        FROM _history
        WHERE id = named.id AND (starts_with(type, 'run.') OR type = 'rollback.begun')
        GROUP BY 1
    ) own FULL JOIN (
        SELECT run,
               count(*) AS steps,
               bool_or(status = 'waiting' AND kind NOT IN ('sleep', 'signal'))
                   OR bool_and(kind IN ('sleep', 'signal'))
                      FILTER (WHERE ended_at IS NULL AND kind <> 'summary') AS waiting,
               NOT coalesce(array_agg(again) FILTER (WHERE again IS NOT NULL), '{}') @>
                   array_agg(step) FILTER (WHERE kind = 'task' AND status = 'interrupted')
                   AS in_doubt,
               (max(ARRAY[step, output_pos])
                   FILTER (WHERE kind = 'prompt' AND output_pos IS NOT NULL))[2] AS prompt_pos,
               sum(input_tokens) AS input_tokens,
               sum(output_tokens) AS output_tokens
        FROM _steps WHERE id = named.id GROUP BY run
    ) taken USING (run)
    WHERE coalesce(seq, 0) > 0  -- `IS NOT NULL` would make it a left join
      AND (steps IS NOT NULL OR NOT inherited)
    OFFSET 0
) r LEFT JOIN LATERAL (SELECT * FROM _events WHERE pos = r.changed[2] OFFSET 0) latest ON true
ORDER BY named.name COLLATE "C", r.seq;
