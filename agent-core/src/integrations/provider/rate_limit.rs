//! What a rate-limit error says only in words. Each function takes those words in lower case.

use std::time::Duration;

const BEFORE_A_DELAY: [&str; 4] = [
    "try again in ",
    "try again after ",
    "retry in ",
    "retry after ",
];

/// The wait that the server asks for, as in "try again in 4 seconds" or "retry in 1m30s". An error
/// inside a stream has no header to say it in.
pub(super) fn delay_in(words: &str) -> Option<Duration> {
    let after = |phrase| Some(words.split_once(phrase)?.1);
    let mut rest = BEFORE_A_DELAY.into_iter().find_map(after)?;
    let mut seconds = 0.0;
    while let Some((number, after_number)) = leading_number(rest) {
        let (unit, after_unit) = split_run(after_number, |c| c.is_ascii_alphabetic());
        let Some(length) = seconds_in(unit) else {
            break;
        };
        seconds += number * length;
        rest = after_unit;
    }
    let delay = Duration::try_from_secs_f64(seconds).ok();
    delay.filter(|delay| !delay.is_zero())
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    })
}

/// Whether this one request has more tokens than the limit allows, so that no wait can help. OpenAI
/// and Groq write "Limit 30000, Requested 36055".
pub(super) fn is_over_the_whole_limit(words: &str) -> bool {
    let count_after = |label| {
        let mut places = words.split(label).skip(1);
        places.find_map(|rest| Some(leading_number(rest)?.0))
    };
    let is_over = match (count_after("limit "), count_after("requested ")) {
        // A limit of 0 shuts out a request of any size.
        (Some(limit), Some(requested)) => limit > 0.0 && requested > limit,
        _ => words.contains("request too large"),
    };
    is_over && words.contains("token")
}

fn leading_number(text: &str) -> Option<(f64, &str)> {
    let (digits, rest) = split_run(text, |c| c.is_ascii_digit() || c == '.');
    Some((digits.trim_end_matches('.').parse().ok()?, rest))
}

/// The first characters after any spaces that `belong`, and the rest.
fn split_run(text: &str, belong: impl Fn(char) -> bool) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c| !belong(c)).unwrap_or(text.len()))
}
