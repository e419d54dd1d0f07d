//! Tokens to a `Block`. Every mistake is recorded once, and parsing goes on with the likeliest
//! reading.

mod attributes;
mod closure;
mod cursor;
mod form;
mod missing_semicolon;
mod slot;
mod tool;

#[cfg(test)]
pub(crate) use attributes::OPTIONS;
use closure::{Shape, closure, is_literal_closure, split_commas, starts_closure};
use cursor::Cursor;
use form::{Form, HeaderTypes};
use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

use crate::errors::Errors;
use crate::names;
use crate::syntax::{Block, BlockKind, Body, Clause, Header, plain};
use crate::tokens::{TokenExt, stream, tail, trees};

const HEADER_FORM: &str = "`\"name\": Input -> Output;`";

pub(crate) fn block(kind: BlockKind, tokens: TokenStream, errors: &mut Errors) -> Block {
    let tokens = trees(tokens);
    let mut cursor = Cursor::new(&tokens);
    let mut block = Block {
        kind,
        header: None,
        clauses: Vec::new(),
        unknown: Vec::new(),
    };
    while let Some(first) = cursor.peek(0) {
        if cursor.eat_punct(';').is_some() {
            continue;
        }
        let mut attributes = attributes::attributes(&mut cursor, errors);
        if cursor.peek(0).is_none() || cursor.peek(0).is_punct(';') {
            errors.at(first.span(), "expected a clause after this");
        } else if starts_header(&cursor) {
            header(&mut cursor, &mut block, errors);
        } else if let Some(keyword) = keyword(&mut cursor, &mut block, errors) {
            let body = body(&keyword, &mut cursor, errors);
            let place = match body {
                Body::Setting(_) if keyword == "prompt" => "a fixed prompt".to_owned(),
                Body::RustSkill { .. } | Body::Broken { .. } if keyword == "skill" => {
                    "a Rust skill".to_owned()
                }
                Body::Slot(ref slot) if slot.hook.as_ref().is_some_and(|hook| hook == "output") => {
                    "hook output".to_owned()
                }
                _ => keyword.to_string(),
            };
            attributes::keep_fitting(&mut attributes, &place, errors);
            block.clauses.push(Clause {
                keyword,
                attributes,
                body,
            });
        }
    }
    block
}

fn starts_header(cursor: &Cursor<'_>) -> bool {
    let is_fragment =
        cursor.peek(0).group(Delimiter::None).is_some() && cursor.peek(1).is_punct(':');
    is_fragment || cursor.peek(0).string().is_some() || starts_nameless_header(cursor)
}

/// `In -> Out;`, which is a mistake. No clause has `->` right after its keyword.
fn starts_nameless_header(cursor: &Cursor<'_>) -> bool {
    let is_arrow = |pair: &[TokenTree]| pair.first().is_punct('-') && pair.get(1).is_punct('>');
    if let Some(word) = cursor.peek(0).ident() {
        let word = plain(&word);
        let begins_clause = names::is_clause(&word)
            || ["fn", "async", "pub"].contains(&word.as_str())
            || names::closest(&word, names::clauses()).is_some();
        if begins_clause {
            return is_arrow(&cursor.rest()[1..]);
        }
    }
    let clause = cursor
        .clone()
        .take_clause(Form::Header, &mut Errors::default());
    let has_braces = clause
        .iter()
        .any(|token| Some(token).group(Delimiter::Brace).is_some());
    !has_braces && clause.windows(2).any(is_arrow)
}

fn header(cursor: &mut Cursor<'_>, block: &mut Block, errors: &mut Errors) {
    let tokens = cursor.take_clause(Form::Header, errors);
    let Some((name, rest)) = tokens.split_first() else {
        return;
    };
    if block.kind != BlockKind::Agent {
        return errors.over(stream(tokens), "only `agent!` has a header; remove it");
    }
    if block.header.is_some() || !block.clauses.is_empty() {
        errors.over(
            stream(tokens),
            "the header comes first in the block, and only once; move or remove it",
        );
    }
    let types = syn::parse2(stream(rest))
        .ok()
        .map(|HeaderTypes(input, output)| (input, output));
    let is_name = Some(name).string().is_some() || Some(name).group(Delimiter::None).is_some();
    if !is_name || (types.is_none() && !rest.is_empty()) {
        errors.over(
            stream(tokens),
            format!("the header is written {HEADER_FORM}"),
        );
    }
    let name = if is_name {
        name.clone()
    } else {
        proc_macro2::Literal::string("agent").into()
    };
    block.header.get_or_insert(Box::new(Header { name, types }));
}

