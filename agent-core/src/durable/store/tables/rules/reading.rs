//! The requests that change nothing, and need more than a single call of `Tables`.

use std::collections::{HashMap, HashSet};

use super::edit::Edit;
use super::runs::input_of;
use super::sessions;
use crate::durable::status::RunState;
use crate::durable::store::backend::{Detail, Found, Logged, RunKey, Seen, Stamp, Stored, Tail};
use crate::durable::store::filter::{Placed, Query};
use crate::durable::store::head::Head;
use crate::durable::store::tables::Tables;
use crate::vocabulary::approval::Millis;

/// Bounds how long one reader of a long log keeps the store from the others.
const ENTRIES_AT_ONCE: usize = 256;

pub(crate) async fn head(
    tables: &mut dyn Tables,
    key: &RunKey,
    detail: Detail,
    now: Millis,
) -> Stored<Found> {
    let mut edit = Edit::find_with_deadline(tables, key).await?;
    edit.sort_approvals();
    if detail == Detail::Whole {
        edit.read_all_approvals(tables).await?;
        edit.read_unread(tables).await?;
        let blocked = tables.messages(edit.row.number, true).await?.into_iter();
        edit.row.head.blocked = blocked.map(|message| message.content).collect();
    }
    let mut row = edit.row;
    match row.head.state {
        RunState::Done => row.head.output = tables.output(row.number).await?,
        RunState::Queued => {
            row.head.behind = sessions::current_run(tables, &row).await?.map(|it| it.key);
        }
        _ => {}
    }
    Ok(Found {
        is_due: row.head.is_due(now),
        stamp: Some(row.stamp()),
        head: row.head,
    })
}

pub(crate) async fn input(tables: &mut dyn Tables, key: &RunKey) -> Stored<String> {
    let run = Edit::find(tables, key).await?.row.number;
    input_of(tables, run).await
}

pub(crate) async fn tail(
    tables: &mut dyn Tables,
    key: &RunKey,
    seen: Seen,
) -> Stored<(Tail, Stamp)> {
    let mut row = Edit::find(tables, key).await?.row;
    let (mut entries, mut drafts) = (Vec::new(), Vec::new());
    if row.position > seen.position {
        entries = (tables.entries(row.number, seen.position, ENTRIES_AT_ONCE)).await?;
    }
    let has_more = entries.last().is_some_and(|it| it.position < row.position);
    if !has_more && row.has.drafts {
        let after = (seen.claim == row.head.claims).then_some(seen.draft);
        drafts = tables.drafts(row.number, after.unwrap_or(0)).await?;
    }
    if !has_more && row.head.state == RunState::Done {
        row.head.output = tables.output(row.number).await?;
    }
    let stamp = row.stamp();
    let tail = Tail {
        head: row.head,
        entries,
        has_more,
        drafts,
    };
    Ok((tail, stamp))
}

pub(crate) async fn outdated(
    tables: &mut dyn Tables,
    mut stamps: Vec<Stamp>,
) -> Stored<Vec<Stamp>> {
    let runs = stamps.iter().map(|stamp| stamp.run).collect();
    let latest = HashSet::<Stamp>::from_iter(tables.stamps(runs).await?);
    stamps.retain(|stamp| !latest.contains(stamp));
    Ok(stamps)
}

/// Lists runs. Each index that lists use begins with the agent, so a list for all agents is merged
/// from one list for each.
pub(crate) async fn runs(tables: &mut dyn Tables, query: &Query) -> Stored<Placed<Option<Head>>> {
    if query.filter.agent.is_some() {
        return tables.list_runs(query).await;
    }
    let (mut of_agent, mut all) = (query.clone(), Vec::new());
    for agent in tables.agents().await? {
        of_agent.filter.agent = Some(agent);
        all.extend(tables.list_runs(&of_agent).await?);
    }
    Ok(query.select(all))
}

/// Lists runs with their logs. The number of reads does not grow with the number of runs, except
/// for one more read for each run whose error lists unknown calls.
pub(crate) async fn logs(tables: &mut dyn Tables, query: &Query) -> Stored<Placed<Option<Logged>>> {
    let listed = runs(tables, query).await?;
    let numbers = Vec::from_iter(listed.iter().map(|(place, _)| place.number()));
    let mut commits = HashMap::<_, Vec<_>>::new();
    for (run, commit) in tables.commits_of(numbers.clone()).await? {
        commits.entry(run).or_default().push(commit);
    }
    let later = |(run, ticket, session)| Some((run, sessions::later_than(ticket, &session)?));
    let later_runs = tables
        .sessions_of(numbers)
        .await?
        .into_iter()
        .filter_map(later);
    let mut later_runs: HashMap<_, _> = later_runs.collect();
    let mut logs = Vec::new();
    for (place, head) in listed {
        let (run, error) = (
            place.number(),
            head.as_ref().and_then(|it| it.error.as_ref()),
        );
        let calls = match error.is_some_and(|it| !it.record.unknown_calls.is_empty()) {
            true => tables.calls_of_run(run).await?,
            false => Vec::new(),
        };
        let (commits, later_run) = (
            commits.remove(&run).unwrap_or_default(),
            later_runs.remove(&run),
        );
        logs.push((
            place,
            head.map(|head| Logged {
                head,
                commits,
                calls,
                later_run,
            }),
        ));
    }
    Ok(logs)
}
