//! Call ids that a server takes. After a failover the history has those of other servers.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Clone, Copy)]
pub(crate) enum IdRule {
    /// The server may keep state of its own in an id, so none is changed.
    Any,
    AtMost(usize),
    /// Up to 64 letters, digits, `_` and `-`.
    Word,
    /// Nine letters and digits, which every server takes.
    Mistral,
}

/// What an id becomes depends only on the calls before it, so a request's prefix never changes.
pub(super) struct CallIds<'a> {
    rule: IdRule,
    taken: HashSet<String>,
    /// For the latest call with each id.
    sent: HashMap<&'a str, String>,
}

impl<'a> CallIds<'a> {
    pub(super) fn new(rule: IdRule) -> Self {
        Self {
            rule,
            taken: HashSet::new(),
            sent: HashMap::new(),
        }
    }

    pub(super) fn for_call(&mut self, id: &'a str) -> String {
        let mut sent = match self.rule {
            IdRule::Word => escaped(id),
            _ => id.to_owned(),
        };
        while !self.fits(&sent) || !self.taken.insert(sent.clone()) {
            sent = digest((&sent, self.taken.len()));
        }
        self.sent.insert(id, sent.clone());
        sent
    }

    pub(super) fn for_result(&self, id: &str) -> String {
        self.sent.get(id).map_or(id, String::as_str).to_owned()
    }

    fn fits(&self, id: &str) -> bool {
        match self.rule {
            _ if id.is_empty() => false,
            IdRule::Any => true,
            IdRule::AtMost(length) => id.len() <= length,
            IdRule::Word => id.len() <= 64,
            IdRule::Mistral => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        }
    }
}

fn escaped(id: &str) -> String {
    let mut word = String::new();
    for c in id.chars() {
        if c.is_ascii_alphanumeric() || "_-".contains(c) {
            word.push(c);
        } else {
            word += &format!("_{:x}", u32::from(c));
        }
    }
    word
}

/// Nine hexadecimal digits.
fn digest(of: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    format!("{:09x}", hasher.finish() >> 28)
}
