//! A parsed block, in the grammar's own words.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::{Attribute, Expr, Type};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BlockKind {
    Agent,
    Listeners,
    Tools,
    /// The braces of a skill that the model runs.
    Skill,
}

pub(crate) struct Block {
    pub(crate) kind: BlockKind,
    pub(crate) header: Option<Box<Header>>,
    pub(crate) clauses: Vec<Clause>,
    /// Words that began a clause and mean nothing. Such a clause may be what seems to be missing.
    pub(crate) unknown: Vec<Ident>,
}

pub(crate) struct Header {
    pub(crate) name: TokenTree,
    pub(crate) types: Option<(Type, Type)>,
}

pub(crate) struct Clause {
    /// The right keyword, even if it was misspelt, with the user's span.
    pub(crate) keyword: Ident,
    pub(crate) attributes: Attributes,
    pub(crate) body: Body,
}

#[derive(Default)]
pub(crate) struct Attributes {
    pub(crate) docs: Vec<Expr>,
    /// `#[cfg]` and lint levels, which pass to the compiler.
    pub(crate) forwarded: Vec<Attribute>,
    /// `#[schemars(…)]`, on a tool's parameter.
    pub(crate) schema: Vec<Attribute>,
    pub(crate) options: Vec<ClauseOption>,
}

impl Attributes {
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Attribute> {
        self.forwarded
            .iter()
            .filter(|attribute| attribute.path().is_ident("cfg"))
    }

    pub(crate) fn option(&self, name: &str) -> Option<&ClauseOption> {
        self.options.iter().find(|option| option.name == name)
    }
}

/// An attribute of our own, such as `#[timeout(…)]` or `#[last]`.
pub(crate) struct ClauseOption {
    pub(crate) name: Ident,
    pub(crate) value: TokenStream,
}

pub(crate) enum Body {
    /// `model`, `prompt`, `budget`, `retry`, `compaction` or `tools`.
    Setting(TokenStream),
    Clone(Vec<Ident>),
    Uses(Vec<Reference>),
    Tool(Box<Tool>),
    Slot(Slot),
    RustSkill {
        name: Ident,
        closure: Closure,
    },
    ModelSkill {
        name: Ident,
        block: Block,
    },
    Knowledge {
        name: Ident,
        closure: Closure,
    },
    Route(Closure),
    /// A prompt that is made for each run.
    Prompt(Closure),
    Validate(Closure),
    CheckBounds,
    /// Too broken to expand. Its name still counts as declared, so that no second error follows.
    Broken {
        name: Option<Ident>,
    },
}

impl Clause {
    /// The name of a tool, skill or piece of knowledge.
    pub(crate) fn name(&self) -> Option<&Ident> {
        match &self.body {
            Body::Tool(tool) => Some(&tool.name),
            Body::RustSkill { name, .. }
            | Body::ModelSkill { name, .. }
            | Body::Knowledge { name, .. } => Some(name),
            Body::Broken { name } => name.as_ref(),
            _ => None,
        }
    }
}

pub(crate) struct Tool {
    pub(crate) name: Ident,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) returns: Option<Type>,
    pub(crate) body: TokenTree,
}

pub(crate) struct Parameter {
    pub(crate) attributes: Attributes,
    pub(crate) mutable: Option<Ident>,
    pub(crate) name: Ident,
    pub(crate) ty: Type,
    /// Its type has been reported, so it gets no bound to fail a second time.
    pub(crate) faulty: bool,
}

pub(crate) struct Slot {
    /// For `hook`, which one.
    pub(crate) hook: Option<Ident>,
    pub(crate) filter: Vec<Reference>,
    pub(crate) closure: Closure,
}

/// A name in a filter or in `uses`.
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) span: Span,
    /// Written as a string, so it may be made elsewhere.
    pub(crate) quoted: bool,
}

pub(crate) struct Closure {
    pub(crate) is_async: bool,
    /// A validator's second parameter.
    pub(crate) takes_run: bool,
    /// A closure that moves its captures, or an expression that gives a function.
    pub(crate) tokens: TokenStream,
    /// Up to the end of the parameters, if they are plain and a body follows with no `->`.
    pub(crate) head: Option<TokenStream>,
    /// What follows the parameters.
    pub(crate) body: Vec<TokenTree>,
}

/// The name without `r#`.
pub(crate) fn plain(name: &Ident) -> String {
    name.unraw().to_string()
}
