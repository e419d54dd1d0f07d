//! Media in a journal, in a replay and on the report page.

use agent_core::Media;

use super::*;

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/samples/journal-v2.jsonl"
);

/// The model looks at a screenshot, and then fails.
async fn record(journal: Journal, input: Content) -> AgentError {
    let run = looking(
        script()
            .call("look", json!({}))
            .fail(model_error(ModelErrorKind::Quota)),
    )
    .run(input)
    .session_id("claim-7");
    run.attach(journal).await.unwrap_err()
}

async fn replayed(replay: &Replay) -> agent_core::Report<String> {
    let media = replay.input_media().iter().cloned();
    let input = media.fold(Content::from(replay.input()), Content::with);
    looking(replay.clone())
        .run(input)
        .replace_tools(replay.tools())
        .report()
        .await
}

#[tokio::test]
async fn media_is_written_once_and_whole_and_a_lost_part_is_noticed() {
    let scratch = Scratch::new();
    let bytes: Vec<u8> = (0..2_000_000u32).map(|place| (place % 251) as u8).collect();
    let contract = Media::new(bytes, "application/pdf");
    let error = record(scratch.journal().with_content(), contract.clone().into()).await;
    let text = scratch.text();
    assert!(text.matches(PNG_BASE64).count() == 1 && text.len() < 2_700_000);

    let replay = Replay::load(&scratch.path, error.id()).unwrap();
    let again = replayed(&replay).await;
    assert_eq!(again.result.unwrap_err().to_string(), error.to_string());
    assert_eq!(again.messages[0].content().media(), [contract]);
    assert_eq!(again.messages[2].content().media(), [png()]);

    let other = looking(Replay::load(&scratch.path, error.id()).unwrap()).run(pdf().into());
    assert_has(other.await.unwrap_err(), "the media of the input differs");

    std::fs::write(&scratch.path, text.replace("\"offset\":786432", "\"torn")).unwrap();
    assert_has(
        Replay::load(&scratch.path, error.id()).unwrap_err(),
        "is missing",
    );
}

#[tokio::test]
async fn without_content_a_journal_stays_version_1_and_has_no_bytes() {
    let scratch = Scratch::new();
    record(scratch.journal(), png().into()).await;
    let text = scratch.text();
    assert!(text.lines().all(|line| line.starts_with("{\"version\":1,")));
    assert!(text.contains("\"size\":14") && !text.contains(PNG_BASE64));
}

#[tokio::test]
async fn the_version_2_sample_replays_with_its_media() {
    let messages = replayed(&Replay::load(SAMPLE, "claim-7").unwrap())
        .await
        .messages;
    assert_eq!(
        *messages[0].content(),
        Content::from("The deed.").with(pdf())
    );
    assert_eq!(messages[2].content().media(), [png()]);
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_report_page_shows_small_raster_images_and_only_names_the_rest() {
    let scratch = Scratch::new();
    let input = Content::from(Media::new(*b"<svg onload='x()'/>", "image/svg+xml"))
        .with(Media::new([0], "image/png\"><script>"))
        .with(Media::new(vec![0; 300_000], "image/jpeg"));
    record(scratch.journal().with_content(), input).await;

    let page = scratch.report();
    assert_has(
        &page,
        &format!("src=\"data:image/png;base64,{PNG_BASE64}\""),
    );
    assert_has(&page, "image/svg+xml, 19 bytes");
    assert_has(&page, "image/jpeg, 300000 bytes");
    assert_eq!(page.matches("<img").count(), 1);
    assert!(!page.contains("<script") && !page.contains("Unreadable"));
}
