use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        model: ScriptedModel::new();
        prompt = "Be brief.";
        budget Budget::new(),
        retry RetryPolicy::none()
        on_error |e| eprintln!("{e}");
        "late": String -> String;

        /// One.
        fn one() -> u8 { 1 }
        /// Two.
        async fn two() -> u8 { 2 }
        /// Three.
        tool async fn three() -> u8 { 3 }
        /// Four.
        async tool four() -> u8 { 4 }
    };
    let _ = listeners! {
        on_error { eprintln!("failed") }
        on_error(|e| eprintln!("{e}"));
        on_error e => eprintln!("{e}");
        on_error |e| async move { eprintln!("{e}") };
        on_error |_| tokio::task::yield_now().await;
        async on_error |e| eprintln!("{e}");
        on_error(cancelled, tool_failed) |e| eprintln!("{e}");
        hook |_| Decision::proceed();
    };
}
