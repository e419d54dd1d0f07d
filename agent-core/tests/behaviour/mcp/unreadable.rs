//! Lines on a server's output that are not what they should be.

use super::scripted::*;
use super::*;

pub const BROKEN_ANSWERS: [&str; 11] = [
    r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"te"#,
    r#"{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":{"x":NaN}}}"#,
    r#"{"result":{"structuredContent":{"id":0,"x":[-Infinity,"}"]}},"jsonrpc":"2.0","id":ID}"#,
    r#"{"jsonrpc": "2.0", "id": "ID", "error": "text"}"#,
    r#"{"jsonrpc":"2.0","id":ID,"error":{"message":"no code"}}"#,
    r#"{"jsonrpc":"2.0","id":ID}"#,
    r#"{"jsonrpc":"2.0","id":ID,"result":null}"#,
    r#"{"jsonrpc":"2.0","id":ID,"result":{"content":"text"}}"#,
    r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"\ud800"}]}}"#,
    r#"{"id":ID,"result":{"content":[]}}"#,
    r#"[{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}]"#,
];

/// The outcomes of a call that runs `code`, and of one that is in flight meanwhile.
async fn beside_a_neighbour(code: &str) -> (AgentError, Result<String, AgentError>) {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let neighbour = act(&server, doing("echo yes >waits; waiting=$id"));
    let broken = async {
        sample.await_line("waits", "yes").await;
        let error = act(&server, doing(code)).await.unwrap_err();
        let later = act(&server, doing("say later; id=$waiting; say waited")).await;
        assert_eq!(later.unwrap(), "later");
        error
    };
    tokio::join!(broken, neighbour)
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_fails_its_own_call_at_once() {
    let not_utf8 = r#"say "$(printf '\377')""#.to_owned();
    for code in BROKEN_ANSWERS.map(printing).into_iter().chain([not_utf8]) {
        let (error, neighbour) = beside_a_neighbour(&code).await;
        assert_has(error, "MCP server `sh`: its answer");
        assert_eq!(neighbour.unwrap(), "waited", "{code}");
    }
}

#[tokio::test]
async fn an_answer_that_is_too_long_fails_its_own_call_wherever_its_id_stands() {
    for (head, tail) in [(r#"\"id\":$id,"#, ""), ("", r#",\"id\":$id"#)] {
        let code = format!(
            r#"printf "{{{head}\"result\":\""; head -c 34000000 /dev/zero; echo "\"{tail}}}""#
        );
        let (error, neighbour) = beside_a_neighbour(&code).await;
        assert_has(error, "32 MiB");
        assert_eq!(neighbour.unwrap(), "waited");
    }
}

#[tokio::test]
async fn a_broken_answer_with_no_id_fails_the_calls_in_flight_and_no_later_one() {
    for line in [
        r#"{"result":{"content":[{"type":"te"#,
        r#"{"jsonrpc":"2.0","id":9"#,
        r#"{"jsonr"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"what?"}}"#,
    ] {
        let (error, neighbour) = beside_a_neighbour(&printing(line)).await;
        assert_has(error, "names no call");
        assert_has(neighbour.unwrap_err(), "names no call");
    }
}

#[tokio::test]
async fn an_answer_on_the_line_of_a_cut_one_is_still_read() {
    let code = r#"printf '{"jsonrpc":"2.0","id":%s,"result":{"con' $id; id=$waiting; say glued"#;
    let (error, neighbour) = beside_a_neighbour(code).await;
    assert_has(error, "its answer");
    assert_eq!(neighbour.unwrap(), "glued");
}

#[tokio::test]
async fn an_answer_behind_a_log_message_with_no_line_break_does_not_hang_the_call() {
    let (error, neighbour) = beside_a_neighbour("printf 'working...'; say hi").await;
    assert_has(error, "other output");
    assert_eq!(neighbour.unwrap(), "waited");
}

#[tokio::test]
async fn stray_lines_fail_no_call() {
    let sample = Scripted::new().set("ON_START", "echo starting");
    let server = sample.spawn().await;
    for line in [
        "",
        "[INFO] request ID",
        "{",
        "42",
        "{'id': ID, 'result': 1}",
        r#"{"level":"error","id":ID,"error":"the cache is cold"}"#,
        r#"{"level":"info","took":NaN"#,
        r#"{"error":"the cache is cold"}"#,
        r#"sending {"jsonrpc":"2.0","id":ID,"result":{"content":[]}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":NaN}}"#,
        r#"{"jsonrpc":"2.0","id":ID,"method":"ping","params":"#,
        r#"{"jsonrpc":"2.0","id":99999,"error":"of another call"}"#,
    ] {
        let code = format!("{}; say hi", printing(line));
        assert_eq!(act(&server, doing(&code)).await.unwrap(), "hi", "{line}");
    }
}

#[tokio::test]
async fn an_answer_to_a_notification_fails_no_call() {
    for answer in ["unknown", "result '{}'"] {
        let sample =
            Scripted::new().set("ON_NOTIFICATION", format!("id=null; sleep 0.1; {answer}"));
        let server = sample.spawn().await;
        assert_eq!(act(&server, doing("say hi")).await.unwrap(), "hi");
    }
}

#[tokio::test]
async fn a_server_that_exits_fails_the_call_though_its_child_holds_the_pipe() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let error = act(&server, doing("sleep 60 & exit 0")).await.unwrap_err();
    assert_has(error, "the connection is closed");
}

#[tokio::test]
async fn a_last_answer_is_read_though_the_server_exits_with_no_line_break() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let result = act(&server, doing(r#"printf %s "$(say bye)"; exit"#)).await;
    assert_eq!(result.unwrap(), "bye");
}
