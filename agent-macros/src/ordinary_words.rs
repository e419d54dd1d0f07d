//! Tests that a word of the grammar is an ordinary word anywhere but at the start of a clause.

use proc_macro2::TokenStream;

use crate::errors::Errors;
use crate::syntax::BlockKind;
use crate::{check, names, parse};

/// Valid blocks, with `WORD` wherever the user picks a name.
const PLACES: &[&str] = &[
    // The header.
    r#""WORD": WORD -> WORD; model m"#,
    r#""a": Map<u8, WORD::In> -> Map<u8, WORD<u8>>; model m"#,
    r#""a": &'static WORD::In -> &'WORD WORD<u8>; model m"#,
    // Expressions.
    "model WORD",
    "model WORD; prompt WORD::WORD.WORD(WORD); tools ::WORD::all()",
    "model Map::<u8, WORD::M>::new()",
    "model <Map<u8, WORD<u8>> as WORD>::new()",
    "model m as Box<dyn Fn(u8) -> Map<u8, WORD::M>>",
    "model m as &dyn Trait<A = u8, WORD = u8>",
    "model m as &'a WORD<u8>",
    "model m as &impl WORD<u8>",
    "model &raw const WORD[0]",
    "model &raw mut WORD",
    "model 'WORD: loop { break 'WORD WORD }",
    "model if WORD { WORD } else if WORD(1) { WORD } else { WORD }",
    "model if let ref WORD @ WORD { .. } = WORD { a } else { b }",
    "model for WORD { a } in WORD { a }",
    "model match WORD { _ => WORD }.WORD()",
    "model a < WORD || WORD > b",
    "model WORD! { a }",
    "model #[allow(unused)] WORD()",
    "model fold(a) | |a, WORD: u8| a",
    // Closures and functions.
    "model m; on_error WORD; on_event async WORD",
    "model m; on_error(cancelled) WORD",
    "model m; on_error(cancelled) WORD::log",
    "model m; on_error(cancelled) WORD(1)",
    "model m; hook input WORD; hook tool_call(\"a\") WORD(|a| a)",
    "model m; on_error log::<u8, WORD::Pager>",
    "model m; on_error |WORD| WORD",
    "model m; on_error |ref WORD: &Map<u8, WORD::E>| WORD",
    "model m; on_error |e| -> Result<(), WORD::E> { WORD } on_event f",
    "model m; on_error |e| a | b::<u8, WORD::E>()",
    "model m; on_error |e| |a, WORD: u8, #[cfg(a)] b| a",
    "model m; on_error |e| break 'a WORD(e)",
    "model m; on_error(cancelled) move async |e: &'a WORD<u8>| e",
    // Tools.
    "model m; DOC tool WORD(WORD: WORD, mut b: Map<u8, WORD::T>) -> WORD { WORD }",
    "model m; DOC tool print() -> Result<u8, WORD::Error> { a } DOC tool b() {}",
    "model m; DOC tool a() -> &'static WORD<u8> { a } prompt p",
    "model m; DOC tool a() -> &'static WORD { a }",
    "model m; DOC tool a(#[context] WORD: &ToolContext) {}",
    "model m; DOC tool WORD() {} on_tool_use(WORD | \"WORD\") f; hook tool_call(WORD) f",
    // Skills and knowledge.
    "model m; DOC tool WORD() {} DOC skill WORD { uses WORD }",
    "model m; DOC tool WORD() {} DOC skill s { uses \"WORD\"; prompt WORD }",
    "model m; DOC tool a() {} DOC tool WORD() {} DOC skill s { uses a, WORD, a; uses a, WORD,; }",
    "model m; DOC knowledge WORD || WORD; DOC skill s { DOC knowledge k WORD }",
    "DOC skill WORD WORD; DOC skill b async WORD; route |WORD| \"WORD\"",
];

