-- The public views, which say what those of ../../schema.sql say. tests/shared/test_views.py holds
-- the two together. Names that begin with an underscore are private.
--
-- The functions read no table, so SELECT on a view is all that its reader needs. The views work a
-- session at a time, so a filter on `session` spares the others. `OFFSET 0` keeps a subquery from
-- being merged into a join, whose plan would hang on guesses about JSON.

-- PostgreSQL's operators refuse all of a JSON text that holds U+0000, so it becomes U+FFFD.
-- Escaped backslashes are spelt another way first, since `\\u0000` is no NUL.
CREATE FUNCTION _readable(source text) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN replace(replace(source, '\\', '\u005c'), '\u0000', '\ufffd');

CREATE FUNCTION _fields(data text) RETURNS jsonb IMMUTABLE PARALLEL SAFE
RETURN _readable(data)::jsonb;

-- For users' own queries: without_nul(input) ->> 'item'.
CREATE FUNCTION without_nul(value json) RETURNS json STABLE PARALLEL SAFE
RETURN _readable(value::text)::json;

-- The same in a way that can be undone: U+0000 and U+0001 become U+0001 and a digit.
CREATE FUNCTION _masked(source text) RETURNS json IMMUTABLE PARALLEL SAFE
RETURN replace(replace(replace(
    source, '\\', '\u005c'), '\u0001', '\u00011'), '\u0000', '\u00010')::json;

CREATE FUNCTION _unmasked(masked json) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN replace(replace(replace(replace(
    masked::text, '\\', '\u005c'), '\u00010', '\u0000'), '\u00011', '\u0001'), '\u005c', '\\');

-- For searching. A database in the C locale knows the case of ASCII alone.
DO $$
DECLARE
    chosen text;
    works boolean;
BEGIN
    FOREACH chosen IN ARRAY ARRAY['default', 'C.utf8', 'und-x-icu', 'C'] LOOP
        CONTINUE WHEN to_regcollation(quote_ident(chosen)) IS NULL;
        EXECUTE 'SELECT lower($1 COLLATE ' || quote_ident(chosen) || ') = $2'
        INTO works USING U&'\00C9I', U&'\00E9i';
        EXIT WHEN works;
    END LOOP;
    EXECUTE 'CREATE FUNCTION _lower(source text) RETURNS text IMMUTABLE PARALLEL SAFE '
        'RETURN lower(source COLLATE ' || quote_ident(chosen) || ')';
END
$$;

CREATE INDEX log_of_sessions ON log (stream, seq)
WHERE type IN ('session.created', 'session.renamed', 'session.archived');

-- A name may be too long for a B-tree.
CREATE INDEX log_by_name ON log USING hash ((_fields(data) ->> 'name'))
WHERE type IN ('session.created', 'session.renamed');

-- The planner learns nothing from a partial index. Without this it expects many sessions of one
-- name, and spends a second compiling a query that takes a millisecond.
CREATE STATISTICS log_names ON (_fields(data) ->> 'name') FROM log;

-- `max(place)` finds the latest of some events, and `[2]` of that is its `pos`.
CREATE VIEW _events AS
SELECT pos, stream, seq, ARRAY[seq, pos] AS place, written_at AT TIME ZONE 'UTC' AS written_at,
       epoch, type, data, _fields(data) AS fields,
       value IS NOT NULL OR hash IS NOT NULL AS has_value,
       coalesce(value, (SELECT s.value FROM shared_values s WHERE s.hash = log.hash)) AS value
FROM log;

-- Those that are not archived, each by its last name.
CREATE VIEW _sessions AS
SELECT stream AS id, _fields(data) ->> 'name' AS name, data
FROM log named
WHERE type IN ('session.created', 'session.renamed') AND NOT EXISTS (
    SELECT FROM log
    WHERE stream = named.stream AND type IN ('session.renamed', 'session.archived')
      AND (seq > named.seq OR type = 'session.archived')
    OFFSET 0
);

-- Each session's own events, and those that it inherits.
CREATE VIEW _history AS
SELECT s.id, s.name AS session, e.*
FROM _sessions s, LATERAL (
    WITH RECURSIVE lineage (stream, upto) AS (
        SELECT s.id, 9223372036854775807
        UNION ALL
        SELECT (c.fields ->> 'parent') COLLATE "C",
               least(l.upto, coalesce((c.fields ->> 'upto')::bigint, 0))
        FROM lineage l, LATERAL (
            SELECT fields FROM _events WHERE stream = l.stream AND type = 'session.created' OFFSET 0
        ) c
        WHERE c.fields ->> 'parent' IS NOT NULL
    )
    TABLE lineage
) l, LATERAL (SELECT * FROM _events WHERE stream = l.stream AND seq <= l.upto OFFSET 0) e;

