use agent_core::prelude::*;

fn main() {
    let _ = listeners! {
        on_error |_| "a fallback answer";
        on_error |e| Ok(e.turn());
        on_error async |e| {
            println!("{e}");
            Recovery::retry(3)
        }
        on_error |e| e.clone();
    };
    let _ = Listeners::new().on_error(|_| true);
}
