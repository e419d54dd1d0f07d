//! `agentctl hooks`.

use super::*;

fn agentctl(folder: &Folder, arguments: &str) -> (Option<i32>, String) {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_agentctl"));
    let output = command
        .arg("hooks")
        .args(arguments.split(' '))
        .current_dir(folder.0.path())
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn every_name_in_the_catalog_can_be_checked_and_fired() {
    let folder = Folder::new();
    let catalog: Vec<Value> = serde_json::from_str(&agentctl(&folder, "events --json").1).unwrap();
    let names: Vec<_> = catalog
        .iter()
        .map(|entry| entry["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        agentctl(&folder, "events").1.lines().count(),
        EventKind::ALL.len() + 5 + 7
    );
    for name in &names {
        folder.write(shell(name, "cat >> log"));
        assert_eq!(agentctl(&folder, "check hooks.toml").0, Some(0));
        assert_eq!(
            agentctl(&folder, &format!("fire hooks.toml {name}")).0,
            Some(0)
        );
    }
    assert_eq!(
        folder
            .json_lines("log")
            .iter()
            .map(|line| &line["event"])
            .collect::<Vec<_>>(),
        names
    );
}

#[test]
fn the_exit_code_tells_whether_the_file_and_its_actions_work() {
    let folder = Folder::new();
    folder.write(SAMPLE.to_owned() + &shell("stop", "printf '\\033[2Jbad' >&2; exit 1"));
    for (arguments, code, words) in [
        (
            "fire hooks.toml error --stage tool-failed",
            0,
            "hooks.toml:6: ok",
        ),
        (
            "fire hooks.toml error --stage cancelled",
            1,
            "no hook in hooks.toml matches",
        ),
        ("fire hooks.toml eror", 1, "did you mean `error`?"),
        (
            "fire hooks.toml tool_call --tool add --arguments {\"a\":666}",
            0,
            "veto: the command exited with 2: no add",
        ),
        (
            "fire hooks.toml stop",
            1,
            "failed: the command exited with 1: \\u001b[2Jbad",
        ),
        ("check missing.toml", 1, "cannot be read"),
    ] {
        let (exit, printed) = agentctl(&folder, arguments);
        assert_eq!(exit, Some(code), "{printed}");
        assert_has(printed, words);
    }
    assert_eq!(folder.json_lines("errors.jsonl")[0]["stage"], "tool_failed");
}

#[test]
fn p11_a_command_inherits_the_keys_but_cannot_print_them_and_env_remove_withholds_them() {
    let variables = [
        ("OPENAI_API_KEY", "sk-proj-Zq81hTr0Lm44"),
        ("ANTHROPIC_API_KEY", "sk-ant-wXyA9b2C"),
        ("GITHUB_TOKEN", "ghp_0123456789"),
        ("DB_PASSWORD", "hunter2"),
        ("SORT_KEY", "created_at"),
        ("OPENAI_BASE_URL", "http://me:pa%24%24word@127.0.0.1:9/v1"),
        ("PAGER", "http://127.0.0.1:9/hooks/x7Kq2Zp"),
    ];
    let folder = Folder::new();
    let command = "export -p > seen; (cat seen; yes $GITHUB_TOKEN | head -999) >&2; exit 1";
    let shell = shell("error", command).replace(" }", r#", env_remove = ["ANTHROPIC_API_KEY"] }"#);
    folder.write(shell + &hook("stop", r#"type = "http", url = "${env:PAGER}""#));
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_agentctl"))
        .args(["hooks", "fire", "hooks.toml", "error"])
        .current_dir(folder.0.path())
        .env_clear()
        .env("PATH", "/bin")
        .envs(variables)
        .output();
    let (shown, seen) = (
        String::from_utf8(output.unwrap().stdout).unwrap(),
        folder.read("seen"),
    );
    assert!(
        seen.contains("Zq81hTr0Lm44") && !seen.contains("ANTHROPIC"),
        "{seen}"
    );
    assert_has(&shown, "created_at");
    for secret in ["Zq81", "ghp", "hunter2", "24word", "x7Kq2Zp"] {
        assert!(!shown.contains(secret), "{shown}");
    }
}

#[test]
fn a_syntax_error_is_printed_with_its_line_and_mark() {
    let folder = Folder::new();
    folder.write("[[hooks]]\nevent\u{a0}= \"error\"\n");
    let (_, printed) = agentctl(&folder, "check hooks.toml");
    assert!(
        printed.ends_with("\n    event␣= \"error\"\n         ^\n"),
        "{printed}"
    );
}
