//! Closing JSON that has been cut off, without saying anything that its end could take back.
//!
//! Partial parsers give `12` for what turns out to be `125`, and start again at each piece. This
//! only finds where to cut and what to add, and leaves the parsing to serde_json.

/// Takes the text of one array, object or string.
#[derive(Default)]
pub(crate) struct Closer {
    text: String,
    /// The brackets that would close it, outermost first.
    open: Vec<char>,
    place: Place,
    /// The next string in this object is a key.
    awaits_key: bool,
    /// Up to here no later text changes the meaning, but by making a string longer.
    settled: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Between,
    /// In a number, `true`, `false` or `null`.
    Word,
    String(Escape),
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Escape {
    None,
    Begun,
    /// With the number of hex digits to come.
    Unicode(u8),
}

impl Closer {
    pub(crate) fn push(&mut self, next: char) {
        if self.place == Place::Word && (matches!(next, ',' | ']' | '}') || next.is_whitespace()) {
            self.place = Place::Between;
            self.settle();
        }
        match self.place {
            Place::Ended => {}
            Place::Word => self.text.push(next),
            Place::Between => self.push_between(next),
            Place::String(escape) => self.push_in_string(escape, next),
        }
    }

    fn push_between(&mut self, next: char) {
        self.text.push(next);
        match next {
            '{' | '[' => {
                self.open.push(if next == '{' { '}' } else { ']' });
                self.awaits_key = next == '{';
                self.settle();
            }
            '}' | ']' => {
                self.open.pop();
                self.end_value();
            }
            ',' => self.awaits_key = self.open.last() == Some(&'}'),
            ':' => self.awaits_key = false,
            '"' => self.stand_in_string(),
            _ if next.is_whitespace() => {}
            _ => self.place = Place::Word,
        }
    }

    fn push_in_string(&mut self, escape: Escape, next: char) {
        self.text.push(next);
        match (escape, next) {
            (Escape::None, '"') if self.awaits_key => self.place = Place::Between,
            (Escape::None, '"') => self.end_value(),
            (Escape::None, '\\') => self.place = Place::String(Escape::Begun),
            (Escape::Begun, 'u') => self.place = Place::String(Escape::Unicode(4)),
            (Escape::Unicode(left @ 2..), _) => {
                self.place = Place::String(Escape::Unicode(left - 1))
            }
            (Escape::Unicode(_), _) if self.ends_in_half_a_pair() => {
                self.place = Place::String(Escape::None)
            }
            _ => self.stand_in_string(),
        }
    }

    fn ends_in_half_a_pair(&self) -> bool {
        let digits = self.text.get(self.text.len() - 4..);
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        matches!(unit, Some(0xD800..=0xDBFF))
    }

    fn stand_in_string(&mut self) {
        self.place = Place::String(Escape::None);
        if !self.awaits_key {
            self.settle();
        }
    }

    fn end_value(&mut self) {
        self.place = if self.open.is_empty() {
            Place::Ended
        } else {
            Place::Between
        };
        self.awaits_key = false;
        self.settle();
    }

    fn settle(&mut self) {
        self.settled = self.text.len();
    }

    pub(crate) fn settled_len(&self) -> usize {
        self.settled
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.place == Place::Ended
    }

    /// Valid JSON, if the text is the start of some.
    pub(crate) fn closed(&self) -> String {
        let is_in_value = matches!(self.place, Place::String(_)) && !self.awaits_key;
        let mut closed = self.text[..self.settled].to_owned();
        closed.extend(is_in_value.then_some('"'));
        closed.extend(self.open.iter().rev());
        closed
    }
}
