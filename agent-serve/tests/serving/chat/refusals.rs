//! Requests that are not a chat's, or pass a limit.

use super::*;
use crate::desk::triage;

const PNG: &str = "data:image/png;base64,iVBORw0KGgo=";

fn with_files(urls: &[&str]) -> Value {
    let files = urls
        .iter()
        .map(|url| json!({"type": "file", "mediaType": "image/gif", "url": url}));
    let parts = Vec::from_iter(files.chain([json!({"type": "text", "text": "recite"})]));
    json!({"id": "m1", "role": "user", "parts": parts})
}

#[tokio::test(start_paused = true)]
async fn a_form_is_refused_on_each_route_that_acts() {
    let site = Site::new();
    for (path, content_type) in [
        ("/", "text/plain"),
        ("/c1/stop", "application/x-www-form-urlencoded"),
    ] {
        let body = json!({"id": "c1", "messages": [user_message("m1", "say Hi.")]});
        let request = Request::post(path)
            .header("user", "acme/ada")
            .header("content-type", content_type);
        let response = site
            .window()
            .router
            .oneshot(request.body(Body::from(body.to_string())).unwrap());
        assert_refused(
            whole(response.await.unwrap()).await,
            415,
            "application/json",
        );
    }
    assert!(site.states().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_not_a_chats_request_is_refused_with_its_cause() {
    let site = Site::new();
    let request = |id: &str, last: Value| json!({"id": id, "messages": [last]}).to_string();
    let truthy = json!({"state": "approval-responded", "approval": {"id": "a", "approved": "yes"}});
    let bodies = [
        (String::new(), 400, "not JSON"),
        ("{\"id\": \"c1\",".to_owned(), 400, "not JSON"),
        (
            "{\"id\": \"c1\"}".to_owned(),
            400,
            "missing field `messages`",
        ),
        (
            "{\"id\": \"c1\", \"messages\": []}".to_owned(),
            400,
            "no message",
        ),
        (
            format!("{{\"id\": \"c1\", \"messages\": {}", "[".repeat(1_000_000)),
            400,
            "nested over 256",
        ),
        (
            format!(
                "{{\"id\": \"c1\", \"messages\": [{}0]}}",
                "0,".repeat(1_000_000)
            ),
            413,
            "values",
        ),
        (" ".repeat((16 << 20) + 1), 413, "limit of 16777216 bytes"),
        (
            request("", user_message("m1", "say Hi.")),
            400,
            "id of a chat",
        ),
        (
            request("c1", user_message("m\0", "say Hi.")),
            400,
            "id of a message",
        ),
        (
            request("c1", user_message(&"m".repeat(129), "say Hi.")),
            400,
            "id of a message",
        ),
        (request("c1", user_message("m1", " \n")), 400, "empty"),
        (
            request("c1", user_message("m1", &"x".repeat(65_537))),
            413,
            "text is over",
        ),
        (
            request(
                "c1",
                json!({"id": "reply-m1", "role": "assistant", "parts": [truthy]}),
            ),
            400,
            "a boolean",
        ),
    ];
    for (body, code, cause) in bodies {
        assert_refused(
            whole(site.window().request("POST", "/", body).await).await,
            code,
            cause,
        );
    }
    assert!(site.states().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn brackets_and_quotes_inside_text_do_not_count_as_nesting() {
    let text = format!("say \\\"{}", "[".repeat(300));
    assert_eq!(Site::new().window().send("m1", &text).await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_ends_or_never_comes_is_refused() {
    let window = Window::on(Site::new().chat().max_body(10_000).router());
    let endless = futures_util::stream::repeat_with(|| Ok::<_, BoxError>(" "));
    assert_eq!(
        window
            .request("POST", "/", Body::from_stream(endless))
            .await
            .status(),
        413
    );
    let silent = futures_util::stream::pending::<Result<String, BoxError>>();
    assert_eq!(
        window
            .request("POST", "/", Body::from_stream(silent))
            .await
            .status(),
        408
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_reaches_the_model_as_the_type_that_its_bytes_have() {
    let response = Site::new().window().submit(with_files(&[PNG])).await;
    assert_eq!(text(&chunks(response).await), "recite [image/png, 8 bytes]");
}

#[tokio::test(start_paused = true)]
async fn a_url_a_file_of_another_type_or_too_much_is_refused() {
    let site = Site::new();
    let window = Window::on(site.chat().max_file(8).router());
    let files: [(&[&str], _, _); 6] = [
        (&["https://example.com/a.png"], 400, "`data:` URL"),
        (
            &["s3://bucket/a.png;base64,iVBORw0KGgo="],
            400,
            "`data:` URL",
        ),
        (&["data:image/png;base64,*"], 400, "base64"),
        (&["data:image/png;base64,PHN2Zy8+"], 415, "must be a PNG"),
        (
            &["data:image/png;base64,iVBORw0KGgoA"],
            413,
            "limit of 8 bytes",
        ),
        (&[PNG; 9], 413, "8 files"),
    ];
    for (urls, code, cause) in files {
        assert_refused(
            whole(window.submit(with_files(urls)).await).await,
            code,
            cause,
        );
    }
    let for_text = Window::on(chat(&triage(&site.store)).router());
    assert_refused(
        whole(for_text.submit(with_files(&[PNG])).await).await,
        400,
        "takes no files",
    );
    assert!(site.states().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_still_arriving_does_not_hold_up_a_shutdown() {
    let (site, shutdown) = (Site::new(), CancellationToken::new());
    let window = Window::on(site.chat().until(shutdown.clone()).router());
    let endless = futures_util::stream::pending::<Result<String, BoxError>>();
    let (response, ()) = tokio::join!(
        window.request("POST", "/", Body::from_stream(endless)),
        async {
            sleep(Duration::from_secs(1)).await;
            shutdown.cancel();
        }
    );
    assert_refused(whole(response).await, 503, "Try again");
}
