//! Images and PDFs in inputs, results and histories.

use agent_core::prelude::*;
use agent_core::{Media, ResumeError};

use crate::support::*;

const SAMPLE: &str = include_str!("../samples/session-v2.json");

fn look() -> ScriptedModel {
    script().call("look", json!({}))
}

fn media_of(messages: &[Message]) -> Vec<&[Media]> {
    messages
        .iter()
        .map(|message| message.content().media())
        .collect()
}

fn counts(messages: &[Message]) -> Vec<usize> {
    media_of(messages).into_iter().map(<[_]>::len).collect()
}

/// A model of the user's own, which says nothing of media.
struct TextOnly(ScriptedModel);

impl Model for TextOnly {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        self.0.complete(request).await
    }
}

#[test]
fn a_file_is_known_by_its_bytes_whatever_it_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        Media::read(folder.path().join(name))
    };
    assert_eq!(
        read("really a png.jpg", png().bytes().unwrap()).unwrap(),
        png()
    );
    assert_eq!(
        read("scan.JPG", b"\xff\xd8\xff\xe0").unwrap().media_type(),
        "image/jpeg"
    );
    assert_eq!(read("no-extension", pdf().bytes().unwrap()).unwrap(), pdf());
    assert_has(
        read("empty.png", b"").unwrap_err(),
        "empty.png: the file is empty",
    );
    assert_has(
        read("notes.png", b"plain words").unwrap_err(),
        "not an image, a PDF",
    );
    assert_has(
        Media::read(folder.path().join("gone.pdf")).unwrap_err(),
        "gone.pdf: ",
    );

    let huge = folder.path().join("huge.pdf");
    std::fs::File::create(&huge)
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    assert_has(Media::read(huge).unwrap_err(), "over the limit of 512 MiB");
    assert_eq!(
        Media::new([0], " Image/JPG; q=1").media_type(),
        "image/jpeg"
    );
}

#[tokio::test]
async fn media_anywhere_in_an_input_or_a_result_goes_beside_the_json() {
    #[derive(serde::Serialize)]
    struct Claim {
        photo: Option<Media>,
        papers: Vec<(String, Media)>,
    }
    let model = look().say("done");
    let agent = agent! {
        "claims": Claim -> String;
        model model.clone();
        /// Look.
        tool look() -> Result<[Media; 2], DbDown> { Ok([pdf(), png()]) }
        hook tool_call |_| Decision::patch(json!({"patched": true}));
    };
    agent
        .run(Claim {
            photo: Some(png()),
            papers: vec![("deed".into(), pdf())],
        })
        .await
        .unwrap();
    let sent = &model.requests()[1].messages;
    assert_eq!(
        sent[0].content(),
        r#"{"photo":"[attachment 1: image/png]","papers":[["deed","[attachment 2: application/pdf]"]]}"#
    );
    assert_eq!(media_of(sent), [&[png(), pdf()][..], &[], &[pdf(), png()]]);
}

#[tokio::test]
async fn media_that_was_turned_into_json_fails_the_run_and_says_why() {
    let agent: Chat = agent! {
        model look().say("done");
        /// Look.
        tool look() -> agent_core::Value { json!([Content::from("a").with(png())]) }
    };
    let report = agent.run("go").report().await;
    assert_eq!(counts(&report.messages), [0; 3]);
    assert_has(report.result.unwrap_err(), "a `Media` was turned into JSON");

    let agent: Agent<agent_core::Value, String> = agent! { model script().say("done").repeat() };
    let error = agent.run(json!({"photo": png()})).await.unwrap_err();
    assert_has(error, "a `Media` was turned into JSON");
    let alike = json!({"media_base64": "AAAA", "text": json!(png()).to_string()});
    let messages = agent.run(alike.clone()).report().await.messages;
    assert_eq!(messages[0].content(), &Content::from(alike.to_string()));
}

#[tokio::test]
async fn a_model_that_does_not_accept_a_kind_is_not_asked_and_its_fallback_is() {
    let (blind, seeing) = (script().say("blind"), script().say("seen"));
    let error = looking(TextOnly(blind.clone()))
        .run(png().into())
        .await
        .unwrap_err();
    assert_has(
        error,
        "model `model` does not accept this kind of media (image/png, 14 bytes)",
    );
    let agent = looking(TextOnly(blind.clone()).or(std::sync::Arc::new(seeing)));
    assert_eq!(
        (
            agent.run(png().into()).await.unwrap(),
            blind.request_count()
        ),
        ("seen".into(), 0)
    );
}

#[tokio::test]
async fn media_that_is_refused_does_not_stay_in_a_session() {
    let mut session = looking(TextOnly(look().say("done"))).session();
    session.run(png().into()).await.unwrap_err();
    assert!(session.messages().is_empty());
    session.run("look".into()).await.unwrap_err();
    assert_has(
        result_texts(&session.messages())[0],
        "image/png, 14 bytes, is left out as the model refused it",
    );
    assert_eq!(session.run("go on".into()).await.unwrap(), "done");
}

