-- The events. Everything is in the schema durable_agent, with Procrastinate's tables.

-- One row. Appending locks it, so positions have no gaps and become visible in order.
CREATE TABLE head (
    journal text NOT NULL,
    pos bigint NOT NULL
) WITH (fillfactor = 10);

INSERT INTO head VALUES (left(md5(gen_random_uuid()::text), 16), 0);

-- `data` and `value` hold JSON as text, since jsonb refuses U+0000 and reorders keys.
CREATE TABLE log (
    pos bigint PRIMARY KEY,
    stream text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    written_at timestamptz NOT NULL,
    epoch integer NOT NULL,
    type text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    skippable boolean NOT NULL DEFAULT false,
    data text NOT NULL,
    value text,
    hash text COLLATE "C",
    topics text[],
    role text NOT NULL DEFAULT session_user,
    UNIQUE (stream, seq)
);

-- Opening a journal reads the few events that are not those of steps.
CREATE INDEX log_by_type ON log (type)
WHERE type NOT IN ('step.planned', 'step.started', 'step.ended', 'step.printed', 'reply.streamed');

-- Large values, and agents' settings, are stored once.
CREATE TABLE shared_values (
    hash text COLLATE "C" PRIMARY KEY,
    value text NOT NULL
);

-- The items of a batch share a few locks, for which Procrastinate has no index of its own.
CREATE INDEX jobs_by_lock ON procrastinate_jobs (lock, id) WHERE status IN ('todo', 'doing');

-- Stores the batch, and returns the position before it. Returns NULL, and stores nothing, if an
-- event that the writer has not seen is in a stream, or about a topic, that it relied on (with no
-- `watched`, any). One of its own that it does not know of counts too, so a batch can be sent twice.
CREATE FUNCTION append(
    seen bigint, writer integer, own_upto bigint, watched text[], batch jsonb, urgent boolean
) RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    before bigint;
    after bigint;
    journal_seq bigint;
BEGIN
    SELECT pos INTO before FROM head FOR UPDATE;
    IF before < greatest(seen, own_upto) OR (before > seen AND EXISTS (
        SELECT FROM log WHERE pos > seen AND CASE
            WHEN epoch = writer THEN pos > own_upto
            ELSE watched IS NULL OR stream = ANY (watched) OR topics && watched END
    )) THEN
        RETURN NULL;
    END IF;
    -- Every process writes to the journal's own stream, so its numbers are given here.
    SELECT coalesce(max(seq), 0) INTO journal_seq FROM log WHERE stream = 'journal';
    INSERT INTO shared_values
    SELECT r ->> 8, r ->> 7 FROM jsonb_array_elements(batch) r
    WHERE r ->> 8 IS NOT NULL AND r ->> 7 IS NOT NULL
    ON CONFLICT DO NOTHING;
    INSERT INTO log (pos, stream, seq, written_at, epoch, type, version, data, value, hash, topics)
    SELECT before + n, r ->> 0,
           CASE WHEN r ->> 0 = 'journal'
                THEN journal_seq + count(*) FILTER (WHERE r ->> 0 = 'journal') OVER (ORDER BY n)
                ELSE (r ->> 1)::bigint END,
           'epoch'::timestamptz + (r ->> 2)::bigint * interval '1 microsecond',
           (r ->> 3)::integer, r ->> 4, (r ->> 5)::integer, r ->> 6,
           CASE WHEN r ->> 8 IS NULL THEN r ->> 7 END, r ->> 8, string_to_array(r ->> 9, ' ')
    FROM jsonb_array_elements(batch) WITH ORDINALITY AS given (r, n);
    after := before + jsonb_array_length(batch);
    UPDATE head SET pos = after;
    PERFORM pg_notify('durable_agent', after || CASE WHEN urgent THEN '!' ELSE '' END);
    RETURN before;
END
$$;
