//! The note that compaction leaves of the calls that it drops.

use super::*;

#[tokio::test(start_paused = true)]
async fn the_note_lists_the_newest_hundred_calls_and_counts_the_rest_across_runs() {
    let keep_the_input = async |overflow: agent_core::Overflow| {
        Ok(vec![overflow.messages[overflow.input_at].clone()])
    };
    for compaction in [Compaction::trim(), Compaction::custom(keep_the_input)] {
        let model = script().reply_with(|request| match request.messages() {
            [.., Message::Tool(_)] => Ok(Reply::text("done")),
            [_, _, _, ..] => Err(model_error(ModelErrorKind::ContextOverflow)),
            [.., last] => {
                let invoice = json!({"invoice": last.content().text()});
                Ok(Reply::call("pay", invoice).and_call("look", json!({})))
            }
            [] => unreachable!(),
        });
        let agent = agent! {
            "desk": String -> String;
            model model.repeat();
            compaction compaction;
            /// Pay.
            tool pay(invoice: String) -> String { format!("paid\n- {invoice}") }
            /// Look.
            #[repeatable]
            tool look() {}
        };
        let mut chat = agent.session();
        for invoice in 1..=121 {
            chat.run(format!("no. {invoice}")).await.unwrap();
            chat = agent.resume(chat.save()).unwrap();
        }
        let messages = chat.messages();
        let lines = Vec::from_iter(messages[0].content().text().lines());
        assert!(messages[0].is_synthetic());
        assert_eq!((lines.len(), lines[1]), (102, "20 earlier calls of pay"));
        assert_has(lines[2], r#"pay {"invoice":"no. 21"} succeeded: paid"#);
        assert_has(lines[101], "no. 120");
    }
}
