//! Each run of the sample: its agent, where it was left, and how it must go on.

use super::agents::*;
use super::*;

/// Lists the runs in `ALL`, and makes a test of each.
macro_rules! runs {
    ($($name:ident: $left:expr, $agent:expr => $answer:expr, $effects:expr, $requests:expr;)*) => {
        pub const ALL: &[Sample] = &[$(Sample {
            name: stringify!($name),
            left: $left,
            agent: $agent,
        }),*];

        $(#[tokio::test]
        async fn $name() {
            goes_on(stringify!($name), $answer, &$effects, $requests).await
        })*
    };
}

const FIRST_WAIT: Left = Left::Waiting { answered: 0 };
const SECOND_WAIT: Left = Left::Waiting { answered: 1 };
const REST: [&str; 2] = ["paid 2", "paid 3"];
const REST_OF_BOTH: [&str; 4] = ["paid 2", "paid 2", "paid 3", "paid 3"];

// After the arrow stand the answer, the effects that are still to come, and the number of model
// requests that are still to come.
runs! {
    waiting_alone: FIRST_WAIT, |w| w.clerk(0)
        => "go|1|2|3", REST, 2;
    approved_and_not_yet_resumed: Left::Approved, |w| w.clerk(0)
        => "go|1|2|3", REST, 2;
    waiting_in_then: FIRST_WAIT, |w| w.quick().then(w.clerk(0))
        => "go|9|1|2|3", REST, 2;
    waiting_in_branch: FIRST_WAIT, |w| {
        let clerk = w.clerk(0);
        w.quick().then(branch(move |text| clerk.run(text)))
    } => "go|9|1|2|3", REST, 2;
    waiting_in_the_second_round: SECOND_WAIT,
        |w| w.clerk(0).repeat_until(3, |text| text.matches('3').count() == 2)
        => "go|1|2|3|1|2|3", REST, 2;
    waiting_in_fan_out: FIRST_WAIT, |w| joined(fan_out([w.quick(), w.clerk(0), w.clerk(10)]))
        => "go|9 + go|1|2|3 + go|11|12|13", ["paid 12", "paid 13", "paid 2", "paid 3"], 4;
    waiting_in_wrappers: FIRST_WAIT, |w| w.clerk(0).named("front").within(Budget::new().turns(4))
        => "go|1|2|3", REST, 2;
    waiting_in_a_wrapped_member: FIRST_WAIT, |w| {
        let member = w.clerk(0).named("back").within(Budget::new().turns(4));
        w.quick().then(member).named("line").within(Budget::new().turns(6))
    } => "go|9|1|2|3", REST, 2;

    waiting_as_a_tool: FIRST_WAIT,
        |w| w.boss(w.clerk::<String>(0).as_tool("Pays."), json!({"input": "in"}))
        => "go|in|1|2|3", REST, 3;
    waiting_as_a_tool_with_a_struct: FIRST_WAIT,
        |w| w.boss(w.clerk::<Order>(0).as_tool("Pays."), json!({"item": "cup", "count": 4}))
        => r#"go|{"item":"cup","count":4}|1|2|3"#, REST, 3;
    waiting_after_a_hand_off: FIRST_WAIT,
        |w| w.boss(w.clerk::<String>(0).as_tool("Pays.").finishes(), json!({"input": "in"}))
        => "in|1|2|3", REST, 2;
    waiting_as_a_tool_on_its_second_attempt: FIRST_WAIT, |w| {
        let boss = w.boss(w.stumbling().as_tool("Pays."), json!({"input": "in"}));
        boss.attach(listeners! { on_tool_error |_| Recovery::retry(2) });
        boss
    } => "go|in|1|2|3", REST, 3;

    waiting_in_a_tool_with_texts: SECOND_WAIT,
        |w| w.in_tool(one_by_one(w.clerk(0), texts(["a", "b"])))
        => "go|a|1|2|3 + b|1|2|3", REST, 3;
    waiting_in_a_tool_with_one_input_twice: SECOND_WAIT,
        |w| w.in_tool(one_by_one(w.clerk(0), texts(["a", "a"])))
        => "go|a|1|2|3 + a|1|2|3", REST, 3;
    waiting_in_a_tool_with_structs: SECOND_WAIT, |w| w.in_tool(one_by_one(w.clerk(0), orders()))
        => r#"go|{"item":"cup","count":4}|1|2|3 + {"item":"cup","count":5}|1|2|3"#, REST, 3;
    waiting_in_a_tool_with_numbers: SECOND_WAIT, |w| w.in_tool(w.invoices())
        => "go|70|1|2|3 + 80|1|2|3", REST, 3;
    waiting_in_a_tool_with_pipelines: SECOND_WAIT,
        |w| w.in_tool(one_by_one(w.quick().then(w.clerk(0)), texts(["a", "b"])))
        => "go|a|9|1|2|3 + b|9|1|2|3", REST, 3;
    waiting_in_a_tool_twice_at_once: FIRST_WAIT,
        |w| w.in_tool(at_once(w.clerk(0), texts(["a", "b"])))
        => "go|a|1|2|3 + b|1|2|3", REST_OF_BOTH, 5;

    waiting_in_a_skill_with_texts: SECOND_WAIT,
        |w| w.in_skill(one_by_one(w.clerk(0), texts(["a", "b"])))
        => "a|1|2|3 + b|1|2|3", REST, 2;
    waiting_in_a_skill_with_one_input_twice: SECOND_WAIT,
        |w| w.in_skill(one_by_one(w.clerk(0), texts(["a", "a"])))
        => "a|1|2|3 + a|1|2|3", REST, 2;
    waiting_in_a_skill_with_structs: SECOND_WAIT, |w| w.in_skill(one_by_one(w.clerk(0), orders()))
        => r#"{"item":"cup","count":4}|1|2|3 + {"item":"cup","count":5}|1|2|3"#, REST, 2;
    waiting_in_a_skill_with_numbers: SECOND_WAIT, |w| w.in_skill(w.invoices())
        => "70|1|2|3 + 80|1|2|3", REST, 2;
    waiting_in_a_skill_with_one_input_twice_at_once: FIRST_WAIT,
        |w| w.in_skill(at_once(w.clerk(0), texts(["a", "a"])))
        => "a|1|2|3 + a|1|2|3", REST_OF_BOTH, 4;
    waiting_in_a_skill_after_a_fallback: FIRST_WAIT, |w| w.in_skill(w.fallback())
        => "b|11|12|13", ["paid 12", "paid 13"], 2;

    waiting_after_a_route_by_closure: FIRST_WAIT, World::routed_by_closure
        => "go|1|2|3", REST, 2;
    waiting_after_a_route_by_model: FIRST_WAIT, World::routed_by_model
        => "go|1|2|3", REST, 2;
    waiting_with_a_read_and_an_unread_message: Left::Messaged, |w| w.clerk(0)
        => "go|read|1|2|unread|3", REST, 2;
    waiting_with_a_compacted_history: FIRST_WAIT, World::forgetful
        => "go|21|31|2|3", REST, 2;
    waiting_after_a_finished_hand_off: FIRST_WAIT, |w| {
        let hand_off = w.quick().as_tool("Pays.").finishes();
        w.boss(hand_off, json!({"input": "in"})).then(w.clerk(0))
    } => "in|9|1|2|3", REST, 2;
    waiting_after_a_blocked_call_and_a_refused_answer: FIRST_WAIT, World::corrected
        => "done", ["paid 2"], 1;
    waiting_after_a_retry: Left::Retried, |w| w.unlucky(Mishap::Error).then(w.clerk(0))
        => "go|1|sent|1|2|3", REST, 2;
    waiting_in_a_session: Left::InSession, World::regular
        => "before|9|one|go|1|2|two|after", ["paid 2"], 2;

    failed_by_a_tools_error: Left::Failed, |w| w.unlucky(Mishap::Error)
        => "go|1|sent", ["transfer"], 1;
    failed_by_a_time_out: Left::Failed, |w| w.repeating(w.unlucky(Mishap::TimeOut))
        => "go|1|sent", ["looked up", "transfer"], 1;
    failed_by_a_members_model: Left::Failed, |w| w.quick().then(w.stumbling())
        => "go|9|1|2|3", REST, 3;
    failed_by_the_model_of_an_agent_as_a_tool: Left::Failed,
        |w| w.boss(w.stumbling().as_tool("Pays."), json!({"input": "in"}))
        => "go|in|1|2|3", REST, 4;
    cut_off_in_a_call: Left::CutOff, |w| w.repeating(w.unlucky(Mishap::Crash))
        => "go|1|sent", ["looked up", "transfer"], 1;
    cut_off_in_a_members_call: Left::CutOff,
        |w| w.quick().then(w.repeating(w.unlucky(Mishap::Crash)))
        => "go|9|1|sent", ["looked up", "transfer"], 1;
}
