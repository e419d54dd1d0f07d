//! Token counts, as servers give them.

use crate::Usage;

/// Any count may be absent, and some gateways write them as floats.
pub(crate) type Count = Option<f64>;

/// Counts in a stream are running totals, so a later one replaces an earlier one. A zero does not:
/// servers write it for a count that they gave before.
pub(crate) fn latest<const N: usize>(known: &mut [u64; N], new: [Count; N]) -> [u64; N] {
    for (known, new) in known.iter_mut().zip(new) {
        if let Some(count) = new.filter(|count| *count > 0.0) {
            *known = count as u64;
        }
    }
    *known
}

/// Charges what the total has beyond the input and the output. From Gemini that is thinking, as it
/// is where the server counts reasoning apart from the output. Otherwise it is input, such as
/// audio.
pub(crate) fn with_total(mut usage: Usage, total: u64, is_gemini: bool) -> Usage {
    let rest = total.saturating_sub(usage.total_tokens());
    if is_gemini || rest == usage.reasoning_tokens || usage.reasoning_tokens > usage.output_tokens {
        usage.output_tokens += rest;
        usage.reasoning_tokens = usage.reasoning_tokens.max(rest);
    } else {
        usage.input_tokens += rest;
    }
    usage
}
