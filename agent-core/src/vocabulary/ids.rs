//! Ids: random ones that users see, and numbered ones for use within the process.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::text::Name;

/// Unique within the process. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(u64);

impl Id {
    /// Less than any that `next` gives.
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// 88 random bits as hex: short enough for a `Name` to hold without allocating.
const ID_DIGITS: usize = 22;

thread_local! {
    /// Asking the operating system for each run's id would be a fifth of a short run.
    static UNUSED_DIGITS: RefCell<String> = const { RefCell::new(String::new()) };
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

/// A random id.
pub fn new_id() -> Name {
    UNUSED_DIGITS.with_borrow_mut(|digits| {
        if digits.len() < ID_DIGITS {
            let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
            let more = random_bytes::<1024>().map(|byte| [hex(byte / 16), hex(byte % 16)]);
            digits.push_str(str::from_utf8(more.as_flattened()).unwrap_or_default());
        }
        let rest = digits.len() - ID_DIGITS;
        let id = digits[rest..].into();
        digits.truncate(rest);
        id
    })
}
