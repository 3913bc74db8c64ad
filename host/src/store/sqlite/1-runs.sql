CREATE TABLE runs (
  position   INTEGER PRIMARY KEY,
  id         TEXT NOT NULL UNIQUE,
  workflow   TEXT NOT NULL,
  version    BLOB NOT NULL,
  tenant     TEXT,
  status     TEXT NOT NULL,
  waiting    INTEGER NOT NULL,
  wake_at    INTEGER,
  updated_at INTEGER NOT NULL,
  -- How many segments the journal has, and how many of them the checkpoint stands for.
  length     INTEGER NOT NULL,
  checkpointed INTEGER NOT NULL,
  -- Most runs have only one segment. Keeping it here saves each of them a page write.
  first_segment BLOB NOT NULL
) STRICT;

CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_workflow ON runs (workflow, status);
CREATE INDEX runs_by_tenant ON runs (tenant, status) WHERE tenant IS NOT NULL;
CREATE INDEX runs_by_wake ON runs (wake_at) WHERE wake_at IS NOT NULL;

-- The key is the run's position times 2^28, plus the segment's number. Number 0 holds the checkpoint.
CREATE TABLE segments (key INTEGER PRIMARY KEY, bytes BLOB NOT NULL) STRICT;

CREATE TABLE chunks (run INTEGER NOT NULL, name BLOB NOT NULL, bytes BLOB NOT NULL, UNIQUE (run, name)) STRICT;

CREATE TABLE blobs (name BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL) STRICT;

CREATE TABLE version_blobs (version BLOB NOT NULL, name BLOB NOT NULL, PRIMARY KEY (version, name)) STRICT, WITHOUT ROWID;

CREATE TABLE entries (key TEXT NOT NULL UNIQUE, pins BLOB, value BLOB NOT NULL) STRICT;
