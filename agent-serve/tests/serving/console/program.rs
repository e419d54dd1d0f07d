//! `agent-console`

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use super::*;

fn program(store: &std::path::Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agent-console"));
    command.arg(store);
    command
}

#[tokio::test]
async fn it_serves_a_file_only_behind_its_token() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("agents.db");
    let desk = desk(&Store::sqlite(&file).unwrap(), Arc::new(drop));
    desk.run("k1", REFUND.into()).await.unwrap();
    let mut child = program(&file)
        .args(["--by", "ada"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let url = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let (address, token) = url
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    let [inbox, root, near] = [token, "", &token[1..]].map(|path| {
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
        stream
            .read_to_string(&mut response)
            .map(|_| response)
            .unwrap()
    });
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(address.starts_with("127.0.0.1:") && token.len() == 32);
    assert_has(&inbox, "Waiting for approval");
    assert!([root, near].iter().all(|it| it.starts_with("HTTP/1.0 404")));
}

#[test]
fn a_mistyped_file_makes_no_store() {
    let folder = tempfile::tempdir().unwrap();
    let output = program(&folder.path().join("agnets.db")).output().unwrap();
    assert_has(
        &String::from_utf8(output.stderr).unwrap(),
        "agnets.db: No such file",
    );
    assert!(!output.status.success() && folder.path().read_dir().unwrap().next().is_none());
}
