//! Finding runs and approvals, a part of the list at a time.

use agent_core::{Filter, RunState, Submission};

use super::*;

on_every_store! {
    runs_are_found_by_each_filter_newest_first,
    a_long_list_comes_whole_in_parts_of_any_size,
}

/// The runs "0" to "8". Of each three, one is done, one waits and one is cancelled.
async fn nine_runs(store: &Store) {
    for number in 0..9 {
        let name = ["desk", "other"][number / 6];
        let (desk, key) = (
            asking(&Log::default()).durable(store, name),
            number.to_string(),
        );
        let submission = Submission::new().session(format!("chat-{number}"));
        let submission = submission.label("tenant", ["acme", "zenith"][number % 2]);
        desk.submit_with(&key, "go".to_owned(), submission)
            .await
            .unwrap();
        let approval = asked(desk.resume(&key).await);
        match number % 3 {
            0 => store.approve(approval.id(), "ada").await.unwrap(),
            1 => {}
            _ => desk.cancel(&key).await.unwrap(),
        }
        drop(desk.resume(&key).await);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn keys(store: &Store, filter: Filter) -> String {
    let runs = store.runs(filter).await.unwrap().items;
    runs.iter().map(|run| &*run.key).collect()
}

async fn runs_are_found_by_each_filter_newest_first(store: Store) {
    nine_runs(&store).await;
    let (all, acme) = (Filter::new, || Filter::new().label("tenant", "acme"));
    let runs = store.runs(all()).await.unwrap().items;
    let span = |filter: Filter| {
        filter
            .since(runs[6].submitted_at)
            .before(runs[2].submitted_at)
    };
    for (filter, found) in [
        (all(), "876543210"),
        (all().agent("desk"), "543210"),
        (all().state(RunState::Waiting), "741"),
        (all().stage(Stage::Cancelled), "852"),
        (all().session("chat-4"), "4"),
        (acme(), "86420"),
        (acme().state(RunState::Done), "60"),
        (acme().session("chat-3"), ""),
        (acme().label("plan", "free"), ""),
        (span(all()), "5432"),
        (span(acme()), "42"),
    ] {
        assert_eq!(keys(&store, filter.clone()).await, found, "{filter:?}");
    }
    for (filter, found) in [(all(), "147"), (acme(), "4"), (all().agent("other"), "7")] {
        let approvals = store.approvals_of(filter).await.unwrap().items;
        assert_eq!(
            String::from_iter(approvals.iter().map(|it| it.key())),
            found
        );
    }
}

async fn a_long_list_comes_whole_in_parts_of_any_size(store: Store) {
    // Many of these are submitted, and asked about, in one millisecond.
    let desk = asking(&Log::default()).durable(&store, "desk");
    let submitted = Vec::from_iter((10..40).map(|number| number.to_string()));
    for key in &submitted {
        let labelled = Submission::new().label("tenant", "acme");
        desk.submit_with(key, "go".to_owned(), labelled)
            .await
            .unwrap();
    }
    desk.work().until_idle().await.unwrap();
    for (limit, filter) in [
        (1, Filter::new()),
        (7, Filter::new().label("tenant", "acme")),
    ] {
        let (mut runs, mut next) = (Vec::new(), Some(filter.clone().limit(limit)));
        while let Some(filter) = next {
            let part = store.runs(filter.clone()).await.unwrap();
            runs.extend(part.items.iter().map(|run| run.key.to_string()));
            next = part.next.map(|cursor| filter.after(cursor));
        }
        runs.reverse();
        assert_eq!(runs, submitted);

        let (mut asked, mut next) = (Vec::new(), Some(filter.limit(limit)));
        while let Some(filter) = next {
            let part = store.approvals_of(filter.clone()).await.unwrap();
            asked.extend(part.items.iter().map(|it| it.key().to_owned()));
            next = part.next.map(|cursor| filter.after(cursor));
        }
        asked.sort();
        assert_eq!(asked, submitted);
    }
    let wrong = store.runs(Filter::new().after("nonsense")).await;
    assert_eq!(wrong.unwrap_err().kind(), StoreErrorKind::Invalid);
}
