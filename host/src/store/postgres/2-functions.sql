-- Every write is one call of a function here, so a host that is paused or cut off never holds a lock.
--
-- Locks are taken in one order: the host's row, the code, entries by their stripe, claims by their id.
-- Advisory locks have the class 0x57535450, "WSTP": 0 to 63 are the stripes, -1 the code, and -2 is for migrations.

CREATE TYPE chunk AS (name bytea, bytes bytea);
CREATE TYPE change AS (key bytea, value bytea, is_conditional boolean, expected bytea, pins bytea);
CREATE TYPE job AS (
  kind text, run text, changes change[], versions bytea[],
  -- The rest is for a commit.
  is_unclaimed boolean, is_last boolean, segments_before int, segment bytea, checkpoint bytea, chunks chunk[],
  workflow text, version bytea, tenant text, status text, waiting boolean, wake_at bigint, updated_at bigint
);

CREATE FUNCTION lease_end() RETURNS timestamptz LANGUAGE sql AS $$ SELECT clock_timestamp() + interval '10 s' $$;

-- Waits for a batch of that host that is under way, and so frees its claims too.
CREATE FUNCTION end_lease(lease bigint) RETURNS void LANGUAGE sql AS $$
  DELETE FROM hosts WHERE id = lease;
  DELETE FROM claims WHERE host = lease;
$$;

