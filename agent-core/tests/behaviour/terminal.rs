//! What `agentctl`, its report and a Slack page show to a person.

use agent_core::prelude::*;
use agent_core::{OutcomeUnknown, Store, Value};

use crate::support::server::{Canned, Server};
use crate::support::*;

/// It has an override of the direction, a space of no width, a tag letter and a C1 control.
const ACCOUNT: &str = "DE89\u{202e}3704\u{200b}0044\u{e0041}\u{9b}";
const SPELLED_OUT: &str = r"DE89\u202e3704\u200b0044\udb40\udc41\u009b";

struct Site {
    folder: tempfile::TempDir,
    store: Store,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::sqlite(folder.path().join("runs.db")).unwrap();
        Self { folder, store }
    }

    /// An agent that pays `ACCOUNT` this many times at once, and never learns whether it has.
    fn payer(&self, times: usize) -> Agent<String, String> {
        let reply = (0..times).fold(Reply::default(), |reply, cents| {
            reply.and_call("pay", json!({"account": ACCOUNT, "cents": cents}))
        });
        let all_started = tokio::sync::Barrier::new(times);
        let agent: Agent<String, String> = agent! {
            model script().reply(reply).by_turn();
            budget Budget::new().parallel_tools(16);
            /// Pay.
            tool pay(account: String, cents: u64) -> Result<(), OutcomeUnknown> {
                all_started.wait().await;
                Err(OutcomeUnknown::new(format!("no receipt for {cents} to {account}")))
            }
        };
        let journal = Journal::append(self.folder.path().join("runs.jsonl"));
        agent.attach(journal.unwrap().with_content());
        agent
    }

    fn agentctl(&self, arguments: &str) -> String {
        let output = std::process::Command::new(env!("CARGO_BIN_EXE_agentctl"))
            .args(arguments.split(' '))
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn report(&self) -> String {
        self.agentctl("report runs.jsonl");
        let page = std::fs::read_to_string(self.folder.path().join("report.html")).unwrap();
        page.replace("<mark>", "").replace("</mark>", "")
    }
}

#[tokio::test]
async fn p16_an_approver_is_shown_every_character_that_would_hide_or_reorder_text() {
    let (site, slack) = (
        Site::new(),
        Server::start([Canned::json(200, json!({}))]).await,
    );
    let hooks = format!(
        "[[hooks]]\nevent = 'approval_requested'\n\
         action = {{ type = 'http', format = 'slack', url = '{}' }}",
        slack.url
    );
    let file = site.folder.path().join("hooks.toml");
    std::fs::write(&file, hooks).unwrap();
    let agent = site.payer(1);
    agent.attach(HookFile::load(file).unwrap());
    agent.hook_tool_call(|_| Decision::ask(ACCOUNT));
    let desk = agent.durable(&site.store, "desk");
    desk.run("key", ACCOUNT.to_owned()).await.unwrap();

    let as_json = site.agentctl("store runs.db approvals --json");
    let read_back: Value = as_json.parse().unwrap();
    assert_eq!(read_back["arguments"]["account"], ACCOUNT);
    for shown in [
        site.agentctl("store runs.db approvals"),
        site.agentctl("store runs.db show desk key"),
        as_json,
        site.report(),
        slack.requests()[0].body["text"].as_str().unwrap().into(),
    ] {
        assert_has(&shown, SPELLED_OUT);
        assert!(!shown.contains(|c: char| !c.is_ascii() && ACCOUNT.contains(c)));
    }
}

#[tokio::test]
async fn p17_an_operator_is_shown_the_key_of_every_unknown_call() {
    let site = Site::new();
    let desk = site.payer(10).durable(&site.store, "desk");
    let error = desk.run("key", "go".to_owned()).await.unwrap_err();
    assert_eq!(error.unknown_calls().len(), 10);
    for shown in [site.agentctl("store runs.db show desk key"), site.report()] {
        for call in error.unknown_calls() {
            assert_has(&shown, call.idempotency_key());
        }
    }
}
