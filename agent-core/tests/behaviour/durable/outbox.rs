use super::*;

#[tokio::test(start_paused = true)]
async fn a_page_is_sent_until_it_arrives_and_then_no_more() {
    let (agent, tries) = (doomed(), Log::default());
    agent.attach(pager(&Store::memory(), &tries, 4));
    let error = agent.run("go").await.unwrap_err();
    assert_has(&suppressed(&error)[0], "the page is stored");
    sleep(3600).await;
    assert_eq!(tries.lines(), [error.id(); 4]);
}

#[tokio::test(start_paused = true)]
async fn the_tries_at_a_page_come_further_and_further_apart() {
    let (agent, tries) = (doomed(), Log::default());
    agent.attach(pager(&Store::memory(), &tries, usize::MAX));
    agent.run("go").await.unwrap_err();
    sleep(120).await;
    let count = tries.lines().len();
    assert!((6..=12).contains(&count), "{count} tries in two minutes");
}

#[tokio::test(start_paused = true)]
async fn a_page_is_held_for_a_try_that_outlasts_the_lease() {
    let (store, tries) = (Store::memory().lease(secs(3)), Log::default());
    let (agent, log) = (doomed(), tries.clone());
    agent.attach(store.outbox("pager", move |page| {
        log.add(page.id());
        async {
            sleep(20).await;
            Ok(())
        }
    }));
    let error = agent.run("go").await.unwrap_err();
    sleep(3600).await;
    assert_eq!(tries.lines(), [error.id()]);
}

#[tokio::test(start_paused = true)]
async fn a_page_is_given_up_after_a_day_with_a_warning() {
    let (agent, tries, warnings) = (doomed(), Log::default(), Log::default());
    let _capture = warnings.capture_tracing();
    agent.attach(pager(&Store::memory(), &tries, usize::MAX));
    agent.run("go").await.unwrap_err();
    sleep(25 * 3600).await;
    let count = tries.lines().len();
    sleep(3600).await;
    assert_eq!(tries.lines().len(), count);
    assert_has(warnings.lines().concat(), "given up after a day");
}