-- Renews a lease and ends those that have run out. Gives the number of other hosts, or null if the lease is gone.
CREATE FUNCTION heartbeat(lease bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  UPDATE hosts SET expires_at = lease_end() WHERE id = lease;
  IF NOT FOUND THEN RETURN NULL; END IF;
  -- After a restart of the database, every host gets the time to come back.
  IF clock_timestamp() > pg_postmaster_start_time() + interval '4 s' THEN
    PERFORM end_lease(id) FROM (SELECT id FROM hosts WHERE expires_at < now() FOR UPDATE SKIP LOCKED) AS lapsed;
  END IF;
  RETURN (SELECT count(*) - 1 FROM hosts);
END $$;

CREATE FUNCTION append(lease bigint, job job) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  place bigint;
BEGIN
  IF job.segments_before = 0 THEN
    INSERT INTO runs (id, workflow, version, tenant, status, waiting, wake_at, updated_at, length, checkpointed,
                      first_segment, checkpoint)
    VALUES (job.run, job.workflow, job.version, job.tenant, job.status, job.waiting, job.wake_at, job.updated_at, 1,
            (job.checkpoint IS NOT NULL)::int, job.segment, job.checkpoint)
    ON CONFLICT (id) DO NOTHING RETURNING position INTO place;
    IF NOT FOUND THEN RETURN false; END IF;
  ELSE
    UPDATE runs
    SET status = job.status, waiting = job.waiting, wake_at = job.wake_at, updated_at = job.updated_at,
        length = length + 1, checkpoint = coalesce(job.checkpoint, checkpoint),
        checkpointed = CASE WHEN job.checkpoint IS NULL THEN checkpointed ELSE length + 1 END
    WHERE id = job.run AND length = job.segments_before RETURNING position INTO place;
    IF NOT FOUND THEN RETURN false; END IF;
    INSERT INTO segments VALUES (place, job.segments_before, job.segment);
  END IF;
  IF cardinality(job.chunks) > 0 THEN
    INSERT INTO chunks SELECT place, name, bytes FROM unnest(job.chunks) ON CONFLICT DO NOTHING;
  END IF;
  IF job.is_last AND NOT job.is_unclaimed THEN
    DELETE FROM claims WHERE run = job.run;
  ELSIF job.is_unclaimed AND NOT job.is_last THEN
    INSERT INTO claims VALUES (job.run, lease) ON CONFLICT DO NOTHING;
  END IF;
  RETURN cardinality(job.changes) = 0 OR change_entries(job.changes);
END $$;

CREATE FUNCTION change_entries(changes change[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  it change;
BEGIN
  FOREACH it IN ARRAY changes LOOP
    CONTINUE WHEN NOT it.is_conditional;
    IF it.expected IS DISTINCT FROM (SELECT value FROM entries WHERE key = it.key) THEN RETURN false; END IF;
  END LOOP;
  FOREACH it IN ARRAY changes LOOP
    IF it.value IS NULL THEN
      DELETE FROM entries WHERE key = it.key;
    ELSE
      INSERT INTO entries VALUES (it.key, it.pins, it.value)
      ON CONFLICT (key) DO UPDATE SET pins = excluded.pins, value = excluded.value;
    END IF;
  END LOOP;
  RETURN true;
END $$;

-- The outcome is (d)one, (r)efused, or for a claim that is granted (v)acant or (h)eld.
CREATE FUNCTION do_job(lease bigint, job job) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  place bigint;
BEGIN
  IF job.kind = 'claim' THEN
    INSERT INTO claims VALUES (job.run, lease) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN 'r'; END IF;
    PERFORM FROM runs WHERE id = job.run;
    RETURN CASE WHEN FOUND THEN 'h' ELSE 'v' END;
  ELSIF job.kind = 'update' THEN
    RETURN CASE WHEN change_entries(job.changes) THEN 'd' ELSE 'r' END;
  END IF;
  -- The fence: all else is only for a run's owner.
  IF job.is_unclaimed IS NOT TRUE THEN
    PERFORM FROM claims WHERE run = job.run AND host = lease;
    IF NOT FOUND THEN RETURN 'r'; END IF;
  END IF;
  CASE job.kind
    WHEN 'commit' THEN
      RETURN CASE WHEN append(lease, job) THEN 'd' ELSE 'r' END;
    WHEN 'release' THEN
      DELETE FROM claims WHERE run = job.run;
    WHEN 'delete' THEN
      DELETE FROM runs WHERE id = job.run RETURNING position INTO place;
      DELETE FROM segments WHERE run = place;
      DELETE FROM chunks WHERE run = place;
    WHEN 'confirm' THEN
  END CASE;
  RETURN 'd';
END $$;

-- Does a host's next batch and renews its lease. Gives a letter for each job, or null if the lease is gone.
-- A job that pins a version that is not stored is left (u)ndone.
CREATE FUNCTION write(lease bigint, serial bigint, is_synced boolean, stripes int[], jobs job[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  latest bigint;
  letters text;
  stripe int;
  job job;
  stored bytea[] := '{}';
  ignored text;
BEGIN
  SELECT batch, outcomes INTO latest, letters FROM hosts WHERE id = lease FOR UPDATE;
  IF NOT FOUND OR latest >= serial THEN RETURN letters; END IF;
  ignored := pg_advisory_xact_lock_shared(x'57535450'::int, -1);
  FOREACH stripe IN ARRAY stripes LOOP
    ignored := pg_advisory_xact_lock(x'57535450'::int, stripe);
  END LOOP;
  letters := '';
  FOREACH job IN ARRAY jobs LOOP
    IF NOT job.versions <@ stored THEN
      stored := stored || ARRAY(SELECT version FROM versions WHERE version = ANY (job.versions));
    END IF;
    letters := letters || CASE WHEN job.versions <@ stored THEN do_job(lease, job) ELSE 'u' END;
  END LOOP;
  IF NOT is_synced OR strpos(letters, 'd') = 0 THEN ignored := set_config('synchronous_commit', 'off', true); END IF;
  UPDATE hosts SET batch = serial, outcomes = letters, expires_at = lease_end() WHERE id = lease;
  RETURN letters;
END $$;

-- Stores a version if `given` holds all of its blobs that are not stored yet. The write that pins it syncs it.
CREATE FUNCTION store_version(digest bytea, names bytea[], given chunk[]) RETURNS void LANGUAGE sql AS $$
  SELECT pg_advisory_xact_lock_shared(x'57535450'::int, -1), set_config('synchronous_commit', 'off', true);
  INSERT INTO blobs SELECT name, bytes FROM unnest(given) ON CONFLICT DO NOTHING;
  INSERT INTO versions SELECT digest, names
  WHERE cardinality(names) = (SELECT count(*) FROM blobs WHERE name = ANY (names)) ON CONFLICT DO NOTHING;
$$;

-- While this has the code's lock, nothing is being pinned.
CREATE FUNCTION collect_garbage() RETURNS void LANGUAGE sql AS $$
  SELECT pg_advisory_xact_lock(x'57535450'::int, -1);
  DELETE FROM versions
  WHERE (SELECT true FROM runs WHERE runs.version = versions.version ORDER BY runs.version LIMIT 1) IS NULL
    AND NOT EXISTS (SELECT FROM entries WHERE pins = versions.version);
  DELETE FROM blobs WHERE name NOT IN (SELECT unnest(versions.blobs) FROM versions);
  DELETE FROM turns WHERE due < now();
$$;

-- Takes a rate's turn if it has come, and gives null; otherwise gives the seconds until it does.
-- A turn that is taken a little late does not put off the next, or timers and the network would lower a high rate.
CREATE FUNCTION take_turn(rate bytea, seconds float8) RETURNS float8 LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO turns VALUES (rate, now() + make_interval(secs => seconds))
  ON CONFLICT (key) DO UPDATE
  SET due = CASE WHEN now() < turns.due + interval '3 ms' THEN turns.due ELSE now() END + make_interval(secs => seconds)
  WHERE turns.due <= now();
  IF FOUND THEN RETURN NULL; END IF;
  RETURN (SELECT greatest(extract(epoch FROM due - clock_timestamp()), 0) FROM turns WHERE key = rate);
END $$;
