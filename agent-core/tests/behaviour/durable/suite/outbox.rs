use super::*;

on_every_store! {
    a_page_that_was_refused_is_sent_again_with_the_same_id,
}

async fn a_page_that_was_refused_is_sent_again_with_the_same_id(store: Store) {
    let (agent, tries) = (doomed(), Log::default());
    agent.attach(pager(&store, &tries, 3));
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(tries.lines(), [error.id()]);
    until(async || tries.lines() == [error.id(); 3]).await;
}
