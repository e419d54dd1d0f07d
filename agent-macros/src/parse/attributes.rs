//! Doc comments and attributes before a clause or a parameter.

use proc_macro2::{Delimiter, Ident, TokenStream};
use syn::parse::Parser;
use syn::{Attribute, Meta};

use super::cursor::Cursor;
use crate::errors::Errors;
use crate::names;
use crate::syntax::{Attributes, ClauseOption};
use crate::tokens::{TokenExt, stream};

const FORWARDED: &[&str] = &[
    "cfg", "cfg_attr", "allow", "expect", "warn", "deny", "forbid",
];

/// Each option, and how it is written.
pub(crate) const OPTIONS: &[(&str, &str)] = &[
    (
        "timeout",
        "`#[timeout(Duration::from_secs(5))]` or `#[timeout(none)]`",
    ),
    ("name", "`#[name(\"pager\")]`"),
    ("fail_open", "`#[fail_open]`"),
    ("last", "`#[last]`"),
    ("allow_streaming", "`#[allow_streaming]`"),
    ("context", "`#[context]`"),
    ("sequential", "`#[sequential]`"),
    ("finishes", "`#[finishes]`"),
    ("repeatable", "`#[repeatable]`"),
    ("idempotent", "`#[idempotent]`"),
    ("recorded", "`#[recorded]`"),
    ("max_output", "`#[max_output(20_000)]`, in bytes"),
];

pub(super) fn attributes(cursor: &mut Cursor<'_>, errors: &mut Errors) -> Attributes {
    let mut found = Attributes::default();
    while cursor.peek(0).is_punct('#') {
        let inner = usize::from(cursor.peek(1).is_punct('!'));
        if cursor.peek(1 + inner).group(Delimiter::Bracket).is_none() {
            break;
        }
        let tokens = stream(cursor.take(2 + inner));
        match Attribute::parse_outer.parse2(tokens.clone()) {
            Ok(parsed) => parsed
                .into_iter()
                .for_each(|attribute| sort(attribute, &mut found, errors)),
            Err(_) => errors.over(
                tokens,
                "expected an attribute such as `#[timeout(…)]`, or a `///` comment",
            ),
        }
    }
    found
}

fn sort(attribute: Attribute, found: &mut Attributes, errors: &mut Errors) {
    let Some(last) = attribute
        .path()
        .segments
        .last()
        .map(|segment| segment.ident.clone())
    else {
        return;
    };
    let word = last.to_string();
    if word == "doc" {
        if let Meta::NameValue(doc) = attribute.meta {
            found.docs.push(doc.value);
        }
        return;
    }
    if FORWARDED.contains(&word.as_str()) {
        return found.forwarded.push(attribute);
    }
    if word == "schemars" {
        return found.schema.push(attribute);
    }
    let known = OPTIONS.iter().map(|(name, _)| *name);
    let Some((name, form)) = OPTIONS.iter().find(|(name, _)| *name == word) else {
        let advice = names::advice(&word, known.clone().chain(["cfg", "allow"]));
        errors.over(
            attribute.path(),
            format!("unknown attribute `{word}`; {advice}"),
        );
        // A misspelt `#[context]` would otherwise be followed by an error about the parameter's
        // type.
        if names::closest(&word, known) == Some("context") {
            found.options.push(ClauseOption {
                name: Ident::new("context", last.span()),
                value: TokenStream::new(),
            });
        }
        return;
    };
    let value = match (&attribute.meta, form.contains('(')) {
        (Meta::List(list), true) if !list.tokens.is_empty() => list.tokens.clone(),
        (Meta::Path(_), false) => TokenStream::new(),
        _ => return errors.over(&attribute.meta, format!("write this as {form}")),
    };
    if found.option(name).is_some() {
        return errors.over(
            &attribute.meta,
            format!("`#[{name}]` is given twice; remove one"),
        );
    }
    found.options.push(ClauseOption { name: last, value });
}

/// Reports and removes the options that `keyword` does not take.
pub(super) fn keep_fitting(attributes: &mut Attributes, keyword: &str, errors: &mut Errors) {
    let allowed: &[&str] = match keyword {
        "hook" => &["timeout", "name", "fail_open", "last"],
        "hook output" => &["timeout", "name", "fail_open", "last", "allow_streaming"],
        "tool" | "tools" => &[
            "timeout",
            "sequential",
            "finishes",
            "max_output",
            "repeatable",
            "idempotent",
        ],
        "a Rust skill" => &["repeatable", "recorded"],
        "knowledge" => &["timeout", "max_output"],
        "prompt" | "validate" => &["timeout"],
        "parameter" => &["context"],
        slot if names::SLOTS.contains(&slot) => &["timeout", "name"],
        _ => &[],
    };
    if keyword != "parameter" {
        for attribute in attributes.schema.drain(..) {
            errors.over(
                attribute.path(),
                "`#[schemars]` goes only before a tool's parameter",
            );
        }
    }
    attributes.options.retain(|ClauseOption { name, .. }| {
        let place = match name.to_string().as_str() {
            word if allowed.contains(&word) => return true,
            "timeout" => "a hook, a listener, a tool, a validator or a prompt's closure",
            "sequential" | "finishes" | "idempotent" => "`tool` or `tools`",
            "repeatable" => "`tool`, `tools` or a skill written in Rust",
            "recorded" => "a skill written in Rust; a tool's result is always recorded",
            "max_output" => "`tool`, `tools` or `knowledge`",
            "name" => "a hook or a listener",
            "allow_streaming" => "`hook output`",
            "context" => "a tool's parameter",
            _ => "a hook",
        };
        errors.at(name.span(), format!("`#[{name}]` goes only before {place}"));
        false
    });
    if attributes.option("repeatable").is_some()
        && let Some(idempotent) = attributes.option("idempotent")
    {
        errors.at(
            idempotent.name.span(),
            "a tool is `#[repeatable]` or `#[idempotent]`, not both; keep `#[idempotent]` if it \
             changes anything",
        );
    }
}
