//! A JSON value as a table.

use maud::{Markup, html};
use serde_json::Value;

use super::{Html, line, text};

/// A table inside more than this many would have no width left, so it is shown as JSON.
const MAX_DEPTH: usize = 4;
/// How much of the room a row takes, besides its text.
const ROW_CHARS: usize = 10;

/// A value for people to read: an object or a list is a table. It is cut after about `room` characters.
pub fn value(value: &Value, room: usize) -> Html {
    let mut table = Table {
        room,
        is_whole: true,
    };
    Html::new(table.cell(value, 0), table.is_whole)
}

struct Table {
    room: usize,
    is_whole: bool,
}

impl Table {
    fn cell(&mut self, value: &Value, depth: usize) -> Markup {
        match value {
            Value::String(words) if !needs_quotes(words) => self.text(words),
            Value::Object(fields) if !fields.is_empty() && depth < MAX_DEPTH => self.rows(
                fields.iter().map(|(name, field)| (name.clone(), field)),
                depth,
            ),
            Value::Array(items) if !items.is_empty() && depth < MAX_DEPTH => {
                let numbered = |(place, item): (usize, _)| ((place + 1).to_string(), item);
                self.rows(items.iter().enumerate().map(numbered), depth)
            }
            _ => html! { div.literal { (self.text(&value.to_string())) } },
        }
    }

    fn text(&mut self, words: &str) -> Markup {
        let shown = text(words, self.room);
        self.room = self.room.saturating_sub(shown.markup.len());
        self.is_whole &= shown.is_whole();
        html! { (shown) }
    }

    fn rows<'a>(
        &mut self,
        mut rows: impl ExactSizeIterator<Item = (String, &'a Value)>,
        depth: usize,
    ) -> Markup {
        let mut shown = Vec::new();
        while self.room > ROW_CHARS
            && let Some((name, value)) = rows.next()
        {
            let head = line(&name);
            self.room = self.room.saturating_sub(ROW_CHARS + head.markup.len());
            self.is_whole &= head.is_whole();
            shown.push(html! {
                tr { th scope="row" { (head) } td { (self.cell(value, depth + 1)) (amount(&name, value)) } }
            });
        }
        self.is_whole &= rows.len() == 0;
        html! {
            table.value {
                @for row in shown { (row) }
                @if rows.len() > 0 { tr { td.cut colspan="2" { "… and " (rows.len()) " more" } } }
            }
        }
    }
}

/// Such text would look like a number or like `null`, or has spaces that nobody could see.
fn needs_quotes(words: &str) -> bool {
    let is_short = words.len() <= 100;
    words.is_empty() || (is_short && (words.trim() != words || words.parse::<Value>().is_ok()))
}

/// A count of cents is easily misread by a factor of a hundred.
fn amount(name: &str, value: &Value) -> Markup {
    let cents = value
        .as_f64()
        .filter(|it| it.abs() < 1e15 && name.to_lowercase().ends_with("cents"));
    html! { @if let Some(cents) = cents { span.amount { (format!("= {:.2}", cents / 100.0)) } } }
}
