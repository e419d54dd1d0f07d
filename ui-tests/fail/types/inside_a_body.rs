use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        "a": String -> String;
        model Ok::<_, BoxError>(ScriptedModel::new());
        budget 8;
        /// Add.
        #[timeout(5)]
        tool add(a: u8, b: u8) -> u8 {
            let sum: String = a + b;
            sum.len()
        }
        on_error |e| {
            println!("failed");
            println!("{}", e.stag());
        }
    };
}
