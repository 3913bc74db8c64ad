//! The queries for runs. Each is one statement, and so sees one moment.

use bytes::Bytes;
use tokio_postgres::Row as Found;

use super::database::Database;
use super::{column, digest, is_storable};
use crate::store::{Filter, Row, StoredRun, bigint, damaged};
use crate::{Millis, Result};

/// The columns that [`row`] reads.
macro_rules! select_row {
    ($rest:literal) => {
        concat!(
            "SELECT position, id, workflow, version, tenant, status, waiting, wake_at, queue, blocked, retried_by,
               nonce, started_at, updated_at, timer_at",
            $rest
        )
    };
}

fn row(found: &Found) -> Result<Row> {
    Ok(Row {
        run: column::<&str>(found, 1)?.into(),
        workflow: column::<&str>(found, 2)?.into(),
        version: digest(column(found, 3)?)?,
        tenant: column::<Option<&str>>(found, 4)?.map(Into::into),
        status: column::<&str>(found, 5)?.parse().map_err(|_| damaged("a run has an unknown status"))?,
        waiting: column(found, 6)?,
        wake_at: column::<Option<i64>>(found, 7)?.map(|at| at as Millis),
        queue: column::<Option<&str>>(found, 8)?.map(Into::into),
        blocked: column::<Option<&str>>(found, 9)?.and_then(|json| serde_json::from_str(json).ok()),
        retried_by: column::<Option<&str>>(found, 10)?.map(Into::into),
        nonce: column::<i64>(found, 11)? as u64,
        started_at: column::<i64>(found, 12)? as Millis,
        updated_at: column::<i64>(found, 13)? as Millis,
        timer_at: column::<Option<i64>>(found, 14)?.map(|at| at as Millis),
    })
}

pub(super) async fn run(database: &Database, id: &str, from: u32) -> Result<Option<StoredRun>> {
    if !is_storable(id) {
        return Ok(None);
    }
    let query = select_row!(
        ", length, snapshot_number, CASE WHEN $2 <= snapshot_number THEN snapshot END,
           ARRAY(SELECT bytes FROM segments
                 WHERE run = position AND number >= greatest($2, snapshot_number) ORDER BY number)
         FROM runs WHERE id = $1"
    );
    let Some(found) = &database.query(query, &[&id, &i64::from(from)]).await?.pop() else { return Ok(None) };
    let (length, snapshot_number) = (column::<i32>(found, 15)? as u32, column::<i32>(found, 16)? as u32);
    let segments = column::<Option<&[u8]>>(found, 17)?.into_iter().chain(column::<Vec<&[u8]>>(found, 18)?);
    let segments = Vec::from_iter(segments.map(Bytes::copy_from_slice));
    if segments.len() != length.saturating_sub(from.max(snapshot_number)) as usize {
        return Err(damaged(format!("a part of the journal of run {id} is missing")));
    }
    Ok(Some(StoredRun { row: row(found)?, segments, length }))
}

/// Each index is in order within one status, so this asks for each status in turn and merges what it gets.
pub(super) async fn list(database: &Database, filter: &Filter) -> Result<Vec<(u64, Row)>> {
    if !filter.workflow.iter().chain(&filter.tenant).all(|name| is_storable(name)) {
        return Ok(Vec::new());
    }
    let narrowing = match (&filter.tenant, &filter.workflow) {
        (Some(_), _) => "tenant = $1 AND ($2::text IS NULL OR workflow = $2)",
        (None, Some(_)) => "$1::text IS NULL AND workflow = $2 AND position <> 0",
        (None, None) => "$1::text IS NULL AND $2::text IS NULL AND position > 0",
    };
    let query = format!(
        "SELECT found.* FROM unnest($3::text[]) AS wanted, LATERAL (
           {} WHERE {narrowing} AND status = wanted AND position < $4 AND waiting >= $5 AND updated_at < $6
             AND ($8::boolean IS NULL OR $8 = (retried_by IS NOT NULL))
           ORDER BY position DESC LIMIT $7
         ) AS found ORDER BY position DESC LIMIT $7",
        select_row!(" FROM runs")
    );
    let statuses: Vec<_> = filter.statuses().map(|status| status.to_string()).collect();
    let bound = |bound: Option<u64>| bound.map_or(i64::MAX, bigint);
    let (after, before, limit) = (bound(filter.after), bound(filter.updated_before), bigint(filter.limit as u64));
    let Filter { tenant, workflow, waiting, retried, .. } = filter;
    let rows =
        database.query(&query, &[tenant, workflow, &statuses, &after, waiting, &before, &limit, retried]).await?;
    rows.iter().map(|found| Ok((column::<i64>(found, 0)? as u64, row(found)?))).collect()
}
