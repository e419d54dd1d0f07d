//! Durable runs from a hook file, a journal and `agentctl`.

use std::path::PathBuf;

use agent_core::{Journal, Value};

use super::*;
use crate::support::server::{Canned, Server};

struct Site {
    folder: tempfile::TempDir,
    store: Store,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            store: Store::sqlite(folder.path().join("runs.db")).unwrap(),
            folder,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn hooks(&self, text: &str) -> Result<HookFile, agent_core::HookFileError> {
        std::fs::write(self.path("hooks.toml"), text).unwrap();
        HookFile::load(self.path("hooks.toml"))
    }

    fn agentctl(&self, arguments: &str) -> Result<String, String> {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_agentctl"));
        let output = command
            .args(arguments.split(' '))
            .current_dir(self.folder.path())
            .output()
            .unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout).unwrap()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    fn json(&self, task: &str) -> Vec<Value> {
        let printed = self
            .agentctl(&format!("store runs.db {task} --json"))
            .unwrap();
        printed.lines().map(|line| line.parse().unwrap()).collect()
    }
}

#[tokio::test]
async fn agentctl_lists_answers_cancels_retries_and_prunes() {
    let site = Site::new();
    let desk = asking(&Log::default()).durable(&site.store, "desk");
    desk.agent()
        .attach(site.store.outbox("pager", |_| async { Err(DbDown.into()) }));
    for key in ["yes", "no", "told", "dropped"] {
        asked(desk.run(key, "go".to_owned()).await);
    }
    assert_eq!(site.json("runs --state waiting").len(), 4);
    let approvals = site.json("approvals");
    let id = |key: &str| {
        approvals
            .iter()
            .find(|approval| approval["key"] == key)
            .unwrap()["id"]
            .as_str()
            .unwrap()
    };
    site.json(&format!("approve {} --by ada", id("yes")));
    site.json(&format!("deny {} never --by ada", id("no")));
    site.json(&format!("answer {} manually --by ada", id("told")));
    site.json("cancel desk dropped");
    assert_has(
        site.agentctl(&format!("store runs.db approve {} --by bo", id("no")))
            .unwrap_err(),
        "answered by",
    );
    for (key, result) in [("yes", "paid"), ("no", "never"), ("told", "manually")] {
        assert_has(done(desk.resume(key).await), result);
    }
    let error = desk.resume("dropped").await.unwrap_err();

    assert_eq!(site.json("show desk yes")[0]["output"], "go|paid");
    assert_has(
        site.agentctl("store runs.db show desk yes").unwrap(),
        "answered by ada",
    );
    assert_eq!(
        site.json("runs --state failed")[0]["error"]["id"],
        error.id()
    );
    assert_has(site.agentctl("store runs.db pages").unwrap(), error.id());
    site.json("retry desk dropped --by ada");
    assert_has(
        site.agentctl("store runs.db show desk dropped").unwrap(),
        "ada",
    );
    asked(desk.resume("dropped").await);
    assert_eq!(site.json("prune --older-than 0s"), [json!({"pruned": 3})]);
    assert_has(site.agentctl("store typo.db runs").unwrap_err(), "typo.db");
    assert!(!site.path("typo.db").exists());
}

#[tokio::test]
async fn text_from_a_run_stays_text_in_the_terminal() {
    let (site, hostile) = (Site::new(), "\u{1b}[2J\u{9b}2J\nforged");
    let desk = payer(&Log::default()).durable(&site.store, "desk");
    desk.agent()
        .attach(listeners! { hook tool_call |_| Decision::ask(hostile) });
    asked(desk.run(hostile, "go".to_owned()).await);
    for task in ["runs", "approvals", "approvals --json"] {
        let printed = site.agentctl(&format!("store runs.db {task}")).unwrap();
        assert!(
            !printed.trim_end().contains(char::is_control),
            "{printed:?}"
        );
    }
    assert_eq!(site.json("approvals")[0]["key"], hostile);
}