/// Blocks in which a name stands beside a mistake, and the one error that each gives.
const BESIDE_A_MISTAKE: &[(&str, &str)] = &[
    ("model m, tools Map::<u8, WORD::T>::new()", COMMA),
    ("model Map::<u8, WORD::T>::new(), prompt p", COMMA),
    ("model m, on_error(cancelled) WORD::log", COMMA),
    ("model m, on_error |e| |a, WORD: u8| a", COMMA),
    ("model m, clone a, WORD, b", COMMA),
    ("clone a, WORD, model m", COMMA),
    ("\"a\": Map<u8, WORD::In> -> WORD, model m", COMMA),
    (
        "model m; DOC tool a() -> Result<u8, WORD::E> { a }, prompt p",
        COMMA,
    ),
    ("model WORD prompt WORD", SEMICOLON),
    ("model m tools t as &'a WORD<u8>", SEMICOLON),
    ("model m; clone a WORD", "`clone` takes variables"),
    ("model m; clone a, WORD.b", "`clone` takes variables"),
    ("WORD -> WORD; model m", "the header is written"),
];

const COMMA: &str = "a clause ends in `;`, not `,`";
const SEMICOLON: &str = "expected `;` after this";

/// The words that have a meaning of their own at some place in a block.
fn keywords() -> Vec<&'static str> {
    let mut words: Vec<_> = names::clauses().collect();
    words.extend(names::IN_SKILL);
    words.extend(names::HOOKS);
    words.extend(parse::OPTIONS.iter().map(|(name, _)| name));
    words.extend(names::SYNONYMS.iter().map(|(theirs, _)| theirs));
    words.sort_unstable();
    words.dedup();
    words
}

fn every_word() -> Vec<&'static str> {
    [&keywords(), names::STAGES, names::EVENTS].concat()
}

fn tokens(block: &str) -> TokenStream {
    block.replace("DOC", "#[doc = \"A.\"]").parse().unwrap()
}

fn expansion(block: &str) -> String {
    crate::translate(BlockKind::Agent, tokens(&format!("crate {block}"))).to_string()
}

fn errors(block: &str) -> Vec<String> {
    let mut errors = Errors::default();
    let block = parse::block(BlockKind::Agent, tokens(block), &mut errors);
    check::block(&block, &mut errors);
    errors.messages()
}

#[track_caller]
fn assert_one_error(block: &str, start: &str) {
    let errors = errors(block);
    assert!(
        errors.len() == 1 && errors[0].starts_with(start),
        "{block}\n{errors:?}"
    );
}

