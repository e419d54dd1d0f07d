//! The closure or function at the end of a clause.

use proc_macro2::{Delimiter, Ident, TokenTree};
use quote::quote;

use super::cursor::Cursor;
use crate::errors::Errors;
use crate::syntax::Closure;
use crate::tokens::{TokenExt, parses, stream, tail, trees};

/// What a clause's closure should look like, for messages.
pub(super) struct Shape<'a> {
    pub(super) keyword: &'a Ident,
    /// The clause up to the closure, such as `hook tool_call`.
    pub(super) lead: String,
    /// The usual name of its one parameter, or nothing if it takes none.
    pub(super) parameter: &'static str,
}

pub(super) fn starts_closure(tokens: &[TokenTree]) -> bool {
    let mut rest = tokens
        .iter()
        .skip_while(|token| Some(*token).is_word("async") || Some(*token).is_word("move"));
    rest.next().is_punct('|')
}

/// It may have come through a `macro_rules!` as an expression.
pub(super) fn is_literal_closure(tokens: &[TokenTree]) -> bool {
    match (tokens, tokens.first().group(Delimiter::None)) {
        ([_], Some(group)) => is_literal_closure(&trees(group.stream())),
        _ => starts_closure(tokens),
    }
}

pub(super) fn closure(
    tokens: &[TokenTree],
    shape: &Shape<'_>,
    errors: &mut Errors,
) -> Option<Closure> {
    let Shape {
        keyword,
        lead,
        parameter,
    } = shape;
    if let ([_], Some(group)) = (tokens, tokens.first().group(Delimiter::None)) {
        return closure(&trees(group.stream()), shape, errors);
    }
    if let ([_], Some(group)) = (tokens, tokens.first().group(Delimiter::Parenthesis)) {
        errors.at(
            group.span(),
            format!("expected a closure, with no parentheses: `{lead} |{parameter}| …;`"),
        );
        return None;
    }
    let mut cursor = Cursor::new(tokens);
    let mut moves = cursor.eat_word("move");
    let asyncness = cursor.eat_word("async");
    moves = moves.or_else(|| cursor.eat_word("move"));
    let is_async = asyncness.is_some();
    let example = format!(
        "{lead} {}|{parameter}|",
        if is_async { "async " } else { "" }
    );

    let rest = cursor.rest();
    let Some(first) = rest.first() else {
        errors.at(
            keyword.span(),
            format!("`{lead}` needs a closure or a function: `{example} …;`"),
        );
        return None;
    };
    if !Some(first).is_punct('|') {
        // A block that ends in a closure is how Rust prepares captures, so that is a closure too.
        if Some(first).group(Delimiter::Brace).is_some() && !starts_closure(&tail(rest)) {
            errors.at(
                first.span(),
                format!("expected a closure, found a block: write `{example} {{ … }}`"),
            );
            return None;
        }
        if rest.get(1).is_punct('=') && rest.get(2).is_punct('>') {
            errors.over(
                stream(&rest[..3]),
                format!("a closure's parameters go between bars: `{example} …;`"),
            );
            return None;
        }
        return Some(Closure {
            is_async,
            takes_run: false,
            tokens: stream(rest),
            head: None,
            body: rest.to_vec(),
        });
    }

    let Some(close) = rest
        .iter()
        .skip(1)
        .position(|token| Some(token).is_punct('|'))
        .map(|place| place + 1)
    else {
        errors.at(
            first.span(),
            format!("this `|` is not closed: write `{example} …;`"),
        );
        return None;
    };
    let (head, body) = rest.split_at(close + 1);
    let parameters = split_commas(&head[1..close]).len();
    let may_take_run = *keyword == "validate";
    let takes_run = may_take_run && parameters == 2;
    if !takes_run && parameters != usize::from(!parameter.is_empty()) {
        let count = match (parameter.is_empty(), may_take_run) {
            (true, _) => "no parameters",
            (_, true) => "the answer, and the run if it needs it",
            _ => "one parameter",
        };
        errors.over(
            stream(head),
            format!("this closure takes {count}: `{example} …;`"),
        );
        return None;
    }
    if body.is_empty() {
        errors.over(stream(head), "this closure needs a body");
        return None;
    }
    if body.first().is_word("async") {
        errors.at(
            body[0].span(),
            format!("put `async` before the closure: `{lead} async |{parameter}| {{ … }}`"),
        );
        return None;
    }
    if !is_async && let Some(wait) = find_await(body) {
        errors.at(
            wait.span(),
            format!("to use `.await`, make the closure async: `{lead} async |{parameter}| …`"),
        );
        return None;
    }
    let moves = moves.unwrap_or_else(|| Ident::new("move", first.span()));
    let head = quote!(#asyncness #moves #(#head)*);
    let is_plain = !body.first().is_punct('-') && parses::<syn::ExprClosure>(quote!(#head ()));
    Some(Closure {
        is_async,
        takes_run,
        tokens: quote!(#head #(#body)*),
        head: is_plain.then_some(head),
        body: body.to_vec(),
    })
}

/// An `.await` that no `async` in the body could account for.
fn find_await(body: &[TokenTree]) -> Option<Ident> {
    let mut found = None;
    for (place, token) in body.iter().enumerate() {
        match token {
            // Inside a macro's arguments, `await` may mean anything.
            TokenTree::Group(_) if place > 0 && body.get(place - 1).is_punct('!') => {}
            TokenTree::Group(group) => found = found.or_else(|| find_await(&trees(group.stream()))),
            TokenTree::Ident(word) if word == "await" => found = found.or(Some(word.clone())),
            _ => {}
        }
    }
    found.filter(|_| !crate::tokens::mentions(stream(body), "async"))
}

/// Splits at commas outside `<…>`, leaving out empty parts.
pub(super) fn split_commas(tokens: &[TokenTree]) -> Vec<&[TokenTree]> {
    let (mut depth, mut after_minus) = (0usize, false);
    let parts = tokens.split(|token| {
        let token = Some(token);
        if token.is_punct('<') {
            depth += 1;
        } else if token.is_punct('>') && !after_minus {
            depth = depth.saturating_sub(1);
        }
        after_minus = token.is_punct('-');
        depth == 0 && token.is_punct(',')
    });
    parts.filter(|part| !part.is_empty()).collect()
}