#[tokio::test]
async fn a_text_patch_keeps_media_and_a_replacement_removes_it() {
    let run = async |hooks: Listeners| {
        let model = look().say("done");
        looking(model.clone())
            .run(pdf().into())
            .attach(hooks)
            .await
            .unwrap();
        counts(&model.requests()[1].messages)
    };
    let each = |change: fn(&mut Message)| {
        listeners! {
            hook model_request |request| {
                let mut messages = request.messages().to_vec();
                messages.iter_mut().for_each(change);
                Decision::patch(RequestPatch::new().messages(messages))
            }
        }
    };
    let patch = listeners! {
        hook input |_| Decision::patch("a");
        hook tool_result |_| Decision::patch("b")
    };
    assert_eq!(run(patch).await, [1, 0, 1]);
    assert_eq!(
        run(each(|message| message.set_content("a"))).await,
        [1, 0, 1]
    );
    assert_eq!(
        run(each(|message| message.replace_content("a"))).await,
        [0, 0, 0]
    );
    assert_eq!(
        run(listeners! { hook input |input| Decision::replace_content(input.text()) }).await,
        [0, 0, 1]
    );
    assert_eq!(
        run(listeners! { hook tool_result |_| Decision::replace_content("b") }).await,
        [1, 0, 0]
    );
    assert_eq!(
        run(listeners! { hook tool_result |_| Decision::block("no") }).await,
        [1, 0, 0]
    );
}

#[tokio::test]
async fn compaction_drops_old_media_before_any_text_and_keeps_the_runs_input() {
    let overflow = model_error(ModelErrorKind::ContextOverflow);
    let model = look().call("look", json!({})).fail(overflow).say("done");
    let earlier = [
        Message::user(Content::from("x".repeat(900)).with(pdf())),
        Message::assistant("ok"),
    ];
    let report = looking(model)
        .run(pdf().into())
        .history(earlier)
        .report()
        .await;
    assert_eq!(counts(&report.messages), [0, 0, 1, 0, 0, 0, 1, 0]);
    assert_has(
        report.messages[0].content(),
        &format!("{}\n(An attachment, application/pdf", "x".repeat(900)),
    );
    assert_eq!(counts(&report.new_messages), [1, 0, 1, 0, 1, 0]);
}

#[tokio::test]
async fn events_errors_spans_and_debug_output_have_only_the_type_and_size() {
    let traced = Log::default();
    let writer = traced.clone();
    let spans =
        tracing_subscriber::fmt().with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE);
    let _tracing = trace_to(spans.with_writer(move || writer.clone()).finish());
    let signed = Media::url("https://example.com/a.png?signature=hunter2", "image/png");
    let run = looking(look()).run(Content::from("see").with(png()).with(signed));
    run.inbox().send(png()).unwrap();
    let events = run.events();
    let report = run
        .history([Message::user(png())])
        .trace_content()
        .report()
        .await;
    let events = all_of(events).await;

    let outline = json!({"media_type": "image/png", "size": 14});
    let start = payload(&events[1]);
    assert_eq!(
        (&start["input"], &start["inbox"]),
        (&json!("see"), &json!([""]))
    );
    assert_eq!(
        start["media"],
        json!([outline, {"media_type": "image/png"}])
    );
    assert_eq!(start["inbox_media"], json!([[outline]]));
    let read: Event = serde_json::from_value(json!(events[1])).unwrap();
    assert_eq!(payload(&read)["inbox_media"], start["inbox_media"]);

    let payloads: Vec<_> = events.iter().map(Event::payload).collect();
    let traced = traced.lines().concat();
    assert_has(&traced, r#""mime_type":"image/png""#);
    let shown = format!(
        "{} {} {events:?} {report:?} {traced}",
        json!(events),
        json!(payloads)
    );
    assert!(!shown.contains(PNG_BASE64) && !shown.contains("hunter2"));
}

#[tokio::test]
async fn a_session_holds_each_media_once_and_only_then_is_version_2() {
    let agent = looking(script().say("ok").repeat());
    let (mut session, photo) = (agent.session(), png());
    let version = |saved: &str| saved.parse::<agent_core::Value>().unwrap()["version"].take();
    session.run("words".into()).await.unwrap();
    assert_eq!(version(&session.save()), 1);

    let link = Media::url("https://example.com/a.pdf", "application/pdf");
    session.run(photo.clone().into()).await.unwrap();
    session.run(Content::from(photo).with(link)).await.unwrap();
    let resumed = agent.resume(session.save()).unwrap();
    assert_eq!(resumed.messages(), session.messages());
    let saved = resumed.save();
    assert_eq!(
        (version(&saved), saved.matches(PNG_BASE64).count()),
        (json!(2), 1)
    );

    let damaged = agent.resume(saved.replace(PNG_BASE64, "AAAA")).unwrap_err();
    assert!(matches!(&damaged, ResumeError::Damaged(why) if why.contains("are missing")));
}

#[test]
fn the_version_2_sample_resumes_whole() {
    let messages = looking(script()).resume(SAMPLE).unwrap().messages();
    let link = Media::url("https://example.com/deed.pdf", "application/pdf");
    assert_eq!(
        media_of(&messages),
        [&[png(), link][..], &[], &[png()], &[]]
    );
}

#[test]
fn a_message_in_the_users_own_database_keeps_its_media_whole() {
    let message = Message::user(Content::from("see").with(png()));
    assert_eq!(json!(message)["content"], "see");
    assert_eq!(
        serde_json::from_value::<Message>(json!(message)).unwrap(),
        message
    );
}
