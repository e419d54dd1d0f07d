#![deny(warnings, clippy::pedantic)]

use agent_core as llm;

include!("shared/bodies.rs");

fn main() {
    // Several of the bodies panic on purpose.
    std::panic::set_hook(Box::new(|_| {}));
    run_bodies();
}
