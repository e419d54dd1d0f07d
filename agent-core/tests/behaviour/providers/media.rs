//! Images and PDFs on each wire.

use agent_core::{Dialect, Media};

use super::wires::{Route, Said, Wire, routes};
use super::*;

const PDF_BASE64: &str = "JVBERi0xLjQgcGFnZXM=";

/// The body of the last request of a run in which the model calls `look`.
async fn sent(route: &Route, input: Content) -> Value {
    let server = route
        .serve([
            Said::call("c1", "look", json!({})).after_reasoning(),
            Said::text("done"),
        ])
        .await;
    looking(route.model(&server)).run(input).await.unwrap();
    server.requests().pop().unwrap().body
}

/// The error of a run that must make no request.
async fn refusal_of(route: &Route, input: impl Into<Content>) -> AgentError {
    let server = route.serve([Said::text("done")]).await;
    let error = looking(route.model(&server))
        .run(input.into())
        .await
        .unwrap_err();
    assert!(server.requests().is_empty(), "{route:?}");
    error
}

fn official(wire: Wire) -> Route {
    Route {
        dialect: Dialect::Official,
        ..wire.whole()
    }
}

#[tokio::test]
async fn each_wire_has_its_own_form_for_an_image_a_pdf_a_url_and_a_result() {
    let url = "https://example.com/a.png";
    let input = || {
        Content::from("see")
            .with(pdf())
            .with(Media::url(url, "image/png"))
    };
    let png_data = format!("data:image/png;base64,{PNG_BASE64}");
    let pdf_data = format!("data:application/pdf;base64,{PDF_BASE64}");
    let marker = "[attachment 1: image/png]";

    let messages = &sent(&official(Wire::Chat), input()).await["messages"];
    assert_eq!(
        messages[0]["content"],
        json!([
            {"type": "text", "text": "see"},
            {"type": "file", "file": {"filename": "attachment.pdf", "file_data": pdf_data}},
            {"type": "image_url", "image_url": {"url": url}}
        ])
    );
    assert_eq!(
        (&messages[2]["content"], &messages[4]["role"]),
        (&json!(marker), &json!("user"))
    );
    assert_eq!(messages[4]["content"][1]["image_url"]["url"], png_data);

    let items = &sent(&official(Wire::Responses), input()).await["input"];
    assert_eq!(
        items[0]["content"],
        json!([
            {"type": "input_text", "text": "see"},
            {"type": "input_file", "filename": "attachment.pdf", "file_data": pdf_data},
            {"type": "input_image", "image_url": url, "detail": "auto"}
        ])
    );
    assert_eq!(items[3]["output"][1]["image_url"], png_data);

    let messages = &sent(&official(Wire::Messages), input()).await["messages"];
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": PDF_BASE64});
    assert_eq!(
        messages[0]["content"],
        json!([
            {"type": "text", "text": "see"},
            {"type": "document", "source": source},
            {"type": "image", "source": {"type": "url", "url": url}}
        ])
    );
    assert_eq!(
        messages[2]["content"][0]["content"][1]["source"]["data"],
        PNG_BASE64
    );

    let contents = &sent(&official(Wire::Gemini), input()).await["contents"];
    assert_eq!(
        contents[0]["parts"],
        json!([
            {"text": "see"},
            {"inlineData": {"mimeType": "application/pdf", "data": PDF_BASE64}},
            {"fileData": {"mimeType": "image/png", "fileUri": url}}
        ])
    );
    let inline = json!({"inlineData": {"mimeType": "image/png", "data": PNG_BASE64}});
    assert_eq!(
        contents[2]["parts"][0]["functionResponse"]["parts"],
        json!([inline])
    );
    let older = Route {
        name: "gemini-2.5-flash",
        ..official(Wire::Gemini)
    };
    assert_eq!(
        sent(&older, input()).await["contents"][4]["parts"][1],
        inline
    );
}