/// The keyword that begins a clause, corrected if it can be. Otherwise the clause is skipped.
fn keyword(cursor: &mut Cursor<'_>, block: &mut Block, errors: &mut Errors) -> Option<Ident> {
    let is_function_word = |token: &&TokenTree| {
        ["pub", "async", "fn"]
            .iter()
            .any(|word| Some(*token).is_word(word))
    };
    let habit = cursor.take(cursor.rest().iter().take_while(is_function_word).count());
    if let Some(last) = habit.last() {
        let next = cursor
            .peek(0)
            .ident()
            .map(|word| word.to_string())
            .filter(|word| names::is_clause(word));
        match next.as_deref() {
            Some("tool") => errors.over(
                stream(habit),
                "remove this: a tool is always async, and needs no `fn`",
            ),
            Some(_) if Some(last).is_word("async") => {
                errors.over(stream(habit), "move `async` to just before the closure")
            }
            Some(_) => errors.over(
                stream(habit),
                "remove this: a clause begins with its keyword",
            ),
            None => {
                errors.over(
                    stream(habit),
                    "write `tool` here: a tool is always async, and needs no `fn`",
                );
                return Some(Ident::new("tool", last.span()));
            }
        }
    }
    let Some(word) = cursor.eat_ident() else {
        let found = cursor.take(1).first()?;
        errors.at(
            found.span(),
            "expected a clause, such as `model`, `tool` or `on_error`",
        );
        cursor.take_clause(Form::Unknown, &mut Errors::default());
        block.unknown.push(Ident::new("_", found.span()));
        return None;
    };
    let text = plain(&word);
    if names::is_clause(&text) {
        return Some(Ident::new(&text, word.span()));
    }
    let known: Vec<_> = if block.kind == BlockKind::Skill {
        names::IN_SKILL.into()
    } else {
        names::clauses().collect()
    };
    let hook = names::synonym(&text).unwrap_or(&text);
    let is_hook = names::HOOKS.contains(&hook);
    let advice = match text.as_str() {
        "name" => format!("the name goes in the header: {HEADER_FORM}"),
        "let" | "use" | "const" | "struct" => {
            "put statements and items before the block".to_owned()
        }
        _ if is_hook => format!("did you mean `hook {hook}`?"),
        _ => names::advice(&text, known.iter().copied()),
    };
    errors.at(word.span(), format!("unknown clause `{text}`; {advice}"));
    block.unknown.push(word.clone());
    let meant = names::closest(&text, known.into_iter()).filter(|_| !is_hook);
    // With nothing after it, the word is still being typed, and a second error would be noise.
    let meant = meant.filter(|_| cursor.peek(0).is_some() && !cursor.peek(0).is_punct(';'));
    if meant.is_none() {
        cursor.take_clause(Form::Unknown, &mut Errors::default());
    }
    // `tool` and `tools` are equally near to most slips, so the shape decides.
    let declares =
        cursor.peek(1).group(Delimiter::Parenthesis).is_some() && !cursor.peek(2).is_punct(';');
    meant.map(|meant| {
        Ident::new(
            if meant == "tools" && declares {
                "tool"
            } else {
                meant
            },
            word.span(),
        )
    })
}

fn refuse_assignment(cursor: &mut Cursor<'_>, lead: &str, errors: &mut Errors) {
    let is_path = cursor.peek(0).is_punct(':') && cursor.peek(1).is_punct(':');
    let length = match cursor.peek(0) {
        first if first.is_punct('=') => 1 + usize::from(cursor.peek(1).is_punct('>')),
        first if first.is_punct(':') && (!is_path || cursor.peek(2).is_punct(':')) => 1,
        _ => return,
    };
    let sign = stream(cursor.take(length));
    errors.over(
        &sign,
        format!("remove the `{sign}`: what `{lead}` takes follows it directly"),
    );
}