#[tokio::test]
async fn a_hook_file_asks_for_approval_and_tells_slack() {
    let (site, slack) = (
        Site::new(),
        Server::answering(|_| Canned::json(200, json!({}))).await,
    );
    let hooks = site.hooks(&format!(
        r#"[[hooks]]
        event = "tool_call"
        tool_name = "pay"
        action = {{ type = "ask", reason = "it is <money>" }}
        [[hooks]]
        event = "approval_requested"
        action = {{ type = "http", url = "{}", format = "slack" }}"#,
        slack.url
    ));
    let desk = payer(&Log::default()).durable(&site.store, "desk");
    desk.agent().attach(hooks.unwrap());
    let approval = asked(start(&desk).await);
    let text = slack.requests()[0].body["text"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_has(&text, r#"pay: it is &lt;money&gt;: {"cents":10}"#);
    assert_has(&text, &format!("approval {}", approval.id()));
    let misplaced = "[[hooks]]\nevent = 'error'\naction = { type = 'ask', reason = 'x' }";
    assert_has(
        site.hooks(misplaced).unwrap_err(),
        "goes only with `event = \"tool_call\"`",
    );
}

#[tokio::test]
async fn a_gates_ask_waits_in_a_durable_run_unless_it_also_denies() {
    let (site, log) = (Site::new(), Log::default());
    let gate = "[[hooks]]\nevent = 'tool_call'\naction = { type = 'shell', command = 'cat said' }";
    let gated = |printed: &str| {
        std::fs::write(site.path("said"), printed).unwrap();
        let agent = payer(&log);
        agent.attach(site.hooks(gate).unwrap());
        agent
    };
    let ask = r#"{"decision": "ask", "reason": "unsure"}"#;
    assert_eq!(
        asked(start(&gated(ask).durable(&site.store, "asks")).await).reasons(),
        ["unsure"]
    );
    assert_has(gated(ask).run("go".to_owned()).await.unwrap(), "unsure");
    let both = format!(r#"{ask} {{"decision": "deny", "reason": "no way"}}"#);
    assert_has(
        done(start(&gated(&both).durable(&site.store, "denies")).await),
        "no way",
    );
    assert!(log.lines().is_empty());
}

#[tokio::test]
async fn a_hook_files_pages_go_through_the_outbox_and_its_url_is_not_stored() {
    let site = Site::new();
    let pager = Server::start([Canned::json(400, json!({})), Canned::json(200, json!({}))]).await;
    let file = |name: &str| {
        let action = format!(
            "action = {{ type = 'http', url = '{}/s3cret-path' }}",
            pager.url
        );
        site.hooks(&format!("[[hooks]]\nevent = 'error'\n{name}\n{action}"))
            .unwrap()
    };
    assert_has(
        file("").outbox(&site.store).unwrap_err(),
        "hooks.toml:1: for an outbox this hook needs a name",
    );
    let agent = doomed();
    agent.attach(file("name = 'pager'").outbox(&site.store).unwrap());
    let error = agent.run("go").await.unwrap_err();
    until(async || pager.requests().len() == 2).await;
    assert_eq!(pager.requests()[1].body["id"], error.id());
    let stored =
        String::from_utf8_lossy(&std::fs::read(site.path("runs.db-wal")).unwrap()).into_owned();
    assert!(stored.contains(error.id()) && !stored.contains("s3cret-path"));
}

#[tokio::test]
async fn a_journal_and_its_report_show_the_stretches_as_one_run() {
    let site = Site::new();
    let desk = asking(&Log::default()).durable(&site.store, "desk");
    desk.agent().attach(
        Journal::append(site.path("journal"))
            .unwrap()
            .with_content(),
    );
    let approval = asked(start(&desk).await);
    desk.agent().drain().await;
    assert_has(site.agentctl("runs journal").unwrap(), "suspended");
    site.store.approve(approval.id(), "ada").await.unwrap();
    done(start(&desk).await);
    desk.agent().drain().await;

    let runs = site.agentctl("runs journal").unwrap();
    assert_eq!(runs.lines().count(), 2, "{runs}");
    assert_has(runs, "success");
    assert_has(
        site.agentctl("report journal -o page.html").unwrap(),
        "1 of 1 runs",
    );
    let page = std::fs::read_to_string(site.path("page.html")).unwrap();
    for part in [approval.id(), "resumed", "go|paid"] {
        assert_has(&page, part);
    }
    assert!(!page.contains("no reply"));
}

#[tokio::test]
async fn a_run_of_several_stretches_replays_as_one() {
    let (site, log) = (Site::new(), Log::default());
    let payer = |model: AnyModel| {
        agent! {
            "payer": String -> String;
            model model;
            clone log;
            /// Pay.
            tool pay() -> u8 { log.add("paid"); 1 }
        }
    };
    let script = then_recite(script().call("pay", json!({})).call("pay", json!({})));
    let desk = payer(AnyModel::new(script)).durable(&site.store, "desk");
    let journal = Journal::append(site.path("journal")).unwrap();
    desk.agent().attach(journal.with_content());
    desk.agent()
        .attach(listeners! { hook tool_call |_| Decision::ask("money") });
    for _ in 0..2 {
        let approval = asked(start(&desk).await);
        site.store.approve(approval.id(), "ada").await.unwrap();
    }
    assert_eq!(done(start(&desk).await), "go|1|1");
    desk.agent().drain().await;

    let replay = Replay::load(site.path("journal"), "key").unwrap();
    let run = payer(AnyModel::new(replay.clone())).run(replay.input().to_owned());
    assert_eq!(run.replace_tools(replay.tools()).await.unwrap(), "go|1|1");
    assert_eq!(log.lines().len(), 2);
}

#[tokio::test]
async fn agentctl_leads_from_an_errors_id_to_the_mended_run_and_erases_it() {
    let (site, log) = (Site::new(), Log::default());
    cut_off(&site.store, payer(&log)).await;
    let desk = payer(&log).durable(&site.store, "desk");
    let error = start(&desk).await.unwrap_err();
    let key = error.unknown_calls()[0].idempotency_key();
    let shown = site.agentctl(&format!("store runs.db show {}", error.id()));
    for part in [r#"input: "go""#, r#"calls pay {"cents":10}"#, key] {
        assert_has(shown.as_ref().unwrap(), part);
    }
    assert_eq!(
        site.json("unsettled --agent desk")[0]["idempotency_key"],
        key
    );
    assert!(site.json("unsettled --label tenant=acme").is_empty());
    let retried = site.agentctl("store runs.db retry desk key").unwrap();
    assert_has(retried, &format!("(idempotency key {key}); unless"));
    desk.resume("key").await.unwrap_err();
    let unsure = site.agentctl(&format!("store runs.db settle {key} --by ada"));
    assert_has(unsure.unwrap_err(), "--repeat");
    site.json(&format!("settle {key} --by ada --done receipt"));
    assert_eq!(done(start(&desk).await), "go|receipt");
    let shown = site.agentctl(&format!("store runs.db show {}", error.id()));
    assert_has(shown.unwrap(), "is settled as done by ada");

    assert_eq!(site.json("erase desk key"), [json!({"erased": 1})]);
    let desk = asking(&log).durable(&site.store, "desk");
    let id = asked(start(&desk).await).id().to_owned();
    site.json(&format!(r#"approve {id} --by ada --with {{"cents":7}}"#));
    done(start(&desk).await);
    assert_eq!(log.lines(), ["paid 10", "paid 7"]);
}