/// The keys under which `part` stands in a string.
fn keys_with(part: &str, key: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if text.contains(part) => vec![key.to_owned()],
        Value::Array(items) => items
            .iter()
            .flat_map(|item| keys_with(part, key, item))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| keys_with(part, key, field))
            .collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn on_every_route_each_media_is_sent_once_and_never_as_text() {
    for route in routes() {
        let body = sent(&route, pdf().into()).await;
        for base64 in [PDF_BASE64, PNG_BASE64] {
            let keys = keys_with(base64, "", &body);
            let is_media = |key: &str| ["data", "url", "image_url", "file_data"].contains(&key);
            assert!(
                matches!(&keys[..], [key] if is_media(key)),
                "{route:?} {body}"
            );
        }
    }
}

#[tokio::test]
async fn what_a_wire_cannot_take_is_refused_before_the_request_with_the_reason() {
    let huge = Media::new(vec![0; 51_000_000], "application/pdf");
    for route in routes().filter(|route| !route.streaming) {
        let other = if route.wire == Wire::Gemini {
            "image/gif"
        } else {
            "image/heic"
        };
        assert_has(
            refusal_of(&route, Media::new([0], other)).await,
            &format!("this kind of media ({other}"),
        );
        assert_has(
            refusal_of(&route, Media::new([], "image/png")).await,
            "is empty",
        );
        assert_has(
            refusal_of(&route, huge.clone()).await,
            "over the API's limit of",
        );
    }
    let link = Media::url("https://example.com/a.pdf", "application/pdf");
    assert_has(
        refusal_of(&Wire::Chat.whole(), link).await,
        "cannot be sent by URL",
    );
}

#[tokio::test]
async fn an_image_that_is_too_large_for_one_wire_fails_over_to_another() {
    let (claude, gemini) = (Wire::Messages.whole(), Wire::Gemini.whole());
    let (first, second) = (
        claude.serve([Said::text("claude")]).await,
        gemini.serve([Said::text("gemini")]).await,
    );
    let agent = looking(claude.model(&first).or(gemini.model(&second)));
    let answer = agent
        .run(Media::new(vec![0; 7_500_001], "image/png").into())
        .await;
    assert_eq!(
        (answer.unwrap(), first.requests().len()),
        ("gemini".to_owned(), 0)
    );
}

#[tokio::test]
async fn too_many_images_together_are_an_overflow_that_compaction_mends() {
    let route = Wire::Messages.whole();
    let server = route.serve([Said::text("done")]).await;
    let album = (0..600).fold(Content::from("album"), |album, _| album.with(png()));
    let run = looking(route.model(&server)).run(png().into());
    run.history([Message::user(album), Message::assistant("ok")])
        .await
        .unwrap();
    let [request] = &server.requests()[..] else {
        panic!("only the smaller one is sent")
    };
    assert_eq!(request.text.matches(PNG_BASE64).count(), 1);
}

#[test]
fn a_20_mib_pdf_in_20_turns_takes_under_4_times_its_size() {
    use std::io::{BufRead, BufReader, Read, Write};
    const SIZE: usize = 20 << 20;

    // On a thread of its own, so that its memory is not counted.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        for turn in 1..=20 {
            let mut socket = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<_> = socket
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: "));
            let mut body = socket.by_ref().take(length.unwrap().parse().unwrap());
            assert!(
                std::io::copy(&mut body, &mut std::io::sink()).unwrap() as usize > SIZE / 3 * 4
            );
            let said = if turn < 20 {
                Said::call("c", "look", json!({}))
            } else {
                Said::text("done")
            };
            let head =
                b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n";
            socket
                .get_mut()
                .write_all(&[head, &*Wire::Chat.whole().reply(&said).body].concat())
                .unwrap();
        }
    });
    let agent = looking(OpenAi::new("m").base_url(url));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let measured = allocation_counter::measure(|| {
        let contract = Media::new(vec![0; SIZE], "application/pdf");
        assert_eq!(
            runtime.block_on(agent.run(contract.into()).report()).turns,
            20
        );
    });
    server.join().unwrap();
    let times = measured.bytes_max as f64 / SIZE as f64;
    println!("the peak is {times:.2} times the file");
    assert!((2.0..4.0).contains(&times), "{times}");
}
