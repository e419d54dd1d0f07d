//! Telling which call a broken answer belongs to.
//!
//! A JSON parser stops at the first fault, and the id often stands after it. This follows only
//! quotes and brackets, a piece at a time, so it also serves a line that is too long to keep.

use rmcp::model::RequestId;

/// More than any key or id that matters here.
const MAX_TOKEN_BYTES: usize = 64;

/// The outermost keys of what may be a JSON-RPC message.
#[derive(Default)]
pub(super) struct Envelope {
    id: Option<RequestId>,
    has_version: bool,
    has_id: bool,
    has_outcome: bool,
    has_method: bool,
    has_other_key: bool,
    place: Place,
    /// Of the brackets within a value.
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// The key or value so far.
    token: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Key,
    Id,
    OtherValue,
    End,
    NoObject,
}

impl Envelope {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut envelope = Self::default();
        envelope.read(text);
        envelope
    }

    pub(super) fn read(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match (self.place, byte) {
                (Place::End | Place::NoObject, _) => return,
                (Place::Start, b'{') => self.place = Place::Key,
                (Place::Start, b'[' | b' ' | b'\t' | b'\r' | b'\n') => {}
                (Place::Start, _) => self.place = Place::NoObject,
                _ => self.read_within(byte),
            }
        }
    }

    /// An id that the text ends in is not given, since it may have lost digits.
    pub(super) fn id(&self) -> Option<RequestId> {
        self.id.clone()
    }

    /// False for the server's own requests and notifications, and for its log, which may be JSON
    /// with an `id` or an `error` too.
    pub(super) fn is_answer(&self) -> bool {
        if self.has_method {
            return false;
        }
        if self.has_version {
            return true;
        }
        if self.has_other_key {
            return false;
        }
        let is_cut = self.place != Place::End;
        let is_cut_in_version = self.token.len() > 1 && br#""jsonrpc""#.starts_with(&self.token);
        self.has_id || (is_cut && (self.has_outcome || is_cut_in_version))
    }

    fn read_within(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
        } else {
            match (byte, self.depth) {
                (b':', 0) if self.place == Place::Key => return self.end_key(),
                (b',', 0) => return self.end_value(Place::Key),
                (b'}' | b']', 0) => return self.end_value(Place::End),
                (b'}' | b']', _) => self.depth -= 1,
                (b'{' | b'[', _) => self.depth += 1,
                (b'"', _) => self.in_string = true,
                _ if byte.is_ascii_whitespace() => return,
                _ => {}
            }
        }
        if self.token.len() < MAX_TOKEN_BYTES {
            self.token.push(byte);
        }
    }

    fn end_key(&mut self) {
        self.place = Place::OtherValue;
        match self.token.as_slice() {
            br#""id""# => (self.has_id, self.place) = (true, Place::Id),
            br#""jsonrpc""# => self.has_version = true,
            br#""result""# | br#""error""# => self.has_outcome = true,
            br#""method""# | br#""params""# => self.has_method = true,
            _ => self.has_other_key = true,
        }
        self.token.clear();
    }

    fn end_value(&mut self, next: Place) {
        if self.place == Place::Id && self.id.is_none() {
            self.id = serde_json::from_slice(&self.token).ok();
        }
        self.place = next;
        self.token.clear();
    }
}
