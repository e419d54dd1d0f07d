//! Servers that others wrote. These tests need `eval "$(scripts/mcp-servers)"`.

use super::*;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see the top of {}", file!()))
}

#[tokio::test]
#[ignore = "needs mcp-server-time"]
async fn the_python_time_server_works_over_stdio() {
    let tools = McpServer::spawn(Command::new(variable("MCP_TIME_SERVER")))
        .await
        .unwrap()
        .tools();
    let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    assert_has(
        result_of(tools.clone(), "convert_time", noon)
            .await
            .unwrap(),
        "T21:00:00+09:00",
    );
    let mistake = result_of(tools.clone(), "get_current_time", json!({"timezone": {}})).await;
    assert_has(mistake.unwrap(), "at /timezone: want string");
    let error = result_of(
        tools,
        "get_current_time",
        json!({"timezone": "Mars/Olympus"}),
    )
    .await
    .unwrap_err();
    assert_has(error, "Mars/Olympus");
}

#[tokio::test]
#[ignore = "needs mcp-server-time"]
async fn the_python_time_server_is_started_again_after_it_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            r#"echo $$ >process; exec "$0""#,
            &variable("MCP_TIME_SERVER"),
        ])
        .current_dir(&folder);
    let tools = McpServer::spawn(command).await.unwrap().tools();
    let process = std::fs::read_to_string(folder.path().join("process")).unwrap();
    let kill = format!("kill -9 {process}");
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    // Until it is reaped, its other threads may hold the pipe open and take the call.
    let probe = format!("kill -0 {process}");
    while Command::new("sh")
        .args(["-c", &probe])
        .output()
        .unwrap()
        .status
        .success()
    {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let time = result_of(tools, "get_current_time", json!({"timezone": "Asia/Tokyo"})).await;
    assert_has(time.unwrap(), "+09:00");
}

#[tokio::test]
#[ignore = "needs server-everything"]
async fn the_node_everything_server_works_over_stdio_and_http_and_after_it_is_killed() {
    let mut command = Command::new("node");
    command.args([&variable("MCP_EVERYTHING"), "stdio"]);
    let over_stdio = McpServer::spawn(command).await.unwrap();

    // The server has no setting for its address, and would listen on all of them.
    let on_loopback = "data:text/javascript,import net from 'node:net'; \
        const listen = net.Server.prototype.listen; \
        net.Server.prototype.listen = function (port, ready) { \
        return listen.call(this, port, '127.0.0.1', ready) }";
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut command = tokio::process::Command::new("node");
    command
        .args([
            "--import",
            on_loopback,
            &variable("MCP_EVERYTHING"),
            "streamableHttp",
        ])
        .env("PORT", port.to_string());
    command
        .stdout(std::process::Stdio::null())
        .kill_on_drop(true);
    let mut start = async || {
        let mut node = command.spawn().unwrap();
        while tokio::net::TcpStream::connect(("127.0.0.1", port))
            .await
            .is_err()
        {
            assert!(node.try_wait().unwrap().is_none(), "the server exited");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        node
    };
    let mut node = start().await;
    let over_http = McpServer::connect(&format!("http://127.0.0.1:{port}/mcp?key=S3cr3tT0ken"))
        .await
        .unwrap();

    for server in [&over_stdio, &over_http] {
        assert_has(
            result_of(server.tools(), "echo", json!({"message": "grüß dich"}))
                .await
                .unwrap(),
            "grüß dich",
        );
        assert_has(
            result_of(server.tools(), "get-tiny-image", json!({}))
                .await
                .unwrap(),
            "image/png is left out",
        );
        let (tool, brief) = (
            "trigger-long-running-operation",
            json!({"duration": 1, "steps": 2}),
        );
        let updates = progress::updates_of(server.tools(), tool, brief).await;
        assert_eq!(updates[0], "1/2");
        let (tool, city) = ("get-structured-content", json!({"location": "Chicago"}));
        let weather = results::structured_use(server.tools(), tool, city, Listeners::new()).await;
        assert!(weather["temperature"].is_number(), "{weather}");
    }
    let slow = result_of(
        over_http.tools().timeout(secs(20)),
        "trigger-long-running-operation",
        json!({"duration": 50}),
    );
    let (result, _) = tokio::join!(slow, async { (sleep(1).await, node.kill().await) });
    let after = result_of(over_http.tools(), "echo", json!({"message": "anyone?"})).await;
    for (error, unknown) in [(result.unwrap_err(), 1), (after.unwrap_err(), 0)] {
        assert_eq!(error.unknown_calls().len(), unknown, "{error}");
        let error = format!("{error:?}");
        assert!(
            error.contains("failed: MCP server") && !error.contains("S3cr3t"),
            "{error}"
        );
    }

    let _successor = start().await;
    let echo = result_of(over_http.tools(), "echo", json!({"message": "back"})).await;
    assert_has(echo.unwrap(), "back");
}
