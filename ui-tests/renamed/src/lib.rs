#![cfg(test)]
#![deny(warnings, clippy::pedantic)]

extern crate llm as agent_core;

// trybuild does not run clippy, so every clause's expansion is linted here.
#[allow(dead_code)]
#[rustfmt::skip]
#[path = "../../pass/every_clause.rs"]
mod every_clause;

include!("../../pass/shared/bodies.rs");

#[test]
fn every_kind_of_body_works_on_edition_2021_under_another_name() {
    run_bodies();
}