fn body(keyword: &Ident, cursor: &mut Cursor<'_>, errors: &mut Errors) -> Body {
    let word = keyword.to_string();
    refuse_assignment(cursor, &word, errors);
    let hook = (word == "hook").then(|| slot::hook_name(keyword, cursor, errors));
    let name = ["tool", "skill", "knowledge"]
        .contains(&word.as_str())
        .then(|| declared_name(keyword, cursor, errors));
    if let Some(Some(name)) = &name {
        refuse_assignment(cursor, &format!("{word} {name}"), errors);
    }
    let tokens = cursor.take_clause(Form::of(&word), errors);
    let shape = |parameter| {
        let lead = name
            .iter()
            .flatten()
            .fold(word.clone(), |lead, name| format!("{lead} {name}"));
        Shape {
            keyword,
            lead,
            parameter,
        }
    };
    let body = match (word.as_str(), name.clone().flatten()) {
        _ if matches!(name, Some(None)) || matches!(hook, Some(None)) => None,
        ("tool", Some(name)) => {
            tool::tool(&name, tokens, errors).map(|tool| Body::Tool(Box::new(tool)))
        }
        ("skill", Some(name)) => match tokens.first().group(Delimiter::Brace) {
            Some(braces) if tokens.len() == 1 && !starts_closure(&tail(tokens)) => {
                Some(Body::ModelSkill {
                    name,
                    block: block(BlockKind::Skill, braces.stream(), errors),
                })
            }
            _ => closure(tokens, &shape("input"), errors)
                .map(|closure| Body::RustSkill { name, closure }),
        },
        (_, Some(name)) => {
            closure(tokens, &shape(""), errors).map(|closure| Body::Knowledge { name, closure })
        }
        ("route", _) => closure(tokens, &shape("input"), errors).map(Body::Route),
        ("validate", _) => closure(tokens, &shape("output"), errors).map(Body::Validate),
        ("prompt", _) if is_literal_closure(tokens) => {
            closure(tokens, &shape("run"), errors).map(Body::Prompt)
        }
        ("check_bounds", _) => {
            if !tokens.is_empty() {
                errors.over(
                    stream(tokens),
                    "`check_bounds;` takes no value; remove this",
                );
            }
            tokens.is_empty().then_some(Body::CheckBounds)
        }
        _ if names::SLOTS.contains(&word.as_str()) => {
            slot::slot(keyword, hook.flatten(), tokens, errors).map(Body::Slot)
        }
        _ if tokens.is_empty() => {
            errors.at(
                keyword.span(),
                format!("`{word}` needs a value: `{word} …;`"),
            );
            None
        }
        ("clone", _) => Some(Body::Clone(variables(tokens, errors))),
        ("uses", _) => Some(Body::Uses(slot::references(tokens, ',', errors))),
        _ => Some(Body::Setting(stream(tokens))),
    };
    body.unwrap_or(Body::Broken {
        name: name.flatten(),
    })
}

fn declared_name(keyword: &Ident, cursor: &mut Cursor<'_>, errors: &mut Errors) -> Option<Ident> {
    if let Some(function) = cursor
        .rest()
        .iter()
        .take(2)
        .position(|token| Some(token).is_word("fn"))
    {
        errors.over(
            stream(cursor.take(function + 1)),
            format!("remove this: the name follows `{keyword}` directly"),
        );
    } else if keyword == "tool"
        && let Some(word) = cursor.eat_word("async")
    {
        errors.at(word.span(), "remove this: a tool is always async");
    }
    let name = (!starts_closure(cursor.rest()))
        .then(|| cursor.eat_ident())
        .flatten();
    if name.is_none() {
        let found = cursor.peek(0).filter(|token| !Some(*token).is_punct(';'));
        errors.at(
            found.map_or(keyword.span(), TokenTree::span),
            format!("expected a bare name after `{keyword}`"),
        );
    }
    name
}

fn variables(tokens: &[TokenTree], errors: &mut Errors) -> Vec<Ident> {
    let variable = |part: &[TokenTree]| {
        let name = syn::parse2::<Ident>(stream(part)).ok();
        if name.is_none() {
            errors.over(
                stream(part),
                "`clone` takes variables, separated by `,`; bind anything else with `let` first",
            );
        }
        name
    };
    split_commas(tokens)
        .into_iter()
        .filter_map(variable)
        .collect()
}
