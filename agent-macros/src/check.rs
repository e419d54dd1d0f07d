//! Mistakes of structure: what is missing, repeated or out of place.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::{Expr, ExprLit, Lit, LitStr, Stmt};

use crate::errors::Errors;
use crate::names;
use crate::syntax::{Block, BlockKind, Body, Clause, Reference, plain};
use crate::tokens::{TokenExt, stream, trees};

pub(crate) fn block(block: &Block, errors: &mut Errors) {
    clauses(block, errors);
    if block.kind == BlockKind::Agent {
        completeness(block, errors);
    }
    for clause in &block.clauses {
        match &clause.body {
            Body::Slot(slot) if clause.keyword != "on_error" && clause.keyword != "on_event" => {
                slot.filter
                    .iter()
                    .for_each(|tool| declared_tool(block, tool, errors));
            }
            Body::ModelSkill { block: skill, .. } => {
                clauses(skill, errors);
                used_tools(skill).for_each(|tool| declared_tool(block, tool, errors));
            }
            Body::Route(closure) => routed_names(block, &closure.tokens, errors),
            _ => {}
        }
    }
}

pub(crate) fn belongs(kind: BlockKind, keyword: &Ident) -> bool {
    let word = keyword.to_string();
    match kind {
        BlockKind::Agent => word != "uses",
        BlockKind::Listeners => word == "clone" || names::SLOTS.contains(&word.as_str()),
        BlockKind::Tools => ["clone", "tool", "tools"].contains(&word.as_str()),
        BlockKind::Skill => names::IN_SKILL.contains(&word.as_str()),
    }
}

fn clauses(block: &Block, errors: &mut Errors) {
    for (place, clause) in block.clauses.iter().enumerate() {
        let keyword = &clause.keyword;
        if !belongs(block.kind, keyword) {
            let reason = match block.kind {
                BlockKind::Agent => "it goes inside a skill's braces",
                BlockKind::Listeners => {
                    "`listeners!` takes `clone`, `on_*` and `hook`; the rest is frozen in `agent!`"
                }
                BlockKind::Tools => {
                    "`tools!` takes `clone`, `tool` and `tools`; move it to `agent!`"
                }
                BlockKind::Skill => {
                    "a skill takes `prompt`, `uses` and `knowledge`; move it out of the braces"
                }
            };
            errors.at(
                keyword.span(),
                format!("`{keyword}` does not belong here: {reason}"),
            );
            continue;
        }
        last_hook(clause, errors);
        repetition(clause, &block.clauses[..place], errors);
        if let Some(name) = clause
            .name()
            .filter(|_| !matches!(clause.body, Body::Broken { .. }))
        {
            declaration(clause, name, errors);
        }
    }
}

fn declaration(clause: &Clause, name: &Ident, errors: &mut Errors) {
    let keyword = &clause.keyword;
    if clause.attributes.docs.is_empty() {
        let advice = "add a `///` comment above it that says when to use it";
        errors.at(
            name.span(),
            format!("{keyword} `{name}` has no description: {advice}"),
        );
    }
    if keyword != "skill" && (!plain(name).is_ascii() || plain(name).len() > 64) {
        errors.at(
            name.span(),
            "providers refuse this name: use at most 64 ASCII letters, digits and `_`",
        );
    }
}

fn repetition(clause: &Clause, earlier: &[Clause], errors: &mut Errors) {
    let is_single =
        clause.keyword == "route" || names::SETTINGS.iter().any(|word| clause.keyword == word);
    // Knowledge reaches the model as a tool, so the two share their names.
    let identity = |clause: &Clause| match clause.name() {
        Some(name) => (Some(clause.keyword == "skill"), plain(name)),
        None => (None, clause.keyword.to_string()),
    };
    let conditional = |clause: &Clause| clause.attributes.conditions().next().is_some();
    let first = earlier
        .iter()
        .find(|first| identity(first) == identity(clause) && !conditional(first));
    if let Some(first) =
        first.filter(|_| !conditional(clause) && (is_single || clause.name().is_some()))
    {
        let (again, first) = (
            clause.name().unwrap_or(&clause.keyword),
            first.name().unwrap_or(&first.keyword),
        );
        let mend = if is_single {
            "keep one"
        } else {
            "rename or remove one"
        };
        errors.at(again.span(), format!("`{again}` is given twice; {mend}"));
        errors.at(first.span(), format!("`{first}` is first given here"));
    }
}

fn last_hook(clause: &Clause, errors: &mut Errors) {
    if let (Body::Slot(slot), Some(_)) = (&clause.body, clause.attributes.option("last"))
        && let Some(patch) = find_patch(&slot.closure.body)
    {
        let reason = "so that what it approves is what runs";
        errors.over(
            stream(&patch),
            format!("a `#[last]` hook cannot patch, {reason}; patch in another hook"),
        );
    }
}

fn find_patch(body: &[TokenTree]) -> Option<Vec<TokenTree>> {
    let here = body
        .windows(4)
        .find(|path| path.first().is_word("Decision") && path.last().is_word("patch"));
    here.map(<[_]>::to_vec).or_else(|| {
        body.iter().find_map(|token| match token {
            TokenTree::Group(group) => find_patch(&trees(group.stream())),
            _ => None,
        })
    })
}

fn with_keyword<'a>(
    block: &'a Block,
    keyword: &'a str,
) -> impl Iterator<Item = &'a Clause> + Clone {
    block
        .clauses
        .iter()
        .filter(move |clause| clause.keyword == keyword)
}

