CREATE TABLE format (version int NOT NULL);
INSERT INTO format VALUES (0);

-- A host owns its claims for as long as its row is here. It also notes its last batch, so that none is applied twice.
CREATE TABLE hosts (
  id         bigint PRIMARY KEY,
  expires_at timestamptz NOT NULL,
  batch      bigint NOT NULL DEFAULT 0,
  outcomes   text NOT NULL DEFAULT ''
);

CREATE TABLE claims (run text COLLATE "C" PRIMARY KEY, host bigint NOT NULL);

CREATE TABLE runs (
  position      bigint GENERATED ALWAYS AS IDENTITY,
  wake_at       bigint,
  updated_at    bigint NOT NULL,
  -- How many segments the journal has, and how many of them the checkpoint stands for.
  length        int NOT NULL,
  checkpointed  int NOT NULL,
  waiting       boolean NOT NULL,
  status        text COLLATE "C" NOT NULL,
  id            text COLLATE "C" PRIMARY KEY,
  workflow      text COLLATE "C" NOT NULL,
  version       bytea NOT NULL,
  tenant        text COLLATE "C",
  -- Most runs have only one segment, and so are only one row.
  first_segment bytea NOT NULL,
  checkpoint    bytea
);

-- The conditions on `position` always hold. A query repeats one to choose that index: left to itself, the planner
-- would look for a rare workflow's runs among all those of a status.
CREATE INDEX runs_by_status ON runs (status, position) WHERE position > 0;
CREATE INDEX runs_by_workflow ON runs (workflow, status, position) WHERE position <> 0;
CREATE INDEX runs_by_tenant ON runs (tenant, status, position) WHERE tenant IS NOT NULL;
CREATE INDEX runs_by_wake ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_by_version ON runs (version);

CREATE TABLE segments (run bigint, number int, bytes bytea NOT NULL, PRIMARY KEY (run, number));
CREATE TABLE chunks (run bigint, name bytea, bytes bytea NOT NULL, PRIMARY KEY (run, name));
CREATE TABLE blobs (name bytea PRIMARY KEY, bytes bytea NOT NULL);
CREATE TABLE versions (version bytea PRIMARY KEY, blobs bytea[] NOT NULL);
CREATE TABLE entries (key bytea PRIMARY KEY, pins bytea, value bytea NOT NULL);
CREATE INDEX entries_by_pin ON entries (pins) WHERE pins IS NOT NULL;

-- When each HTTP rate's next request may go. A crash that forgets this lets one request out early.
CREATE UNLOGGED TABLE turns (key bytea PRIMARY KEY, due timestamptz NOT NULL);

-- Journals come compressed, and compressing code would hold a deploy up for seconds.
ALTER TABLE runs ALTER first_segment SET STORAGE EXTERNAL, ALTER checkpoint SET STORAGE EXTERNAL;
ALTER TABLE segments ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE chunks ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE blobs ALTER bytes SET STORAGE EXTERNAL;
