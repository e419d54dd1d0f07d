//! Tests that need variables in their own process, which safe code cannot set.

use crate::support::assert_has;

pub const PROVIDER_KEY: &str = "sk-proj-Zq81hTr0Lm44wXyA9b2C";
pub const OWN_TOKEN: &str = "ghp_7Hk2Lq9XvB4nM1sT6wYc";

/// Runs the calling test again in a process that has both keys in its environment. It gives true
/// in that process, and false in the first one, once the test has passed there.
pub fn has_keys() -> bool {
    if std::env::var("OPENAI_API_KEY").is_ok_and(|key| key == PROVIDER_KEY) {
        return true;
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("OPENAI_API_KEY", PROVIDER_KEY)
        .env("GEMINI_API_KEY", PROVIDER_KEY)
        .env("TRACKER_TOKEN", OWN_TOKEN)
        .output()
        .unwrap();
    assert_has(String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
    false
}
