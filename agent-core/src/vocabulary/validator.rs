//! Checking a value against a JSON Schema.

use boon::{
    CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError,
};
use percent_encoding::percent_decode_str;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Value, json};

use super::panics::catch;
use super::text::shortened;

/// The schema's own address, against which its `$ref`s are resolved.
const BASE: &str = "schema:///";
const MAX_LISTED_VIOLATIONS: usize = 5;
const MAX_VIOLATION_CHARS: usize = 200;
/// boon takes a stack frame for each schema that leads to another, at each level of the value. In
/// a debug build this many are about 1 MiB.
const MAX_FRAMES: usize = 96;
/// Schemas that apply to one value, by way of references and unions.
const MAX_APPLIED: usize = 4096;
const MAX_CHAIN: usize = 16;

/// A compiled schema, of draft 2020-12 unless it names another. Known `format`s are checked.
pub(crate) struct Validator {
    schemas: Schemas,
    root: SchemaIndex,
    max_depth: usize,
}

/// Why nothing can be checked against a schema.
#[derive(Debug, thiserror::Error)]
#[error("the schema cannot be used: {0}")]
pub(crate) struct UnusableSchema(String);

/// Where and how a value does not fit, in a line for a model to read. It may quote the value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Violation(String);

impl Validator {
    /// Fails if the schema is not valid, goes round in a circle, or refers to anything but a
    /// place in itself: no other document is ever read.
    pub(crate) fn new(whole: &Value) -> Result<Self, UnusableSchema> {
        let (mut schema, mut longest) = (whole.clone(), Some(1));
        if let Ok(schema) = <&mut Schema>::try_from(&mut schema) {
            let mut prepare = RecursiveTransform(|part: &mut Schema| {
                drop_uncheckable_rules(part);
                longest = longest.and_then(|so_far: usize| {
                    Some(so_far.max(longest_chain(whole, part.as_value())?))
                });
            });
            prepare.transform(schema);
        }
        let longest = longest.ok_or_else(|| {
            UnusableSchema("its references lead elsewhere, too far or in a circle".into())
        })?;
        let (schemas, root) = compile(schema)?;
        Ok(Self {
            schemas,
            root,
            max_depth: MAX_FRAMES / longest,
        })
    }

    pub(crate) fn check(&self, value: &Value) -> Result<(), Violation> {
        if is_deeper_than(value, self.max_depth) {
            return Err(Violation(format!(
                "it is nested over {} deep",
                self.max_depth
            )));
        }
        let checked = self.schemas.validate(value, self.root);
        checked.map_err(|error| Violation(describe(&error)))
    }
}

fn compile(schema: Value) -> Result<(Schemas, SchemaIndex), UnusableSchema> {
    let compiled = catch(|| {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default one reads `file:` URLs.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        let unusable = |error: CompileError| UnusableSchema(error.to_string());
        compiler.add_resource(BASE, schema).map_err(unusable)?;
        let root = compiler.compile(BASE, &mut schemas).map_err(unusable)?;
        Ok((schemas, root))
    });
    // boon has debug assertions that an odd schema trips.
    compiled.unwrap_or_else(|fault| Err(UnusableSchema(fault.to_string())))
}

/// The most schemas that lead one to the next for the same value. `None` past the limits.
fn longest_chain(whole: &Value, start: &Value) -> Option<usize> {
    let (mut waiting, mut longest) = (vec![(start, 1)], 1);
    for _ in 0..MAX_APPLIED {
        let Some((schema, length)) = waiting.pop() else {
            return Some(longest);
        };
        longest = Some(longest.max(length)).filter(|longest| *longest <= MAX_CHAIN)?;
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let next: Vec<&Value> = match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    let path = percent_decode_str(reference.strip_prefix('#')?);
                    vec![whole.pointer(&path.decode_utf8().ok()?)?]
                }
                ("$dynamicRef" | "$recursiveRef", _) => return None,
                ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => all.iter().collect(),
                ("dependentSchemas" | "dependencies", Value::Object(all)) => all.values().collect(),
                ("not" | "if" | "then" | "else", one) => vec![one],
                _ => continue,
            };
            waiting.extend(next.into_iter().map(|next| (next, length + 1)));
        }
    }
    None
}

fn is_deeper_than(value: &Value, depth: usize) -> bool {
    let is_too_deep = |inner| depth == 0 || is_deeper_than(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}

/// One pattern with look-around would make the whole schema unusable, and boon divides in binary,
/// where 19.99 is no multiple of 0.01.
fn drop_uncheckable_rules(schema: &mut Schema) {
    if let Some(pattern) = schema.get("pattern")
        && compile(json!({"pattern": pattern})).is_err()
    {
        schema.remove("pattern");
    }
    let step = schema.get("multipleOf").and_then(Value::as_f64);
    if step.is_some_and(|step| step.fract() != 0.0) {
        schema.remove("multipleOf");
    }
}

fn describe(error: &ValidationError) -> String {
    if error.causes.is_empty() {
        let what = shortened(&error.kind.to_string(), MAX_VIOLATION_CHARS);
        if error.instance_location.tokens.is_empty() {
            return what;
        }
        return format!("at {}: {what}", error.instance_location);
    }
    let listed = error.causes.iter().take(MAX_LISTED_VIOLATIONS);
    let mut parts: Vec<_> = listed.map(describe).collect();
    if error.causes.len() > MAX_LISTED_VIOLATIONS {
        parts.push(format!(
            "{} more",
            error.causes.len() - MAX_LISTED_VIOLATIONS
        ));
    }
    let text = match error.kind {
        ErrorKind::AnyOf | ErrorKind::OneOf(_) => parts.join(", or "),
        _ => parts.join("; "),
    };
    shortened(&text, MAX_LISTED_VIOLATIONS * MAX_VIOLATION_CHARS)
}
