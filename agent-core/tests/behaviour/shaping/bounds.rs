use agent_core::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Review {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
    #[schemars(length(max = 3))]
    tag: Option<String>,
    #[serde(default)]
    replies: Vec<Review>,
}

#[tokio::test]
async fn arguments_out_of_bounds_are_a_mistake_that_says_where_and_why() {
    let calls = [
        json!({"count": 0}),
        json!({"count": 2, "review": {"stars": 1, "replies": [{"stars": 9}]}}),
        json!({"count": 2, "note": "too long"}),
        json!({"count": "3", "note": null, "review": {"stars": 5, "tag": null}}),
    ];
    let model = calls
        .into_iter()
        .fold(script(), |model, call| model.call("order", call));
    let agent: Chat = agent! {
        model model.say("done");
        check_bounds;
        /// Order.
        tool order(
            #[schemars(range(min = 1))] count: u8,
            #[schemars(length(max = 3))] note: Option<String>,
            review: Option<Review>,
        ) -> String { format!("{count} {note:?} {}", review.is_some()) }
    };
    let errors = observed(&agent);
    let report = agent.run("go").report().await;
    let results = result_texts(&report.messages);
    assert_has(results[0], "at /count: must be >=1");
    assert_has(results[1], "at /review/replies/0/stars: must be <=5");
    assert_has(results[2], "at /note: length must be <=3");
    assert_eq!(results[3], "3 None true");
    assert!(errors.lines().is_empty());
}

#[tokio::test]
async fn an_answer_out_of_bounds_is_repaired_wrapped_or_not() {
    let model = script()
        .say(r#"{"value": [{"stars": 6}]}"#)
        .say(r#"[{"stars": "0"}]"#)
        .say(r#"[{"stars": 5}]"#);
    let builder = Agent::<&str, Vec<Review>>::builder("reviews").check_bounds();
    let report = builder
        .model(model)
        .build()
        .unwrap()
        .run("go")
        .report()
        .await;
    assert_eq!(report.result.unwrap()[0].stars, 5);
    assert_has(report.messages[2].content(), "at /0/stars: must be <=5");
    assert_has(report.messages[4].content(), "at /0/stars: must be >=1");
}

#[tokio::test]
async fn a_pattern_holds_only_if_bounds_are_checked() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Code(#[schemars(regex(pattern = "^[A-Z]+$"))] String);
    let model = || script().say(r#""abc""#).say(r#""ABC""#);
    let builder = || Agent::<&str, Code>::builder("code").model(model());
    for (builder, code) in [(builder(), "abc"), (builder().check_bounds(), "ABC")] {
        assert_eq!(builder.build().unwrap().run("go").await.unwrap().0, code);
    }
}