-- Through an outer join, a filter on `s.name` would not reach the index.
CREATE VIEW events AS
SELECT _fields(s.data) ->> 'name' AS session, e.stream, e.seq, e.written_at, e.epoch, e.type,
       (e.fields ->> 'step')::integer AS step, e.data::json AS data, e.value::json AS value
FROM _events e LEFT JOIN _sessions s ON s.id = e.stream
ORDER BY e.pos;

-- With the positions of its values, which are read only if they are asked for.
CREATE VIEW _steps AS
WITH numbered AS (
    SELECT id, session, (fields ->> 'step')::integer AS step,
           stream, seq, place, written_at, type, fields, has_value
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
           max(place) FILTER (WHERE has_value AND (
               type = 'step.ended' OR fields ->> 'point' IN ('after_model', 'after_tool'))) AS told,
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
           max(seq) FILTER (WHERE type = 'step.ended')
               = max(seq) FILTER (WHERE type = 'step.ended' AND has_value) AS has_output,
           bool_and(stream <> id) FILTER (WHERE type = 'step.ended') AS inherited,
           max(written_at) FILTER (WHERE type = 'step.ended') AS ended_at,
           bool_or(at_home AND fields ? 'usage') AND NOT bool_or(fields ? 'replaced') AS counted,
           sum((fields #>> '{usage,input_tokens}')::bigint) FILTER (WHERE at_home) AS input_tokens,
           sum((fields #>> '{usage,output_tokens}')::bigint) FILTER (WHERE at_home) AS output_tokens
    FROM h WHERE step IS NOT NULL GROUP BY session, id, step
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
       CASE WHEN has_output THEN told[2] END AS output_pos,
       CASE WHEN outcome IS NOT NULL THEN outcome ->> 'error'
            WHEN latest = 'attempt.failed' THEN failure ->> 'error' END AS error,
       attempts,
       CASE WHEN planned ->> 'kind' IN ('prompt', 'steer', 'reset') THEN ended_at
            WHEN planned ->> 'kind' IN ('sleep', 'signal', 'value') THEN planned_at
            ELSE started_at END AS started_at,
       ended_at,
       CASE WHEN counted THEN coalesce(input_tokens, 0)::bigint END AS input_tokens,
       CASE WHEN counted THEN coalesce(output_tokens, 0)::bigint END AS output_tokens,
       coalesce(inherited, false) AS inherited,
       (planned ->> 'again')::integer AS again
FROM s;

CREATE VIEW steps AS
SELECT session, run, step, kind, name, status,
       (SELECT value::json FROM _events WHERE pos = input_pos) AS input,
       (SELECT value::json FROM _events WHERE pos = output_pos) AS output,
       error, attempts, started_at, ended_at, input_tokens, output_tokens, inherited
FROM _steps ORDER BY session COLLATE "C", step;

CREATE VIEW runs AS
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
       latest.value::json AS output,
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

CREATE VIEW sessions AS
SELECT s.name, s.id,
       (SELECT fields ->> 'name' FROM _events
        WHERE stream = c.fields ->> 'parent' AND type IN ('session.created', 'session.renamed')
        ORDER BY seq DESC LIMIT 1) AS parent,
       (c.fields ->> 'at_step')::integer AS forked_at,
       c.written_at AS created_at,
       spent.input_tokens, spent.output_tokens, spent.cost,
       (SELECT fields ->> 'name' FROM _events
        WHERE stream = c.fields ->> 'owner' AND type IN ('session.created', 'session.renamed')
        ORDER BY seq DESC LIMIT 1) AS owner
FROM _sessions s, LATERAL (
    SELECT * FROM _events WHERE stream = s.id AND type = 'session.created' LIMIT 1
) c, LATERAL (
    SELECT coalesce(sum((usage ->> 'input_tokens')::bigint), 0)::bigint AS input_tokens,
           coalesce(sum((usage ->> 'output_tokens')::bigint), 0)::bigint AS output_tokens,
           CASE WHEN count(usage) = count(usage -> 'cost')
                THEN sum((usage ->> 'cost')::double precision) END AS cost
    FROM (
        SELECT fields -> 'usage' AS usage FROM _events
        WHERE stream = s.id AND type IN ('step.ended', 'attempt.failed') OFFSET 0
    ) calls
) spent
ORDER BY c.pos;

CREATE TYPE _operation AS (op text, path text[], value json);

-- The value that these operations leave, of which one sets it whole. A node is split once, and
-- each child is handed its own operations: applying them in turn would parse it for every one.
CREATE FUNCTION _patched(operations _operation[]) RETURNS json
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path FROM CURRENT SET jit = off
AS $$
DECLARE
    start integer := (
        SELECT max(ordinality) FROM unnest(operations) WITH ORDINALITY
        WHERE path = '{}' AND op <> 'append');
    node json := (operations[start]).value;
    later _operation[] := operations[start + 1:];
    change _operation;
    items integer[];  -- A number for each item, which it keeps as others come and go.
    targets integer[];  -- The item that each operation is about.
    last_item integer;
    i integer;
BEGIN
    IF cardinality(later) = 0 THEN
        RETURN node;
    ELSIF json_typeof(node) = 'string' THEN
        RETURN to_json((node #>> '{}') || (
            SELECT string_agg(value #>> '{}', '' ORDER BY ordinality)
            FROM unnest(later) WITH ORDINALITY));
    ELSIF json_typeof(node) = 'object' THEN
        RETURN (
            WITH changes (key, turn, op, path, value) AS (
                SELECT key, ARRAY[0, ordinality], 'add', '{}'::text[], value
                FROM json_each(node) WITH ORDINALITY
                UNION ALL
                SELECT replace(replace(path[1], '~1', '/'), '~0', '~'), ARRAY[1, ordinality],
                       op, path[2:], value
                FROM unnest(later) WITH ORDINALITY
            ), marked AS (
                SELECT *, bool_or(op = 'remove' AND path = '{}')
                          OVER (PARTITION BY key ORDER BY turn DESC) AS removed
                FROM changes
            ), members AS (
                SELECT key, min(turn) AS turn,
                       array_agg((op, path, value)::_operation ORDER BY turn) AS own
                FROM marked WHERE NOT removed GROUP BY key
            )
            SELECT concat('{', string_agg(concat(to_json(key), ':', CASE
                WHEN cardinality(own) = 1 THEN (own[1]).value ELSE _patched(own) END
            ), ',' ORDER BY turn), '}')::json FROM members
        );
    END IF;
    last_item := json_array_length(node);
    items := ARRAY(SELECT generate_series(1, last_item));
    FOREACH change IN ARRAY later LOOP
        i := change.path[1]::integer + 1;
        IF change.op = 'add' AND cardinality(change.path) = 1 THEN
            last_item := last_item + 1;
            IF i <= cardinality(items) THEN
                items := items[:i] || items[i:];
            END IF;
            items[i] := last_item;
        END IF;
        targets := array_append(targets, items[i]);
        IF change.op = 'remove' AND cardinality(change.path) = 1 THEN
            items := items[:i - 1] || items[i + 1:];
        END IF;
    END LOOP;
    RETURN (
        WITH changes (item, turn, op, path, value) AS (
            SELECT ordinality, 0, 'add', '{}'::text[], value
            FROM json_array_elements(node) WITH ORDINALITY
            UNION ALL
            SELECT item, turn, op, path[2:], value
            FROM unnest(targets, later) WITH ORDINALITY AS given (item, op, path, value, turn)
        ), members AS (
            SELECT item, array_agg((op, path, value)::_operation ORDER BY turn) AS own
            FROM changes GROUP BY item
        )
        SELECT concat('[', string_agg(CASE
            WHEN cardinality(own) = 1 THEN (own[1]).value ELSE _patched(own) END::text,
        ',' ORDER BY place), ']')::json
        FROM unnest(items) WITH ORDINALITY AS kept (item, place) JOIN members USING (item)
    );
END
$$;

CREATE FUNCTION _document(patches text[]) RETURNS json IMMUTABLE PARALLEL SAFE
RETURN (
    SELECT _unmasked(_patched(array_agg(
        (o ->> 'op', (string_to_array(o ->> 'path', '/'))[2:], o -> 'value')::_operation
        ORDER BY p, n)))::json
    FROM unnest(patches) WITH ORDINALITY AS given (patch, p),
         json_array_elements(_masked(patch)) WITH ORDINALITY AS parts (o, n)
);

CREATE VIEW documents AS
WITH changes AS (
    SELECT session, fields ->> 'name' AS name, seq, written_at, fields, pos
    FROM _history WHERE type = 'document.changed'
    UNION ALL
    SELECT NULL, fields ->> 'name', seq, written_at, fields, pos
    FROM _events WHERE type = 'document.changed' AND stream LIKE 'document:%'
), marked AS (
    SELECT *, seq >= max(seq) FILTER (WHERE fields ->> 'whole' = 'true')
                     OVER (PARTITION BY session, name) AS recent
    FROM changes
)
SELECT session, name,
       CASE WHEN session IS NULL THEN 'journal' ELSE 'session' END AS scope,
       (array_agg((fields ->> 'version')::integer ORDER BY seq DESC))[1] AS version,
       _document(array_agg((SELECT value FROM _events WHERE pos = marked.pos) ORDER BY seq))
           AS value,
       max(written_at) AS updated_at
FROM marked WHERE recent GROUP BY session, name ORDER BY session COLLATE "C", name COLLATE "C";
