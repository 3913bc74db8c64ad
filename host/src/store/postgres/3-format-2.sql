-- A publication of all tables refuses changes to a table that has no primary key.
ALTER TABLE format ADD PRIMARY KEY (version);

-- A lease that has run out says nothing of its host unless the database could be reached all that time. So a host
-- ends others' leases only from `evicts_at`, when its own heartbeats have come without a gap for a whole lease.
ALTER TABLE hosts
  ADD beat_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  ADD evicts_at timestamptz NOT NULL DEFAULT lease_end();

-- Renews a lease and ends those that have run out. Gives the number of other hosts, or null if the lease is gone.
CREATE OR REPLACE FUNCTION heartbeat(lease bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  may_evict boolean;
BEGIN
  UPDATE hosts
  SET expires_at = lease_end(), beat_at = clock_timestamp(),
      evicts_at = CASE WHEN clock_timestamp() < beat_at + interval '3 s' THEN evicts_at ELSE lease_end() END
  WHERE id = lease RETURNING evicts_at < now() INTO may_evict;
  IF NOT FOUND THEN RETURN NULL; END IF;
  IF may_evict THEN
    PERFORM end_lease(id) FROM (SELECT id FROM hosts WHERE expires_at < now() FOR UPDATE SKIP LOCKED) AS lapsed;
  END IF;
  RETURN (SELECT count(*) - 1 FROM hosts);
END $$;