fn used_tools(skill: &Block) -> impl Iterator<Item = &Reference> {
    skill.clauses.iter().flat_map(|clause| match &clause.body {
        Body::Uses(tools) => tools.as_slice(),
        _ => &[],
    })
}

fn tool_names(block: &Block) -> Vec<String> {
    let callable = block
        .clauses
        .iter()
        .filter(|clause| clause.keyword != "skill")
        .filter_map(Clause::name)
        .map(plain);
    let in_skills = block.clauses.iter().flat_map(|clause| match &clause.body {
        Body::ModelSkill { block, .. } => tool_names(block),
        _ => Vec::new(),
    });
    callable.chain(in_skills).collect()
}

fn declared_tool(block: &Block, Reference { name, span, quoted }: &Reference, errors: &mut Errors) {
    let tools = tool_names(block);
    if *quoted || tools.contains(name) {
        return;
    }
    let advice = match names::closest(name, tools.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("for a tool made elsewhere, write its name as a string: `\"{name}\"`"),
    };
    errors.at(
        *span,
        format!("this block declares no tool `{name}`; {advice}"),
    );
}

/// Checks the names that a router gives as plain strings. Computed ones are checked at run time.
fn routed_names(block: &Block, router: &TokenStream, errors: &mut Errors) {
    let skills: Vec<_> = with_keyword(block, "skill")
        .filter_map(Clause::name)
        .map(plain)
        .collect();
    let Ok(Expr::Closure(router)) = syn::parse2(router.clone()) else {
        return;
    };
    if skills.is_empty() || !block.unknown.is_empty() {
        return;
    }
    for name in string_results(&router.body)
        .into_iter()
        .filter(|name| !skills.contains(&name.value()))
    {
        let advice = names::advice(&name.value(), skills.iter().map(String::as_str));
        errors.at(
            name.span(),
            format!("this agent has no skill `{}`; {advice}", name.value()),
        );
    }
}

fn string_results(expression: &Expr) -> Vec<&LitStr> {
    fn of_block(block: &syn::Block) -> Vec<&LitStr> {
        if let Some(Stmt::Expr(tail, None)) = block.stmts.last() {
            string_results(tail)
        } else {
            Vec::new()
        }
    }
    match expression {
        Expr::Lit(ExprLit {
            lit: Lit::Str(name),
            ..
        }) => vec![name],
        Expr::Block(inner) => of_block(&inner.block),
        Expr::Match(choice) => choice
            .arms
            .iter()
            .flat_map(|arm| string_results(&arm.body))
            .collect(),
        Expr::If(choice) => {
            let otherwise = choice
                .else_branch
                .iter()
                .flat_map(|(_, otherwise)| string_results(otherwise));
            of_block(&choice.then_branch)
                .into_iter()
                .chain(otherwise)
                .collect()
        }
        Expr::Call(call) => match &*call.func {
            Expr::Path(function) if function.path.is_ident("Ok") => {
                call.args.iter().flat_map(string_results).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn completeness(block: &Block, errors: &mut Errors) {
    let skills = with_keyword(block, "skill");
    let first = |keyword| {
        with_keyword(block, keyword)
            .next()
            .map(|clause| clause.keyword.span())
    };
    let unsure = |block: &Block| {
        !block.unknown.is_empty()
            || block
                .clauses
                .iter()
                .any(|clause| matches!(clause.body, Body::Broken { .. }))
    };
    let model_skills = skills.clone().filter_map(|clause| match &clause.body {
        Body::ModelSkill { name, block } => Some((name, block)),
        _ => None,
    });
    if unsure(block) || model_skills.clone().any(|(_, skill)| unsure(skill)) {
        return;
    }
    let unconditional = skills
        .clone()
        .filter(|skill| skill.attributes.conditions().next().is_none());
    match (
        first("model"),
        first("skill"),
        first("route"),
        model_skills.clone().next(),
    ) {
        (None, None, ..) => {
            let start = block.header.as_ref().map(|header| header.name.span());
            let start = start.or(block.clauses.first().map(|clause| clause.keyword.span()));
            errors.at(
                start.unwrap_or_else(Span::call_site),
                "an agent needs a model or a skill: add `model …;`",
            );
        }
        (_, None, Some(route), _) => errors.at(
            route,
            "there are no skills to route to; add some, or remove `route`",
        ),
        (None, _, _, Some((name, _))) => {
            errors.at(
                name.span(),
                format!("skill `{name}` is run by a model: add `model …;`"),
            );
        }
        (None, _, None, _) => {
            if let Some(second) = unconditional.filter_map(Clause::name).nth(1) {
                errors.at(
                    second.span(),
                    "something must choose between these skills: add `route |input| …;` or a model",
                );
            }
        }
        _ => {}
    }
    if first("skill").is_none() {
        return;
    }
    let tools = tool_names(block);
    // A misspelt use has its own error.
    let meant = |used: &Reference| names::closest(&used.name, tools.iter().map(String::as_str));
    let used: Vec<_> = model_skills
        .flat_map(|(_, skill)| used_tools(skill))
        .filter_map(meant)
        .collect();
    for tool in with_keyword(block, "tool")
        .filter_map(Clause::name)
        .filter(|tool| !used.contains(&&*plain(tool)))
    {
        errors.at(
            tool.span(),
            format!("no skill uses tool `{tool}`: add `uses {tool};` to a skill, or remove it"),
        );
    }
}
