//! Turns a query into a statement. Except in `failures`, each row of the result has a time, a
//! tie-breaker and a value, and the rows are in the query's order.

use super::Statement;
use super::statement::Parameter;
use crate::durable::status::RunState;
use crate::durable::store::filter::{Order, Query};
use crate::vocabulary::text::Name;

pub(super) fn runs(query: &Query) -> Statement {
    let (mut select, filter) = (Select::default(), &query.filter);
    let tie = query.after.as_ref().map(|it| it.number().into());
    let mut labels = filter.labels.iter();
    // One label may be on every run, so the index of labels is used only if the filter has no
    // better one. The state `done` is no better, since most runs have it.
    let has_better_index = [&filter.session, &filter.key, &filter.cause]
        .iter()
        .any(|it| it.is_some())
        || filter.stage.is_some()
        || filter.state.is_some_and(|state| state != RunState::Done);
    let Some((name, value)) = (!has_better_index).then(|| labels.next_back()).flatten() else {
        select.of_runs(query, labels);
        let columns = ["r.submitted_at", "r.number", "r.value"];
        return select.finish("store.runs r", columns, tie, query);
    };
    select.conditions.push("r.number = l.run".to_owned());
    select.require("l.agent =", filter.agent.as_deref());
    select.require("l.name =", name);
    select.require("l.value =", value);
    select.of_runs(query, labels);
    // SQLite takes the tables of a cross join in the order written.
    let from = "store.labels l CROSS JOIN store.runs r";
    select.finish(from, ["l.submitted_at", "l.run", "r.value"], tie, query)
}

pub(super) fn approvals(query: &Query) -> Statement {
    of_runs(query, "approvals", "x.is_open = 1", "x.asked_at")
}

pub(super) fn unsettled(query: &Query) -> Statement {
    let is_unsettled = "x.is_settled = 0 AND r.ended_at IS NOT NULL";
    of_runs(query, "calls", is_unsettled, "x.began_at")
}

pub(super) fn unsent_pages(query: &Query) -> Statement {
    let mut select = Select::default();
    select.conditions.push("x.is_sent = 0".to_owned());
    let mut from = "store.pages x".to_owned();
    if !query.is_for_all() {
        from += " CROSS JOIN store.runs r";
        select
            .conditions
            .push("r.agent = x.agent AND r.key = x.key".to_owned());
        select.of_runs(query, query.filter.labels.iter());
    }
    let tie = query.after.as_ref().map(|after| (&after.tie).into());
    select.finish(
        &from,
        ["x.stored_at", "x.id || x.outbox", "x.value"],
        tie,
        query,
    )
}

/// Selects, for each cause, its count of runs and the row of its first run.
pub(super) fn failures(query: &Query) -> Statement {
    let mut select = Select::default();
    select.conditions.push("r.cause IS NOT NULL".to_owned());
    select.of_runs(query, query.filter.labels.iter());
    select.require("r.submitted_at >=", query.filter.since);
    select.require("r.submitted_at <", query.filter.before);
    let (limit, conditions) = (select.bind(query.limit), select.conditions.join(" AND "));
    let text = format!(
        "SELECT g.runs, f.value FROM (SELECT count(*) AS runs, min(r.number) AS first \
         FROM store.runs r WHERE {conditions} GROUP BY r.agent, r.cause ORDER BY first LIMIT {limit}) g \
         JOIN store.runs f ON f.number = g.first ORDER BY g.first"
    );
    Statement::new(text, select.parameters)
}

/// Lists the rows of another table, which is called `x`, whose runs pass the filter.
fn of_runs(query: &Query, table: &str, condition: &str, time: &str) -> Statement {
    let mut select = Select {
        conditions: vec!["r.number = x.run".to_owned(), condition.to_owned()],
        ..Select::default()
    };
    select.of_runs(query, query.filter.labels.iter());
    let from = match query.filter.agent.is_some() && query.filter.key.is_some() {
        true => format!("store.runs r CROSS JOIN store.{table} x"),
        false => format!("store.{table} x CROSS JOIN store.runs r"),
    };
    let tie = query.after.as_ref().map(|after| (&after.tie).into());
    select.finish(&from, [time, "x.id", "x.value"], tie, query)
}

#[derive(Default)]
struct Select {
    conditions: Vec<String>,
    parameters: Vec<Parameter>,
}

impl Select {
    /// Adds a parameter, and gives its placeholder, such as `$3`.
    fn bind(&mut self, value: impl Into<Parameter>) -> String {
        self.parameters.push(value.into());
        format!("${}", self.parameters.len())
    }

    fn require(&mut self, comparison: &str, value: impl Into<Parameter>) {
        let value = self.bind(value);
        self.conditions.push(format!("{comparison} {value}"));
    }

    /// Adds the filter's conditions on the run, which the statement calls `r`.
    fn of_runs<'a>(&mut self, query: &Query, labels: impl Iterator<Item = &'a (Name, Name)>) {
        let filter = &query.filter;
        let columns = [
            ("r.agent =", filter.agent.as_deref()),
            ("r.key =", filter.key.as_deref()),
            ("r.cause =", filter.cause.as_deref()),
            ("r.session =", filter.session.as_deref()),
            ("r.stage =", filter.stage.map(|stage| stage.as_str())),
            ("r.state =", filter.state.map(|state| state.as_str())),
        ];
        for (comparison, value) in columns.into_iter().filter(|(_, value)| value.is_some()) {
            self.require(comparison, value);
        }
        if filter.is_unfinished {
            self.conditions.push("r.ended_at IS NULL".to_owned());
        }
        for (name, value) in labels {
            let (name, value) = (self.bind(name), self.bind(value));
            self.conditions.push(format!(
                "EXISTS (SELECT 1 FROM store.labels o \
                 WHERE o.run = r.number AND o.name = {name} AND o.value = {value})"
            ));
        }
    }

    fn finish(
        mut self,
        from: &str,
        [time, tie, value]: [&str; 3],
        tie_after: Option<Parameter>,
        query: &Query,
    ) -> Statement {
        let (mut since, mut before) = (query.filter.since, query.filter.before);
        let (direction, beyond) = match query.order {
            Order::OldestFirst => ("ASC", ">"),
            Order::NewestFirst => ("DESC", "<"),
        };
        if let Some((after, tie_after)) = query.after.as_ref().zip(tie_after) {
            // An index scan uses only one bound at each end, so the cursor's time and the filter's
            // are merged into the tighter of the two.
            match query.order {
                Order::OldestFirst => since = since.max(after.at),
                Order::NewestFirst => before = before.min(after.at.saturating_add(1)),
            }
            let (at, tie_after) = (self.bind(after.at), self.bind(tie_after));
            (self.conditions).push(format!("({time} <> {at} OR {tie} {beyond} {tie_after})"));
        }
        self.require(&format!("{time} >="), since);
        self.require(&format!("{time} <"), before);
        let (limit, conditions) = (self.bind(query.limit), self.conditions.join(" AND "));
        let text = format!(
            "SELECT {time}, {tie}, {value} FROM {from} WHERE {conditions} \
             ORDER BY {time} {direction}, {tie} {direction} LIMIT {limit}"
        );
        Statement::new(text, self.parameters)
    }
}
