//! Cutting a result that is over its tool's `max_output`.

use crate::vocabulary::content::Content;

/// Cuts the middle out of a text that is over `limit` bytes, and puts a mark there. The mark counts
/// against `limit`, but at least half of `limit` is kept for the text.
pub(super) fn cut_middle(content: Content, limit: usize) -> Content {
    let text = content.text();
    if text.len() <= limit {
        return content;
    }
    let mark = |gone: usize| format!("\n… ({gone} bytes left out) …\n");
    let kept = limit.saturating_sub(mark(text.len()).len()).max(limit / 2);
    let is_boundary = |place: &usize| text.is_char_boundary(*place);
    let head_end = (0..=kept.div_ceil(2)).rfind(is_boundary).unwrap_or(0);
    let tail_start = (text.len() - kept / 2..)
        .find(is_boundary)
        .unwrap_or(text.len());
    let cut = [
        &text[..head_end],
        &mark(tail_start - head_end),
        &text[tail_start..],
    ]
    .concat();
    if cut.len() < text.len() {
        content.patched(cut.into())
    } else {
        content
    }
}