#[test]
fn a_keyword_expands_as_any_other_name_does() {
    let mut differing = Vec::new();
    for place in PLACES {
        let ordinary = expansion(place);
        assert!(
            !ordinary.contains("compile_error") && !ordinary.contains("verbatim"),
            "{place}\n{ordinary}"
        );
        for word in every_word() {
            let block = place.replace("WORD", word);
            if expansion(&block) != ordinary.replace("WORD", word) {
                differing.push(block);
            }
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn a_variable_named_as_a_keyword_is_cloned() {
    for word in every_word() {
        for list in ["WORD", "WORD, a", "a, WORD", "a, WORD, b", "a, WORD,"] {
            let block = format!("model m; on_error |_| WORD; clone {list}").replace("WORD", word);
            let expansion = expansion(&block);
            assert!(!expansion.contains("compile_error"), "{block}");
            assert!(expansion.contains(&format!("let {word} = {word} . clone ()")));
        }
    }
}

#[test]
fn a_keyword_beside_a_mistake_adds_no_error() {
    for (place, error) in BESIDE_A_MISTAKE {
        for word in every_word() {
            assert_one_error(&place.replace("WORD", word), error);
        }
    }
}

#[test]
fn a_half_typed_body_does_not_move_the_end_of_its_clause() {
    for place in [
        "model m; on_error(cancelled) WORD(|e| e.CURSOR); prompt p",
        "model m; on_error |e| log::<u8, WORD::Pager>(e).CURSOR; prompt p",
        "model m; DOC tool a() -> Result<u8, WORD::E> { a.CURSOR } prompt p",
    ] {
        for word in every_word() {
            let block = place.replace("WORD", word);
            let typed = expansion(&block.replace("CURSOR", ""));
            let completing = expansion(&block.replace("CURSOR", "raCompletionMarker"));
            for expansion in [typed, completing] {
                assert!(!expansion.contains("compile_error"), "{block}");
                assert!(expansion.contains("verbatim") && expansion.contains(". prompt (p)"));
            }
        }
    }
}

#[test]
fn a_comma_or_nothing_in_place_of_a_semicolon_is_one_error() {
    let firsts = [
        "clone a, b",
        "budget Budget::<u8, u8>::new()",
        "budget a | b",
        "budget a || b",
        "budget a < b",
        "on_error(cancelled) log",
        "on_error async |e| send(e).await?",
        "DOC knowledge k || a | b",
    ];
    let seconds = [
        "prompt \"p\"",
        "prompt text()",
        "on_event |event| log(event)",
        "on_event(error) log",
        "DOC tool t() {}",
    ];
    for first in firsts {
        for second in seconds {
            assert_one_error(&format!("model m; {first}, {second};"), COMMA);
            assert_one_error(&format!("model m; {first} {second};"), SEMICOLON);
        }
    }
    assert_one_error("model m,", COMMA);
    assert_one_error("prompt p, model ::llm::Model", COMMA);
    assert_one_error("model m; DOC skill s { uses \"a\", prompt p }", COMMA);
}

#[test]
fn an_exact_name_beats_a_spelling_hint() {
    let mut pairs = vec![("find_order", "findorder"), ("find", "Find")];
    pairs.extend(names::SYNONYMS);
    for (one, other) in pairs {
        let tools = format!("model m; DOC tool {one}() {{}} DOC tool {other}() {{}}");
        for (used, unused) in [(one, other), (other, one)] {
            assert_one_error(
                &format!("{tools} DOC skill s {{ uses {used} }}"),
                &format!("no skill uses tool `{unused}`"),
            );
        }
    }
}

#[test]
fn a_near_name_beats_a_synonym() {
    assert_one_error(
        "model m; DOC tool instruction() {} DOC skill s { uses instructions }",
        "this block declares no tool `instructions`; did you mean `instruction`?",
    );
    assert_one_error(
        "model m; pre_tool_use |call| check(call)",
        "unknown clause `pre_tool_use`; did you mean `hook tool_call`?",
    );
}

#[test]
fn parsing_time_is_linear_in_the_number_of_clauses() {
    let time = |clause: &str, count| {
        let block = tokens(&clause.repeat(count));
        let once = |_| {
            let (block, start) = (block.clone(), std::time::Instant::now());
            parse::block(BlockKind::Agent, block, &mut Errors::default());
            start.elapsed()
        };
        (0..3).map(once).min().unwrap()
    };
    for clause in [
        "tools a::<b, c>(), ",
        "tools a ",
        "tool a() {} ",
        "#[a] b c, ",
    ] {
        // Linear gives 32 times as long and quadratic 1,024, which leaves room for a busy machine.
        let (short, long) = (time(clause, 100), time(clause, 3200));
        assert!(long < short * 200, "{clause}: {short:?}, then {long:?}");
    }
}

#[test]
fn the_compiled_case_lists_every_keyword() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../ui-tests/pass/keywords.rs");
    let case = std::fs::read_to_string(path).unwrap();
    let (_, list) = case.rsplit_once("in_every_place! {").unwrap();
    let listed: Vec<_> = list.split_whitespace().collect();
    let mut missing = keywords();
    missing.retain(|word| !listed.contains(word));
    assert!(missing.is_empty(), "add {missing:?} to {path}");
}
